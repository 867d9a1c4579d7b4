"""The public face of the loop: names, paths and functions go in, and an answer or a stream of events comes out."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

import ferrule.runtime.tracing as tracing
import ferrule.support.threads as threads
from ferrule.catalog.models import load_model
from ferrule.catalog.tools import Resolver, ToolEntry
from ferrule.errors import ConfigError, FerruleError
from ferrule.events import DoneEvent, Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import AssistantMessage, File, FinishReason, Message, ToolResult, Usage, UserMessage
from ferrule.models import Model, ModelSettings, RawCall
from ferrule.models.attachments import adapted
from ferrule.models.base import NO_SETTINGS
from ferrule.runtime.asking import ask_model
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.approvals import Approvals, Approver
from ferrule.runtime.calls.checking import check
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import AfterCall, BeforeCall, Scope
from ferrule.runtime.compaction import Window
from ferrule.runtime.loop import Run, run_loop
from ferrule.runtime.rules import Permissions
from ferrule.runtime.team import AgentTool, Member, Team, reported
from ferrule.runtime.toolbox import Toolbox
from ferrule.sessions import Session
from ferrule.support.home import expand_user
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.definition import Hints
from ferrule.tools.toolset import Group

if TYPE_CHECKING:
    import typing_extensions

    from ferrule.runtime.output import Output

    OutputT = typing_extensions.TypeVar("OutputT", default=Any)
else:
    OutputT = TypeVar("OutputT")


class RunOptions(TypedDict, total=False):
    session: Session | None
    deps: Any
    attachments: Iterable[File | str | os.PathLike[str]]


@dataclass(frozen=True, slots=True)
class RunResult(Generic[OutputT]):
    """`messages` is the whole conversation; `usage` and `tool_results` are this run's alone."""

    text: str
    messages: tuple[Message, ...]
    usage: Usage
    tool_results: tuple[ToolResult, ...]
    session: Session
    finish_reason: FinishReason
    output: OutputT
    """The validated value, or None if the agent has no `output` type."""


class Agent(Generic[OutputT]):
    """A model with instructions, tools and limits. It holds no conversation, so it serves many runs at once."""

    def __init__(
        self,
        model: Model | str | Sequence[Model | str] | None = None,
        *,
        instructions: str = "",
        tools: Iterable[ToolEntry | Agent[Any]] = (),
        output: typing_extensions.TypeForm[OutputT] | Mapping[str, Any] | None = None,
        name: str = "agent",
        description: str = "",
        team: Iterable[Agent[Any] | Member] = (),
        tool_search: int | None = None,
        use_when: Mapping[str, Hints] | None = None,
        max_steps: int | None = None,
        limits: Limits | None = None,
        settings: ModelSettings | None = None,
        workspace: str | os.PathLike[str] | None = None,
        mode: str | None = None,
        allow: Iterable[str] = (),
        ask: Iterable[str] = (),
        deny: Iterable[str] = (),
        approve: Approver | None = None,
        before_call: BeforeCall | None = None,
        after_call: AfterCall | None = None,
    ) -> None:
        if not isinstance(model, Model | str | list | tuple | None):
            raise ConfigError(f"model must be a name such as 'ollama:qwen3', or a Model, not {type(model).__name__}.")
        if not (tool_search is None or (type(tool_search) is int and tool_search >= 0)):
            raise ConfigError(f"tool_search is the most tools to offer whole, such as 30, not {tool_search!r}.")
        self._has_own_model = bool(model)
        self._asked_models: dict[str, Model] = {}
        self._brief: Callable[[Run, bool], Run] | None = None
        if model not in (None, ""):
            self.model = model if isinstance(model, Model) else load_model(model)
        self.name, self.description, self.instructions = name, description, instructions
        self.limits = limits or Limits()
        if max_steps is not None:
            self.limits = replace(self.limits, max_steps=max_steps)
        self.settings = settings or NO_SETTINGS
        self.workspace = None if workspace is None else expand_user(workspace).resolve()
        self._output = None if output is None else _output_for(output)
        toolsets = Resolver(self.workspace, self.limits).toolsets(_with_agents_as_tools(tools)) + _team_of(team)
        self._toolbox = Toolbox(toolsets, Permissions(mode, allow, ask, deny), use_when or {})
        self._tool_search, self._approve = tool_search, approve
        self._before, self._after = (before_call,) if before_call else (), (after_call,) if after_call else ()

    @cached_property
    def model(self) -> Model:
        """The default is chosen at first use, since scripts often set their keys after building the agent."""
        return load_model()

    def stream(self, prompt: str | None, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """Run, and yield each event as it happens. Closing the stream cancels the run.

        With None for the prompt, it finishes the session's interrupted run, as `resume` does.
        """
        return self._stream(prompt, options, None)

    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult[OutputT]:
        return await result_of(self._stream(prompt, options, None))

    async def resume(self, session: Session, *, deps: Any = None) -> RunResult[OutputT]:
        """Finish an interrupted run without repeating a side effect. A finished session just gives its answer."""
        return await result_of(self._stream(None, {"session": session, "deps": deps}, None))

    def run_sync(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult[OutputT]:
        """`run` for blocking code. It also works where an event loop is running, as in a notebook."""
        return threads.wait_for(self.run(prompt, **options))

    async def list_tools(self) -> tuple[Tool, ...]:
        """The tools that the model could call now, whether or not tool search would list them."""
        return (await self._toolbox.offer()).shown

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        deps: Any = None,
        on_progress: Callable[[ToolProgressEvent], object] | None = None,
    ) -> ToolResult:
        """Make one call with no model. It counts as approved; the mode, deny rules, hooks and limits still hold."""
        session = Session()
        async with aclosing(self._call(RawCall(name, arguments), "call_1", session, _yes, deps)) as events:
            async for event in events:
                if on_progress and isinstance(event, ToolProgressEvent):
                    on_progress(event)
        result = session.messages[-1]
        assert isinstance(result, ToolResult)
        return result

    async def aclose(self) -> None:
        """Free what the model and the toolsets hold."""
        try:
            await Group(self._toolbox.toolsets).aclose()
        finally:
            for model in filter(None, [vars(self).get("model"), *self._asked_models.values()]):
                await model.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _call(
        self, call: RawCall, id: str, session: Session, approve: Approver | None, deps: Any = None
    ) -> AsyncGenerator[Event, None]:
        """One call outside any run. The last event is its result."""
        scope = self._scope(session, approve)
        contexts = self._contexts(scope, vars(self).get("model"), session, None, deps=deps)
        checked = check(call, id, await self._toolbox.offer(), scope)
        session.append(AssistantMessage(calls=(checked.call,)))
        async with aclosing(Pipeline(session, scope, contexts, None).run([checked])) as events:
            async for event in events:
                yield event

    async def _stream(
        self, prompt: str | None, options: RunOptions, lead: Context | None
    ) -> AsyncGenerator[Event, None]:
        """`lead` is the context of the call in which this runs as a team's member."""
        if not isinstance(prompt, str) and (prompt is not None or options.get("session") is None):
            raise ConfigError(f"The prompt must be text, not {type(prompt).__name__}. Pass files as attachments=.")
        session, files = _session_and_files(**options)
        events = self._begin(session, None if prompt is None else UserMessage(prompt, files), options, lead)
        try:
            await session._claim(events)
            if prompt is None and not session._messages:
                raise ConfigError(f"The session {session.name} is empty, so there is nothing to resume. Give a prompt.")
            async for event in events:
                yield event
            if not isinstance(event, DoneEvent):
                raise ConfigError(
                    "Another run took this session while the stream was paused. Use one session for each."
                )
        except FerruleError as error:
            error.session = session
            raise
        finally:
            await session._release(events)

    def _begin(
        self, session: Session, prompt: UserMessage | None, options: RunOptions, lead: Context | None
    ) -> AsyncGenerator[Event, None]:
        scope, toolbox = self._scope(session, self._approve), self._toolbox
        given: dict[str, Any] = {"deps": options.get("deps"), "attachments": _files_of(prompt, session)}
        if lead:
            scope = scope.under(lead._scope, self.name, lead.call_id)
            toolbox, given = toolbox.under(scope.permissions), {"deps": lead.deps, "attachments": lead.attachments}
        if lead and lead.model and not self._has_own_model:
            own = lead.model
            if self.settings == NO_SETTINGS:
                scope = replace(scope, settings=replace(lead._scope.settings, tool_choice=None))
        else:
            own = self.model
        trace = tracing.begin(self.name, own, session, self.instructions, prompt)
        model = trace.wrap(adapted(own)) if trace else adapted(own)
        contexts = self._contexts(scope, own, session, lead, **given)
        pipeline = Pipeline(session, scope, contexts, trace.around_call if trace else None)
        run = Run(
            model=model,
            instructions=self.instructions,
            scope=scope,
            toolbox=toolbox,
            pipeline=pipeline,
            session=session,
            window=Window(session, model, own),
            output=self._output,
            tool_search=self._tool_search,
            workspace=str(contexts.keywords["workspace"]),
            brief=self._brief,
        )
        events = trace.watch(run_loop(run, prompt)) if trace else run_loop(run, prompt)
        return reported(events, scope, lead) if lead else events

    def _scope(self, session: Session, approve: Approver | None) -> Scope:
        limits, approvals = self.limits, Approvals(session, approve)
        permissions, budget = self._toolbox.permissions, Budget(limits.token_budget)
        return Scope(
            permissions, approvals, budget, limits, self.settings, self._before, self._after, limits.max_team_depth
        )

    def _contexts(
        self, scope: Scope, model: Model | None, session: Session, lead: Context | None, **given: Any
    ) -> partial[Context]:
        mode = scope.permissions.mode
        return partial(
            Context,
            workspace=lead.workspace if lead else self.workspace or Path.cwd(),
            state=session.state,
            model=model,
            session=session,
            agent=self.name,
            mode=mode,
            approved=mode == "full",
            _scope=scope,
            _ask=partial(ask_model, lambda: self.model, self._asked_models),
            **given,
        )


async def result_of(events: AsyncGenerator[Event, None]) -> RunResult[Any]:
    """Follow a run to its end."""
    async with aclosing(events):
        async for event in events:
            last = event
    assert isinstance(last, DoneEvent)
    session, messages = last.session, tuple(last.session.messages)
    results = tuple(one for one in messages[session._task_place() + 1 :] if isinstance(one, ToolResult))
    return RunResult(last.text, messages, last.usage, results, session, last.finish_reason, last.output)


def _with_agents_as_tools(entries: Iterable[ToolEntry | Agent[Any]]) -> Iterable[ToolEntry]:
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError("tools must be a list, as in tools=[add].")
    return [AgentTool(Member.of(entry)) if isinstance(entry, Agent) else entry for entry in entries]


def _team_of(entries: Iterable[Agent[Any] | Member]) -> list[Toolset]:
    members = [Member.of(entry) if isinstance(entry, Agent) else entry for entry in entries]
    if not all(isinstance(member, Member) for member in members):
        raise ConfigError("team must be a list of agents. For one in a file, give load_agent(NAME).")
    return [Team(members)] if members else []


def _files_of(prompt: UserMessage | None, session: Session) -> tuple[File, ...]:
    """A resumed run has the attachments that it began with."""
    if prompt is None and (place := session._task_place()) >= 0:
        return getattr(session._messages[place], "files", ())
    return prompt.files if prompt else ()


def _output_for(kind: object) -> Output:
    from ferrule.runtime.output import Output

    return Output(kind)


def _session_and_files(
    session: Session | None = None, deps: Any = None, attachments: Iterable[File | str | os.PathLike[str]] = ()
) -> tuple[Session, tuple[File, ...]]:
    if not isinstance(session, Session | None):
        raise ConfigError(f"session must be a Session, not {type(session).__name__}.")
    return session or Session(), tuple(map(_attachment, [attachments] if isinstance(attachments, str) else attachments))


def _attachment(given: File | str | os.PathLike[str]) -> File:
    try:
        return given if isinstance(given, File) else File.from_path(given)
    except OSError as error:
        raise ConfigError(f"Cannot attach {given}: {error.strerror}.") from None


async def _yes(_: object) -> bool:
    return True
