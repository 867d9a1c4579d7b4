"""What a caller asks of the gateway, whichever protocol carried it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ferrule.messages import Message, ToolCall
from ferrule.models.encoding import dumps
from ferrule.server.errors import HttpError, invalid
from ferrule.tools.schema import object_schema

Subject = Literal["messages", "result_id", "tools", "tool_name", "tool_parameters", "tool_choice", "output"]
"""What in a turn can be wrong."""
EXTRA_FIELDS = ("top_k", "min_p", "chat_template_kwargs", "prompt_cache_key")
TEXT_PARAMETER = "input"
UNREAD_ARGUMENTS = "unread_arguments"
"""In a call's `opaque`: arguments that are no JSON object, as the model wrote them."""


class DeclaredTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool = False
    """Whether the caller wants an error rather than a call that misses the schema."""
    aliases: tuple[str, ...] = ()
    bare_parameter: str | None = None
    """Where a text goes that the model writes in place of the arguments."""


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
    output_is_strict: bool = False
    extra: Mapping[str, Any] | None = None
    """Those of `EXTRA_FIELDS` that the caller gave."""
    left_out: Sequence[str] = ()
    """The tools that the caller wants the provider to run, such as a web search, which cannot be had here."""
    excluded: Sequence[str] = ()
    """The tools that the caller has, but does not allow in this turn. No call of one is handed on."""

    def invalid(self, subject: Subject, problem: str, index: int = 0, code: str = "invalid_value") -> HttpError:
        return invalid(self.field_name(subject, index), problem, code)


def arguments_text(call: ToolCall) -> str:
    """For a call that is handed on unrepaired, this may not be JSON."""
    unread: str | None = (call.opaque or {}).get(UNREAD_ARGUMENTS)
    return dumps(call.arguments).decode() if unread is None else unread


def text_tool(name: str, description: str) -> DeclaredTool:
    """OpenAI's custom tool, which takes one text. Other models know only tools with named arguments."""
    parameters = object_schema({TEXT_PARAMETER: {"type": "string"}}, TEXT_PARAMETER)
    return DeclaredTool(name, description, parameters, bare_parameter=TEXT_PARAMETER)


def input_text(call: ToolCall) -> str:
    """What a call of a `text_tool` gives it."""
    text = call.arguments.get(TEXT_PARAMETER)
    return text if isinstance(text, str) else arguments_text(call)
