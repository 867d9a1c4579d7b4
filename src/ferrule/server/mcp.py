"""ferrule as an MCP server, for clients of either era and on any transport."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, TextIO
from weakref import WeakSet

import anyio
import mcp_types as types
from mcp.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from ferrule.errors import FerruleError
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.toolbox import Offer
from ferrule.server.mcp_calls import Caller, Request
from ferrule.server.mcp_rounds import Reply, Rounds
from ferrule.server.mcp_tools import declared, result
from ferrule.support.threads import in_thread
from ferrule.version import __version__

LOOK_SECONDS = 0.5


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        """The SDK's HTTP transport has no other way to say that the list changes."""
        return super().create_initialization_options(NotificationOptions(tools_changed=True))


class Service:
    """`caller_of` tells whose request it is, and `slot` is held during each call."""

    def __init__(
        self,
        lead: AgentConfig,
        caller_of: Callable[[Request], Caller],
        slot: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
    ) -> None:
        self._lead, self._caller_of, self._slot = lead, caller_of, slot
        self._rounds = Rounds()
        self._bus = InMemorySubscriptionBus()
        self._greeted: WeakSet[Caller] = WeakSet()
        self._offer: Offer | None = None
        self._declared: list[types.Tool] = []
        self._announced: list[types.Tool] | None = None
        self.subscriptions = ListenHandler(self._bus)
        self.server = _Server(
            "ferrule",
            version=__version__,
            lifespan=self._watching,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=self.subscriptions,
        )
        self.server.add_notification_handler("notifications/initialized", types.NotificationParams, self._greet)

    async def _tools(self) -> list[types.Tool]:
        toolbox = self._lead.toolbox
        if (offer := await toolbox.offer()) is not self._offer:
            self._offer, self._declared = offer, declared(offer, toolbox.rules.mode_in_force)
        return self._declared

    async def _greet(self, request: Request, _: object) -> None:
        caller = self._caller_of(request)
        caller.channel = request.session
        self._greeted.add(caller)

    async def _list(self, request: Request, _: object) -> types.ListToolsResult:
        tools = await self._tools()
        if self._announced is None:
            self._announced = tools
        return types.ListToolsResult(tools=tools)

    async def _call(self, request: Request, params: types.CallToolRequestParams) -> Reply:
        try:
            async with self._slot():
                return await self._rounds.serve(self._lead, self._caller_of(request), request, params)
        except FerruleError as error:
            return result(False, str(error))

    @asynccontextmanager
    async def _watching(self, _: object) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._announce_changes())
        try:
            yield
        finally:
            watcher.cancel()
            with anyio.CancelScope(shield=True):
                await self._rounds.aclose()

    async def _announce_changes(self) -> None:
        """Nothing is looked at, and so no other server is started, before a client has asked for the list."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self._announced is not None and (tools := await self._tools()) != self._announced:
                self._announced = tools
                await self._bus.publish(ToolsListChanged())
                await asyncio.gather(*map(_tell, [one.channel for one in self._greeted]), return_exceptions=True)


async def _tell(channel: ServerSession | None) -> None:
    if channel:
        async with asyncio.timeout(LOOK_SECONDS):  # a client that has stopped reading must not hold up the rest
            await channel.send_tool_list_changed()


class _Input(anyio.AsyncFile[str]):
    async def readline(self) -> str:
        """anyio's own read cannot be cancelled, so Ctrl-C would wait for the next line."""
        return await in_thread(self.wrapped.readline)


async def serve_stdio(lead: AgentConfig, requests: TextIO, replies: TextIO) -> None:
    """Until `requests` ends."""
    caller = Caller(over_http=False)
    server = Service(lead, lambda _: caller).server
    async with stdio_server(_Input(requests), anyio.wrap_file(replies)) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
