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
    """The team member that it comes from, or the tool that made this call. It is empty for the agent that you ran."""
    parent: str = field(default="", repr=False)
    """The id of the call in which that member or tool runs."""

    def to_dict(self) -> dict[str, Any]:
        """The event as plain JSON data, just as `ferrule run --json` prints it."""
        data: dict[str, Any] = json.loads(as_json(cast("Event", self)))
        return data


@dataclass(frozen=True, slots=True)
class TextEvent(_Labelled):
    """A piece of what the model says."""

    type: ClassVar[Literal["text"]] = "text"
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningEvent(_Labelled):
    """A piece of what the model thinks."""

    type: ClassVar[Literal["reasoning"]] = "reasoning"
    text: str


@dataclass(frozen=True, slots=True)
class RetractEvent(_Labelled):
    """This step's text and reasoning so far are void."""

    type: ClassVar[Literal["retract"]] = "retract"
    reason: str


@dataclass(frozen=True, slots=True)
class ToolCallEvent(_Labelled):
    """The model made a call. Exactly one `tool_result` with the same id follows."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any]
    repairs: tuple[str, ...] = ()
    dialect: str | None = None


@dataclass(frozen=True, slots=True)
class ApprovalEvent(_Labelled):
    """A call waits for a yes or a no."""

    type: ClassVar[Literal["approval"]] = "approval"
    id: str
    name: str
    arguments: dict[str, Any]
    reason: str
    preview: str = ""
    """What the call would do, as its tool puts it: the exact command, or a diff."""
    every_time: bool = False
    """If so, `Answer.ALWAYS` counts only as a yes."""


class Answer(Enum):
    """What an approver may say besides yes and no."""

    ALWAYS = "always"
    """Yes, and for the rest of the session to this tool's calls that ask for the same reason."""
    LATER = "later"
    """The run stops with `ApprovalPending`, and goes on when its session is resumed."""


@dataclass(frozen=True, slots=True)
class ElicitationEvent(_Labelled):
    """A running call has a question for the user, and waits for the answer."""

    type: ClassVar[Literal["elicitation"]] = "elicitation"
    id: str
    name: str
    message: str
    schema: dict[str, Any] | None = None
    """The JSON Schema of the answer, an object of plain values. Without one, the user only accepts or declines."""
    url: str | None = None
    """A page that the user is asked to open."""
    source: str = ""
    """Who asks, if it is not the tool itself, such as an MCP server."""
    key: str = ""
    """Tells it from the call's other questions."""


@dataclass(frozen=True, slots=True)
class ToolProgressEvent(_Labelled):
    """A running tool said how far it is."""

    type: ClassVar[Literal["tool_progress"]] = "tool_progress"
    id: str
    name: str
    text: str
    fraction: float | None = None


@dataclass(frozen=True, slots=True)
class ToolResultEvent(_Labelled):
    """A call ended. `text` is what the model reads."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    name: str
    ok: bool
    text: str
    files: tuple[File, ...] = ()
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class CompactionEvent(_Labelled):
    """The history was shortened for the model. The session still has all of it. The tokens are estimates."""

    type: ClassVar[Literal["compaction"]] = "compaction"
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True, slots=True)
class NoticeEvent(_Labelled):
    """Something that ferrule did or waits for, in a sentence for the user. The model does not see it."""

    type: ClassVar[Literal["notice"]] = "notice"
    kind: str
    """What it is about, such as `retry`. Later releases may add kinds."""
    text: str
    fraction: float | None = None
    """How far a long wait has come, from 0 to 1. Such a notice replaces the last one of its kind."""


@dataclass(frozen=True, slots=True)
class OutputEvent(_Labelled):
    """The output so far, as unchecked JSON data. It replaces the one before, and `done` has the validated value."""

    type: ClassVar[Literal["output"]] = "output"
    value: Any


@dataclass(frozen=True, slots=True)
class DoneEvent(_Labelled):
    """The run's last event. `text` is the answer, whatever was streamed before."""

    type: ClassVar[Literal["done"]] = "done"
    text: str
    usage: Usage
    session: Session
    finish_reason: FinishReason = "stop"
    output: Any = None
    """The validated value, if the agent has an `output` type. `text` is then its JSON."""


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
