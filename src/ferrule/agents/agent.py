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
    """What a finished run returns."""

    text: str
    """The model's final answer. With structured output, this is the value as JSON."""
    messages: tuple[Message, ...]
    """The whole conversation, including earlier runs in the same session."""
    usage: Usage
    """The tokens and the estimated cost of this run alone."""
    tool_results: tuple[ToolResult, ...]
    """The results of this run's tool calls, in order."""
    session: Session
    """The session. Pass it to another run to continue the conversation."""
    finish_reason: FinishReason
    """`stop` for a complete answer, `length` if it reached the token limit, or `filter` if a filter cut it short."""
    output: OutputT
    """The validated structured output, or None if the run had no `output` type."""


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
    """A model together with its instructions, tools, permissions and limits.

    An agent holds no conversation, so one agent can serve many runs at once. Use it in `async with`, or call `aclose`,
    to close its connections when you are done.

    Args:
        model: A name such as `"ollama:qwen3"`, a `Model`, or a list of them to fall back through when one is down. If
            you leave it out, the agent uses the default model.
        instructions: The system prompt. Give text, a function that takes the `Context` and returns text, or a list of
            these. A function is called once for each run.
        tools: What the model may call. Each entry is a function, a `Tool`, a `Toolset`, another agent, the name of a
            built-in tool or toolset, the path of a tool file or folder, or the URL of an MCP server or an OpenAPI
            document.
        output: The type of the structured output: any type that pydantic can validate, or a JSON Schema as a dict.
        name: The agent's name. Other agents call it by this name.
        description: What the agent is good at. An agent that can hand work to it reads this.
        team: The sub-agents that this agent may hand work to.
        tool_search: The largest number of tools that are all shown to the model. With more, the model searches for the
            tools that it needs. By default, or with 0, all tools are shown.
        use_when: Hints to add to the descriptions of tools, by the tool's name.
        max_steps: The largest number of model requests in one run. It is short for `Limits(max_steps=...)`.
        limits: Timeouts, budgets and the other limits of a run.
        settings: How the model should answer, such as its temperature.
        workspace: The folder in which tools work. The default is the current directory.
        mode: `"read_only"` runs only read-only tools. `"auto"`, the default, asks for approval of risky calls. `"full"`
            runs everything without asking and outside the sandbox, except for your `ask` and `deny` rules.
        allow: Tools that run without asking for approval. Give names of tools or toolsets, or patterns such as
            `"git_*"`.
        ask: Tools that always ask for approval. This takes precedence over `allow`.
        deny: Tools that never run and are not shown to the model. This takes precedence over `ask`.
        approve: A function, sync or async, that gets an `ApprovalEvent`. It returns True to approve the call, False or
            a reason to refuse it, or an `Answer`. Without it, a call that needs approval is refused.
        elicit: A function, sync or async, that gets an `ElicitationEvent` when a tool has a question for the user. It
            returns the requested values as a dict, or None to decline.
        hooks: Your own code to run around each run, model request or tool call.
        before_call: Short for `hooks=[Hooks(before_call=...)]`.
        after_call: Short for `hooks=[Hooks(after_call=...)]`.
    """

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
        """Return a copy of the agent with some of its keywords replaced. It takes any keyword of `Agent`.

        The copy shares the original's open models and connections. Closing the copy closes only the models and toolsets
        that you pass here.
        """
        refuse_unknown(changes, {*Changes.__annotations__, "output"}, "replace")
        other = copy.copy(self)
        other._become_copy(changes)  # noqa: SLF001
        return other

    @cached_property
    def model(self) -> Model:
        """The agent's model. If the agent was given none, reading this loads the default model."""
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
        """Run the agent and yield each event as it happens. The last event is a `DoneEvent`.

        It takes the same options as `run`. Closing the stream cancels the run. If `prompt` is None, it finishes the
        session's interrupted run, as `resume` does.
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
        """Send a prompt to the model, run the tools that it calls, and return its final answer.

        The options apply to this run only. An option that is None leaves the agent's value in place.

        Args:
            prompt: The user's message.
            output: The type of the structured output, in place of the agent's.

        Keyword Args:
            session (Session): The conversation to continue. Without it, the run starts a new one in memory.
            deps (Any): Any object of yours. Tools, hooks and instruction functions get it as `context.deps`.
            attachments (Iterable[File | str | PathLike]): Images or other files to send with the prompt.
            model (str | Model | Sequence): The model to use in place of the agent's.
            instructions (str | Callable | Sequence): Instructions to add after the agent's.
            tools (Iterable): Tools to add to the agent's. The agent's permissions apply to them too.
            settings (ModelSettings): The fields that you set replace the agent's, and the others stay.
            limits (Limits): The fields that you set replace the agent's, and the others stay.
            workspace (str | PathLike): The folder in which tools work, in place of the agent's.
            approve (Callable): The function that approves tool calls, in place of the agent's.
            elicit (Callable): The function that answers a tool's questions, in place of the agent's.

        Raises:
            ModelError: The model gave no usable reply.
            LimitError: The run went past one of its limits.
            ApprovalPending: `approve` returned `Answer.LATER`.
            ConfigError: An option, a name or a setting is wrong.
        """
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
        """The blocking form of `run`. It also works where an event loop is already running, as in a notebook."""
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
        """Finish a run that was interrupted or that waited for approval, without repeating a side effect.

        A session does not store a run's options, so pass the same ones again. They are those of `run`, except for
        `attachments`. If the session is already finished, this returns its answer.
        """
        return await result_of(self._events(None, False, session, output=output, **options))

    @overload
    def resume_sync(
        self, session: Session, *, output: typing_extensions.TypeForm[T], **options: Unpack[ResumeOptions]
    ) -> RunResult[T]: ...
    @overload
    def resume_sync(
        self, session: Session, *, output: Mapping[str, Any], **options: Unpack[ResumeOptions]
    ) -> RunResult[Any]: ...
    @overload
    def resume_sync(self, session: Session, **options: Unpack[ResumeOptions]) -> RunResult[OutputT]: ...
    def resume_sync(self, session: Session, *, output: Any = None, **options: Unpack[ResumeOptions]) -> RunResult[Any]:
        """The blocking form of `resume`."""
        return threads.wait_for(self.resume(session, output=output, **options))

    async def list_tools(self, *, deps: Any = None) -> tuple[Tool, ...]:
        """Return the tools that the model could call in a run with these `deps`, including any behind tool search."""
        return await Run(self.as_config(), Session(), deps=deps).list_tools()

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        deps: Any = None,
        on_progress: Callable[[ToolProgressEvent], object] | None = None,
    ) -> ToolResult:
        """Call one tool directly, with no model.

        The call counts as approved. The mode, the deny rules, the hooks and the limits still apply.

        Args:
            name: The tool's name.
            arguments: The arguments, as a dict or as JSON text.
            deps: What the tool gets as `context.deps`.
            on_progress: A function that gets each `ToolProgressEvent`.
        """
        return await call_tool(self.as_config(), name, arguments, deps, on_progress)

    async def aclose(self) -> None:
        """Close the agent's models and toolsets, such as an embedded model or a connection to an MCP server."""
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
