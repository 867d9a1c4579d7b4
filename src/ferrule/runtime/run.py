"""One run's life: it claims a session, lets the loop work on it, and releases it."""

from __future__ import annotations

import asyncio
import copy
import os
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ferrule.runtime.tracing as tracing
import ferrule.support.threads as threads
from ferrule.errors import ApprovalPending, ConfigError, FerruleError, ToolError
from ferrule.events import Answer, ApprovalEvent, DoneEvent, ElicitationEvent, Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import NO_USAGE, AssistantMessage, File, RawCall, ToolResult, UserMessage
from ferrule.models import Model
from ferrule.models.attachments import adapted
from ferrule.models.base import NO_SETTINGS
from ferrule.runtime.asking import ask_model
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.approvals import Approvals, Approver
from ferrule.runtime.calls.checking import Refused, check
from ferrule.runtime.calls.execution import Execution, Running
from ferrule.runtime.calls.inner import InnerCalls, Turns
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.config import AgentConfig, Instructions
from ferrule.runtime.hooks import functions_of, with_request_hooks
from ferrule.runtime.loop import Loop
from ferrule.runtime.rules import unasked
from ferrule.runtime.toolbox import outage_text
from ferrule.sessions import Session
from ferrule.support.redaction import redact
from ferrule.tools import Context, Tool

_HOOK_ENDED = "An around_run hook did not pass on the run's done event. To stop a run, raise an exception."
_TAKEN = "Another run took this session while the stream was paused. Use one session for each."


class Lead(NamedTuple):
    """The run, and the call in it, for which a team member works."""

    run: Run
    call_id: str


class Run:
    """Make one for each prompt, resumption or lone call. Its tools reach it through their `Context`."""

    def __init__(
        self,
        config: AgentConfig,
        session: Session,
        *,
        deps: Any = None,
        lead: Lead | None = None,
        over_http: bool = False,
    ) -> None:
        """`over_http` is for a lone call that came that way. No answer then sets a `Concern` aside."""
        self.session, self.deps, self._lead = session, deps, lead
        self.log = session.log
        """Where its calls are recorded."""
        self.scope = Scope(
            config.rules,
            Approvals(session.log.run_state, config.approve, config.elicit, over_http=over_http),
            Budget(config.limits),
            config.limits,
            config.settings,
            config.hooks,
            config.limits.max_team_depth,
            in_library=config.brief is None,
        )
        self.model: Model | None = config.model
        self.attachments: tuple[File, ...] = ()
        self.workspace: Path = lead.run.workspace if lead else config.workspace or Path.cwd()
        self.config = self._under(lead, config) if lead else config
        self.pipeline: Pipeline | None = None
        self.is_called_by_tool = False
        self._turns: Turns | None = None

    async def stream(
        self,
        prompt: str | None,
        files: tuple[File, ...] = (),
        *,
        is_taken_over: bool = False,
        partial_output: bool = False,
    ) -> AsyncGenerator[Event, None]:
        """With None for the prompt, it finishes the session's last run.

        `is_taken_over` says that it goes on with the run of a worker that was lost, so its limits are not renewed.
        """
        log = self.session.log
        events = self._begin(None if prompt is None else UserMessage(prompt, files), is_taken_over)
        if partial_output and (output := self.config.output):
            from ferrule.runtime.partial_output import with_partial_output

            events = with_partial_output(events, set(output.kinds))
        event = None
        try:
            await log.claim(events)
            if prompt is None and not log.messages:
                name = self.session.name
                raise ConfigError(f"The session {name} is empty, so there is nothing to resume. Give a prompt.")
            async for event in events:
                # A nudge is stored as a message, and a member's notice with the member.
                if event.type == "notice" and event.fraction is None and event.kind != "nudge" and not event.parent:
                    log.run_state.keep_notice(len(log.messages), event.kind, event.text)
                yield event
            if not isinstance(event, DoneEvent):
                raise ConfigError(_HOOK_ENDED if log.is_claimed_by(events) else _TAKEN)
        except FerruleError as error:
            error.session = self.session
            if log.is_claimed_by(events) and not (log.finished or isinstance(error, ApprovalPending)):
                log.run_state.keep_notice(len(log.messages), "failure", redact(str(error)))
            raise
        finally:
            await log.release(events)
            self.pipeline = None  # the two refer to each other, which would keep the session in memory

    async def call(self, raw: RawCall, id: str) -> AsyncGenerator[Event, None]:
        """Make one call with no model. The last event is its result."""
        async with AsyncExitStack() as closing:
            toolbox = await self.config.toolbox.for_run(self.context(), closing)
            self.config = self.config.replace(toolbox=toolbox)
            offer = await toolbox.offer(context=self.context)
            checked = check(raw, id, offer, self.scope)
            if isinstance(checked, Refused) and not offer.names.find(raw.name):  # its server may be one that is down
                outages = [outage_text(problem) for problem, _ in offer.unavailable if not problem.expected]
                checked = checked._replace(reason="\n".join([checked.reason, *outages]))
            self.session.append(AssistantMessage(calls=(checked.call,)))
            self.pipeline = Pipeline(self.session.log, self.scope, self.context, self.scope.hooks)
            try:
                async with aclosing(self.pipeline.run([checked])) as events:
                    async for event in events:
                        yield event
            finally:
                self.pipeline = None

    async def list_tools(self) -> tuple[Tool, ...]:
        async with AsyncExitStack() as closing:
            toolbox = await self.config.toolbox.for_run(self.context(), closing)
            return (await toolbox.offer(context=self.context)).shown

    def context(self, call_id: str = "", approved: bool = False) -> Context:
        mode = self.scope.rules.mode_in_force
        return Context(
            workspace=self.workspace,
            deps=self.deps,
            state=self.session.state,
            model=self.model,
            session=self.session,
            attachments=self.attachments,
            agent=self.config.name,
            mode=mode,
            approved=approved or mode == "full",
            call_id=call_id,
            _run=self,
        )

    @property
    def limits(self) -> Limits:
        return self.scope.limits

    @property
    def lead_session(self) -> Session:
        return self._lead.run.lead_session if self._lead else self.session

    def report_progress(self, call_id: str, text: str, fraction: float | None) -> None:
        if pipeline := self.pipeline:
            pipeline.execution.report_progress(call_id, text, fraction)

    def set_timer(self, call_id: str, ticking: bool) -> None:
        if self.pipeline:
            self.pipeline.execution.set_timer(call_id, ticking)

    async def ask(self, context: Context, question: UserMessage, instructions: str, model: Model | str | None) -> str:
        return await ask_model(self.config.load_model, self.scope, context, question, instructions, model)

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None:
        execution, running = self._running(id := question.id, "ask the user")
        question = self.scope.labelled(replace(question, name=running.valid.call.name, key=os.urandom(8).hex()))

        async def show() -> None:
            execution.set_timer(id, False)  # again, since another question of this call may have had its turn
            await execution.show(id, question)

        execution.set_timer(id, False)
        try:
            return await self.scope.approvals.elicit(question, show)
        finally:
            execution.set_timer(id, True)

    async def call_tool(self, call_id: str, name: str, arguments: Mapping[str, Any] | str | None) -> ToolResult:
        loop = self._running(call_id, "call a tool")[0].loop
        if loop is not asyncio.get_running_loop():  # a blocking tool has a loop of its own
            call = self.call_tool(call_id, name, arguments)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, loop))
        return await (await self.inner_calls(call_id)).call(name, arguments)

    async def inner_calls(self, call_id: str) -> InnerCalls:
        execution, running = self._running(call_id, "call a tool")
        running.inner = running.inner or asyncio.ensure_future(self._open_inner_calls(execution, running))
        inner: InnerCalls = await asyncio.shield(running.inner)
        self._running(call_id, "call a tool")  # it may have ended meanwhile
        return inner

    async def _open_inner_calls(self, execution: Execution, outer: Running) -> InnerCalls:
        assert self.pipeline
        id, hooks, below = outer.valid.call.id, self.pipeline.hooks, Turns(self.limits.max_parallel_calls)
        scope = self.scope.inside(outer.valid.tool, id)
        log, offer = await self.log.child(id), await self.config.toolbox.offer(context=self.context)
        self.scope.budget.in_calls[id] = self.scope.budget.in_calls.get(id, NO_USAGE) + log.usage

        def new_pipeline() -> Pipeline:
            """A pipeline takes one step at a time, so each call gets its own, and a run that leads to it."""
            run = copy.copy(self)
            run.log, run.scope, run._turns, run.is_called_by_tool = log, scope, below, True  # noqa: SLF001
            run.pipeline = Pipeline(log, scope, run.context, hooks)
            return run.pipeline

        self._turns = self._turns or Turns(self.limits.max_parallel_calls)
        return InnerCalls(outer, execution, scope, log, offer, self._turns, new_pipeline)

    def _running(self, call_id: str, purpose: str) -> tuple[Execution, Running]:
        execution: Execution | None = getattr(self.pipeline, "execution", None)
        if not (execution and (running := execution.running(call_id))):
            raise ToolError(f"Only a call that is running can {purpose}.")
        return execution, running

    def _under(self, lead: Lead, config: AgentConfig) -> AgentConfig:
        """Take on what a member shares with its lead: rules, budget and files, and the model unless it has its own."""
        self.scope = self.scope.under(lead.run.scope, config.name, lead.call_id)
        self.deps, self.attachments = lead.run.deps, lead.run.attachments
        if lead.run.model and not config.model:
            self.model = lead.run.model
            if config.settings == NO_SETTINGS:
                self.scope = replace(self.scope, settings=replace(lead.run.scope.settings, tool_choice=None))
        return config.replace(toolbox=config.toolbox.with_rules(self.scope.rules))

    def _begin(self, prompt: UserMessage | None, is_taken_over: bool) -> AsyncGenerator[Event, None]:
        config = self.config
        self.model = model = self.model or config.own_model()
        if not self._lead:
            self.attachments = prompt.files if prompt else _files_of_last_prompt(self.session)
        needs_preparing = config.late_instructions or config.toolbox.varies_by_run or self.scope.budget.counts_cost
        events = (self._prepared if needs_preparing else self._looped)(model, prompt, is_taken_over)
        for around in functions_of(config.hooks, "around_run"):
            events = _closing_both(around(events, self.context()), events)
        return self._reported_to(self._lead, events) if self._lead else events

    async def _prepared(
        self, model: Model, prompt: UserMessage | None, is_taken_over: bool
    ) -> AsyncGenerator[Event, None]:
        """Work out what depends on the run. By now its session is claimed, so a stored one's state is at hand."""
        config, context = self.config, self.context()
        await self.scope.budget.require_price(model)
        texts = [config.instructions, *[await _text_of(one, context) for one in config.late_instructions]]
        async with AsyncExitStack() as closing:
            toolbox = await config.toolbox.for_run(context, closing)
            self.config = config.replace(instructions="\n\n".join(filter(None, texts)), toolbox=toolbox)
            async for event in await closing.enter_async_context(aclosing(self._looped(model, prompt, is_taken_over))):
                if isinstance(event, DoneEvent):
                    await closing.aclose()  # the reader may never ask for another event
                yield event

    def _looped(self, model: Model, prompt: UserMessage | None, is_taken_over: bool) -> AsyncGenerator[Event, None]:
        config, session = self.config, self.session
        traced = tracing.hooks(config.name, model, session, config.instructions, prompt)
        hooks = self.scope.hooks + traced
        self.pipeline = Pipeline(session.log, self.scope, self.context, hooks)
        asked = with_request_hooks(adapted(model), hooks, self.context)
        loop = Loop(config, self.scope, session, self.pipeline, asked, model, self.workspace)
        events = loop.run(prompt, is_taken_over=is_taken_over)
        for around in functions_of(traced, "around_run"):
            events = around(events, self.context())
        return events

    async def _reported_to(self, lead: Lead, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        """A member's events go to its lead's stream too. Its answer gets there as the call's result."""
        assert lead.run.pipeline
        execution = lead.run.pipeline.execution
        async with aclosing(events):
            async for event in events:
                if isinstance(event, ApprovalEvent | ElicitationEvent):  # the user must see it before being asked
                    await execution.show(lead.call_id, self.scope.labelled(event))
                elif not isinstance(event, DoneEvent):
                    execution.tell(lead.call_id, self.scope.labelled(event))
                yield event


async def call_tool(
    config: AgentConfig,
    name: str,
    arguments: Mapping[str, Any] | str | None,
    deps: Any = None,
    on_progress: Callable[[ToolProgressEvent], object] | None = None,
    *,
    over_http: bool = False,
) -> ToolResult:
    """One call that its caller has thereby approved, in a session of its own."""
    run = Run(config.replace(approve=partial(_yes_to_own, config.approve)), Session(), deps=deps, over_http=over_http)
    run.scope.approvals.shows_questions = False
    async with aclosing(run.call(RawCall(name, arguments), "call_1")) as events:
        async for event in events:
            if on_progress and isinstance(event, ToolProgressEvent):
                on_progress(event)
    result = run.session.messages[-1]
    assert isinstance(result, ToolResult)
    return result


async def _closing_both(
    hooked: AsyncGenerator[Event, None], inner: AsyncGenerator[Event, None]
) -> AsyncGenerator[Event, None]:
    """A hook that is a plain `async for` does not close what it reads, and the run's calls would go on."""
    async with aclosing(inner), aclosing(hooked):
        async for event in hooked:
            yield event


async def _text_of(instructions: Instructions, context: Context) -> str:
    text = instructions if isinstance(instructions, str) else await threads.call(instructions, context)
    if not isinstance(text, str | None):
        raise ConfigError(f"The instructions function must return text, not {type(text).__name__}.")
    return text or ""


def _files_of_last_prompt(session: Session) -> tuple[File, ...]:
    place = session.log.prompt_place()
    return getattr(session.log.messages[place], "files", ()) if place >= 0 else ()


async def _yes_to_own(approve: Approver | None, question: ApprovalEvent) -> bool | str | Answer:
    """The caller has seen their own call, but none that a member's model makes inside it."""
    if not question.parent:
        return True
    if not approve:
        raise ToolError(unasked(question))
    answer: bool | str | Answer = await threads.call(approve, question)
    return answer
