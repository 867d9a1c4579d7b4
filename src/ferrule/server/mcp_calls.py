"""One MCP client's calls: through the pipeline, with progress and questions sent back to it."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession

from ferrule.events import ApprovalEvent, ToolCallEvent, ToolProgressEvent, ToolResultEvent
from ferrule.messages import RawCall, ToolResult
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.replies import new_call_id
from ferrule.runtime.rules import unasked
from ferrule.runtime.run import Run
from ferrule.server.mcp_tools import encodable, result
from ferrule.sessions import Session
from ferrule.sessions.entries import Entry
from ferrule.sessions.log import SessionLog

Request = ServerRequestContext[Any, Any]

_YES_OR_NO = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["approve"],
}
_LEAST_STEP = 1e-6


class _Stateful(SessionLog):
    """Holds what tools keep between calls. It has no history, so it does not grow, and calls may overlap."""

    def record(self, entry: Entry) -> None:
        if isinstance(entry, ToolResult):
            self.children.pop(entry.id, None)


class Caller:
    def __init__(self, *, over_http: bool = True) -> None:
        self._over_http = over_http
        self.channel: ServerSession | None = None
        """For list changes, if the client made a handshake. Later clients subscribe to them."""
        self._session, self._exclusive = Session.of(_Stateful()), asyncio.Lock()

    async def call(self, lead: AgentConfig, request: Request, name: str, arguments: Any) -> types.CallToolResult:
        approve = partial(_elicit, request) if _can_be_asked(request.session) else None
        offer = await lead.toolbox.offer()
        is_exclusive = any(tool.exclusive for tool in offer.shown if name in (tool.name, *tool.aliases))
        run = Run(lead.replace(approve=approve), self._session, over_http=self._over_http)
        events = run.call(RawCall(name, arguments or {}), new_call_id())
        progress, remedies = _Progress(request.session), dict[str, None]()
        async with self._exclusive if is_exclusive else nullcontext(), aclosing(events):
            async for event in events:
                if isinstance(event, ToolProgressEvent):
                    await progress.report(event.text, None if event.parent else event.fraction)
                elif isinstance(event, ToolCallEvent) and event.parent:
                    await progress.report(f"{event.agent} calls {event.name}", None)
                elif isinstance(event, ApprovalEvent) and event.parent and not approve:  # a member may not pass it on
                    remedies[f"{event.name} did not run: {unasked(event)}"] = None
        assert isinstance(event, ToolResultEvent)
        return result(event.ok, "\n".join([event.text, *remedies]), event.files)


class _Progress:
    """MCP wants a number that rises with each report, also where the tool gave none."""

    def __init__(self, session: ServerSession) -> None:
        self._session, self._done = session, 0.0

    async def report(self, text: str, fraction: float | None) -> None:
        self._done = max(self._done + _LEAST_STEP, min(fraction or 0, 1))
        await self._session.report_progress(self._done, None if fraction is None else 1, encodable(text))


def _can_be_asked(session: ServerSession) -> bool:
    forms = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))
    return session.can_send_request and session.check_client_capability(forms)


async def _elicit(request: Request, question: ApprovalEvent) -> bool:
    details = question.preview or json.dumps(question.arguments, ensure_ascii=False)
    message = encodable(f"Run {question.name}? Asked because {question.reason}.\n\n{details}")
    answer = await request.session.elicit_form(message, _YES_OR_NO, request.request_id)
    return answer.action == "accept" and (answer.content or {}).get("approve") is True
