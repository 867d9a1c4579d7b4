"""The face of an MCP server towards agents, on whichever thread and event loop they run."""

from __future__ import annotations

import shutil
import weakref
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.sources.mcp import background
from ferrule.sources.mcp.naming import server_name, server_source
from ferrule.sources.specs import McpServer
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import Unavailable

if TYPE_CHECKING:
    from mcp import Client

    from ferrule.sources.mcp.link import Link
    from ferrule.sources.mcp.listing import Listing


class McpToolset(Toolset):
    """The tools of one MCP server, which is contacted when they are first listed.

    OAuth tokens are kept under `token_dir`, or else in memory. `open_url` shows a login page to the user; without it,
    a server that wants a new login is unavailable. Unless it `is_named` for the run, its tools without hints ask first.
    """

    renames_on_clash = True

    def __init__(
        self,
        server: McpServer,
        *,
        token_dir: Path | None = None,
        open_url: Callable[[str], object] | None = None,
        is_named: bool = True,
    ) -> None:
        self.source = server_source(server)
        super().__init__(server_name(server))
        self._server, self._token_dir, self._open_url = server, token_dir, open_url
        self._is_named = is_named
        self._link: Link | None = None
        self._listing: Listing | None = None
        self._tools: tuple[Tool, ...] = ()
        self._left_out: list[Unavailable] = []

    async def list_tools(self) -> tuple[Tool, ...]:
        """Never raises for a server's fault: see `unavailable`."""
        link = self._link
        if not (link and link.is_current and link.listing is self._listing):
            link = await background.run(self._update())
        if failure := link.failure:
            self.unavailable = [Unavailable(self.name, failure + _trust_advice(self._server), self.source)]
            return ()
        self.unavailable = self._left_out
        return self._tools

    async def aclose(self) -> None:
        """Disconnect, and end a server that was started. Further use connects again."""
        if self._link:
            await background.run(self._close())

    async def _send(self, tool: str, request: Callable[[Client], Awaitable[Any]]) -> Any:
        async def send() -> Any:
            return await self._linked().send(tool, request)

        return await background.run(send())

    # The rest runs on the background loop, which spares it locks and keeps the SDK's import off the caller's loop.

    def _linked(self) -> Link:
        from ferrule.sources.mcp.link import Link

        if self._link is None or self._link.loop is not background.loop():  # it differs after a fork
            self._link = link = Link(self._server, self._token_dir, self._open_url)
            weakref.finalize(self, link.abandon).atexit = False
        return self._link

    async def _update(self) -> Link:
        from ferrule.sources.mcp.tools import make_tools

        link = self._linked()
        await link.update()
        if link.listing and link.listing != self._listing:
            tools, self._left_out = make_tools(self._server, link.listing, self._send)
            self._tools = tuple(map(Tool.vouched, tools)) if self._is_named else tools
        self._listing = link.listing
        return link

    async def _close(self) -> None:
        await self._linked().close()


def _trust_advice(server: McpServer) -> str:
    """Starting in this folder would not help a program that cannot be found from here either."""
    if server.kept_away and shutil.which(server.command or "", path=server.env.get("PATH")):
        return "\nIt starts outside this folder. If it needs the folder, run `ferrule trust`, or set its cwd."
    return ""
