"""What all routes share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ferrule.hosting import Host
from ferrule.server.errors import HttpError
from ferrule.sessions import Store


@dataclass(eq=False)
class Site:
    host: Host
    store: Store
    max_runs: int = 1000
    is_one_agent: bool = False
    """Whether the operator chose an agent with `-a`. MCP clients then get that agent, and not its tools."""
    running: int = 0
    is_draining: bool = False
    at_stop: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Called when the time to drain is over, to end work and streams while clients can still be told."""

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Held by each run, completion and call for as long as it works."""
        if self.is_draining:
            raise HttpError(503, "The server is stopping. Try again when it is back.", "draining")
        if self.running >= self.max_runs:
            raise HttpError(429, f"{self.max_runs:,} runs are going. Try again soon.", "too_many_runs", retry_after=1)
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
