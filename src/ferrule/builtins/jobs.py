"""The shell's background commands, kept apart by session and workspace."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ferrule.errors import ToolError
from ferrule.tools import Context

if TYPE_CHECKING:
    from ferrule.sandbox.background import Job
    from ferrule.sandbox.network import Loopback

MAX_RUNNING = 8
"""In one session."""
MAX_KEPT = 64
"""In all sessions. Past this, the oldest that has ended is forgotten."""
_COUNT = "shell_jobs"


class _Kept(NamedTuple):
    session: str
    number: int
    job: Job
    loopback: Loopback


class Jobs:
    def __init__(self) -> None:
        self._kept: list[_Kept] = []
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._kept)

    def start(self, context: Context, make: Callable[[Loopback], Job]) -> tuple[int, Job]:
        from ferrule.sandbox.network import Loopback

        with self._lock:
            if len(running := self._running(context)) >= MAX_RUNNING:
                numbers = ", ".join(str(one.number) for one in running)
                raise ToolError(f"Nothing ran: the jobs {numbers} are still running. Stop one with shell_job.")
            if len(self._kept) >= MAX_KEPT:
                if not (ended := [one for one in self._kept if one.job.ended.is_set()]):
                    raise ToolError(f"Nothing ran: {MAX_KEPT} jobs are running. Run it without background.")
                self._kept.remove(ended[0])
            job = make(loopback := self.loopback(context) or Loopback())
            # The count is stored with the session, so that a number never means another job after a restart.
            last = max([context.state.get(_COUNT, 0), *(one.number for one in self._own(context))])
            number = context.state[_COUNT] = last + 1
            self._kept.append(_Kept(_session(context), number, job, loopback))
            return number, job

    def find(self, context: Context, number: int) -> Job:
        own = {one.number: one.job for one in self._own(context)}
        if number not in own:
            known = f"The jobs are: {', '.join(map(str, own))}." if own else "Jobs end when ferrule does."
            raise ToolError(f"There is no job {number}. {known}")
        return own[number]

    def loopback(self, context: Context) -> Loopback | None:
        """The network that the session's running jobs are in."""
        return next((one.loopback for one in self._running(context)), None)

    def close(self) -> None:
        kept, self._kept = self._kept, []
        for one in kept:
            one.job.stop("It was stopped.")

    def _own(self, context: Context) -> list[_Kept]:
        return [one for one in self._kept.copy() if one.session == _session(context)]

    def _running(self, context: Context) -> list[_Kept]:
        return [one for one in self._own(context) if not one.job.ended.is_set()]


def _session(context: Context) -> str:
    """Copies from one JSON text have the same id, and may serve different users."""
    return f"{context.session.id if context.session else ''}:{context.workspace}"
