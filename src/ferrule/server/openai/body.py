"""The body of a chat completion request. Fields that are not named here are ignored."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ferrule.models.base import SAMPLING_SETTINGS
from ferrule.server.errors import HttpError
from ferrule.tools.faults import path_text

MOST_TOOLS = 1024


def invalid(param: str, problem: str, code: str = "invalid_value") -> HttpError:
    return HttpError(400, f"{param}: {problem}", code, param=param)


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else [] if content is None else content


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


class Call(BaseModel):
    id: str
    function: Called


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[Part], BeforeValidator(_as_parts)] = Field(default_factory=list)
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


class Declared(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class NamedSchema(BaseModel):
    value: dict[str, Any] = Field(alias="schema")


class Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Body(BaseModel, allow_inf_nan=False):
    model: str
    messages: list[Turn] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[Declared] | None = Field(None, max_length=MOST_TOOLS)
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    response_format: Format | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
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

    def settings(self) -> dict[str, Any]:
        """The fields of `ModelSettings` that the caller gave."""
        given = {name: getattr(self, name) for name in (*SAMPLING_SETTINGS, "reasoning_effort")}
        given["max_tokens"] = self.max_completion_tokens or self.max_tokens
        given["stop"] = tuple(filter(None, self.stop or ())) or None
        return {name: value for name, value in given.items() if value is not None}

    def choice(self) -> tuple[str, str | None]:
        """`auto`, `none` or `required`, and the one tool that is required, if any."""
        match self.tool_choice:
            case None:
                return "auto", None
            case "auto" | "none" | "required":
                return self.tool_choice, None
            case {"function": {"name": str(name)}}:
                return "required", name
        raise invalid("tool_choice", 'give auto, none, required or {"type": "function", "function": {"name": ...}}.')


def read_body(value: object) -> Body:
    try:
        body = Body.model_validate(value)
    except ValidationError as error:
        fault = error.errors(include_input=False, include_url=False)[0]
        problem = "Give an object" if fault["type"] == "model_type" else fault["msg"]
        raise invalid(path_text(fault["loc"]) or "body", f"{problem}.") from None
    if body.n not in (None, 1):
        raise invalid("n", "a request gets one choice. Send several requests.", "unsupported_parameter")
    if body.logprobs:
        raise invalid("logprobs", "they are not available here. Leave it out.", "unsupported_parameter")
    if body.functions:
        raise invalid("functions", "give them as tools.", "unsupported_parameter")
    return body
