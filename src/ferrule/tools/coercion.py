"""Fit a model's arguments to a tool's schema.

A value changes only when the schema allows one reading: "3" becomes 3 for an integer and stays "3" for a string.
The rest is left for validation to report. Defaults are never filled in, and unknown arguments are never dropped.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ferrule.tools.argument_names import renamings
from ferrule.tools.faults import Fault, path_text, show
from ferrule.tools.literals import Ambiguous, Invalid, Number, Raw, read_number, read_whole
from ferrule.tools.schema import Schema, follow, types_of

Path = tuple[str | int, ...]

_ANY = frozenset({"string", "integer", "number", "boolean", "array", "object", "null"})
_KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_MAX_OPTIONS = 200
_MAY_BE_SEVERAL = re.compile(r"[,，、\r\n\u2028\u2029]|\A\s*\[")


class Coercion:
    """Turns what the readers give into plain JSON values. What it changed is in `repairs`."""

    def __init__(self, root: Schema) -> None:
        self.repairs: list[str] = []
        self.faults: list[Fault] = []
        self._root = root

    def fit(self, value: Any, schemas: list[Any], path: Path = ()) -> Any:
        """`schemas` are alternatives: the value needs to suit only one."""
        options = self.readings(schemas)
        kinds = kinds_of(options)
        if isinstance(value, Ambiguous):
            value = next((reading for kind, reading in value.readings.items() if kind in kinds), "")
        if isinstance(value, Raw):
            value = _read_raw(value, kinds)
        elif (read := _convert(value, kinds)) is not value:
            self.repairs.append(f"{path_text(path)}: read {show(value)} as {show(read)}")
            value = read
        if isinstance(value, Invalid):
            self.faults.append(Fault(path_text(path), f"{value.reason}."))
            return None
        if "array" in kinds and self._is_lone_item(value, options, path):
            self.repairs.append(f"{path_text(path)}: put {show(value)} in a list")
            value = [value]
        if isinstance(value, Mapping):
            return self._fit_object(value, _allowing("object", options), path)
        if isinstance(value, list | tuple):
            arrays = _allowing("array", options)
            return [self.fit(item, [_item(a, n) for a in arrays], (*path, n)) for n, item in enumerate(value)]
        return float(value) if isinstance(value, Number) else value

    def _is_lone_item(self, value: Any, options: list[Schema], path: Path) -> bool:
        """Whether a list is wanted, and this is one item of it. In a list of lists, `[1, 2]` may be one row or two."""
        if not path or isinstance(path[-1], int) or isinstance(value, list | tuple) or value in (None, {}):
            return False
        if _is_of(value, kinds_of(options)):
            return False
        item_kinds = kinds_of(self.readings([_item(array, 0) for array in _allowing("array", options)]))
        item = _convert(value, item_kinds - {"array", "null"})
        if isinstance(item, str) and (_MAY_BE_SEVERAL.search(item) or _is_null(item) or not item.strip()):
            return False
        return _is_of(item, item_kinds)

    def _fit_object(self, value: Mapping[str, Any], options: list[Schema], path: Path) -> dict[str, Any]:
        options = [option for option in options if _has_its_tag(value, option)] or options
        if not path and len(options) == 1:
            value = self._with_item_gathered(value, options[0])
        fitted, renamed = {}, _renamed(value, options, nested=bool(path))
        for key, member in value.items():
            if key in renamed:
                self.repairs.append(f"read {path_text((*path, key))} as {renamed[key]}")
                key = renamed[key]
            declaring = [option for option in options if key in option.get("properties", ())]
            schemas = [o["properties"][key] for o in declaring] or [o.get("additionalProperties") for o in options]
            optional = any(key not in option.get("required", ()) for option in declaring)
            if optional and _means_absent(member, self.readings(schemas)):
                self.repairs.append(f"{path_text((*path, key))}: dropped {show(member)}")
            else:
                fitted[key] = self.fit(member, schemas, (*path, key))
        return fitted

    def _with_item_gathered(self, arguments: Mapping[str, Any], schema: Schema) -> Mapping[str, Any]:
        """If one list is missing, and the undeclared arguments are just the fields of an item, they are that item."""
        declared = schema.get("properties", {})
        renamed = renamings(arguments, declared)
        strays = {key: member for key, member in arguments.items() if key not in declared and key not in renamed}
        missing = {*schema.get("required", ())} - {*arguments, *renamed.values()}
        if not strays or len(missing) != 1 or "patternProperties" in schema:
            return arguments
        name = missing.pop()
        items = self.readings([_item(array, 0) for array in _allowing("array", self.readings([declared.get(name)]))])
        fields = items[0].get("properties", {}).keys()
        own = renamings(strays, fields)
        if len(items) > 1 or not {*items[0].get("required", ())} <= {own.get(key, key) for key in strays} <= fields:
            return arguments
        self.repairs.append(f"{name}: made its one item of {', '.join(strays)}")
        return {key: member for key, member in arguments.items() if key not in strays} | {name: [strays]}

    def readings(self, schemas: list[Any]) -> list[Schema]:
        """The alternatives with references, `anyOf`, `oneOf` and `allOf` resolved."""
        waiting = list(schemas)
        options: list[Schema] = []
        for _ in range(_MAX_OPTIONS):
            if not waiting:
                return options or [{}]
            schema = follow(waiting.pop(), self._root)
            keyword = next((keyword for keyword in ("allOf", "anyOf", "oneOf") if schema.get(keyword)), None)
            rest = {key: value for key, value in schema.items() if key != keyword}
            if keyword is None:
                options.append(schema)
            elif keyword == "allOf":
                for part in schema[keyword]:
                    rest = _merge(rest, follow(part, self._root))
                waiting.append(rest)
            else:
                waiting += [_merge(rest, follow(part, self._root)) for part in schema[keyword]]
        return [{}]


def _merge(first: Schema, second: Schema) -> Schema:
    properties = first.get("properties", {}) | second.get("properties", {})
    required = [*first.get("required", ()), *second.get("required", ())]
    return first | second | {"properties": properties, "required": required}


def kinds_of(options: list[Schema]) -> frozenset[str]:
    kinds: set[str] = set()
    for option in options:
        values = [option["const"]] if "const" in option else option.get("enum", ())
        kinds.update(types_of(option) or [_KINDS.get(type(value), "null") for value in values] or _ANY)
    return frozenset(kinds)


def _is_of(value: Any, kinds: frozenset[str]) -> bool:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number" in kinds or ("integer" in kinds and value % 1 == 0)
    return any(isinstance(value, type_) and kind in kinds for type_, kind in _KINDS.items() if type_ is not int)


def _renamed(value: Mapping[str, Any], options: list[Schema], *, nested: bool) -> dict[str, str]:
    """A nested object may be data with keys of its own, so they change only where it would be refused."""
    if any("patternProperties" in option for option in options):
        return {}
    found = renamings(value, {name for option in options for name in option.get("properties", ())})
    return {
        name: own
        for name, own in found.items()
        if not nested or all(o.get("additionalProperties") is False or own in o.get("required", ()) for o in options)
    }


def _allowing(kind: str, options: list[Schema]) -> list[Schema]:
    return [option for option in options if kind in kinds_of([option])]


def _item(array: Schema, index: int) -> Any:
    leading = array.get("prefixItems", ())
    return leading[index] if index < len(leading) else array.get("items")


def _has_its_tag(value: Mapping[str, Any], option: Schema) -> bool:
    tags = {k: s["const"] for k, s in option.get("properties", {}).items() if isinstance(s, dict) and "const" in s}
    return all(value.get(key, tag) == tag for key, tag in tags.items())


def _means_absent(value: Any, options: list[Schema]) -> bool:
    kinds = kinds_of(options)
    if value is None or (isinstance(value, Raw) and _is_null(value) and not _may_be(value, options)):
        return "null" not in kinds
    return isinstance(value, str) and "string" not in kinds and not value.strip()


def _may_be(text: str, options: list[Schema]) -> bool:
    return any(text in option.get("enum", [text]) for option in _allowing("string", options))


def _is_null(text: str) -> bool:
    return text.strip() in ("null", "None")


def _convert(value: Any, kinds: frozenset[str]) -> Any:
    """A typed value that is of the wrong type, in the right one. Any other comes back as it is."""
    if isinstance(value, str):
        if "string" in kinds:
            return value
        return None if _is_null(value) and "null" in kinds else _parse(value, kinds)
    if "string" in kinds and "number" not in kinds:
        if type(value) is int and "integer" not in kinds:
            return str(value)
        if isinstance(value, Number) and not ("integer" in kinds and value.is_integer()):
            return value.text
    return value


def _read_raw(raw: Raw, kinds: frozenset[str]) -> Any:
    text = str(raw)
    if _is_null(text) and ("null" in kinds or "string" not in kinds):
        return None
    if "string" not in kinds:
        return _parse(text, kinds)
    # Where a string would do as well, another reading must be how that value is always written.
    read = _parse(text, kinds)
    return read if isinstance(read, dict | list) or show(read) == text else text


def _parse(text: str, kinds: frozenset[str]) -> Any:
    word = text.strip()
    if "boolean" in kinds and word.lower() in ("true", "false"):
        return word.lower() == "true"
    if kinds & {"integer", "number"} and (number := read_number(word)) is not None:
        if "number" in kinds or isinstance(number, int):
            return number
        whole, _, fraction = word.partition(".")
        return int(whole) if whole.lstrip("+-") and fraction.isdigit() and not fraction.strip("0") else text
    if (word[:1] == "{" and "object" in kinds) or (word[:1] == "[" and "array" in kinds):
        value, _ = read_whole(word)
        return text if isinstance(value, Invalid) or ("string" in kinds and _holds_invalid(value)) else value
    return text


def _holds_invalid(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Invalid) or any(map(_holds_invalid, children))
