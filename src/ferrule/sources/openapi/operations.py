"""What an operation takes: one flat set of arguments, and the place of each in the request."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from ferrule.errors import ConfigError
from ferrule.sources.openapi.document import Document, Json
from ferrule.sources.openapi.schemas import Schemas, is_file
from ferrule.tools.schema import object_schema

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
VARIABLE = re.compile(r"\{([^{}]+)\}")
MAX_NAME_CHARS = 64

_PLACES = ("path", "query", "header", "cookie")
# OpenAPI says to ignore the first three, and the others belong to the connection.
_OWN_HEADERS = {"accept", "content-type", "authorization", "host", "content-length", "transfer-encoding"}
_OPEN_ENDED = ("oneOf", "anyOf", "additionalProperties", "patternProperties")


@dataclass(frozen=True, slots=True)
class Slot:
    """Where one value goes. `place` is that of a parameter, `body` for a body's field, or `whole` for all of it."""

    place: str
    name: str
    style: str = "form"
    explode: bool = True
    as_json: bool = False


@dataclass(slots=True)
class Operation:
    method: str
    path: str
    slots: dict[str, Slot] = field(default_factory=dict)
    """By the argument's name."""
    parameters: Json = field(default_factory=dict)
    media_type: str = ""
    needs_body: bool = False
    encoding: Json = field(default_factory=dict)
    files: frozenset[str] = frozenset()


class Namer:
    """Hands out names that every provider accepts, each only once."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._counts

    def take(self, wanted: str) -> str:
        name = _shortened(wanted)
        first = name
        while name in self._counts:
            self._counts[first] += 1
            name = _shortened(f"{first}_{self._counts[first]}")
        self._counts[name] = 1
        return name


def portable(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[A-Za-z0-9_-]+", plain))


def tool_name(method: str, path: str, operation_id: str) -> str:
    name = portable(operation_id).lstrip("_-") or portable(f"{method} {path}")
    return name if name[0].isalpha() else f"{method}_{name}"


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def read_operation(
    document: Document, schemas: Schemas, method: str, path: str, item: Json, supplied: Container[tuple[str, str]]
) -> Operation:
    """`supplied` holds the place and lower-case name of each parameter that the settings fill in."""
    operation = Operation(method.upper(), path)
    spec = document.follow(item[method])
    found = [
        *_parameters(document, path, [*(item.get("parameters") or ()), *(spec.get("parameters") or ())], supplied),
        *_body(operation, document, schemas, document.follow(spec.get("requestBody"))),
    ]
    names = Namer()
    properties: Json = {}
    required = []
    for slot, schema, needed in found:
        wanted = portable(slot.name) or slot.place
        name = names.take(f"{slot.place.replace('whole', 'request')}_{wanted}" if wanted in names else wanted)
        operation.slots[name], properties[name] = slot, schema
        if needed:
            required.append(name)
    operation.parameters = schemas.standalone(object_schema(properties, *required))
    return operation


def _parameters(
    document: Document, path: str, listed: list[Any], supplied: Container[tuple[str, str]]
) -> Iterator[tuple[Slot, Any, bool]]:
    variables = VARIABLE.findall(path)
    known: dict[tuple[str, str], Json] = {("path", name): {"schema": {"type": "string"}} for name in variables}
    for parameter in map(document.follow, listed):  # the operation's own come last, and replace the path's
        place, name = parameter.get("in"), parameter.get("name")
        if place not in _PLACES or not isinstance(name, str):
            raise ConfigError(f"parameter {name!r} needs a `name`, and `in` as one of {', '.join(_PLACES)}.")
        known[place, name] = parameter
    for (place, name), parameter in known.items():
        ignored = name not in variables if place == "path" else place == "header" and name.lower() in _OWN_HEADERS
        if ignored or (place, name.lower()) in supplied:
            continue
        media_type, holder = next(iter((parameter.get("content") or {}).items()), ("", parameter))
        style = parameter.get("style") or ("simple" if place in ("path", "header") else "form")
        slot = Slot(place, name, style, parameter.get("explode", style == "form"), is_json(media_type))
        yield slot, _described(holder.get("schema"), parameter), place == "path" or bool(parameter.get("required"))


def _body(operation: Operation, document: Document, schemas: Schemas, body: Json) -> Iterator[tuple[Slot, Any, bool]]:
    if not (content := body.get("content")):
        return
    chosen = min(content, key=lambda kind: (not is_json(kind), not kind.startswith(FORM), MULTIPART not in kind))
    media = document.follow(content[chosen])
    schema = media.get("schema")
    merged = schemas.merged(schema)
    if "*" in chosen:
        chosen = "application/octet-stream" if is_file(merged) else "application/json"
    operation.media_type, operation.needs_body = chosen, bool(body.get("required"))
    operation.encoding = media.get("encoding") or {}
    fields = merged["properties"]
    if chosen.startswith(MULTIPART):
        operation.files = frozenset(name for name, child in fields.items() if is_file(document.follow(child)))
    if not (is_json(chosen) or chosen.startswith((FORM, MULTIPART))):
        text = {"type": "string", "description": f"The request's body, as {chosen}."}
        yield Slot("whole", "body"), _described(text, body), operation.needs_body
    elif fields and not any(map(merged.get, _OPEN_ENDED)) and merged.get("additionalProperties") != {}:
        required = set(merged["required"])
        for name, child in ({name: {} for name in merged["required"]} | fields).items():
            if name in operation.files:
                child = child | {"description": f"{child.get('description', '')} The file's text, not a path.".strip()}
            yield Slot("body", name), child, operation.needs_body and name in required
    else:
        yield Slot("whole", "body"), _described(schema, body), operation.needs_body


def _described(schema: Any, holder: Json) -> Json:
    notes = {key: holder[key] for key in ("description", "example") if holder.get(key)}
    return (schema if isinstance(schema, dict) else {}) | notes


def _shortened(name: str) -> str:
    if len(name) <= MAX_NAME_CHARS:
        return name
    return f"{name[: MAX_NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
