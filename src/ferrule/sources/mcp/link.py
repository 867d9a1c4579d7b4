"""Stay in touch with one server: connect when needed, keep its listing current, and never repeat a call.

Unless it says otherwise, everything here runs on the background loop.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, InputRequiredRoundsExceededError, MCPError, SessionNotFoundError
from mcp.client.oauth import OAuthError
from pydantic import ValidationError

from ferrule.errors import ToolError
from ferrule.sources.mcp import background
from ferrule.sources.mcp.connection import Connection
from ferrule.sources.mcp.failures import ServerUnavailable, explain, first_fault, last_words, root_cause
from ferrule.sources.mcp.listing import Listing
from ferrule.sources.mcp.naming import server_name, without_secrets
from ferrule.sources.mcp.oauth import Login
from ferrule.sources.mcp.questions import Caller
from ferrule.sources.mcp.remote import HttpRoute
from ferrule.sources.specs import McpSource

log = logging.getLogger("ferrule")

T = TypeVar("T")

RETRY_SECONDS = 30
RETRY_WAIT_SECONDS = 1
"""How long a step waits for a server that failed before. The attempt goes on without it."""
RENEW_WAIT_SECONDS = 2
"""How long a run waits for a list that has expired. A busy server leaves it with the old one."""


class Link:
    def __init__(self, server: McpSource, token_dir: Path | None, open_url: Callable[[str], object] | None) -> None:
        self.loop = asyncio.get_running_loop()
        self.listing: Listing | None = None
        self.failure = ""
        """Why there is no listing."""
        self._server, self._name = server, server_name(server)
        self._login = Login(server, token_dir, open_url)
        self._connection: Connection | None = None
        self._open: set[Connection] = set()
        self._attempt: asyncio.Task[None] | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._failed_at = 0.0

    @property
    def is_current(self) -> bool:
        """Whether `update` has nothing to do. Any thread may ask."""
        if self.failure:
            return time.monotonic() < self._failed_at + RETRY_SECONDS
        connection = self._connection
        is_sound = connection and connection.usable and not (connection.list_changed or connection.may_hang)
        return bool(is_sound and not self._attempt)

    @property
    def has_expired(self) -> bool:
        """Whether `renew` has something to do. Any thread may ask."""
        listing = self.listing
        return bool(listing and self.is_current and time.monotonic() >= listing.expires)

    async def renew(self) -> None:
        """List the tools again, since their time is up. Unlike an update, this holds up no run that is under way."""
        if not self._renewal and self._connection and self.listing:
            renewing = self._renew(self._connection, self.listing)
            self._renewal = renewal = background.hold(renewing, lambda: renewal.cancel())
        if self._renewal:
            await asyncio.wait([self._renewal], timeout=RENEW_WAIT_SECONDS)

    async def update(self) -> None:
        if self.is_current:
            return
        if not self.failure:
            await asyncio.wait([self._refreshing()])
        elif not self._attempt:
            await asyncio.wait([self._refreshing()], timeout=RETRY_WAIT_SECONDS)

    async def send(self, tool: str, request: Callable[[Client], Awaitable[T]], caller: Caller | None = None) -> T:
        """Make a request for a tool. A `ToolError` tells the model whether it ran."""
        try:
            return await self._send(tool, request, caller)
        except SessionNotFoundError:  # turned away unread, so this is no repeat
            try:
                return await self._send(tool, request, caller)
            except SessionNotFoundError:
                raise self._error(
                    f"{tool} did not run: the MCP server {self._name} keeps losing its session."
                ) from None

    async def close(self) -> None:
        """The link can be used again afterwards."""
        tasks = [connection.task for connection in self._open]
        for connection in self._open:
            connection.close()
        for task in filter(None, (self._attempt, self._renewal)):
            task.cancel()
            tasks.append(task)
        self._connection, self._attempt, self._renewal, self.failure = None, None, None, ""
        if tasks:
            await asyncio.wait(tasks)

    def suspect(self) -> None:
        """Have the server show that it still answers, before it is used again. From any thread."""
        if (connection := self._connection) and connection.is_open:
            connection.may_hang = True

    def abandon(self) -> None:
        """Close without waiting, from any thread."""
        self.loop.call_soon_threadsafe(lambda: self.loop.create_task(self.close()))

    async def _send(self, tool: str, request: Callable[[Client], Awaitable[T]], caller: Caller | None) -> T:
        connection = self._connection
        if not (connection and connection.usable and connection.is_open) or connection.may_hang:
            await asyncio.wait([self._refreshing()])
        if not (connection := self._connection):
            raise self._error(f"{tool} did not run. {self.failure or 'Its MCP server was closed.'}")
        with connection.in_use(), connection.questions.during(caller):
            try:
                return await request(await connection.client())
            except InputRequiredRoundsExceededError as error:
                raise self._error(f"{tool} was given up: its server asked {error.max_rounds} times for more.") from None
            except SessionNotFoundError:
                connection.usable = False
                raise
            except ValidationError as error:
                fault = first_fault(error)
                raise self._error(f"{tool} ran, but its server's answer is malformed ({fault}).") from None
            except (MCPError, OAuthError, ServerUnavailable) as error:
                if caller and isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
                    raise self._error(f"{tool} did not run. {await caller.send_to_pages(error.data)}") from None
                raise self._error(self._call_failed(tool, error, connection)) from None

    def _call_failed(self, tool: str, error: Exception, connection: Connection) -> str:
        route, cause, server = connection.route, root_cause(error), f"the MCP server {self._name}"
        if isinstance(error, ConnectionClosedError) or (isinstance(route, HttpRoute) and route.session_refused):
            connection.usable = False
        if isinstance(cause, OAuthError):
            return f"{tool} did not run, because of {server}: {explain(cause, route)}"
        # A GET that fails was resuming the answer to a call that had arrived.
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST":
            return f"{tool} did not run: {server} cannot be reached. Try again later."
        status = route.status if isinstance(route, HttpRoute) else 0
        if isinstance(error, ConnectionClosedError) or status in (502, 504):  # a gateway's way to say the same
            return (
                f"The connection to {server} was lost during {tool}, so the outcome is unknown. The call was not "
                f"repeated: check whether it took effect before you call it again.{last_words(route)}"
            )
        return f"{tool} failed at {server}: {error}" + (f" (HTTP {status})" if status >= 400 else "")

    def _error(self, text: str) -> ToolError:
        return ToolError(without_secrets(text, self._server))

    def _refreshing(self) -> asyncio.Task[None]:
        """Concurrent runs share one attempt, and cancelling one of them leaves it going."""
        if self._attempt is None:
            self._attempt = attempt = background.hold(self._refresh(), lambda: attempt.cancel())
        return self._attempt

    async def _renew(self, connection: Connection, old: Listing) -> None:
        try:
            async with asyncio.timeout(self._server.startup_timeout):
                new = await connection.lister.read_tools(await connection.client())
            if self.listing is old:
                self.listing = replace(new, has_resources=old.has_resources)
        except Exception:  # the SDK and the server; an update finds the cause, and connects again if need be
            connection.list_changed = True
        finally:
            if self._renewal is asyncio.current_task():
                self._renewal = None

    async def _end_if_hung(self) -> None:
        connection = self._connection
        if not (connection and connection.usable and connection.may_hang):
            return
        with connection.in_use():
            if not await connection.answers():
                log.warning("The MCP server %s has stopped answering, so ferrule connects to it anew.", self._name)
                connection.usable = False
        if connection.is_closing:  # the old process may hold a port or a lock that the new one needs
            await asyncio.wait([connection.task])

    async def _refresh(self) -> None:
        try:
            await self._end_if_hung()
            try:
                self.listing = await self._list(self._connected())
            except _Lost:  # an old connection that died unnoticed
                self.listing = await self._list(self._connected())
            self.failure = ""
        except ServerUnavailable as error:
            self._connection, self.listing, self._failed_at = None, None, time.monotonic()
            self.failure = without_secrets(f"The MCP server {self._name} failed: {error}", self._server)
        finally:
            if self._attempt is asyncio.current_task():
                self._attempt = None

    def _connected(self) -> Connection:
        if not (self._connection and self._connection.usable):
            self._connection = connection = Connection(self._server, self._login)
            self._open.add(connection)
            connection.task.add_done_callback(lambda _: self._open.discard(connection))
        return self._connection

    async def _list(self, connection: Connection) -> Listing:
        was_open, limit, started = connection.is_open, self._server.startup_timeout, time.monotonic()
        reading = asyncio.create_task(connection.read_listing())
        with connection.in_use():
            try:
                while (left := max(started, self._login.person_last_busy) + limit - time.monotonic()) > 0:
                    if (await asyncio.wait([reading], timeout=left))[0]:
                        return reading.result()
                remedy = "Check that it is an MCP server, or raise its startup_timeout."
                raise ServerUnavailable(f"no answer in {limit:g} s. {remedy}{last_words(connection.route)}")
            except Exception as error:  # the SDK and the server
                connection.usable = False
                lost = was_open and isinstance(error, MCPError)
                raise (_Lost if lost else ServerUnavailable)(explain(root_cause(error), connection.route)) from None
            finally:
                reading.cancel()


class _Lost(ServerUnavailable):
    """A connection that had worked has failed, so a new one is worth a try."""
