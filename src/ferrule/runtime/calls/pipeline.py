"""Take one step's checked calls through hooks, approval and execution, and record one result for each."""

from __future__ import annotations

import copy
import logging
from collections.abc import AsyncGenerator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import replace

import ferrule.support.threads as threads
from ferrule.errors import ApprovalPending
from ferrule.events import ApprovalEvent, Event, ToolCallEvent, ToolResultEvent
from ferrule.messages import NO_USAGE, ToolCall, ToolResult
from ferrule.runtime.calls.checking import Refused, Valid
from ferrule.runtime.calls.execution import Execution, NewContext, Outcome
from ferrule.runtime.calls.scope import Scope, hook_failure
from ferrule.runtime.hooks import Hooks, functions_of
from ferrule.runtime.paging import cut
from ferrule.runtime.repeats import Repeats
from ferrule.runtime.rules import unasked, way_to_allow
from ferrule.sessions.log import SessionLog
from ferrule.tools.faults import ArgumentError

logger = logging.getLogger("ferrule")

_CANNOT_WAIT = (
    "its approval would come later, and {0} cannot be started a second time. Call it directly. "
    "If {0} changes things only through other tools, its author can mark it read_only=True."
)


class Pipeline:
    """Serves one run, a step at a time."""

    execution: Execution
    """It runs the calls of the latest step."""

    def __init__(self, log: SessionLog, scope: Scope, new_context: NewContext, hooks: Sequence[Hooks]) -> None:
        self._log, self._scope, self.new_context, self.hooks = log, scope, new_context, hooks
        self._before, self._around = functions_of(hooks, "before_call"), functions_of(hooks, "around_call")
        self._after = functions_of(hooks, "after_call")
        self._repeats = Repeats(scope.limits)
        self._step: Sequence[Valid | Refused] = ()
        self._valid: dict[str, Valid] = {}
        """The step's calls that have no result yet."""
        self.results: dict[str, ToolResult] = {}
        self._direct: dict[str, str] = {}
        self._waits = False

    async def run(self, calls: Sequence[Valid | Refused]) -> AsyncGenerator[Event, None]:
        """Each result is stored as soon as it is known. Only a call that a resumed run goes on with has none."""
        scope, log = self._scope, self._log
        self._step, self._valid, self.results = calls, {}, {}
        execution = self.execution = Execution(log, self.new_context, scope.limits, self._around)
        is_paused = False
        try:
            # A refusal shares its call's commit. Found open later, a cut-off call might pass for a whole one.
            for one in calls:
                self._sort(one)
            await log.commit()
            for one in calls:
                yield ToolCallEvent(one.call.id, one.call.name, one.call.arguments, one.call.repairs, one.call.dialect)
            self._waits = False
            for one in list(filter(self._needs_clearing, self._valid.values())):
                async with aclosing(self._clear(one)) as questions:
                    async for question in questions:
                        yield question
            if not self._waits:
                execution.start(list(self._valid.values()))
            for one in calls:
                id = one.call.id
                while execution.news or not (id in self.results or self._waits or id in execution.paused):
                    if execution.news:
                        if not isinstance(news := execution.news.popleft(), Future):
                            yield news
                        elif news.set_running_or_notify_cancel():
                            news.set_result(None)
                    elif execution.outcomes:
                        await self._take_outcomes(execution)
                    else:
                        await execution.changed()
                if result := self.results.get(id):
                    yield ToolResultEvent(id, result.name, result.ok, result.text, result.files, result.seconds)
            if is_paused := bool(self._valid):
                await execution.cleaned_up()
                raise ApprovalPending(scope.approvals.state.waiting(), scope.budget.usage)
        finally:
            if not (is_paused or scope.parent):
                scope.approvals.state.forget_questions()
            if self._valid and not is_paused:
                ended = [one for one in self._valid.values() if not self._can_go_on(one)]
                execution.cancel()
                for one in ended:
                    self._record(one.call, self._interrupted(one, execution))
                await execution.cleaned_up()

    def end_step(self) -> str | None:
        """The answer, if a `return_direct` tool gave one. Raises if the model goes round in circles."""
        if not self._direct:
            self._repeats.end_step()
            return None
        direct, self._direct = self._direct, {}
        return "\n".join(direct[one.call.id] for one in self._step if one.call.id in direct)

    def _sort(self, one: Valid | Refused) -> None:
        if isinstance(one, Valid):
            self._valid[one.call.id] = one
        else:
            self._record(one.call, Outcome(False, one.reason))

    def _needs_clearing(self, valid: Valid) -> bool:
        scope, tool = self._scope, valid.tool
        return bool(self._before or tool.review or scope.rules.question(tool, valid.toolset, valid.call.doubt))

    async def _clear(self, valid: Valid) -> AsyncGenerator[ApprovalEvent, None]:
        """Hooks, then the question. A refusal is stored at once, or a resumed run might not refuse."""
        one, question = await self._examine(valid)
        if question:
            answer = self._scope.approvals.state.answer_to(question)
            if answer is None and valid.instead_of_asking:
                answer = _Unasked(valid.instead_of_asking)
            elif answer is None:
                yield question
                answer = await self._ask(question)
            if answer is True:
                await self._scope.approvals.approved(question)
            self._waits |= answer is None
            one = one if answer in (True, None) else _declined(one.call, answer)
        self._sort(one)
        if isinstance(one, Refused):
            await self._log.commit()

    async def _examine(self, valid: Valid) -> tuple[Valid | Refused, ApprovalEvent | None]:
        scope, call, hook = self._scope, valid.call, "before_call"
        context = self.new_context(call.id)
        try:
            for before in self._before:
                call = replace(call, arguments=copy.deepcopy(call.arguments))
                if isinstance(arguments := await threads.call(before, call, context), Mapping):
                    call = replace(call, arguments=dict(arguments))
                valid.tool.check(call.arguments)
            hook = "review"
            has_concern, question = await scope.approvals.examine(call, valid.tool, valid.toolset, scope.rules, context)
        except ArgumentError as error:
            return Refused(valid.call, valid.tool.refusal(error)), None
        except Exception as error:
            return Refused(valid.call, f"{call.name} did not run: {hook_failure(hook, error)}"), None
        return valid._replace(call=call, approved=has_concern), question and scope.labelled(question)

    async def _ask(self, question: ApprovalEvent) -> bool | str | None:
        if not self._scope.approvals.can_ask:
            remedy = way_to_allow(question)
            if self._scope.in_library:
                remedy += " In Python, that is `allow=`, `ask=` or `mode=` of the Agent. To be asked, pass `approve=`."
            message = "%s did not run, since nobody can be asked to approve it: %s. %s"
            logger.warning(message, question.name, question.reason, remedy)
            return _Unasked(unasked(question))
        try:
            answer = await self._scope.approvals.ask(question)
        except Exception as error:
            return _Unasked(hook_failure("approve", error))
        if answer is None and (outer := self._scope.cannot_wait):
            self._scope.approvals.state.note_answer(question, False)
            return _Unasked(_CANNOT_WAIT.format(outer))
        return answer

    async def _take_outcomes(self, execution: Execution) -> None:
        for id in list(execution.outcomes):
            self._record(self._valid[id].call, await self._conclude(self._valid[id], execution.outcomes[id]))
            del execution.outcomes[id]
        if execution.failure:
            raise execution.failure
        await self._log.commit()

    async def _conclude(self, one: Valid, outcome: Outcome) -> Outcome:
        call = one.call
        for hook in self._after:
            result = ToolResult(call.id, call.name, outcome.ok, outcome.text, outcome.files, outcome.seconds)
            try:
                text = await threads.call(hook, call, result, self.new_context(call.id))
            except Exception as error:  # the hook may be there to hide something, so the result stays out
                text = f"{call.name} ran, but its result was withheld: {hook_failure('after_call', error)}"
                return Outcome(False, text, (), outcome.seconds)
            if isinstance(text, str):
                outcome = outcome._replace(text=text)
        if outcome.ok and one.tool.return_direct:
            self._direct[call.id] = outcome.text
        return outcome

    def _can_go_on(self, one: Valid) -> bool:
        """Whether it is the call of a member that is at work, and whose steps are stored."""
        is_at_work = one.call.id in self._log.children and one.call.id not in self.execution.outcomes
        return bool(one.tool.delegates and is_at_work and self._log.journal)

    def _interrupted(self, one: Valid, execution: Execution) -> Outcome:
        outcome = execution.outcomes.get(one.call.id)
        if outcome is None and one.call.id not in execution.paused:
            return Outcome(False, f"{one.call.name} did not run: the run was cancelled.")
        if outcome is None or self._after:
            return Outcome(False, f"{one.call.name} was started, but the run was cancelled. Its outcome is unknown.")
        return outcome

    def _record(self, call: ToolCall, outcome: Outcome) -> None:
        text, whole, limit = outcome.text, None, self._scope.limits.max_result_chars
        if len(text) > limit:
            text, whole = cut(text, call.id, limit), text
        text += self._repeats.note(call, outcome.text)
        usage = self._scope.budget.in_calls.pop(call.id, NO_USAGE)
        result = ToolResult(call.id, call.name, outcome.ok, text, outcome.files, outcome.seconds, whole, usage)
        self.results[call.id] = result
        self._valid.pop(call.id, None)
        self._log.record(result)


class _Unasked(str):
    """A no that did not come from the user."""


def _declined(call: ToolCall, answer: object) -> Refused:
    if isinstance(answer, _Unasked):
        return Refused(call, f"{call.name} did not run: {answer}")
    return Refused(call, f"{call.name} did not run: the user said no. {answer or 'Do not try it another way.'}")
