"""The public face of the loop: names, paths and functions go in, and an answer or a stream of events comes out."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

import ferrule.support.threads as threads
from ferrule.catalog.groups import with_groups
from ferrule.catalog.idle_rules import IdleRules
from ferrule.catalog.models import Confirm, choose_model, load_model
from ferrule.catalog.tools import Resolver, ToolEntry
from ferrule.errors import ConfigError
from ferrule.events import DoneEvent, Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import File, FinishReason, Message, ToolResult, Usage
from ferrule.models import Model, ModelSettings
from ferrule.models.base import NO_SETTINGS
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.config import AgentConfig, Briefer
from ferrule.runtime.hooks import AfterCall, BeforeCall, Hooks
from ferrule.runtime.rules import Rules
from ferrule.runtime.run import Run, call_tool
from ferrule.runtime.team import AgentTool, Member, Team
from ferrule.runtime.toolbox import Toolbox
from ferrule.sessions import Session
from ferrule.support.home import expand_user
from ferrule.tools import Tool, Toolset
from ferrule.tools.definition import Hints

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Program:
    """What a command or a server adds to the agents that it builds. The library adds nothing."""

    hooks: tuple[Hooks, ...] = ()
    brief: Briefer | None = None
    default_model: Callable[[], Model] = load_model
    note: Callable[[str], object] | None = None
    confirm_download: Confirm | None = None
    open_url: Callable[[str], object] | None = None
    """For logging in to an MCP server."""


NO_PROGRAM = Program()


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
        if model not in (None, ""):
            self.model = model if isinstance(model, Model) else load_model(model)
        self.name, self.description, self.instructions = name, description, instructions
        self.limits = limits or Limits()
        if max_steps is not None:
            self.limits = replace(self.limits, max_steps=max_steps)
        self.settings = settings or NO_SETTINGS
        self.workspace = None if workspace is None else expand_user(workspace).resolve()
        self.program = NO_PROGRAM
        self._output = None if output is None else _output_for(output)
        resolver, rules = Resolver(self.workspace, self.limits), Rules.read(mode, allow, ask, deny)
        toolsets = resolver.toolsets(_with_agents_as_tools(tools)) + _team_of(team)
        rules, check = with_groups(rules, resolver.groups), IdleRules(rules, resolver.groups).warn
        self._toolbox = Toolbox(toolsets, rules, use_when or {}, warned=set(), check=check)
        self._tool_search, self._approve = tool_search, approve
        self._hooks = (Hooks(before_call=before_call, after_call=after_call),) if before_call or after_call else ()
        self._loaded_models: dict[str, Model] = {}
        """The default one under "", and those that its tools have asked by name."""

    @cached_property
    def model(self) -> Model:
        """The one that it was given, or else the default model."""
        return self._load_model("", None)

    def as_config(self) -> AgentConfig:
        """The agent as it is now, for a `Run`. This is not public."""
        model = vars(self).get("model")
        return AgentConfig(
            name=self.name,
            description=self.description,
            model=None if model is self._loaded_models.get("") else model,
            load_model=self._load_model,
            instructions=self.instructions,
            toolbox=self._toolbox,
            tool_search=self._tool_search,
            output=self._output,
            settings=self.settings,
            limits=self.limits,
            workspace=self.workspace,
            approve=self._approve,
            hooks=self._hooks + self.program.hooks,
            brief=self.program.brief,
        )

    def stream(self, prompt: str | None, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """Run, and yield each event as it happens. Closing the stream cancels the run.

        With None for the prompt, it finishes the session's interrupted run, as `resume` does.
        """
        check_prompt(prompt, options.get("session"))
        session, deps, files = _read_options(**options)
        return Run(self.as_config(), session, deps=deps).stream(prompt, files)

    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult[OutputT]:
        return await result_of(self.stream(prompt, **options))

    async def resume(self, session: Session, *, deps: Any = None) -> RunResult[OutputT]:
        """Finish an interrupted run without repeating a side effect. A finished session just gives its answer."""
        return await result_of(self.stream(None, session=session, deps=deps))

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
        return await call_tool(self.as_config(), name, arguments, deps, on_progress)

    async def aclose(self) -> None:
        """Free what the model and the toolsets hold."""
        try:
            await self._toolbox.aclose()
        finally:
            for model in filter(None, [self.as_config().model, *self._loaded_models.values()]):
                await model.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _load_model(self, name: str, workspace: Path | None) -> Model:
        if name not in self._loaded_models:
            model = _named_model(name, workspace) if name else self.program.default_model()
            self._loaded_models.setdefault(name, model)
        return self._loaded_models[name]


async def result_of(events: AsyncGenerator[Event, None]) -> RunResult[Any]:
    """Follow a run to its end."""
    async with aclosing(events):
        async for event in events:
            last = event
    assert isinstance(last, DoneEvent)
    session, messages = last.session, tuple(last.session.messages)
    results = tuple(one for one in messages[session.log.prompt_place() + 1 :] if isinstance(one, ToolResult))
    return RunResult(last.text, messages, last.usage, results, session, last.finish_reason, last.output)


def check_prompt(prompt: object, session: object) -> None:
    if not isinstance(prompt, str) and (prompt is not None or session is None):
        raise ConfigError(f"The prompt must be text, not {type(prompt).__name__}. Pass files as attachments=.")


def read_attachments(given: Iterable[File | str | os.PathLike[str]]) -> tuple[File, ...]:
    return tuple(map(_attachment, [given] if isinstance(given, str) else given))


def _with_agents_as_tools(entries: Iterable[ToolEntry | Agent[Any]]) -> Iterable[ToolEntry]:
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError("tools must be a list, as in tools=[add].")
    return [AgentTool(Member.of(entry)) if isinstance(entry, Agent) else entry for entry in entries]


def _team_of(entries: Iterable[Agent[Any] | Member]) -> list[Toolset]:
    members = [Member.of(entry) if isinstance(entry, Agent) else entry for entry in entries]
    if not all(isinstance(member, Member) for member in members):
        raise ConfigError("team must be a list of agents. For one in a file, give load_agent(NAME).")
    return [Team(members)] if members else []


def _named_model(name: str, workspace: Path | None) -> Model:
    from ferrule.catalog.settings import load_settings

    return choose_model(load_settings(workspace), name, None, None, None)


def _output_for(kind: object) -> Output:
    from ferrule.runtime.output import Output

    return Output(kind)


def _read_options(
    session: Session | None = None, deps: Any = None, attachments: Iterable[File | str | os.PathLike[str]] = ()
) -> tuple[Session, Any, tuple[File, ...]]:
    if not isinstance(session, Session | None):
        raise ConfigError(f"session must be a Session, not {type(session).__name__}.")
    return session or Session(), deps, read_attachments(attachments)


def _attachment(given: File | str | os.PathLike[str]) -> File:
    try:
        return given if isinstance(given, File) else File.from_path(given)
    except OSError as error:
        raise ConfigError(f"Cannot attach {given}: {error.strerror}.") from None
