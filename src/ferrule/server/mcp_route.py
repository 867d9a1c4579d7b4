"""`/mcp`: the MCP server over streamable HTTP, with a bound on what clients leave behind."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import AbstractAsyncContextManager

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from ferrule.server.guard import MAX_BODY_BYTES
from ferrule.server.mcp import Service
from ferrule.server.mcp_calls import Caller, Request
from ferrule.server.mcp_tools import stand_in
from ferrule.server.site import Site

MAX_SESSIONS = 1000
"""Past this, the one that was used longest ago is ended. Refusing new ones would let abandoned ones shut all out."""
_SESSION = "mcp-session-id"


class McpRoute:
    def __init__(self, site: Site) -> None:
        self._sessions: OrderedDict[str, Caller] = OrderedDict()
        self._named: OrderedDict[str, Caller] = OrderedDict()
        """For the era without sessions, by the `session` in the URL."""
        lead = stand_in(site.for_mcp or site.host.default.as_config(), site.host.default if site.is_one_agent else None)
        self._service = Service(lead, self._caller_of, site.slot_until_stop)
        self._manager = StreamableHTTPSessionManager(
            self._service.server, max_request_body_size=MAX_BODY_BYTES, max_sessions=None
        )
        site.at_stop.append(self._end_streams)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        known = Headers(scope=scope).get(_SESSION, "")
        if known in self._sessions:
            self._sessions.move_to_end(known)

        async def send_and_note(message: Message) -> None:
            if message["type"] == "http.response.start":
                status, id = message["status"], Headers(raw=list(message["headers"])).get(_SESSION)
                if status == 404 or (status < 400 and scope["method"] == "DELETE"):
                    self._sessions.pop(known, None)
                elif id and status < 400 and not known:
                    self._sessions[id] = Caller()
                    if len(self._sessions) > MAX_SESSIONS:
                        await self._end_oldest()
            await send(message)

        await self._manager.handle_request(scope, receive, send_and_note)

    def _caller_of(self, request: Request) -> Caller:
        assert request.request
        if request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return self._sessions.get(request.request.headers.get(_SESSION)) or Caller()
        name = request.request.query_params.get("session", "")
        self._named[name] = caller = self._named.pop(name, None) or Caller()
        if len(self._named) > MAX_SESSIONS:
            self._named.popitem(last=False)
        return caller

    async def _end_streams(self) -> None:
        self._service.subscriptions.close()
        while self._sessions:
            await self._end_oldest()

    async def _end_oldest(self) -> None:
        """As its client would: the SDK has no other public way."""
        id, _ = self._sessions.popitem(last=False)

        async def receive() -> Message:
            return {"type": "http.request"}

        async def ignore(_: Message) -> None:
            pass

        scope = {"type": "http", "method": "DELETE", "path": "/mcp", "headers": [(_SESSION.encode(), id.encode())]}
        await self._manager.handle_request(scope, receive, ignore)
