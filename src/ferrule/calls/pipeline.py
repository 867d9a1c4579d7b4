"""Take one step's checked calls through hooks, approval and execution, and record one result for each."""

from __future__ import annotations

import copy
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ferrule.threads as threads
from ferrule.calls.checking import Refused, Valid
from ferrule.calls.execution import AroundCall, Execution, NewContext, Outcome
from ferrule.errors import ToolError
from ferrule.events import ApprovalEvent, Event, ToolCallEvent, ToolResultEvent
from ferrule.limits import Limits
from ferrule.messages import ToolCall, ToolResult
from ferrule.paging import cut
from ferrule.permissions import Approver, Permissions
from ferrule.redaction import describe
from ferrule.repeats import Repeats
from ferrule.sessions import Session
from ferrule.tools import Context
from ferrule.tools.faults import ArgumentError

log = logging.getLogger("ferrule")

BeforeCall = Callable[[ToolCall, Context], Mapping[str, Any] | Awaitable[Mapping[str, Any] | None] | None]
"""May return other arguments for the call, or raise `ToolError` to stop it."""
AfterCall = Callable[[ToolCall, ToolResult, Context], str | Awaitable[str | None] | None]
"""May return another text for the result, or raise `ToolError` to fail it."""


@dataclass(frozen=True, slots=True)
class Hooks:
    approve: Approver | None = None
    before_call: BeforeCall | None = None
    after_call: AfterCall | None = None
    around_call: AroundCall | None = None


class Pipeline:
    """Serves one run."""

    def __init__(
        self, session: Session, permissions: Permissions, hooks: Hooks, limits: Limits, new_context: NewContext
    ) -> None:
        self._repeats = Repeats(limits)
        self._direct: dict[str, str] = {}
        self._step: Sequence[Valid | Refused] = ()
        self._session, self._permissions, self._hooks = session, permissions, hooks
        self._limits, self._new_context = limits, new_context

    async def run(self, calls: Sequence[Valid | Refused]) -> AsyncGenerator[Event, None]:
        """However this ends, the session has a result for each call. Each is stored as soon as it is known."""
        self._step = calls
        execution = Execution(self._session, self._new_context, self._limits, self._hooks.around_call)
        results: dict[str, ToolResult] = {}
        valid: dict[str, Valid] = {}

        def sort(one: Valid | Refused) -> None:
            if isinstance(one, Valid):
                valid[one.call.id] = one
            else:
                results[one.call.id] = self._record(one.call, Outcome(False, one.reason))

        try:
            # A refusal shares its call's commit. Found open later, a cut-off call might pass for a whole one.
            for one in calls:
                sort(one)
            await self._session._commit()
            for one in calls:
                yield ToolCallEvent(one.call.id, one.call.name, one.call.arguments, one.call.repairs, one.call.dialect)
            for one in list(valid.values()):
                if self._hooks.before_call:
                    one = await self._before(one, self._hooks.before_call)
                if isinstance(one, Valid) and (reason := self._permissions.question(one.tool)):
                    question = ApprovalEvent(one.call.id, one.call.name, one.call.arguments, reason)
                    yield question
                    one = await self._ask(one, question)
                sort(one)
                if isinstance(one, Refused):
                    await self._session._commit()
            execution.start([one for id, one in valid.items() if id not in results])
            for one in calls:
                while execution.progress or one.call.id not in results:
                    if execution.progress:
                        yield execution.progress.popleft()
                    elif execution.outcomes:
                        await self._take_outcomes(execution, valid, results)
                    else:
                        await execution.changed()
                result = results[one.call.id]
                yield ToolResultEvent(result.id, result.name, result.ok, result.text, result.files, result.seconds)
        finally:
            if len(results) < len(calls):
                execution.cancel()
                for id in [id for id in valid if id not in results]:
                    self._record(valid[id].call, self._interrupted(valid[id], execution))
                await execution.cleaned_up()

    def end_step(self) -> str | None:
        """The answer, if a `return_direct` tool gave one. Raises if the model goes round in circles."""
        if not self._direct:
            self._repeats.end_step()
            return None
        direct, self._direct = self._direct, {}
        return "\n".join(direct[one.call.id] for one in self._step if one.call.id in direct)

    async def _take_outcomes(
        self, execution: Execution, valid: dict[str, Valid], results: dict[str, ToolResult]
    ) -> None:
        for id in list(execution.outcomes):
            results[id] = self._record(valid[id].call, await self._conclude(valid[id], execution.outcomes[id]))
            del execution.outcomes[id]
        if execution.failure:
            raise execution.failure
        await self._session._commit()

    async def _before(self, valid: Valid, hook: BeforeCall) -> Valid | Refused:
        call = replace(valid.call, arguments=copy.deepcopy(valid.call.arguments))
        try:
            arguments = await threads.call(hook, call, self._new_context())
            if isinstance(arguments, Mapping):
                call = replace(call, arguments=dict(arguments))
            valid.tool.check(call.arguments)
        except ArgumentError as error:
            return Refused(valid.call, valid.tool.refusal(error))
        except Exception as error:
            return Refused(valid.call, f"{call.name} did not run: {_hook_failure('before_call', error)}")
        return valid._replace(call=call)

    async def _ask(self, valid: Valid, question: ApprovalEvent) -> Valid | Refused:
        name = valid.call.name
        if self._hooks.approve is None:
            log.warning("%s needs approval and nobody can be asked, so it did not run. An allow rule lets it.", name)
            return Refused(
                valid.call, f"{name} did not run: it needs approval, and nobody can be asked. Tell the user."
            )
        try:
            answer = await threads.call(self._hooks.approve, question)
        except Exception as error:
            return Refused(valid.call, f"{name} did not run: {_hook_failure('approve', error)}")
        if answer is True:
            return valid
        advice = answer if answer and isinstance(answer, str) else "Do not try it another way."
        return Refused(valid.call, f"{name} did not run: the user said no. {advice}")

    async def _conclude(self, one: Valid, outcome: Outcome) -> Outcome:
        call = one.call
        if hook := self._hooks.after_call:
            result = ToolResult(call.id, call.name, outcome.ok, outcome.text, outcome.files, outcome.seconds)
            try:
                text = await threads.call(hook, call, result, self._new_context())
            except Exception as error:  # the hook may be there to hide something, so the result stays out
                text = f"{call.name} ran, but its result was withheld: {_hook_failure('after_call', error)}"
                return Outcome(False, text, (), outcome.seconds)
            if isinstance(text, str):
                outcome = outcome._replace(text=text)
        if outcome.ok and one.tool.return_direct:
            self._direct[call.id] = outcome.text
        return outcome

    def _interrupted(self, one: Valid, execution: Execution) -> Outcome:
        outcome = execution.outcomes.get(one.call.id)
        if outcome is None:
            return Outcome(False, f"{one.call.name} did not run: the run was cancelled.")
        if self._hooks.after_call:
            return Outcome(False, f"{one.call.name} was started, but the run was cancelled. Its outcome is unknown.")
        return outcome

    def _record(self, call: ToolCall, outcome: Outcome) -> ToolResult:
        text, whole = outcome.text, None
        if len(text) > self._limits.max_result_chars:
            text, whole = cut(text, call.id, self._limits.max_result_chars), text
        text += self._repeats.note(call, outcome.text)
        result = ToolResult(call.id, call.name, outcome.ok, text, outcome.files, outcome.seconds, whole)
        self._session._record(result)
        return result


def _hook_failure(hook: str, error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error)
    log.warning("The %s hook failed with %s", hook, describe(error))
    log.debug("The %s hook raised", hook, exc_info=error)
    return f"the {hook} hook failed with {describe(error)}"
