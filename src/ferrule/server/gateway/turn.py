"""What a caller asks of the gateway, whichever protocol carried it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ferrule.messages import Message
from ferrule.server.errors import HttpError, invalid

Subject = Literal["messages", "result_id", "tools", "tool_name", "tool_parameters", "tool_choice", "output"]
"""What in a turn can be wrong."""


class DeclaredTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolChoice(NamedTuple):
    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None
    """The one tool that is required, if any."""


@dataclass(frozen=True, slots=True)
class Turn:
    model: str
    """An agent's name, or a model's."""
    instructions: str
    messages: Sequence[Message]
    """As the caller sent them, and at least one. A result needs its call's id, but not its name."""
    tools: Sequence[DeclaredTool]
    tool_choice: ToolChoice
    one_call: bool
    """Whether a reply may hold only one call."""
    settings: dict[str, Any]
    """The fields of `ModelSettings` that the caller gave."""
    output: dict[str, Any] | None
    """The JSON Schema that the answer must fit."""
    field_name: Callable[[Subject, int], str]
    """Where a subject is in the caller's request. The number is an index into `messages` or `tools`."""

    def invalid(self, subject: Subject, problem: str, index: int = 0, code: str = "invalid_value") -> HttpError:
        return invalid(self.field_name(subject, index), problem, code)
