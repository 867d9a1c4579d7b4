"""Read a chat completion request into a `Turn`. Fields that are not named here are ignored."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ferrule.messages import AssistantMessage, File, Message, ToolResult, UserMessage
from ferrule.models.base import SAMPLING_SETTINGS
from ferrule.models.encoding import given
from ferrule.server.bodies import file_from_data_url, validated
from ferrule.server.errors import invalid
from ferrule.server.gateway.history import earlier_call, later_instructions
from ferrule.server.gateway.turn import TEXT_PARAMETER, DeclaredTool, Subject, ToolChoice, Turn, text_tool
from ferrule.server.protocols.chat.writer import ChatWriter
from ferrule.server.protocols.fields import MOST_TOOLS, CommonFields, as_parts

_SYSTEM, _OF_A_TOOL = ("system", "developer"), ("tool_name", "tool_parameters")
_FIELDS: dict[Subject, str] = {
    "result_id": "messages[{}].tool_call_id",
    "tool_name": "tools[{}].function.name",
    "tool_parameters": "tools[{}].function.parameters",
    "output": "response_format",
}
"""The other subjects have the same name here."""


def _as_address(image: object) -> object:
    return image.get("url") if isinstance(image, dict) else image


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop


class Attached(BaseModel):
    file_data: str = ""
    filename: str = ""


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    refusal: str = ""
    image_url: Annotated[str, BeforeValidator(_as_address)] = ""
    file: Attached | None = None


class Called(BaseModel):
    name: str = Field(min_length=1)
    arguments: Any = None


class CalledWithText(BaseModel):
    name: str = Field(min_length=1)
    input: str = ""


class Call(BaseModel):
    id: str
    function: Called | None = None
    custom: CalledWithText | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], BeforeValidator(as_parts)] = Field(default_factory=list)
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (part.text or part.refusal for part in self.content)))


class Function(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Custom(BaseModel):
    name: str = Field(min_length=1, max_length=200)
    description: str | None = None


class Declared(BaseModel):
    """Any other type is a tool that the provider would run."""

    type: str = "function"
    function: Function | None = None
    custom: Custom | None = None


class NamedSchema(BaseModel):
    value: dict[str, Any] = Field(alias="schema")
    strict: bool | None = None


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Body(CommonFields):
    messages: list[ChatMessage] = Field(min_length=1)
    stream_options: StreamOptions | None = None
    tools: list[Declared] | None = Field(None, max_length=MOST_TOOLS)
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    response_format: Format | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)
    stop: Annotated[list[str] | None, BeforeValidator(_as_list)] = Field(None, max_length=64)
    reasoning_effort: str | None = None
    n: int | None = None
    logprobs: bool | None = None
    functions: Any = None


def read_request(value: object) -> tuple[Turn, ChatWriter]:
    body = validated(Body, value)
    if body.n not in (None, 1):
        raise invalid("n", "a request gets one choice. Send several requests.", "unsupported_parameter")
    if body.logprobs:
        raise invalid("logprobs", "they are not available here. Leave it out.", "unsupported_parameter")
    if body.functions:
        raise invalid("functions", "give them as tools.", "unsupported_parameter")
    wants_usage = bool(body.stream_options and body.stream_options.include_usage)
    custom = {one.custom.name for one in body.tools or () if one.type == "custom" and one.custom}
    return _turn(body), ChatWriter(custom, streams=bool(body.stream), wants_usage=wants_usage)


def _turn(body: Body) -> Turn:
    start = next((place for place, one in enumerate(body.messages) if one.role not in _SYSTEM), len(body.messages))
    instructions = "\n\n".join(filter(None, (one.text for one in body.messages[:start])))
    messages = [_message(sent, place) for place, sent in enumerate(body.messages[start:], start)]
    declared = list(enumerate(body.tools or ()))
    places = [place for place, one in declared if one.type in ("function", "custom")]

    def field_name(subject: Subject, index: int) -> str:
        place = start + index if subject == "result_id" else places[index] if subject in _OF_A_TOOL else 0
        return _FIELDS.get(subject, subject).format(place)

    return Turn(
        model=body.model,
        instructions=instructions if messages else "",
        messages=messages or [UserMessage(instructions)],
        tools=[_tool(declared[place][1], place) for place in places],
        tool_choice=_tool_choice(body.tool_choice),
        one_call=body.parallel_tool_calls is False,
        settings=_settings(body),
        output=_output(body.response_format),
        field_name=field_name,
        output_is_strict=bool((wanted := body.response_format) and wanted.json_schema and wanted.json_schema.strict),
        extra=body.extra,
        left_out=[one.type for _, one in declared if one.type not in ("function", "custom")],
    )


def _tool(sent: Declared, place: int) -> DeclaredTool:
    if sent.type == "custom" and sent.custom:
        return text_tool(sent.custom.name, sent.custom.description or "")
    if sent.type == "custom" or not (function := sent.function):
        raise invalid(f"tools[{place}].{sent.type}", "Field required.")
    return DeclaredTool(function.name, function.description or "", function.parameters or {}, bool(function.strict))


def _message(sent: ChatMessage, place: int) -> Message:
    if sent.role in _SYSTEM:
        return later_instructions(sent.text)
    if sent.role == "user":
        return UserMessage(sent.text, _files(sent, place))
    if sent.role == "tool":
        return ToolResult(sent.tool_call_id or "", "", True, sent.text, _files(sent, place))
    calls = []
    for index, call in enumerate(sent.tool_calls or ()):
        if call.function:
            calls.append(earlier_call(call.id, call.function.name, call.function.arguments))
        elif call.custom:
            calls.append(earlier_call(call.id, call.custom.name, {TEXT_PARAMETER: call.custom.input}))
        else:
            raise invalid(f"messages[{place}].tool_calls[{index}].function", "Field required.")
    return AssistantMessage(sent.text, tuple(calls), sent.reasoning_content or "")


def _files(sent: ChatMessage, place: int) -> tuple[File, ...]:
    files = []
    for index, part in enumerate(sent.content):
        param = f"messages[{place}].content[{index}].{part.type}"
        if part.type == "image_url":
            files.append(file_from_data_url(part.image_url, "", param))
        elif part.type == "file":
            attached = part.file or Attached()
            files.append(file_from_data_url(attached.file_data, attached.filename, param))
    return tuple(files)


def _tool_choice(sent: Any) -> ToolChoice:
    match sent:
        case None | "auto" | "none" | "required":
            return ToolChoice(sent or "auto")
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return ToolChoice("required", name)
    raise invalid("tool_choice", 'give auto, none, required or {"type": "function", "function": {"name": ...}}.')


def _settings(body: Body) -> dict[str, Any]:
    return given(
        **{name: getattr(body, name) for name in (*SAMPLING_SETTINGS, "reasoning_effort")},
        max_tokens=body.max_completion_tokens or body.max_tokens,
        stop=tuple(filter(None, body.stop or ())) or None,
    )


def _output(wanted: Format | None) -> dict[str, Any] | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if not wanted.json_schema:
        raise invalid("response_format.json_schema", 'give {"name": ..., "schema": {...}}.')
    return wanted.json_schema.value
