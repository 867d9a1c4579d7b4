"""Give each user of a server or an API a toolset of their own. Users are told apart by their headers."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from ferrule.errors import ConfigError
from ferrule.sources.options import HeaderFunction, checked_headers
from ferrule.support import threads
from ferrule.support.redaction import describe, keys_in, remember_while
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import Group, Unavailable

MAX_IDLE = 256
IDLE_SECONDS = 300
HEADERS_SECONDS = 30

_Key = frozenset[tuple[str, str]]


class Users:
    """Runs on any thread and event loop may share it. `make` builds the toolset that sends the given headers."""

    def __init__(self, headers: HeaderFunction, make: Callable[[dict[str, str]], Toolset]) -> None:
        self._headers, self._make = headers, make
        self._lock = threading.Lock()
        self._toolsets: dict[_Key, Toolset] = {}
        self._forget_keys: dict[_Key, Callable[[], object]] = {}
        self._runs = Counter[_Key]()
        self._idle_since: dict[_Key, float] = {}  # the longest idle comes first
        self._closing: set[Future[None]] = set()
        self._timer: threading.Timer | None = None

    async def lend(self, context: Context) -> Toolset:
        """The toolset of this run's user. Closing it gives it back."""
        headers = await self._headers_for(context)
        key = frozenset((name.lower(), value) for name, value in headers.items())
        hide_in_session(context, keys := keys_in(headers))
        with self._lock:
            if key not in self._toolsets:
                self._toolsets[key] = self._make(headers)
                self._forget_keys[key] = remember_while(self._toolsets[key], keys)
            self._runs[key] += 1
            self._idle_since.pop(key, None)
            loan = _Loan(self._toolsets[key], partial(self._take_back, key))
        try:
            await loan.toolset.for_run(context)
        except BaseException:
            await loan.aclose()
            raise
        return loan

    async def aclose(self) -> None:
        with self._lock:
            for key in list(self._idle_since):
                self._drop(key)
            if self._timer:
                self._timer.cancel()
            self._timer, in_use = None, list(self._toolsets.values())
        await asyncio.gather(Group(in_use).aclose(), *map(asyncio.wrap_future, self._closing.copy()))

    async def _headers_for(self, context: Context) -> dict[str, str]:
        try:
            async with asyncio.timeout(HEADERS_SECONDS) as limit:
                headers = await threads.call(self._headers, context)
        except Exception as error:  # the user's code
            if limit.expired():
                raise ConfigError(f"Its headers function took over {HEADERS_SECONDS} s. Make it quicker.") from None
            raise ConfigError(f"Its headers function raised {describe(error)}") from error
        return checked_headers(headers)

    def _take_back(self, key: _Key) -> None:
        with self._lock:
            self._runs[key] -= 1
            if not self._runs[key]:
                del self._runs[key]
                self._idle_since[key] = time.monotonic()
                self._trim()

    def _wake(self) -> None:
        with self._lock:
            self._timer = None
            self._trim()

    def _trim(self) -> None:
        while self._idle_since:
            key, since = next(iter(self._idle_since.items()))
            left = since + IDLE_SECONDS - time.monotonic()
            if left > 0 and len(self._idle_since) <= MAX_IDLE:
                if not (self._timer and self._timer.is_alive()):  # it is dead after a fork
                    self._timer = threading.Timer(left, self._wake)
                    self._timer.daemon = True
                    self._timer.start()
                return
            self._drop(key)

    def _drop(self, key: _Key) -> None:
        del self._idle_since[key]
        self._forget_keys.pop(key)()
        closing = asyncio.run_coroutine_threadsafe(self._toolsets.pop(key).aclose(), threads.background_loop())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)


class _Loan(Toolset):
    """A user's toolset, for one run."""

    renames_on_clash = is_searchable = True

    def __init__(self, toolset: Toolset, give_back: Callable[[], None]) -> None:
        self.toolset, self.name, self.source = toolset, toolset.name, toolset.source
        self.description = toolset.description
        self._give_back: Callable[[], None] | None = give_back

    async def list_tools(self) -> Sequence[Tool]:
        tools = await self.toolset.list_tools()
        self.unavailable, self.instructions = self.toolset.unavailable, self.toolset.instructions
        return tools

    async def aclose(self) -> None:
        give_back, self._give_back = self._give_back, None
        if give_back:
            give_back()


def hide_in_session(context: Context, keys: frozenset[str]) -> None:
    """A server may quote a key, and a session in memory may be written long after the server was let go."""
    if keys and (session := context.lead_session) is not None:
        session.log.keys |= keys


def outside_a_run(toolset: Toolset) -> Unavailable:
    reason = "Its headers come from a run's context, and here it has none. Give it directly in an Agent's tools."
    return Unavailable(toolset.name, reason, toolset.source)
