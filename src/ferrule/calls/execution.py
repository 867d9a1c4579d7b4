"""Run one step's calls side by side. Whatever a tool does, its call ends with exactly one outcome."""

from __future__ import annotations

import asyncio
import copy
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ferrule.threads as threads
from ferrule.calls.checking import Valid
from ferrule.errors import ToolError
from ferrule.events import ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import File
from ferrule.packages import install_remedy
from ferrule.redaction import describe, redact
from ferrule.tools import Context
from ferrule.tools.faults import ArgumentError
from ferrule.tools.output import render

log = logging.getLogger("ferrule")

NewContext = Callable[[Callable[[str, float | None], object] | None], Context]


@dataclass(frozen=True, slots=True)
class Outcome:
    ok: bool
    text: str
    files: tuple[File, ...] = ()
    seconds: float = 0.0


@dataclass(slots=True)
class _Running:
    valid: Valid
    task: asyncio.Task[None]
    timer: asyncio.TimerHandle
    started: float


class Execution:
    """Starts calls in order, as far as `exclusive` tools and the limit on parallel calls allow."""

    def __init__(self, new_context: NewContext, limits: Limits) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.progress: deque[ToolProgressEvent] = deque()
        self._new_context, self._limits = new_context, limits
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Valid] = deque()
        self._running: dict[str, _Running] = {}
        self._changed = asyncio.Event()
        self._stopped: list[asyncio.Task[None]] = []

    def start(self, calls: list[Valid]) -> None:
        self._waiting += calls
        while self._waiting and self._has_room(self._waiting[0]):
            valid = self._waiting.popleft()
            timeout = valid.tool.timeout or self._limits.tool_timeout
            timer = self._loop.call_later(timeout, self._stop, valid.call.id, f"timed out after {timeout:g} s")
            task = self._loop.create_task(self._execute(valid))
            self._running[valid.call.id] = _Running(valid, task, timer, time.perf_counter())

    async def changed(self) -> None:
        """Wait for an outcome or for progress."""
        await self._changed.wait()
        self._changed.clear()

    def cancel(self) -> None:
        self._waiting.clear()
        for id in list(self._running):
            self._stop(id, "was cancelled")

    async def cleaned_up(self) -> None:
        if unfinished := [task for task in self._stopped if not task.done()]:
            await asyncio.wait(unfinished, timeout=threads.CLEANUP_SECONDS)

    def _has_room(self, valid: Valid) -> bool:
        first = next(iter(self._running.values()), None)
        if first is None:
            return True
        alone = valid.tool.exclusive or first.valid.tool.exclusive
        return not alone and len(self._running) < self._limits.max_parallel_calls

    async def _execute(self, valid: Valid) -> None:
        call, tool = valid.call, valid.tool
        try:
            context = self._new_context(partial(self._report, valid))
            # A tool that edits its arguments must not edit the history.
            arguments = {k: copy.deepcopy(v) if isinstance(v, dict | list) else v for k, v in call.arguments.items()}
            value = await threads.call(valid.toolset.call_tool, call.name, arguments, context)
            self._settle(call.id, True, *render(value))
        except ArgumentError as error:
            self._settle(call.id, False, tool.refusal(error))
        except ToolError as error:
            self._settle(call.id, False, redact(str(error)) or f"{call.name} failed.")
        except BaseException as error:  # sys.exit too; after a cancellation the call is already settled
            log.debug("%s raised", call.name, exc_info=True)
            lines = [f"{call.name} ran and failed with {describe(error)}", install_remedy(error)]
            self._settle(call.id, False, "\n".join(filter(None, lines)))

    def _stop(self, id: str, why: str) -> None:
        running = self._running[id]
        running.task.cancel()
        self._stopped.append(running.task)
        tool = running.valid.tool
        state = "It may have done part of its work" if tool.is_async else "It may still be running"
        self._settle(id, False, f"{tool.name} {why}. {state}, so check before you call it again.")

    def _settle(self, id: str, ok: bool, text: str, files: tuple[File, ...] = ()) -> None:
        if running := self._running.pop(id, None):
            running.timer.cancel()
            self.outcomes[id] = Outcome(ok, text, files, time.perf_counter() - running.started)
            self._changed.set()
            self.start([])

    def _report(self, valid: Valid, text: str, fraction: float | None) -> None:
        if valid.call.id in self._running:  # an abandoned thread may report for ever
            self.progress.append(ToolProgressEvent(valid.call.id, valid.call.name, str(text), fraction))
            self._loop.call_soon_threadsafe(self._changed.set)
