"""Jarvis runs one tool at a time, and its tools rely on that: they keep state on one instance, or change folder.

So calls queue here, across runs, threads and event loops, and go in the order they came.
"""

from __future__ import annotations

import asyncio
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import ContextVar

from ferrule.tools import Context

GRACE_SECONDS = 2.0
"""How long a call that timed out or was cancelled keeps its turn. Its thread may never end."""

_lock = threading.RLock()
_queue: OrderedDict[Future[None], str] = OrderedDict()
_held: ContextVar[tuple[Future[None], ...]] = ContextVar("turns", default=())


@asynccontextmanager
async def turn(name: str, context: Context) -> AsyncIterator[None]:
    """Wait for the calls ahead. One that is cancelled meanwhile never runs."""
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # so that cancelling the wait leaves it alone
    ahead, outer = None, _held.get()
    with _lock:
        if not any(one in _queue for one in outer):  # a tool that runs an agent of its own would wait for itself
            ahead = next(iter(_queue.values()), None)
            _queue[mine] = name
    token, still_running = _held.set((*outer, mine)), False
    try:
        if ahead is not None:
            context.progress(f"waiting for {ahead}: Jarvis tools run one at a time")
            context.set_timer(False)  # each call ahead has its own limit, so the wait ends
            await asyncio.wrap_future(mine)
            context.set_timer(True)
        try:
            yield
        except asyncio.CancelledError:
            still_running = True
            raise
    finally:
        _held.reset(token)
        if still_running:
            timer = threading.Timer(GRACE_SECONDS, _leave, [mine])
            timer.daemon = True
            timer.start()
        else:
            _leave(mine)


def end_turn() -> None:
    """For the call's own thread, which alone knows when an abandoned call has really ended."""
    for mine in _held.get()[-1:]:
        _leave(mine)


def _leave(mine: Future[None]) -> None:
    with _lock:
        was_first = next(iter(_queue), None) is mine
        _queue.pop(mine, None)
        if was_first and _queue:
            next(iter(_queue)).set_result(None)
