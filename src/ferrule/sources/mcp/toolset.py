"""The face of an MCP server towards agents, on whichever thread and event loop they run."""

from __future__ import annotations

import asyncio
import os
import shutil
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ferrule.messages import File
from ferrule.sources.mcp import background, options
from ferrule.sources.mcp.naming import server_name, server_source
from ferrule.sources.mcp.prompts import Prompt, fill_prompt, list_prompts
from ferrule.sources.options import HeaderFunction, checked_headers, patterns, text_mapping
from ferrule.sources.specs import McpSource
from ferrule.sources.users import Users, hide_in_session, outside_a_run
from ferrule.support.home import home
from ferrule.support.redaction import keys_in, remember_while
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import Unavailable

if TYPE_CHECKING:
    from mcp import Client

    from ferrule.sources.mcp.link import Link
    from ferrule.sources.mcp.listing import Listing
    from ferrule.sources.mcp.questions import Caller


class McpServer(Toolset):
    """The tools of one MCP server, which is contacted when they are first listed.

    Give either a `url` or a `command`. The options are the same as in `mcp.json`.

    Args:
        url: The address of a running server.
        command: The program to start and its arguments, such as `["uvx", "mcp-server-time"]`.
        args: More arguments for the command.
        env: Environment variables for the command. It inherits only a few basic ones, such as `PATH` and `HOME`, so
            pass any API key that it needs here.
        cwd: The directory in which the command starts.
        headers: HTTP headers to send with each request. To send each user's own token, give a function, sync or async,
            that takes the run's `Context`. Runs share a connection only if their headers are the same.
        oauth: OAuth settings: `scopes`, `client_id`, `client_secret`, `redirect_uri` and `issuer`.
        name: The name by which permission rules and listings refer to the server.
        type: `"stdio"`, `"http"` or `"sse"`. It is detected if you leave it out.
        transport: Another name for `type`.
        legacy: Whether to go straight to the `initialize` handshake, for a server that fails on `server/discover`.
        timeout: How many seconds a tool call may take, in place of `Limits.tool_timeout`.
        startup_timeout: How many seconds the server may take to connect and list its tools.
        disabled: Whether to leave the server out.
        include: The only tools to offer, as names or patterns such as `"get_*"`.
        exclude: The tools to leave out, as names or patterns.
    """

    renames_on_clash = is_searchable = True
    _users: Users | None = None
    _keys = frozenset[str]()
    _disabled = False

    def __init__(
        self,
        url: str | None = None,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        args: Sequence[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | HeaderFunction | None = None,
        oauth: Mapping[str, Any] | None = None,
        name: str = "",
        type: str | None = None,
        transport: str | None = None,
        legacy: bool = False,
        timeout: float | None = None,
        startup_timeout: float = 30,
        disabled: bool = False,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
    ) -> None:
        options.check_kind(url, command, {"headers": headers, "oauth": oauth}, {"args": args, "env": env, "cwd": cwd})
        words = () if command is None else options.command_line(command, args)
        server = McpSource(
            name=name,
            url=url,
            command=words[0] if words else None,
            args=words[1:],
            env=text_mapping("env", env or {}),
            cwd=options.folder(cwd),
            transport=options.transport_of(type, transport, has_command=bool(words)),
            headers={} if callable(headers) else checked_headers(headers or {}),
            oauth=options.oauth_settings(oauth),
            legacy=legacy,
            timeout=None if timeout is None else options.seconds("timeout", timeout),
            startup_timeout=options.seconds("startup_timeout", startup_timeout),
            include=None if include is None else patterns("include", include),
            exclude=patterns("exclude", exclude),
            in_code=True,
        )
        self._keys = keys_in(server.may_hold_keys())
        remember_while(self, self._keys)
        self._set_up(server, home() / "tokens", None, is_named=True)
        self._disabled = disabled
        if callable(headers) and not disabled:
            # Without a folder of tokens: the logins in it are those of whoever runs the program.
            self._users = Users(headers, lambda own: McpServer.from_source(replace(server, headers=own)))

    @classmethod
    def from_source(
        cls,
        server: McpSource,
        *,
        token_dir: Path | None = None,
        open_url: Callable[[str], object] | None = None,
        is_named: bool = True,
    ) -> Self:
        """For ferrule's own use, with options that have been checked.

        OAuth tokens are kept under `token_dir`, or else in memory. `open_url` shows a login page to the user; without
        it, a server that wants a new login is unavailable. Unless it `is_named` for the run, tools without hints ask.
        """
        toolset = cls.__new__(cls)
        cls._set_up(toolset, server, token_dir, open_url, is_named)
        return toolset

    def _set_up(
        self, server: McpSource, token_dir: Path | None, open_url: Callable[[str], object] | None, is_named: bool
    ) -> None:
        self.source = server_source(server)
        super().__init__(server_name(server))
        self._server, self._token_dir, self._open_url = server, token_dir, open_url
        self.is_named = is_named
        self._link: Link | None = None
        self._listing: Listing | None = None
        self._tools: tuple[Tool, ...] = ()
        self._left_out: list[Unavailable] = []

    async def for_run(self, context: Context) -> Toolset:
        hide_in_session(context, self._keys)
        if self._users:
            return await self._users.lend(context)
        if self._link and self._link.has_expired:
            await background.run(self._renew())
        return self

    async def list_tools(self) -> tuple[Tool, ...]:
        """Never raises for a server's fault: see `unavailable`."""
        if self._users or self._disabled:
            self.unavailable = [outside_a_run(self)] if self._users else []
            return ()
        link = self._link
        if not (link and link.is_current and link.listing is self._listing):
            link = await background.run(self._update())
        if failure := link.failure:
            self.unavailable = [Unavailable(self.name, failure + _trust_advice(self._server), self.source)]
            return ()
        self.unavailable = self._left_out
        return self._tools

    async def list_prompts(self) -> list[Prompt]:
        """There are none while the server is unavailable. Raises `ToolError`."""
        await self.list_tools()
        if not self._link or self._link.failure:
            return []
        prompts: list[Prompt] = await self._send("prompts/list", list_prompts, None)
        return prompts

    async def fill_prompt(self, name: str, arguments: dict[str, str]) -> tuple[str, list[File]]:
        """The text and the files of a listed prompt. Raises `ToolError`."""
        filled: tuple[str, list[File]] = await self._send(name, partial(fill_prompt, name, arguments), None)
        return filled

    async def aclose(self) -> None:
        """Disconnect, and end a server that was started. Further use connects again."""
        if self._users:
            await self._users.aclose()
        if self._link:
            await background.run(self._close())

    async def _send(self, tool: str, request: Callable[[Client], Awaitable[Any]], caller: Caller | None) -> Any:
        async def send() -> Any:
            return await self._linked().send(tool, request, caller)

        try:
            return await background.run(send())
        except asyncio.CancelledError:
            if self._link:  # here, since the next call may get there before the cancellation does
                self._link.suspect()
            raise

    # The rest runs on the background loop, which spares it locks and keeps the SDK's import off the caller's loop.

    def _linked(self) -> Link:
        from ferrule.sources.mcp.link import Link

        if self._link is None or self._link.loop is not background.loop():  # it differs after a fork
            self._link = link = Link(self._server, self._token_dir, self._open_url)
            weakref.finalize(self, link.abandon).atexit = False
        return self._link

    async def _update(self) -> Link:
        from ferrule.sources.mcp.tools import make_instructions, make_tools

        link = self._linked()
        await link.update()
        if link.listing and link.listing != self._listing:
            tools, self._left_out = make_tools(self._server, link.listing, self._send)
            self._tools = tuple(map(Tool.vouched, tools)) if self.is_named else tools
            self.instructions = make_instructions(self._server, link.listing)
        self._listing = link.listing
        return link

    async def _renew(self) -> None:
        await self._linked().renew()

    async def _close(self) -> None:
        await self._linked().close()


def _trust_advice(server: McpSource) -> str:
    """Starting in this folder would not help a program that cannot be found from here either."""
    if server.kept_away and shutil.which(server.command or "", path=server.env.get("PATH")):
        return "\nIt starts outside this folder. If it needs the folder, run `ferrule trust`, or set its cwd."
    return ""
