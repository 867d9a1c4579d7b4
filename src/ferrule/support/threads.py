"""Cross between blocking and async code, in both directions, without ever holding up exit.

The standard executor joins its threads when Python exits, so one stuck tool would hang the program.
These threads are daemons: a function that nobody waits for any more is simply left behind.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import inspect
import os
import queue
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 30
CLEANUP_SECONDS = 1
"""How long cancelled async code gets for its `finally` blocks before it is left behind too."""

QUICK_SECONDS = 0.0005
"""Waking the event loop from a thread costs more than most quick functions do, so it waits this long for them."""

_Outcome = tuple[Any, BaseException | None]  # a future cannot carry SystemExit or StopIteration as its exception


class _Job:
    __slots__ = ("context", "done", "function", "future", "outcome")

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function, self.context = function, contextvars.copy_context()
        self.outcome: _Outcome | None = None
        self.future: asyncio.Future[_Outcome] | None = None
        self.done = threading.Lock()
        self.done.acquire()


_idle: list[queue.SimpleQueue[_Job]] = []
_background: asyncio.AbstractEventLoop | None = None
_background_lock = threading.Lock()


async def in_thread(function: Callable[[], T], *, quick: bool = False) -> T:
    """Run a blocking function off the event loop. Cancelling abandons it. `quick` is a guess that may be wrong."""
    job = _Job(function)
    try:
        _idle.pop().put(job)
    except IndexError:
        inbox: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        inbox.put(job)
        threading.Thread(target=_work, args=(inbox,), name="ferrule-worker", daemon=True).start()
    if quick:
        job.done.acquire(timeout=QUICK_SECONDS)
    value: T
    if job.outcome:
        value, error = job.outcome
    else:
        job.future = asyncio.get_running_loop().create_future()
        value, error = job.outcome or await job.future  # the worker may have finished before it saw the future
    if error is not None:
        raise error
    return value


async def call(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a user's function, whether it is async or blocks."""
    value = function(*args) if inspect.iscoroutinefunction(function) else await in_thread(lambda: function(*args))
    return await value if inspect.isawaitable(value) else value


def head_start(coroutine: Coroutine[Any, Any, None]) -> Coroutine[Any, Any, None] | None:
    """Run a coroutine up to its first wait, and return the rest, if any. Python 3.12 has eager tasks for this.

    That first stretch runs in the caller's task, so it must hold no user's async code.
    """
    try:
        awaited = coroutine.send(None)
    except StopIteration:
        return None

    @types.coroutine
    def rest() -> Generator[Any, None, None]:
        try:
            yield awaited
        except BaseException as error:
            with suppress(StopIteration):
                coroutine.throw(error)
        else:
            yield from coroutine.__await__()

    async def finish() -> None:
        await rest()

    return finish()


def _work(inbox: queue.SimpleQueue[_Job]) -> None:
    while True:
        try:
            _perform(inbox.get(timeout=IDLE_SECONDS), inbox)
        except queue.Empty:
            with suppress(ValueError):  # not idle after all: a job is on its way
                _idle.remove(inbox)
                return


def _perform(job: _Job, inbox: queue.SimpleQueue[_Job]) -> None:
    outcome: _Outcome
    try:
        outcome = job.context.run(job.function), None
    except BaseException as error:
        outcome = None, error
    _idle.append(inbox)
    job.outcome = outcome
    job.done.release()
    if job.future:
        with suppress(RuntimeError):  # the loop has closed
            job.future.get_loop().call_soon_threadsafe(_deliver, job.future, outcome)


def _deliver(future: asyncio.Future[T], outcome: T) -> None:
    if not future.done():
        future.set_result(outcome)


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the shared background loop and block until it ends. Ctrl-C cancels it."""
    loop = background_loop()
    with suppress(RuntimeError):
        if asyncio.get_running_loop() is loop:
            # An async tool blocks the shared loop to call us, so this run needs a loop of its own.
            loop = _start_loop()
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await coroutine
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        return future.result()
    finally:
        if future.cancel():
            ended.wait(2 * CLEANUP_SECONDS)
        if loop is not _background:
            _stop_loop(loop)


def background_loop() -> asyncio.AbstractEventLoop:
    global _background
    with _background_lock:
        if _background is None:
            _background = _start_loop()
        return _background


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while not loop.is_closed():
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of any task that a tool made
                loop.run_forever()
                loop.close()

    threading.Thread(target=serve, name="ferrule-loop", daemon=True).start()
    return loop


def _stop_loop(loop: asyncio.AbstractEventLoop) -> None:
    with suppress(TimeoutError):
        asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(CLEANUP_SECONDS)
    loop.call_soon_threadsafe(loop.stop)


@atexit.register
def _stop_background() -> None:
    if _background is not None:
        _stop_loop(_background)


def _forget_threads() -> None:
    global _background, _background_lock
    _idle.clear()
    _background, _background_lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_forget_threads)


async def to_the_end(function: Callable[[], T]) -> T:
    """As `in_thread`, but cancelling waits for it. Otherwise a lease, say, could be taken after its release."""
    job = asyncio.ensure_future(in_thread(function))
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        while not job.done():
            with suppress(asyncio.CancelledError):  # anyio, and so FastAPI, cancels again at every await
                await asyncio.wait([job])
        if not job.cancelled():
            job.exception()  # or asyncio would log it as forgotten
        raise
