"""The public face of the loop: names, paths and functions go in, and an answer or a stream of events comes out."""

from __future__ import annotations

import copy
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack, overload

import ferrule.support.threads as threads
from ferrule.agents.holdings import Holdings, ModelEntry
from ferrule.agents.options import (
    Changes,
    ResumeOptions,
    RunOptions,
    overridden,
    read_folder,
    read_hooks,
    read_instructions,
    read_output,
    read_team,
    read_tools,
    refuse_unknown,
)
from ferrule.catalog.groups import with_groups
from ferrule.catalog.idle_rules import IdleRules
from ferrule.catalog.models import Confirm, choose_model, load_model
from ferrule.catalog.tools import ToolEntry
from ferrule.errors import ConfigError
from ferrule.events import DoneEvent, Event, ToolProgressEvent
from ferrule.limits import Limits
from ferrule.messages import File, FinishReason, Message, ToolResult, Usage
from ferrule.models import Model, ModelSettings
from ferrule.models.base import NO_SETTINGS
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.calls.elicitation import Elicitor
from ferrule.runtime.config import AgentConfig, Briefer, Instructions
from ferrule.runtime.hooks import AfterCall, BeforeCall, Hooks
from ferrule.runtime.rules import Rules
from ferrule.runtime.run import Run, call_tool
from ferrule.runtime.team import AgentLike, AgentTool, Member, Team
from ferrule.runtime.toolbox import Toolbox
from ferrule.sessions import Session
from ferrule.tools import Tool, Toolset
from ferrule.tools.definition import Hints
from ferrule.tools.toolset import Group

if TYPE_CHECKING:
    import typing_extensions

    OutputT = typing_extensions.TypeVar("OutputT", default=Any)
else:
    OutputT = TypeVar("OutputT")
T = TypeVar("T")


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
_RULES = ("mode", "allow", "ask", "deny")


class Agent(AgentLike, Generic[OutputT]):
    """A model with instructions, tools and limits. It holds no conversation, so it serves many runs at once."""

    def __init__(
        self,
        model: ModelEntry | None = None,
        *,
        instructions: Instructions | Sequence[Instructions] = "",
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
        elicit: Elicitor | None = None,
        hooks: Iterable[Hooks] = (),
        before_call: BeforeCall | None = None,
        after_call: AfterCall | None = None,
    ) -> None:
        self.name, self.description, self.instructions = name, description, instructions
        self.limits, self.settings = limits or Limits(), settings or NO_SETTINGS
        self.workspace = read_folder(workspace)
        self.program = NO_PROGRAM
        self._holdings = Holdings(self.workspace, self.limits)
        self._borrowed: tuple[object, ...] | None = None
        """In a copy, the model and the toolsets that its original closes."""
        self._given: dict[str, Any] = {}
        rules = {"mode": mode, "allow": allow, "ask": ask, "deny": deny}
        offered = {"tools": tools, "team": team, "use_when": use_when, "tool_search": tool_search}
        called = {"approve": approve, "elicit": elicit, "before_call": before_call, "after_call": after_call}
        self._take(
            rules | offered | called | {"hooks": hooks, "model": model, "output": output, "max_steps": max_steps}
        )

    @overload
    def replace(self, *, output: typing_extensions.TypeForm[T], **changes: Unpack[Changes]) -> Agent[T]: ...
    @overload
    def replace(self, *, output: Mapping[str, Any], **changes: Unpack[Changes]) -> Agent[Any]: ...
    @overload
    def replace(self, **changes: Unpack[Changes]) -> Self: ...
    def replace(self, **changes: Any) -> Agent[Any]:
        """A copy in which each of these keywords of `Agent` stands in for this agent's.

        The two share their open models and connections. Closing the copy frees only the objects that were given here.
        """
        refuse_unknown(changes, {*Changes.__annotations__, "output"}, "replace")
        other = copy.copy(self)
        other._become_copy(changes)  # noqa: SLF001
        return other

    @cached_property
    def model(self) -> Model:
        """The one that it was given, or else the default model."""
        return self._load_model("")

    def as_config(self) -> AgentConfig:
        """The agent as it is now, for a `Run`. This is not public."""
        model, given = vars(self).get("model"), self._given
        is_text = isinstance(self.instructions, str)
        return AgentConfig(
            name=self.name,
            description=self.description,
            model=None if model is self._holdings.models.get("") else model,
            load_model=self._load_model,
            instructions=self.instructions if isinstance(self.instructions, str) else "",
            late_instructions=() if is_text else read_instructions(self.instructions),
            toolbox=self._toolbox,
            tool_search=given["tool_search"],
            output=self._output,
            settings=self.settings,
            limits=self.limits,
            workspace=self.workspace,
            approve=given["approve"],
            elicit=given["elicit"],
            hooks=self._hooks + self.program.hooks,
            brief=self.program.brief,
        )

    def stream(
        self, prompt: str | None, *, output: object = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Run, and yield each event as it happens. Closing the stream cancels the run.

        With None for the prompt, it finishes the session's interrupted run, as `resume` does.
        """
        return self._events(prompt, True, output=output, **options)

    @overload
    async def run(
        self, prompt: str, *, output: typing_extensions.TypeForm[T], **options: Unpack[RunOptions]
    ) -> RunResult[T]: ...
    @overload
    async def run(self, prompt: str, *, output: Mapping[str, Any], **options: Unpack[RunOptions]) -> RunResult[Any]: ...
    @overload
    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult[OutputT]: ...
    async def run(self, prompt: str, *, output: object = None, **options: Unpack[RunOptions]) -> RunResult[Any]:
        """Run to the answer. The options hold for this run alone."""
        return await result_of(self._events(prompt, False, output=output, **options))

    @overload
    def run_sync(
        self, prompt: str, *, output: typing_extensions.TypeForm[T], **options: Unpack[RunOptions]
    ) -> RunResult[T]: ...
    @overload
    def run_sync(self, prompt: str, *, output: Mapping[str, Any], **options: Unpack[RunOptions]) -> RunResult[Any]: ...
    @overload
    def run_sync(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult[OutputT]: ...
    def run_sync(self, prompt: str, *, output: Any = None, **options: Unpack[RunOptions]) -> RunResult[Any]:
        """`run` for blocking code. It also works where an event loop is running, as in a notebook."""
        return threads.wait_for(self.run(prompt, output=output, **options))

    @overload
    async def resume(
        self, session: Session, *, output: typing_extensions.TypeForm[T], **options: Unpack[ResumeOptions]
    ) -> RunResult[T]: ...
    @overload
    async def resume(
        self, session: Session, *, output: Mapping[str, Any], **options: Unpack[ResumeOptions]
    ) -> RunResult[Any]: ...
    @overload
    async def resume(self, session: Session, **options: Unpack[ResumeOptions]) -> RunResult[OutputT]: ...
    async def resume(
        self, session: Session, *, output: object = None, **options: Unpack[ResumeOptions]
    ) -> RunResult[Any]:
        """Finish an interrupted run without repeating a side effect. A finished session just gives its answer.

        A session keeps no options, so give those of the interrupted run again.
        """
        return await result_of(self._events(None, False, session, output=output, **options))

    async def list_tools(self, *, deps: Any = None) -> tuple[Tool, ...]:
        """The tools that the model could call now, whether or not tool search would list them."""
        return await Run(self.as_config(), Session(), deps=deps).list_tools()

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
        toolsets, models = [*self._toolbox.toolsets], [vars(self).get("model")]
        held = [*self._holdings.all_toolsets(), *self._holdings.models.values()]
        if self._borrowed is None:
            own = {id(one): one for one in (*toolsets, *models, *held)}
        else:
            shared = set(map(id, _unbundled([*self._borrowed, *held])))
            given = (one for one in _unbundled([*toolsets, *models]) if not isinstance(one, AgentTool | Team))
            own = {id(one): one for one in given if id(one) not in shared}
        try:
            await Group([one for one in own.values() if isinstance(one, Toolset)]).aclose()
        finally:
            for model in own.values():
                if isinstance(model, Model):
                    await model.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _become_copy(self, changes: dict[str, Any]) -> None:
        self._borrowed = (*(self._borrowed or ()), *self._toolbox.toolsets, vars(self).get("model"))
        for name in changes.keys() & {"name", "description", "instructions"}:
            setattr(self, name, changes[name] or "")
        self.limits = changes.get("limits", self.limits) or Limits()
        self.settings = changes.get("settings", self.settings) or NO_SETTINGS
        self.workspace = read_folder(changes["workspace"]) if "workspace" in changes else self.workspace
        self._take(changes)

    def _take(self, changes: dict[str, Any]) -> None:
        """Check these keywords, and rebuild what depends on them."""
        given = self._given = self._given | changes
        if not ((most := given["tool_search"]) is None or (type(most) is int and most >= 0)):
            raise ConfigError(f"tool_search is the most tools to offer whole, such as 30, not {most!r}.")
        read_instructions(self.instructions)
        if changes.get("model") not in (None, ""):
            self.model = self._holdings.model(changes["model"])
        elif "model" in changes:
            vars(self).pop("model", None)
        if changes.get("max_steps") is not None:
            self.limits = replace(self.limits, max_steps=changes["max_steps"])
        if "output" in changes:
            self._output = read_output(changes["output"])
        if changes.keys() & {"hooks", "before_call", "after_call"}:
            hooks = given["hooks"] = read_hooks(given["hooks"])
            own = Hooks(before_call=given["before_call"], after_call=given["after_call"])
            self._hooks = (*hooks, own) if vars(own) else hooks
        if "tools" in changes:
            given["tools"] = read_tools(changes["tools"], self._holdings)
        if "team" in changes:
            given["team"] = read_team(changes["team"])
        if changes.keys() & {"tools", "team", "use_when", "mode", "allow", "ask", "deny"}:
            stated, groups = Rules.read(*(given[key] for key in _RULES)), self._holdings.resolver.groups
            given.update(allow=stated.allow, ask=stated.ask, deny=stated.deny)  # they may have been generators
            toolsets, check = given["tools"] + given["team"], IdleRules(stated, groups).warn
            rules = with_groups(stated, groups)
            self._toolbox = Toolbox(toolsets, rules, given["use_when"] or {}, warned=set(), check=check)

    def _events(
        self,
        prompt: str | None,
        partial_output: bool,
        /,
        session: Session | None = None,
        deps: Any = None,
        attachments: Iterable[File | str | os.PathLike[str]] = (),
        **overrides: Any,
    ) -> AsyncGenerator[Event, None]:
        check_prompt(prompt, session)
        if not isinstance(session, Session | None):
            raise ConfigError(f"session must be a Session, not {type(session).__name__}.")
        run = Run(overridden(self.as_config(), self._holdings, overrides), session or Session(), deps=deps)
        return run.stream(prompt, read_attachments(attachments), partial_output=partial_output)

    def _load_model(self, name: str) -> Model:
        """All runs share the model, so no run's own workspace has a say in it."""
        if name not in (models := self._holdings.models):
            models.setdefault(name, _named_model(name, self.workspace) if name else self.program.default_model())
        return models[name]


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


def _unbundled(held: Iterable[Any]) -> list[Any]:
    """With a list's models in place of the list, which would close them all."""
    from ferrule.models.fallback import FallbackModel

    return [each for one in held for each in (_unbundled(one.models) if isinstance(one, FallbackModel) else [one])]


def _named_model(name: str, workspace: Path | None) -> Model:
    from ferrule.catalog.settings import load_settings

    return choose_model(load_settings(workspace), name, None, None, None)


def _attachment(given: File | str | os.PathLike[str]) -> File:
    try:
        return given if isinstance(given, File) else File.from_path(given)
    except OSError as error:
        raise ConfigError(f"Cannot attach {given}: {error.strerror}.") from None
