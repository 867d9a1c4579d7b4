"""Ask a server to hold a reply to a JSON Schema, and do without where it will not."""

from __future__ import annotations

import json
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent, RetractEvent, TextEvent
from ferrule.models.base import Finish, Model, Part, Request
from ferrule.models.encoding import Json
from ferrule.tools.schema import map_children, object_schema, types_of

log = logging.getLogger("ferrule")

_DEFINITIONS = ("$defs", "definitions")
_STRICT_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "$ref", *_DEFINITIONS),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_STRICT_DEPTH = 10


async def with_schema_if_taken(
    model: Model, request: Request, send: Callable[[Request], AsyncGenerator[Part, None]]
) -> AsyncGenerator[Part, None]:
    """Servers word this refusal in every way, so the proof is that the same request passes without the schema."""
    if model.profile.takes_schema:
        began = False
        try:
            async with aclosing(send(request)) as parts:
                async for part in parts:
                    began = began or not isinstance(part, NoticeEvent)
                    yield part
            return
        except ModelError as error:
            if error.kind not in ("request", "no_tools") or (error.status is None and began):
                raise
            log.info("Asking %s again without the output's schema. %s", model.name, error)
        if began:
            yield RetractEvent("retry")
    async with aclosing(send(replace(request, output_schema=None))) as parts:
        async for part in parts:
            if not isinstance(part, NoticeEvent):
                model.profile.takes_schema = False
            yield part


def needs_wrapping(schema: Mapping[str, Any]) -> bool:
    """OpenAI, and the servers that copy its rules, take nothing but an object at the root."""
    return schema.get("type") != "object" or bool(schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"})


def response_format(schema: Mapping[str, Any]) -> Json:
    sent = _wrapped(schema) if needs_wrapping(schema) else dict(schema)
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": sent, "strict": _is_strict(sent)}}


def unwrapped(parts: AsyncGenerator[Part, None], schema: Mapping[str, Any] | None) -> AsyncGenerator[Part, None]:
    """The reply, with the value alone as its text if the schema was sent wrapped."""
    return _value_alone(parts) if schema is not None and needs_wrapping(schema) else parts


async def _value_alone(parts: AsyncGenerator[Part, None]) -> AsyncGenerator[Part, None]:
    pieces: list[str] = []
    async with aclosing(parts):
        async for part in parts:
            if isinstance(part, TextEvent):
                pieces.append(part.text)
                continue
            if isinstance(part, RetractEvent):
                pieces.clear()
            elif isinstance(part, Finish) and pieces:
                yield TextEvent(_value_in("".join(pieces)))
            yield part


def _value_in(text: str) -> str:
    """Cut out, not rewritten, so that the reader still sees a repeated key or a number's own digits."""
    with suppress(ValueError, RecursionError):
        members = json.loads(text, object_pairs_hook=tuple)
        if isinstance(members, tuple) and [key for key, _ in members] == ["value"]:
            return text.partition(":")[2].rstrip()[:-1].strip()
    return text


def _wrapped(schema: Mapping[str, Any]) -> Json:
    def moved(node: Any, _: str = "") -> Any:
        if not isinstance(node, Mapping):
            return node
        copy = map_children(node, moved)
        if isinstance(ref := copy.get("$ref"), str) and not ref.startswith(("#/$defs/", "#/definitions/")):
            copy["$ref"] = f"#/properties/value{ref[1:]}"
        return copy

    value = moved(schema)
    shared = {key: value.pop(key) for key in _DEFINITIONS if key in value}
    return object_schema({"value": value}, "value") | shared


def _is_strict(schema: Any, depth: int = 0) -> bool:
    """Whether OpenAI's strict mode takes the schema as it is. To make it fit would change what it means."""
    if not isinstance(schema, Mapping) or depth > _STRICT_DEPTH or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    if "$ref" in schema:
        return len(schema) == 1 and not schema["$ref"].startswith("#/properties")
    if not schema.keys() & {"type", "anyOf"} or schema.get("format") not in _STRICT_FORMATS:
        return False
    properties, types = schema.get("properties", {}), types_of(schema)
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    if "object" in types and not (closed and properties):
        return False
    children = [*properties.values(), *schema.get("anyOf", ()), *([schema.get("items")] if "array" in types else [])]
    children += [child for key in _DEFINITIONS for child in schema.get(key, {}).values()]
    return all(_is_strict(child, depth + 1) for child in children)
