"""One connection to a server, from the handshake to its end. It is never reopened."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ferrule.sources.mcp import background
from ferrule.sources.mcp.failures import Route, ServerUnavailable, explain, may_be_wrong_endpoint, root_cause
from ferrule.sources.mcp.listing import Lister, Listing
from ferrule.sources.mcp.oauth import Login
from ferrule.sources.mcp.questions import Questions
from ferrule.sources.mcp.remote import HttpRoute, endpoints
from ferrule.sources.mcp.results import mend_result
from ferrule.sources.mcp.stdio import StdioRoute
from ferrule.sources.specs import McpSource
from ferrule.version import __version__

GOODBYE_SECONDS = 1
SUBSCRIBE_SECONDS = 2
MAX_PAUSE_SECONDS = 60
PROBE_SECONDS = 5

# Without a handler, Python prints the SDK's tracebacks, such as one for each stray line from a server.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """The SDK's client must be entered and left by one task, so `task` does nothing else."""

    def __init__(self, server: McpSource, login: Login) -> None:
        self._server, self._login = server, login
        self.lister, self.questions = Lister(), Questions(self._retire)
        routes = self._routes()
        self.route = routes[0]
        self.usable = True
        """Whether new calls should come here."""
        self.list_changed = True
        self.may_hang = False
        """Whether a call was given up, and the server has not been heard from since."""
        self._client: Client | None = None
        self._failure = ""
        self._calls = 0
        self._settled, self._ending = asyncio.Event(), asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = background.hold(self._run(routes), self.close)

    @property
    def is_open(self) -> bool:
        return self._client is not None

    async def read_listing(self) -> Listing:
        client = await self.client()
        self.list_changed = False
        return await self.lister.read(client)

    async def answers(self) -> bool:
        """Whether the server still reacts. An error is a sign of life too."""
        client = await self.client()
        with anyio.move_on_after(PROBE_SECONDS) as limit, suppress(MCPError, OAuthError, ValidationError):
            is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS  # which has no ping
            await (client.list_tools() if is_modern else client.session.send_ping())
        self.may_hang = False
        return not limit.cancelled_caught

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise ServerUnavailable(self._failure or "it was closed while it started. Try again.")
        return self._client

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not (self.usable or self._calls):
                self.close()

    def close(self) -> None:
        if not self._ending.is_set():
            self._scope.deadline = anyio.current_time() + (GOODBYE_SECONDS if self._client else 0)
            self.usable = False
            self._ending.set()

    @property
    def is_closing(self) -> bool:
        return self._ending.is_set()

    def _retire(self) -> None:
        self.usable = False

    def _lost(self) -> None:
        if self._client:  # until then, the handshake fails by itself and says why
            self.close()

    def _routes(self) -> list[Route]:
        server = self._server
        if server.command:
            return [StdioRoute(server)]
        return [HttpRoute(server, transport, url, self._login, self.close) for transport, url in endpoints(server)]

    async def _run(self, routes: list[Route]) -> None:
        try:
            with self._scope:
                for self.route in routes:
                    try:
                        return await self._serve()
                    except Exception as group:  # the SDK and the server
                        error = root_cause(group)
                        another = not self._client and may_be_wrong_endpoint(error, self.route)
                        if not (another and self._failure):  # the likeliest endpoint's error says most
                            self._failure = explain(error, self.route)
                        if not another:
                            return None
        finally:
            self.close()
            self._settled.set()

    async def _serve(self) -> None:
        client = Client(
            self._transport(),
            mode="legacy" if self._server.legacy else "auto",
            client_info=types.Implementation(name="ferrule", version=__version__),
            message_handler=self._on_message,
            elicitation_callback=self.questions.answer,
            middleware=[self.lister.sieve, mend_result],
            cache=None,
            validate_tool_results=False,  # the tool has run by then, and the model can still use what came
        )
        async with client, anyio.create_task_group() as tasks:
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                subscribed = asyncio.Event()
                tasks.start_soon(self._subscribe, client, subscribed)
                with anyio.move_on_after(SUBSCRIBE_SECONDS):
                    await subscribed.wait()
            self._client = client
            self._settled.set()
            await self._ending.wait()
            tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        """The SDK does not say when a server goes away between calls, so its messages pass through here."""
        forward, received = anyio.create_memory_object_stream[Any]()

        async def relay(source: Any) -> None:
            with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in source:
                    self.questions.note(message, source)
                    await forward.send(message)
            self._lost()

        with forward, received:
            async with self.route.open() as (source, sink), anyio.create_task_group() as tasks:
                tasks.start_soon(relay, source)
                yield received, sink
                tasks.cancel_scope.cancel()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.ResourceListChangedNotification):
            self.list_changed = True

    async def _subscribe(self, client: Client, subscribed: asyncio.Event) -> None:
        """From protocol 2026-07-28 on, changes are announced only to those who ask."""
        offers = client.server_capabilities
        tools, resources = (bool(offer and offer.list_changed) for offer in (offers.tools, offers.resources))
        pause = 1
        while tools or resources:
            with suppress(MCPError, OAuthError, SubscriptionLost, TimeoutError):
                async with client.listen(tools_list_changed=tools, resources_list_changed=resources) as changes:
                    subscribed.set()
                    self.list_changed = True  # it may have, while nobody listened
                    async for _ in changes:
                        self.list_changed = True
            subscribed.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        subscribed.set()
