"""What all routes share."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from ferrule.agents.hosting import Host
from ferrule.agents.jobs import Runner
from ferrule.runtime.config import AgentConfig
from ferrule.server.errors import HttpError, cut_off, out_of_files
from ferrule.sessions import Session, Store

_TELLING_SECONDS, _WITHDRAWING_SECONDS = 0.1, 6


@dataclass(frozen=True, slots=True)
class Workers:
    """Other processes, which carry out the stored runs and the agents' completions."""

    runner: Runner
    withdraw: Callable[[str], Awaitable[None]]
    """Ends the job that waits on the session of this name."""
    lost_restrictions: Callable[[Session], list[str]]


@dataclass(eq=False)
class Site:
    host: Host
    store: Store
    max_runs: int = 1000
    is_one_agent: bool = False
    """Whether the operator chose an agent with `-a`. MCP clients then get that agent, and not its tools."""
    for_mcp: AgentConfig | None = None
    """The agent whose tools MCP clients get, if not the default one. The site closes its tools."""
    workers: Workers | None = None
    runs_with_files: int = sys.maxsize
    """How many runs the limit of open files leaves room for."""
    running: int = 0
    repaired_calls: int = 0
    """Of those that the gateway has handed to its clients."""
    is_draining: bool = False
    at_stop: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Called when the time to drain is over, to end work and streams while clients can still be told."""
    _deadlines: set[asyncio.Timeout] = field(default_factory=set, init=False)

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Held by each run, completion and call for as long as it works."""
        if self.is_draining:
            raise HttpError(503, "The server is stopping. Try again when it is back.", "draining")
        if self.running >= self.max_runs:
            message = f"The server is full: --max-runs is {self.max_runs:,}. Try again soon."
            raise HttpError(429, message, "too_many_runs", retry_after=1)
        if self.running >= self.runs_with_files:
            raise out_of_files()
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1

    @asynccontextmanager
    async def slot_until_stop(self) -> AsyncIterator[None]:
        """For work that is not stored. It fails when the time to drain is over, so that its client can be told."""
        with self.slot():
            deadline = asyncio.timeout(None)
            try:
                async with deadline:
                    self._deadlines.add(deadline)
                    yield
            except TimeoutError:
                if deadline.expired():
                    raise cut_off() from None
                raise
            finally:
                self._deadlines.discard(deadline)

    async def cut_off(self) -> None:
        for deadline in self._deadlines:
            deadline.reschedule(0)
        # An MCP call's result needs its stream, which ends next, and a worker hears of a cancellation late.
        until = time.monotonic() + (_WITHDRAWING_SECONDS if self.workers else 0)
        while self._deadlines:
            await asyncio.sleep(_TELLING_SECONDS)
            if time.monotonic() > until:
                break
        for end in self.at_stop:
            await end()

    async def aclose(self) -> None:
        if self.for_mcp:
            await self.for_mcp.toolbox.aclose()
        await self.host.aclose()
