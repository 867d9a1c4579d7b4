"""Reach a server at a URL, by streamable HTTP or by the older SSE transport."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from ferrule.sources.mcp.decoding import mend_body
from ferrule.sources.mcp.oauth import Login
from ferrule.sources.specs import McpSource
from ferrule.support import tls

MAX_EVENT_BYTES = 32 * 2**20
_USUAL_PATH = {"http": "mcp", "sse": "sse"}


def endpoints(server: McpSource) -> list[tuple[str, str]]:
    """The transports and URLs that the settings may mean, likeliest first."""
    url = urlsplit(server.url or "")
    path = url.path.rstrip("/")
    guessed = ["sse", "http"] if path.endswith("/sse") else ["http", "sse"]
    transports = [server.transport] if server.transport else guessed
    given = [(transport, url.geturl()) for transport in transports]
    if path.endswith(("/sse", "/mcp")) or (path and not server.url_is_base):
        return given
    completed = [
        (transport, url._replace(path=urljoin(base, _USUAL_PATH[transport])).geturl())
        for base in (f"{path}/", url.path or "/")
        for transport in transports
    ]
    return list(dict.fromkeys(completed + given if server.url_is_base and not path else given + completed))


class HttpRoute:
    def __init__(self, server: McpSource, transport: str, url: str, login: Login, on_lost: Callable[[], None]) -> None:
        self._server, self._transport, self._url, self._login, self._on_lost = server, transport, url, login, on_lost
        self.status = 0
        """Of the latest answer. The SDK's errors leave it out."""
        self.session_refused = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        auth = await self._login.auth(self._url)
        if self._transport == "sse":
            async with sse_client(
                self._url,
                httpx_client_factory=lambda *_, **__: self._client(auth),
                max_sse_event_size=MAX_EVENT_BYTES,
            ) as streams:
                yield streams
        else:
            async with (
                self._client(auth) as client,
                streamable_http_client(
                    self._url, http_client=client, keep_open_on_network_error=True, max_sse_event_size=MAX_EVENT_BYTES
                ) as streams,
            ):
                yield streams

    def _client(self, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._server.headers.items()},
            auth=auth,
            verify=tls.context(),
            timeout=httpx2.Timeout(30, read=None),  # streams may be silent for long, and each call has its own limit
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [self._note, mend_body]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        if request.method == "POST" or self._transport == "sse":
            self.status = status
        if request.method != "POST" or not response.is_error or status in (401, 403):
            return
        if self._transport == "sse":  # the SDK stops sending, and would let the call wait for ever
            self._on_lost()
        elif status in (400, 404) and MCP_SESSION_ID in request.headers:  # 404 is the rule, and 400 is common
            self.session_refused = True
