"""What an operation takes: one flat set of arguments, and the place of each in the request."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ferrule.errors import ConfigError
from ferrule.sources.openapi.document import Document, Json
from ferrule.sources.openapi.schemas import MAX_SUBTYPES, Schemas, is_file
from ferrule.tools.schema import object_schema
from ferrule.tools.slips import without_slips

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
VARIABLE = re.compile(r"\{([^{}]+)\}")
MAX_NAME_CHARS = 64

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_PLACES = ("path", "query", "querystring", "header", "cookie")
_ALWAYS_SHOWN = frozenset({"link", "location", "retry-after"})
_NEVER_SHOWN = re.compile("set-cookie|content-type|access-control-.*")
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
    allow_reserved: bool = False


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
    reply_headers: frozenset[str] = _ALWAYS_SHOWN
    """Those that the model is shown, in lower case."""

    @property
    def aliases(self) -> dict[str, str]:
        """An argument also goes by the document's name for it, if no other has that name."""
        counts = Counter(slot.name for slot in self.slots.values())
        own = {slot.name: name for name, slot in self.slots.items() if counts[slot.name] == 1}
        return {written: name for written, name in own.items() if written not in self.slots}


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


def is_lost_in_ascii(name: str) -> bool:
    """Whether its portable form lacks more than accents and separators, as with `城市` or `created<`."""
    return bool(re.search(r"[^\w\u0300-\u036f\s$.:/@{}()\[\]-]", unicodedata.normalize("NFKD", name), re.ASCII))


def operations_of(item: Json) -> Json:
    """A path's operations by their methods. OpenAPI 3.2 lists the unusual ones apart, in capitals."""
    usual = {method: spec for method, spec in item.items() if method in _METHODS}
    return usual | {method.upper(): spec for method, spec in (item.get("additionalOperations") or {}).items()}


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
    operation.reply_headers |= set(_declared_headers(document, spec))
    names = Namer()
    properties: Json = {}
    required = []
    for slot, schema, needed in found:
        wanted = portable(slot.name) or slot.place
        name = names.take(f"{slot.place.replace('whole', 'request')}_{wanted}" if wanted in names else wanted)
        if is_lost_in_ascii(slot.name):  # some providers refuse such a name, so the description has to tell it
            schema = _noted(document, schema, f'Stands for "{slot.name}".')
        operation.slots[name], properties[name] = slot, schema
        if needed:
            required.append(name)
    operation.parameters = without_slips(schemas.standalone(object_schema(properties, *required)))
    return operation


def _declared_headers(document: Document, spec: Json) -> Iterator[str]:
    for response in responses.values() if isinstance(responses := spec.get("responses"), dict) else ():
        with suppress(ConfigError):  # a call does not need the responses, so a fault in them must not cost it
            names = map(str.lower, document.follow(document.follow(response).get("headers")))
            yield from (name for name in names if not _NEVER_SHOWN.fullmatch(name))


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
        explode, reserved = (
            parameter.get("explode", style == "form"),
            place == "query" and parameter.get("allowReserved"),
        )
        slot = Slot(place, name, style, explode, is_json(media_type), bool(reserved))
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
    subtypes = schemas.subtypes(schema)
    fields = _with_subtypes(document, schemas, merged, subtypes) if len(subtypes) <= MAX_SUBTYPES else {}
    if chosen.startswith(MULTIPART):
        operation.files = frozenset(name for name, child in fields.items() if is_file(document.follow(child)))
    if not (is_json(chosen) or chosen.startswith((FORM, MULTIPART))):
        text = {"type": "string", "description": f"The request's body, as {chosen}."}
        yield Slot("whole", "body"), _described(text, body), operation.needs_body
    elif fields and not any(map(merged.get, _OPEN_ENDED)) and merged.get("additionalProperties") != {}:
        required = set(merged["required"])
        undefined: Json = {name: {} for name in merged["required"]}
        for name, child in (undefined | fields).items():
            if name in operation.files:
                child = child | {"description": f"{child.get('description', '')} The file's text, not a path.".strip()}
            yield Slot("body", name), child, operation.needs_body and name in required
    else:
        yield Slot("whole", "body"), _described(schema, body), operation.needs_body


def _with_subtypes(document: Document, schemas: Schemas, parent: Json, subtypes: dict[str, str]) -> Json:
    """A body's fields, and after them those that only its subtypes have. Each of these says whose it is."""
    fields: Json = dict(parent["properties"])
    owners: dict[str, dict[str, Any]] = {}
    for tag, ref in subtypes.items():
        for name, child in schemas.merged({"$ref": ref})["properties"].items():
            if name not in fields:
                owners.setdefault(name, {})[tag] = child
    for name, by_tag in owners.items():
        forms = list({repr(child): child for child in by_tag.values()}.values())
        note = f"Only if {parent['discriminator'].get('propertyName')} is {' or '.join(by_tag)}."
        fields[name] = _noted(document, forms[0] if len(forms) == 1 else {"anyOf": forms}, note)
    return fields


def _noted(document: Document, schema: Any, note: str) -> Json:
    return _described(schema, {"description": f"{note} {document.follow(schema).get('description') or ''}".strip()})


def _described(schema: Any, holder: Json) -> Json:
    notes = {key: holder[key] for key in ("description", "example") if holder.get(key)}
    return (schema if isinstance(schema, dict) else {}) | notes


def _shortened(name: str) -> str:
    if len(name) <= MAX_NAME_CHARS:
        return name
    return f"{name[: MAX_NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
