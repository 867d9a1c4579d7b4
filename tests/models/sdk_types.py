"""Check a request against the types of its provider's own SDK."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


# Ollama's types are written here from its API's description.
class OllamaFunction(TypedDict):
    name: str
    arguments: dict[str, Any]


class OllamaCall(TypedDict):
    id: str
    function: OllamaFunction


class OllamaMessage(TypedDict, total=False):
    role: Required[Literal["system", "user", "assistant", "tool"]]
    content: Required[str]
    thinking: str
    images: list[str]
    tool_calls: list[OllamaCall]
    tool_name: str
    tool_call_id: str


class OllamaRequest(TypedDict, total=False):
    model: Required[str]
    messages: Required[list[OllamaMessage]]
    tools: list[dict[str, Any]]
    options: dict[str, Any]
    think: bool | str
    stream: bool
    truncate: bool
    shift: bool


@cache
def _request_types():
    """The SDKs take seconds to import, which other tests should not pay."""
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from google.genai import types as google
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    class GeminiRequest(google.Content.__base__):
        """The SDK has a type for each field, but none for the whole."""

        contents: list[google.Content]
        system_instruction: google.Content | None = None
        tools: list[google.Tool] | None = None
        tool_config: google.ToolConfig | None = None
        generation_config: google.GenerationConfig | None = None

    return {
        "chat": CompletionCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
        "anthropic": MessageCreateParamsStreaming,
        "gemini": GeminiRequest,
        "ollama": OllamaRequest,
    }


def fault_in(protocol, body):
    """Where the body departs from its type, or None."""
    kind = _request_types()[protocol]
    if protocol != "gemini":
        return _fault(body, kind, "body")
    try:
        kind.model_validate_json(json.dumps(body))
    except ValueError as error:
        return str(error)
    return None


@cache
def _fields(kind):
    hints = get_type_hints(kind, include_extras=True)
    return hints, kind.__required_keys__ | {key for key, hint in hints.items() if get_origin(hint) is Required}


def _fault(value, kind, place):
    """Pydantic would pass unknown keys, and leave an `Iterable` unread."""
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return _fault(value, inner[0], place)
    if origin in (Any, object):
        return None
    if origin in (Union, UnionType):
        faults = [_fault(value, option, place) for option in inner]
        return max(faults, key=lambda fault: fault.count("/")) if all(faults) else None
    if origin is Literal:
        return None if value in inner else f"{place} is {value!r}"
    if is_typeddict(kind) and isinstance(value, dict):
        hints, required = _fields(kind)
        if odd := (value.keys() - hints.keys()) | (required - value.keys()):
            return f"{place} lacks or must not have {sorted(odd)}"
        members = [(key, member, hints[key]) for key, member in value.items()]
    elif is_typeddict(kind):
        return f"{place} is no object"
    elif issubclass(origin, Mapping) and isinstance(value, dict):
        members = [(key, member, inner[1]) for key, member in value.items()]
    elif issubclass(origin, Iterable) and inner and not issubclass(origin, Mapping) and isinstance(value, list):
        members = [(index, item, inner[0]) for index, item in enumerate(value)]
    else:
        return None if type(value) is origin or (type(value), origin) == (int, float) else f"{place} is no {kind}"
    return next(filter(None, (_fault(member, hint, f"{place}/{key}") for key, member, hint in members)), None)
