"""What a run reports while it goes. Every way into ferrule consumes these and nothing else."""

from __future__ import annotations

import base64
import json
from dataclasses import asdict, dataclass, field, fields
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

from ferrule.messages import File, FinishReason, Usage

if TYPE_CHECKING:
    from ferrule.sessions import Session

__all__ = [
    "Answer",
    "ApprovalEvent",
    "CompactionEvent",
    "DoneEvent",
    "ElicitationEvent",
    "Event",
    "NoticeEvent",
    "OutputEvent",
    "ReasoningEvent",
    "RetractEvent",
    "TextEvent",
    "ToolCallEvent",
    "ToolProgressEvent",
    "ToolResultEvent",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Labelled:
    agent: str = field(default="", repr=False)
    """The sub-agent that the event comes from, or the tool that made this call. It is empty for the agent you ran."""
    parent: str = field(default="", repr=False)
    """The id of the tool call in which that sub-agent or tool runs."""

    def to_dict(self) -> dict[str, Any]:
        """Return the event as plain JSON data, exactly as `ferrule run --json` prints it."""
        data: dict[str, Any] = json.loads(as_json(cast("Event", self)))
        return data


@dataclass(frozen=True, slots=True)
class TextEvent(_Labelled):
    """A piece of the model's reply."""

    type: ClassVar[Literal["text"]] = "text"
    text: str
    """The new text, to add to the earlier pieces."""


@dataclass(frozen=True, slots=True)
class ReasoningEvent(_Labelled):
    """A piece of the model's reasoning."""

    type: ClassVar[Literal["reasoning"]] = "reasoning"
    text: str
    """The new text, to add to the earlier pieces."""


@dataclass(frozen=True, slots=True)
class RetractEvent(_Labelled):
    """Discard the text and reasoning streamed so far in this step, for example because the request is retried."""

    type: ClassVar[Literal["retract"]] = "retract"
    reason: str
    """Why they were taken back."""


@dataclass(frozen=True, slots=True)
class ToolCallEvent(_Labelled):
    """The model called a tool. Exactly one `ToolResultEvent` with the same `id` follows."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    """The id of the tool call."""
    name: str
    """The tool's name."""
    arguments: dict[str, Any]
    """The arguments, after any repairs."""
    repairs: tuple[str, ...] = ()
    """A description of each repair that ferrule made to the call."""
    dialect: str | None = None
    """The format in which the model wrote the call as text, or None for a native tool call."""


@dataclass(frozen=True, slots=True)
class ApprovalEvent(_Labelled):
    """A tool call waits for approval. The agent's `approve` function gets this event too."""

    type: ClassVar[Literal["approval"]] = "approval"
    id: str
    """The id of the tool call. `Session.answer` takes it."""
    name: str
    """The tool's name."""
    arguments: dict[str, Any]
    """The arguments that the tool would get."""
    reason: str
    """Why the call needs approval."""
    preview: str = ""
    """What the call would do, such as the exact command or a diff. It may be empty."""
    every_time: bool = False
    """Whether such a call asks every time. If so, `Answer.ALWAYS` approves only this call."""


class Answer(Enum):
    """What an `approve` function can return besides True, False or a reason to refuse."""

    ALWAYS = "always"
    """Approve this call, and this tool's later calls in the session that ask for the same reason."""
    LATER = "later"
    """Stop the run with `ApprovalPending`, so that you can answer later and resume it."""


@dataclass(frozen=True, slots=True)
class ElicitationEvent(_Labelled):
    """A running tool has a question for the user, and waits for the answer."""

    type: ClassVar[Literal["elicitation"]] = "elicitation"
    id: str
    """The id of the tool call."""
    name: str
    """The tool's name."""
    message: str
    """The question."""
    schema: dict[str, Any] | None = None
    """The JSON Schema of the answer, an object of plain values. Without one, the user only accepts or declines."""
    url: str | None = None
    """A page that the user is asked to open."""
    source: str = ""
    """Who asks, if it is not the tool itself, such as an MCP server."""
    key: str = ""
    """An identifier that tells this question apart from the other questions of the same call."""


@dataclass(frozen=True, slots=True)
class ToolProgressEvent(_Labelled):
    """A running tool reported its progress."""

    type: ClassVar[Literal["tool_progress"]] = "tool_progress"
    id: str
    """The id of the tool call."""
    name: str
    """The tool's name."""
    text: str
    """What the tool reported."""
    fraction: float | None = None
    """How much of the work is done, from 0 to 1, if the tool knows."""


@dataclass(frozen=True, slots=True)
class ToolResultEvent(_Labelled):
    """A tool call ended."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    """The id of the tool call."""
    name: str
    """The tool's name."""
    ok: bool
    """False if the call failed or was refused."""
    text: str
    """The tool result or the error message, as the model reads it."""
    files: tuple[File, ...] = ()
    """The images or other files that the tool returned."""
    seconds: float = 0.0
    """How long the call took."""


@dataclass(frozen=True, slots=True)
class CompactionEvent(_Labelled):
    """The conversation was shortened to fit the model's context window. The session still has all of it."""

    type: ClassVar[Literal["compaction"]] = "compaction"
    tokens_before: int
    """Its estimated size before it was shortened."""
    tokens_after: int
    """Its estimated size now."""


@dataclass(frozen=True, slots=True)
class NoticeEvent(_Labelled):
    """A message for the user about something that ferrule did or is waiting for. The model does not see it."""

    type: ClassVar[Literal["notice"]] = "notice"
    kind: str
    """What it is about, such as `retry`. Later releases may add kinds."""
    text: str
    """The message."""
    fraction: float | None = None
    """How far a long wait has come, from 0 to 1. Such a notice replaces the last one of its kind."""


@dataclass(frozen=True, slots=True)
class OutputEvent(_Labelled):
    """The structured output so far. Each of these events replaces the one before it."""

    type: ClassVar[Literal["output"]] = "output"
    value: Any
    """Plain JSON data that has not been validated and may be incomplete. `DoneEvent` has the validated value."""


@dataclass(frozen=True, slots=True)
class DoneEvent(_Labelled):
    """The last event of a run."""

    type: ClassVar[Literal["done"]] = "done"
    text: str
    """The final answer. Use it rather than the streamed pieces, which include the text of earlier steps."""
    usage: Usage
    """The tokens and the estimated cost of this run."""
    session: Session
    """The session. Pass it to another run to continue the conversation."""
    finish_reason: FinishReason = "stop"
    """`stop` for a complete answer, `length` if it reached the token limit, or `filter` if a filter cut it short."""
    output: Any = None
    """The validated structured output, if the run has an `output` type. `text` is then its JSON."""


Event = (
    TextEvent
    | ReasoningEvent
    | RetractEvent
    | ToolCallEvent
    | ApprovalEvent
    | ElicitationEvent
    | ToolProgressEvent
    | ToolResultEvent
    | CompactionEvent
    | NoticeEvent
    | OutputEvent
    | DoneEvent
)
"""Any event that `Agent.stream` yields. Tell them apart by their `type`, or with `isinstance` or `match`."""


def as_fields(event: Event) -> dict[str, Any]:
    """The event as flat JSON, for `--json` and the server. `encode` writes the files and the usage among the values."""
    flat: dict[str, Any] = {"type": event.type} | _plain(event)
    if not event.agent:
        del flat["agent"], flat["parent"]
    if event.type == "done":
        flat["session"] = event.session.name
        if event.output is not None:
            flat["output"] = json.loads(event.text)  # the value itself may be of any Python type
    return flat


def as_json(event: Event) -> str:
    return _ENCODER.encode(as_fields(event))


def encode(value: object) -> bytes:
    """One line of UTF-8. Half a surrogate pair, which a model may write, becomes its JSON escape."""
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Usage):
        return asdict(value) | {"cost": value.cost}
    return {field.name: getattr(value, field.name) for field in fields(value) if field.name[0] != "_"}


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_plain)
