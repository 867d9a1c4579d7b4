"""What a running tool may use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar, cast

from ferrule.errors import ToolError
from ferrule.events import ElicitationEvent
from ferrule.limits import Limits
from ferrule.messages import File, ToolResult, UserMessage

if TYPE_CHECKING:
    from datetime import datetime

    import typing_extensions

    from ferrule.models import Model
    from ferrule.sessions import Session

    DepsT = typing_extensions.TypeVar("DepsT", default=Any, covariant=True)
else:
    DepsT = TypeVar("DepsT")


class ToolCalls(Protocol):
    """The run's tools, as one running call reaches them."""

    began: datetime
    """When it first reached for them. That stays the same when the call is started again."""

    @property
    def tools(self) -> Mapping[str, Any]: ...

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None, *, strict: bool = False) -> ToolResult:
        """`strict` is for a caller that makes the same calls in the same order each time that it is started.

        It gets a `ToolError` where going on could repeat a call: if it leaves its earlier path, or if a call's outcome
        is unknown.
        """

    def summary(self) -> str:
        """How its calls have ended so far, so that the model does not repeat what has been done."""


class RunAccess(Protocol):
    """What a running call may ask of its run."""

    is_called_by_tool: bool
    """Then a program reads the call's result, and not a model."""

    @property
    def limits(self) -> Limits: ...

    @property
    def lead_session(self) -> Session: ...

    def report_progress(self, call_id: str, text: str, fraction: float | None) -> None: ...

    def set_timer(self, call_id: str, ticking: bool) -> None: ...

    async def ask(
        self, context: Context, question: UserMessage, instructions: str, model: Model | str | None
    ) -> str: ...

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None: ...

    async def call_tool(self, call_id: str, name: str, arguments: Mapping[str, Any] | str | None) -> ToolResult: ...

    async def inner_calls(self, call_id: str) -> ToolCalls: ...


@dataclass(frozen=True, kw_only=True)  # with slots, Python 3.11 fails on `Context[Deps](...)`
class Context(Generic[DepsT]):
    """What a tool can know about its run, and ask of it.

    To receive it, give the tool a parameter of this type. The model never sees that parameter.
    """

    workspace: Path = field(default_factory=Path.cwd)
    """The folder in which the tool should work."""
    deps: DepsT = field(default=cast("Any", None))
    """The object that was passed to the run as `deps`. Write `Context[YourType]` to give it a type."""
    state: dict[str, Any] = field(default_factory=dict)
    """A dict that all tool calls in one session share."""
    model: Model | None = None
    """The run's model, if it has one."""
    session: Session | None = None
    """The run's conversation."""
    attachments: tuple[File, ...] = ()
    """The files that the user attached."""
    agent: str = "agent"
    """The name of the running agent."""
    mode: Literal["read_only", "auto", "full"] = "auto"
    """The run's permission mode."""
    approved: bool = False
    """True if the tool's `review` asked for approval and the user or a rule gave it. Always true in `full` mode."""
    call_id: str = ""
    """The id of the tool call."""
    _run: RunAccess | None = field(default=None, repr=False)

    @property
    def limits(self) -> Limits:
        return self._run.limits if self._run else Limits()

    @property
    def lead_session(self) -> Session | None:
        """The session with the user's prompts. A team member's own session is another."""
        return self._run.lead_session if self._run else self.session

    def set_timer(self, ticking: bool) -> None:
        """For async code that queues before it works: False stops the call's time limit, and True starts it afresh."""
        if self._run:
            self._run.set_timer(self.call_id, ticking)

    def progress(self, text: str, fraction: float | None = None) -> None:
        """Tell the user how far the call has come. You can call this from any thread. The model does not see it.

        Args:
            text: What the tool is doing.
            fraction: How much of the work is done, from 0 to 1.
        """
        if self._run:
            self._run.report_progress(self.call_id, text, fraction)

    async def ask(
        self, prompt: str, *, instructions: str = "", files: Iterable[File] = (), model: Model | str | None = None
    ) -> str:
        """Ask a model one question, and return its answer. The tokens count towards the run's usage.

        Args:
            prompt: The question.
            instructions: The system prompt for this question.
            files: Images or other files to send with it.
            model: The model to ask. The default is the run's model.

        Raises:
            ToolError: The model could not be asked.
        """
        if not self._run:
            raise ToolError("This tool asks a model, so call it through an Agent.")
        return await self._run.ask(self, UserMessage(prompt, tuple(files)), instructions, model)

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> ToolResult:
        """Call another of the run's tools, under the run's permissions. Check `ok` on the result for a failure."""
        if not self._run:
            raise ToolError("This tool calls other tools, so call it through an Agent.")
        return await self._run.call_tool(self.call_id, name, arguments)

    async def elicit(
        self, message: str, schema: Mapping[str, Any] | None = None, *, url: str | None = None, source: str = ""
    ) -> dict[str, Any] | None:
        """Ask the user a question, and return their values. Return None if they decline or nobody can be asked.

        Args:
            message: The question.
            schema: A JSON Schema of an object with the values to ask for. Without it, the user can only accept or
                decline.
            url: A page that the user is asked to open.
            source: Who is asking, if it is not the tool itself.
        """
        question = ElicitationEvent(self.call_id, "", message, dict(schema) if schema else None, url, source)
        return await self._run.elicit(question) if self._run else None
