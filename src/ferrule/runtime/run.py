"""One run's life: it claims a session, lets the loop work on it, and releases it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ferrule.runtime.tracing as tracing
import ferrule.support.threads as threads
from ferrule.errors import ConfigError, FerruleError, ToolError
from ferrule.events import Answer, ApprovalEvent, DoneEvent, Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import AssistantMessage, File, RawCall, ToolResult, UserMessage
from ferrule.models import Model
from ferrule.models.attachments import adapted
from ferrule.models.base import NO_SETTINGS
from ferrule.runtime.asking import ask_model
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.approvals import Approvals, Approver
from ferrule.runtime.calls.checking import check
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.hooks import joined_around_call, with_request_hooks
from ferrule.runtime.loop import Loop
from ferrule.runtime.rules import unasked
from ferrule.sessions import Session
from ferrule.tools import Context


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
        self.scope = Scope(
            config.rules,
            Approvals(session.log.run_state, config.approve, over_http=over_http),
            Budget(config.limits.token_budget),
            config.limits,
            config.settings,
            tuple(one.before_call for one in config.hooks if one.before_call),
            tuple(one.after_call for one in config.hooks if one.after_call),
            config.limits.max_team_depth,
        )
        self.model: Model | None = config.model
        self.attachments: tuple[File, ...] = ()
        self.workspace: Path = lead.run.workspace if lead else config.workspace or Path.cwd()
        self.config = self._under(lead, config) if lead else config
        self.pipeline: Pipeline | None = None

    async def stream(
        self, prompt: str | None, files: tuple[File, ...] = (), *, is_taken_over: bool = False
    ) -> AsyncGenerator[Event, None]:
        """With None for the prompt, it finishes the session's last run.

        `is_taken_over` says that it goes on with the run of a worker that was lost, so its limits are not renewed.
        """
        log = self.session.log
        events = self._begin(None if prompt is None else UserMessage(prompt, files), is_taken_over)
        try:
            await log.claim(events)
            if prompt is None and not log.messages:
                name = self.session.name
                raise ConfigError(f"The session {name} is empty, so there is nothing to resume. Give a prompt.")
            async for event in events:
                yield event
            if not isinstance(event, DoneEvent):
                raise ConfigError(
                    "Another run took this session while the stream was paused. Use one session for each."
                )
        except FerruleError as error:
            error.session = self.session
            raise
        finally:
            await log.release(events)
            self.pipeline = None  # the two refer to each other, which would keep the session in memory

    async def call(self, raw: RawCall, id: str) -> AsyncGenerator[Event, None]:
        """Make one call with no model. The last event is its result."""
        checked = check(raw, id, await self.config.toolbox.offer(), self.scope)
        self.session.append(AssistantMessage(calls=(checked.call,)))
        self.pipeline = Pipeline(self.session.log, self.scope, self.context, joined_around_call(self.config.hooks))
        try:
            async with aclosing(self.pipeline.run([checked])) as events:
                async for event in events:
                    yield event
        finally:
            self.pipeline = None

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
        config, session = self.config, self.session
        self.model = model = self.model or config.own_model()
        if not self._lead:
            self.attachments = prompt.files if prompt else _files_of_last_prompt(session)
        hooks = (*config.hooks, *tracing.hooks(config.name, model, session, config.instructions, prompt))
        self.pipeline = Pipeline(session.log, self.scope, self.context, joined_around_call(hooks))
        asked = with_request_hooks(adapted(model), hooks)
        loop = Loop(config, self.scope, session, self.pipeline, asked, model, self.workspace)
        events = loop.run(prompt, is_taken_over=is_taken_over)
        for one in hooks:
            if one.around_run:
                events = one.around_run(events, self.context())
        return self._reported_to(self._lead, events) if self._lead else events

    async def _reported_to(self, lead: Lead, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        """A member's events go to its lead's stream too. Its answer gets there as the call's result."""
        assert lead.run.pipeline
        execution = lead.run.pipeline.execution
        async with aclosing(events):
            async for event in events:
                if not isinstance(event, DoneEvent):
                    execution.tell(lead.call_id, self.scope.labelled(event))
                if isinstance(event, ApprovalEvent):  # the user must see the call before being asked
                    execution.tell(lead.call_id, seen := Future[None]())
                    await asyncio.wrap_future(seen)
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
