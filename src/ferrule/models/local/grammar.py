"""Turn JSON Schema into GBNF, the engine's grammar language.

Whatever the grammar admits is JSON of the right shape: types, required and known keys, enums, lengths and
integer ranges. Patterns, formats, the range of a float and rules across values are left for validation.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ferrule.tools.schema import look_up

MAX_COUNT = 200
"""The engine refuses a grammar that spells out very long repetitions, so larger bounds are left to validation."""
MAX_DIGITS = 20
MAX_NESTING = 20
"""How many `allOf` may wrap one value. More than that is a cycle."""

_BASICS = {
    "char": r'[^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" ([0-9a-cA-Ce-fE-F] hex | [dD] [0-7]) hex hex)',
    "hex": "[0-9a-fA-F]",
    "string": r'"\"" char* "\""',
    "integer": f'"-"? ("0" | [1-9] [0-9]{{0,{MAX_DIGITS - 1}}})',
    "number": 'integer ("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?',
    "boolean": '"true" | "false"',
    "null": '"null"',
    "array": '"[" (any (", " any)*)? "]"',
    "object": '"{" (string ": " any (", " string ": " any)*)? "}"',
    "any": "string | number | boolean | null | array | object",
}
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array", "prefixItems": "array"}


def literal(text: str) -> str:
    """An expression for exactly this text."""
    return '"' + "".join(f"\\x{ord(c):02x}" if c < " " or c in '"\\' else c for c in text) + '"'


def either(expressions: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(expressions))})"


def encode(value: object) -> str:
    """JSON, spaced as the grammar spaces it."""
    return json.dumps(value, ensure_ascii=False)


class Grammar:
    """Collects rules. `add` gives an expression for a schema, and `text` makes a grammar of expressions."""

    def __init__(self) -> None:
        self._rules = dict(_BASICS)
        self._root: Any = {}
        self._references: dict[str, str] = {}

    def add(self, schema: Mapping[str, Any]) -> str:
        self._root, self._references = schema, {}
        return self._value(schema)

    def add_keywords(self, schema: Mapping[str, Any]) -> str:
        """An object's properties as a Python call has them: `a=1, b="x"`."""
        self._root, self._references = schema, {}
        return self._members(self._resolve(schema), lambda key: f"{key}=")

    def text(self, root: str) -> str:
        return "".join(f"{name} ::= {body}\n" for name, body in {"root": root, **self._rules}.items())

    def _rule(self, body: str) -> str:
        name = f"r{len(self._rules)}"
        self._rules[name] = body
        return name

    def _value(self, schema: Any, entered: tuple[str, ...] = ()) -> str:
        """`entered` holds the references followed since the last bracket: meeting one again would never end."""
        if not isinstance(schema, Mapping):
            return "any"
        if "const" in schema or schema.get("enum"):
            values = [schema["const"]] if "const" in schema else schema["enum"]
            return self._rule(either(literal(encode(value)) for value in values))
        if "$ref" in schema:
            return self._reference(schema["$ref"], entered)
        for key in ("anyOf", "oneOf", "allOf"):
            if branches := schema.get(key):
                rest = {name: value for name, value in schema.items() if name != key}
                if key == "allOf":
                    return self._value(_merge([rest, *map(self._resolve, branches)], entered), (*entered, ""))
                return self._rule(either(self._value(_merge([rest, branch]), entered) for branch in branches))
        kinds = schema.get("type") or [kind for key, kind in _IMPLIED_TYPES.items() if key in schema][:1] or "any"
        return self._rule(either(self._typed(kind, schema) for kind in ([kinds] if isinstance(kinds, str) else kinds)))

    def _resolve(self, schema: Any) -> Any:
        return look_up(schema["$ref"], self._root) if isinstance(schema, Mapping) and "$ref" in schema else schema

    def _reference(self, pointer: str, entered: tuple[str, ...]) -> str:
        if pointer in entered:
            return "any"
        if pointer not in self._references:
            name = self._references[pointer] = self._rule("any")  # named first, as it may refer to itself
            self._rules[name] = self._value(look_up(pointer, self._root), (*entered, pointer))
        return self._references[pointer]

    def _typed(self, kind: str, schema: Mapping[str, Any]) -> str:
        match kind:
            case "object":
                return self._object(schema)
            case "array":
                return self._array(schema)
            case "string":
                return rf'"\"" char{_count(schema.get("minLength", 0), schema.get("maxLength"))} "\""'
            case "integer":
                return _integer(schema)
        return kind if kind in _BASICS else "any"

    def _object(self, schema: Mapping[str, Any]) -> str:
        extra = _undeclared(schema)
        if not _properties(schema) and extra is not False:
            pair = self._rule(f'string ": " {self._value(extra)}')
            return f'"{{" ({pair} (", " {pair})*)? "}}"'
        members = self._members(schema, lambda key: f"{encode(key)}: ")
        return f'"{{" {members} "}}"'

    def _members(self, schema: Mapping[str, Any], label: Callable[[str], str]) -> str:
        # From the last key backwards: what may follow if nothing has been written yet, and if something has.
        opening = following = '""'
        for key, value in reversed(_properties(schema).items()):
            pair, is_required = f"{literal(label(key))} {self._value(value)}", key in schema.get("required", ())
            opening = self._rule(f"{pair} {following}" + ("" if is_required else f" | {opening}"))
            following = self._rule(f'(", " {pair}){"" if is_required else "?"} {following}')
        return opening

    def _array(self, schema: Mapping[str, Any]) -> str:
        if places := schema.get("prefixItems"):
            return '"[" ' + ' ", " '.join(map(self._value, places)) + ' "]"'
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        if most == 0 or schema.get("items") is False:
            return '"[]"'
        item = self._value(schema.get("items"))
        more = "" if most == 1 else f'(", " {item}){_count(max(least - 1, 0), most and most - 1)}'
        return f'"[" ({item} {more}){"" if least else "?"} "]"'


def _undeclared(schema: Mapping[str, Any]) -> Any:
    return schema.get("additionalProperties", "properties" not in schema)


def _properties(schema: Mapping[str, Any]) -> dict[str, Any]:
    declared = {key: value for key, value in schema.get("properties", {}).items() if value is not False}
    return declared | {key: _undeclared(schema) for key in schema.get("required", ()) if key not in declared}


def _merge(schemas: list[Any], entered: tuple[str, ...] = ()) -> dict[str, Any]:
    """One schema with the keywords of all. Where two disagree the later wins, and validation has the last word."""
    merged: dict[str, Any] = {}
    for schema in schemas if len(entered) < MAX_NESTING else ():
        for key, value in schema.items() if isinstance(schema, Mapping) else ():
            if key == "properties" and key in merged:
                value = merged[key] | value
            elif key == "required" and key in merged:
                value = [*merged[key], *value]
            merged[key] = value
    return merged


def _count(least: int, most: int | None) -> str:
    return f"{{{int(min(least, MAX_COUNT))},{'' if most is None or most > MAX_COUNT else int(max(least, most))}}}"


def _integer(schema: Mapping[str, Any]) -> str:
    if not any(key in schema for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")):
        return "integer"
    edge = 10**MAX_DIGITS
    low = max(math.ceil(schema.get("minimum", -edge)), math.floor(schema.get("exclusiveMinimum", -edge)) + 1)
    high = min(math.floor(schema.get("maximum", edge)), math.ceil(schema.get("exclusiveMaximum", edge)) - 1)
    if low > high:
        return "integer"
    negative = [f'"-" {digits}' for digits in _naturals(max(-high, 1), -low)]
    return either([*negative, *_naturals(max(low, 0), high)])


def _naturals(low: int, high: int) -> Iterable[str]:
    """Cover a range with runs such as 1300-1999, each a fixed head, one ranged digit and free digits."""
    while low <= high:
        free = 0
        while low and low % 10 ** (free + 1) == 0 and low + 10 ** (free + 1) - 1 <= high:
            free += 1
        head, first = divmod(low // 10**free, 10)
        last = min(9, first + (high - low + 1) // 10**free - 1)
        yield f'"{head or ""}" [{first}-{last}]' + (f" [0-9]{{{free}}}" if free else "")
        low += (last - first + 1) * 10**free
