"""Forgive the slips in a schema that the user cannot correct, such as an MCP server's or an API's.

A rule that cannot be checked here, or that no value could meet, is left out. The other side checks what it gets.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import combinations
from typing import Any

from ferrule.errors import SchemaError
from ferrule.limits import MAX_DEPTH
from ferrule.tools.patterns import is_readable, strict_pattern
from ferrule.tools.schema import (
    PYTHON_TYPES,
    RANGES,
    Schema,
    fits_none,
    follow,
    look_up,
    map_children,
    normalise_part,
    types_of,
)

_COUNTS = "minLength maxLength minItems maxItems minProperties maxProperties"
_BOUNDS = "minimum maximum exclusiveMinimum exclusiveMaximum"
_NUMBERS = {*f"{_COUNTS} {_BOUNDS} multipleOf".split()}
_SHAPES: dict[str, Callable[[Any], object]] = {
    _COUNTS: lambda value: _is_number(value) and 0 <= value < 2**63 and value % 1 == 0,
    "minimum maximum": lambda value: _is_number(value),
    "exclusiveMinimum exclusiveMaximum": lambda value: _is_number(value) or isinstance(value, bool),
    "multipleOf": lambda value: _is_number(value) and value > 0,
    "title description format pattern $comment $ref": lambda value: isinstance(value, str),
    "uniqueItems deprecated readOnly writeOnly": lambda value: isinstance(value, bool),
    "enum anyOf oneOf allOf prefixItems": lambda value: isinstance(value, list) and value,
    "patternProperties dependencies dependentRequired $defs definitions": lambda value: isinstance(value, dict),
    "additionalProperties": lambda value: value not in ("true", "false"),
    "required": lambda value: isinstance(value, list | str),
    "examples": lambda value: isinstance(value, list),
    "default": lambda value: not isinstance(value, float) or math.isfinite(value),
    "$id": lambda value: isinstance(value, str) and "#" not in value,
}
_IS_SOUND = {keyword: test for keywords, test in _SHAPES.items() for keyword in keywords.split()}
_POSIX_CLASS = re.compile(r"\[:[a-z]+:\]")
_BETWEEN_SLASHES = re.compile(r"/(\^.*|.*\$)/([a-z]*)")


def without_slips(root: Schema) -> Schema:
    """A sound schema stays as it is, unless the choices of a `oneOf` overlap."""
    points_into_choices = cache(lambda: "/oneOf/" in repr(root))

    def mended(node: Any, depth: int) -> Any:
        if node is None or node == []:  # PHP writes an empty object as a list
            return {}
        if not isinstance(node, dict) or depth > MAX_DEPTH:
            return node
        read = {key: _as_json(value) if key in _NUMBERS else value for key, value in node.items()}
        if any(isinstance(read.get(key), str) and read[key].strip() for key in _NUMBERS):
            return node  # a word for a number is no slip whose meaning is plain, so it is reported
        schema = {key: value for key, value in read.items() if key not in _IS_SOUND or _IS_SOUND[key](value)}
        if "$ref" in schema and _leads_nowhere(schema["$ref"], root):
            del schema["$ref"]
        for low, high in RANGES:
            if schema.get(low, -math.inf) > schema.get(high, math.inf):
                del schema[low], schema[high]
        _mend_patterns(schema)
        with suppress(SchemaError):  # an unknown type is reported later, with its place
            _mend_enum(schema)
        _mend_required(schema)
        choices = [follow(choice, root) for choice in schema.get("oneOf", ())]
        if _overlap(choices) and "anyOf" not in schema and not points_into_choices():
            schema["anyOf"] = schema.pop("oneOf")
        return map_children(schema, lambda child, path: child if _is_unset(child, path) else mended(child, depth + 1))

    schema: Schema = mended(root, 0)
    if schema.get("type") == "object" and not any(isinstance(value, dict) for value in schema.values()):
        schema.setdefault("properties", {})  # or a keyword such as `id` would be taken for a misplaced argument
    return schema


def _is_unset(child: Any, path: str) -> bool:
    """A keyword that is null counts as absent. As an empty schema, `not` would refuse every value."""
    return child is None and "." not in path


def _leads_nowhere(ref: str, root: Schema) -> bool:
    is_anchor = re.fullmatch(r"#[^/]+", ref)
    return not is_anchor and look_up(ref, root) is None


def _mend_patterns(schema: Schema) -> None:
    if written := schema.get("pattern"):
        literal = _BETWEEN_SLASHES.fullmatch(written)
        schema["pattern"] = literal[1] if literal else written
        is_misread = (literal and literal[2].strip("gu")) or _POSIX_CLASS.search(written)
        if is_misread or not is_readable(strict_pattern(schema["pattern"])):
            del schema["pattern"]
            schema["description"] = f"{schema.get('description', '')} (pattern: {written})".strip()
    if not all(is_readable(strict_pattern(pattern)) for pattern in schema.get("patternProperties", ())):
        del schema["patternProperties"]
        schema.pop("additionalProperties", None)


def _mend_enum(schema: Schema) -> None:
    """Numbers are often listed in quotes, and texts without them."""
    if not (options := schema.get("enum")):
        return
    kinds = types_of(normalise_part({"type": schema.get("type")}, "parameters", 0))
    if "array" not in kinds and fits_none(options, kinds):
        convert = json.dumps if "string" in kinds else _as_json
        read = [option if option is None else convert(option) for option in options]
        if fits_none(read, kinds):
            del schema["type"]
        else:
            schema["enum"] = read


def _mend_required(schema: Schema) -> None:
    known = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    if isinstance(known.get("required"), list) and known["required"]:  # it stands one level too deep
        schema["properties"] = known = dict(known)
        schema.setdefault("required", known.pop("required"))
    if isinstance(names := schema.get("required"), list):
        is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        schema["required"] = [name for name in map(str, names) if name in known or not is_closed]


def _overlap(choices: list[Schema]) -> bool:
    """Whether a value that is meant for one choice may always fit another too, so that `oneOf` refuses it."""
    if all("const" in choice for choice in choices):
        return False
    outlines = [(_kinds(choice), _required(choice)) for choice in choices]
    return any(
        (shared := kinds & others) and (shared != {"object"} or needs <= other_needs or other_needs <= needs)
        for (kinds, needs), (others, other_needs) in combinations(outlines, 2)
    )


def _kinds(choice: Schema) -> set[str]:
    written = choice.get("type") or (["object"] if choice.keys() & {"properties", "required"} else [*PYTHON_TYPES])
    names = [*(written if isinstance(written, list) else [written]), *(["null"] if choice.get("nullable") else [])]
    return {"number" if name == "integer" else str(name) for name in names}


def _required(choice: Schema) -> set[str]:
    return set(map(str, names)) if isinstance(names := choice.get("required"), list) else set()


def _as_json(value: Any) -> Any:
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)
    return value


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))
