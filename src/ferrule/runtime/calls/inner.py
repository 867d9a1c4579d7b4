"""The calls that a tool makes itself. Each takes the whole pipeline, and is recorded under the tool's own call.

A call's id follows from its name and arguments, so a tool that is started again gets its finished calls' results back.
"""

from __future__ import annotations

import asyncio
import copy
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from ferrule.errors import ApprovalPending, ToolError
from ferrule.events import ApprovalEvent, ElicitationEvent
from ferrule.messages import AssistantMessage, RawCall, ToolResult, doubted
from ferrule.runtime.calls.checking import INTERRUPTED, Refused, Valid, check, check_again
from ferrule.runtime.calls.execution import Execution, Running
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.toolbox import Offer
from ferrule.sessions.log import SessionLog

_STRAYED = (
    "It was resumed, but did not make the same calls as before, so it was stopped. "
    "That happens when it uses a key from an earlier result, since keys are never stored."
)


class Turns:
    """Lets calls start in order, as far as `exclusive` tools and the limit on parallel calls allow."""

    def __init__(self, most: int) -> None:
        self._most, self._queue = most, asyncio.Lock()
        self._running: dict[asyncio.Future[None], bool] = {}

    @asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        running, ended = self._running, asyncio.get_running_loop().create_future()
        async with self._queue:
            while running and (alone or any(running.values()) or len(running) >= self._most):
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            running[ended] = alone
        try:
            yield
        finally:
            del running[ended]
            ended.set_result(None)


class InnerCalls:
    """Serves one running call, and ends with it."""

    def __init__(
        self,
        outer: Running,
        execution: Execution,
        scope: Scope,
        log: SessionLog,
        offer: Offer,
        turns: Turns,
        new_pipeline: Callable[[], Pipeline],
    ) -> None:
        self.tools = offer.names.exact
        self._outer, self._execution, self._scope, self._log = outer.valid.call, execution, scope, log
        self._offer, self._turns, self._new_pipeline = offer, turns, new_pipeline
        self._made_before, self._not_made_again = set(log.call_places), set(log.call_places)
        self._results = {one.id: one for one in log.messages if isinstance(one, ToolResult)}
        self._counts = Counter[str]()
        self._working: set[asyncio.Task[ToolResult | None]] = set()
        self._asking: set[str] = set()
        self._is_paused, self._in_order = False, asyncio.Lock()
        log.run_state.date = log.run_state.date or datetime.now().astimezone().isoformat()
        self.began = datetime.fromisoformat(log.run_state.date)
        outer.summary = self.summary
        assert outer.task
        outer.task.add_done_callback(self._cancel)

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None, *, strict: bool = False) -> ToolResult:
        key = hashlib.sha256(ascii((self._scope.parent, name, arguments)).encode()).hexdigest()[:12]
        self._counts[key] += 1
        id = f"{key}_{self._counts[key]}"
        self._not_made_again.discard(id)
        if strict and self._not_made_again and id not in self._made_before:
            raise ToolError(_STRAYED)
        if not (result := self._results.get(id)):
            self._working.add(task := asyncio.create_task(self._make(self._checked(id, name, arguments))))
            task.add_done_callback(self._ended)
            # Without a result, it waits for an approval. The tool is then cancelled, and started again later.
            result = await task or await asyncio.Future[ToolResult]()
        if strict and result.text == f"{result.name} {INTERRUPTED}":
            raise ToolError(result.text)
        return replace(result, text=result.full_text or result.text, full_text=None)

    def summary(self) -> str:
        log, ended = self._log, Counter[str]()
        for one in log.messages:
            if isinstance(one, AssistantMessage):
                ended.update(f"{call.name} was cut off" for call in one.calls if call.id in log.started)
            elif isinstance(one, ToolResult):
                failure = "was cut off" if one.text.endswith(INTERRUPTED) else "failed"
                ended[f"{one.name} {'succeeded' if one.ok else failure}"] += 1
        counts = ", ".join(f"{what} {count}×" for what, count in ended.items())
        return f"Its calls: {counts}. Nothing was taken back." if ended else "It made no call."

    def _checked(self, id: str, name: str, arguments: Mapping[str, Any] | str | None) -> Valid | Refused:
        opaque = doubted(None, doubt) if (doubt := self._outer.doubt) else None
        one = check(RawCall(name, copy.deepcopy(arguments), opaque=opaque), id, self._offer, self._scope)
        if not self._made_before or (isinstance(one, Refused) and id not in self._log.started):
            return one
        return check_again(
            one.call, self._offer, self._scope, started=id in self._log.started, delegated=False, stale=None
        )

    async def _make(self, one: Valid | Refused) -> ToolResult | None:
        log, id, holder = self._log, one.call.id, object()
        pipeline = self._new_pipeline()
        async with self._turns.take(alone=isinstance(one, Valid) and one.tool.exclusive):
            try:
                async with self._in_order:  # or a crash could leave a later call stored without an earlier one
                    await log.hold(holder)
                    if id not in self._made_before:
                        log.record(AssistantMessage(calls=(one.call,)))
                await self._relay(pipeline, one)
            except ApprovalPending:
                self._is_paused = True
                return None
            finally:
                await log.let_go(holder, commit=True)
        return pipeline.results[id]

    async def _relay(self, pipeline: Pipeline, one: Valid | Refused) -> None:
        execution, outer, asking = self._execution, self._outer.id, self._asking
        try:
            async with aclosing(pipeline.run([one])) as events:
                async for event in events:
                    if isinstance(event, ApprovalEvent | ElicitationEvent):  # the user must see it before being asked
                        asking.add(one.call.id)
                        execution.set_timer(outer, False)
                        await execution.show(outer, self._scope.labelled(event))
                    else:
                        execution.tell(outer, self._scope.labelled(event))
        finally:
            if one.call.id in asking:
                asking.remove(one.call.id)
                execution.set_timer(outer, not asking)

    def _ended(self, task: asyncio.Task[ToolResult | None]) -> None:
        self._working.remove(task)
        if self._is_paused and not self._working:  # only now, so that no call is cut off in its work
            self._execution.pause(self._outer.id)

    def _cancel(self, _: object) -> None:
        for task in self._working:
            task.cancel()
