"""Compare an argument, as it was typed in an eval file, with a tool's schema and with what a model sent."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ferrule.evals.texts import folded
from ferrule.support.yaml_file import Entry
from ferrule.tools.schema import Schema, follow, types_of

_NUMBER = ("integer", "number")
_SCALAR_TYPES: dict[type, tuple[str, ...]] = {bool: ("boolean",), int: _NUMBER, float: _NUMBER}


def has_members(expected: dict[str, Entry], given: dict[str, Any], schema: Any, root: Schema) -> bool:
    """What the model left out has its default."""
    properties = _part(schema, "properties", root)
    return all(
        _equals(entry, given.get(name, _default(properties.get(name))), properties.get(name), root)
        for name, entry in expected.items()
    )


def could_equal(expected: Entry, schema: Any, root: Schema) -> bool:
    """Whether the schema has a type that this can be read as."""
    options = [set(types_of(option)) for option in _options(schema, root)]
    value = _unquoted(expected)
    readings = {"array"}  # a single value may stand for a list of one
    if isinstance(expected.value, str):
        readings |= {"string", *_SCALAR_TYPES.get(type(value), ())}
    elif isinstance(value, dict):
        readings.add("object")
    return value is None or any(not types or types & readings for types in options)


def _equals(expected: Entry, value: object, schema: Any, root: Schema) -> bool:
    if isinstance(value, list):
        items = expected.split() if isinstance(expected.value, str) else expected.items()
        each = _part(schema, "items", root)
        return len(items) == len(value) and all(_equals(*pair, each, root) for pair in zip(items, value, strict=True))
    if isinstance(value, dict) and isinstance(expected.value, dict):
        members, properties = expected.mapping(), _part(schema, "properties", root)
        others = value.keys() - members.keys()
        only_defaults = all(name in properties and value[name] == _default(properties[name]) for name in others)
        return only_defaults and has_members(members, value, schema, root)
    if isinstance(value, str):
        return isinstance(expected.value, str) and folded(expected.text()) == folded(value)
    plain = _unquoted(expected)
    return bool(plain == value) and isinstance(plain, bool) == isinstance(value, bool)


def _unquoted(entry: Entry) -> Any:
    return replace(entry, quoted=False).plain()


def _default(schema: Any) -> Any:
    return schema.get("default") if isinstance(schema, dict) else None


def _options(schema: Any, root: Schema) -> list[Schema]:
    node = follow(schema, root)
    return [follow(option, root) for option in node.get("anyOf") or node.get("oneOf") or [node]]


def _part(schema: Any, keyword: str, root: Schema) -> Schema:
    nodes = follow(schema, root), *_options(schema, root)
    return next((node[keyword] for node in nodes if isinstance(node.get(keyword), dict)), {})
