"""The event loop on which all MCP connections live.

A connection belongs to the task that opened it. With a loop of its own, a server keeps its state from one
`asyncio.run` to the next, and runs on different loops share it.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

EXIT_SECONDS = 6

_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()
_held: dict[asyncio.Task[None], Callable[[], object]] = {}


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="ferrule-mcp", daemon=True).start()
        return _loop


async def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine there and wait for it here. Cancelling reaches it."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop()))


def hold(coroutine: Coroutine[Any, Any, None], stop: Callable[[], object]) -> asyncio.Task[None]:
    """Start a task that outlives its caller. If it is still running at exit, `stop` asks it to end."""
    task = loop().create_task(coroutine, context=contextvars.Context())
    _held[task] = stop
    task.add_done_callback(_held.pop)
    return task


async def _stop_all() -> None:
    for stop in list(_held.values()):
        stop()
    if _held:
        await asyncio.wait(list(_held))


@atexit.register
def _stop_at_exit() -> None:
    if _loop and _held:
        with suppress(TimeoutError, KeyboardInterrupt):  # the guards end whatever is left
            asyncio.run_coroutine_threadsafe(_stop_all(), _loop).result(EXIT_SECONDS)


def _forget_loop() -> None:
    global _loop, _lock
    _loop, _lock = None, threading.Lock()
    _held.clear()


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_forget_loop)
