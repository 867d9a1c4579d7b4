"""Run one step's calls side by side. Whatever a tool does, its call ends with exactly one outcome."""

from __future__ import annotations

import asyncio
import copy
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ferrule.support.threads as threads
from ferrule.errors import ApprovalPending, ModelError, StoreError, ToolError
from ferrule.events import Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import File
from ferrule.runtime.calls.checking import Valid
from ferrule.runtime.hooks import AroundCall, through
from ferrule.sessions.entries import Started
from ferrule.sessions.log import SessionLog
from ferrule.support.packages import block_remedy, install_remedy
from ferrule.support.redaction import describe, redact
from ferrule.tools import Context
from ferrule.tools.faults import ArgumentError
from ferrule.tools.output import render
from ferrule.tools.toolset import forwards

logger = logging.getLogger("ferrule")

NewContext = Callable[..., Context]
"""Makes a call's context, given its id and whether it was approved."""
_MUTABLE = (dict, list)
_UNREAD = Context(workspace=Path())  # most tools take no context, and one is costly to make


class Outcome(NamedTuple):
    ok: bool
    text: str
    files: tuple[File, ...] = ()
    seconds: float = 0.0


@dataclass(slots=True)
class Running:
    valid: Valid
    started: float
    task: asyncio.Task[None] | None = None
    timer: asyncio.TimerHandle | None = None
    inner: asyncio.Future[Any] | None = None
    """What serves the calls that it makes itself, from the first one on."""
    summary: Callable[[], str] | None = None
    """Of those calls."""


class Execution:
    """Starts calls in order, as far as `exclusive` tools and the limit on parallel calls allow."""

    def __init__(self, log: SessionLog, new_context: NewContext, limits: Limits, around: Sequence[AroundCall]) -> None:
        self.outcomes: dict[str, Outcome] = {}
        """Of the calls that have ended, until the pipeline takes them."""
        self.failure: StoreError | ModelError | None = None
        """What ends the run."""
        self.paused: set[str] = set()
        """The calls inside which another call waits for an approval."""
        self.news: deque[Event | Future[None]] = deque()
        """Events from running calls. A future is to be resolved once those before it have been seen."""
        self._log, self._new_context, self._limits, self._around = log, new_context, limits, around
        self.loop = asyncio.get_running_loop()
        self._waiting: deque[Valid] = deque()
        self._running: dict[str, Running] = {}
        self._change: asyncio.Future[None] | None = None
        self._stopped: list[asyncio.Task[None]] = []

    def start(self, calls: list[Valid]) -> None:
        self._waiting += calls
        while self._waiting and self._has_room(self._waiting[0]):
            valid = self._waiting.popleft()
            running = self._running[valid.call.id] = Running(valid, time.perf_counter())
            work: Coroutine[Any, Any, None] | None = self._execute(valid)
            is_plain = not (valid.tool.is_async or valid.tool.prints_progress or forwards(valid.toolset))
            if work and is_plain and not self._around:
                work = threads.head_start(work)  # a quick function is done before it needs a task and a timer
            if work:
                self.set_timer(valid.call.id, True)
                running.task = self.loop.create_task(work)

    async def changed(self) -> None:
        """Wait for an outcome or for progress."""
        self._change = self.loop.create_future()
        await self._change

    def cancel(self) -> None:
        self._waiting.clear()
        for running in list(self._running.values()):
            self._stop(running, "was cancelled")

    async def cleaned_up(self) -> None:
        if unfinished := [task for task in self._stopped if not task.done()]:
            await asyncio.wait(unfinished, timeout=threads.CLEANUP_SECONDS)

    def set_timer(self, id: str, ticking: bool) -> None:
        """Stop a call's clock, or start it afresh."""
        if not (running := self._running.get(id)):
            return
        if running.timer:
            running.timer.cancel()
        if ticking:
            timeout = running.valid.tool.timeout or self._limits.tool_timeout
            running.timer = self.loop.call_later(timeout, self._stop, running, f"timed out after {timeout:g} s")

    def report_progress(self, id: str, text: str, fraction: float | None) -> None:
        if running := self._running.get(id):
            fraction = fraction if isinstance(fraction, int | float) else None
            self.tell(id, ToolProgressEvent(id, running.valid.call.name, str(text), fraction))

    def tell(self, id: str, news: Event | Future[None]) -> None:
        """Add to `news`, from any thread."""
        if id in self._running:  # an abandoned thread may report for ever
            self.news.append(news)
            self.loop.call_soon_threadsafe(self._wake)

    async def show(self, id: str, event: Event) -> None:
        """Tell it, and wait until the reader of the run's events has seen it."""
        self.tell(id, event)
        self.tell(id, seen := Future[None]())
        await asyncio.wrap_future(seen)

    def running(self, id: str) -> Running | None:
        return self._running.get(id)

    def pause(self, id: str) -> None:
        """End a call without an outcome. It is started again when its run is resumed."""
        if running := self._running.get(id):
            self._settle(id, False, "")
            del self.outcomes[id]
            self.paused.add(id)
            if running.task and running.task is not asyncio.current_task():
                running.task.cancel()
                self._stopped.append(running.task)

    def _has_room(self, valid: Valid) -> bool:
        if isinstance(self.failure, ModelError):
            return False
        first = next(iter(self._running.values()), None)
        if first is None:
            return True
        alone = valid.tool.exclusive or first.valid.tool.exclusive
        return not alone and len(self._running) < self._limits.max_parallel_calls

    async def _execute(self, valid: Valid) -> None:
        call, tool = valid.call, valid.tool
        self._log.record(Started(call.id))
        try:
            await self._log.commit(durable=tool.may_write or not tool.read_only)
        except StoreError as error:
            self.failure = error
            self._settle(call.id, False, f"{call.name} did not run, since the session could not be stored.")
            return
        try:
            needs_context = self._around or tool.takes_context or forwards(valid.toolset)
            context = self._new_context(call.id, valid.approved) if needs_context else _UNREAD
            if self._around:
                value = await through(self._around, partial(_run, valid, context), call, context)
            else:
                value = await _run(valid, context)
            self._settle(call.id, True, *render(value))
        except ArgumentError as error:
            self._settle(call.id, False, tool.refusal(error))
        except ToolError as error:
            self._settle(call.id, False, redact(str(error)) or f"{call.name} failed.")
        except BaseException as error:  # sys.exit too; after a cancellation the call is already settled
            if isinstance(error, ApprovalPending) and call.id in self._log.children:
                self.pause(call.id)
                return
            if isinstance(error, ModelError) and error.kind == "refusal" and tool.delegates:
                self.failure = error  # or the lead would do what its member was stopped for
                self._settle(call.id, False, f"The agent was stopped, and may have done part of its work: {error}")
                return
            if call.id in self._running or not isinstance(error, asyncio.CancelledError | GeneratorExit):
                logger.error("%s failed with %s", call.name, describe(error), exc_info=error, extra={"call": call.id})
            lines = [f"{call.name} ran and failed with {describe(error)}", install_remedy(error)]
            lines.append(block_remedy(error) if tool.prints_progress else None)
            self._settle(call.id, False, "\n".join(filter(None, lines)))

    def _stop(self, running: Running, why: str) -> None:
        if running.task:
            running.task.cancel()
            self._stopped.append(running.task)
        tool = running.valid.tool
        if not tool.is_async:  # its thread goes on, and an exclusive tool must not meet another
            for valid in [valid for valid in self._waiting if tool.exclusive or valid.tool.exclusive]:
                self._waiting.remove(valid)
                text = f"{valid.tool.name} did not run, since {tool.name} may still be running."
                self.outcomes[valid.call.id] = Outcome(False, text)
        state = "It may have done part of its work" if tool.is_async else "It may still be running"
        text = f"{tool.name} {why}. {state}, so check before you call it again."
        self._settle(running.valid.call.id, False, f"{text} {running.summary()}" if running.summary else text)

    def _settle(self, id: str, ok: bool, text: str, files: tuple[File, ...] = ()) -> None:
        if running := self._running.pop(id, None):
            self.outcomes[id] = Outcome(ok, text, files, time.perf_counter() - running.started)
            if running.timer:  # without one, `start` is still at work
                running.timer.cancel()
                self._wake()
                self.start([])

    def _wake(self) -> None:
        if self._change and not self._change.done():
            self._change.set_result(None)


def _run(valid: Valid, context: Context) -> Coroutine[Any, Any, Any]:
    # A tool that edits its arguments must not edit the history.
    arguments = {k: copy.deepcopy(v) if isinstance(v, _MUTABLE) else v for k, v in valid.call.arguments.items()}
    if forwards(valid.toolset):
        return threads.call(valid.toolset.call_tool, valid.call.name, arguments, context)
    return valid.tool.run(arguments, context)
