"""Say what is wrong with a call's arguments, in words that a model can act on."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from ferrule.errors import ToolError
from ferrule.tools.schema import Schema, follow, types_of

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

MAX_FAULTS = 20
_NOUNS = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_SHORT = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict", "null": "None"}
_EXPLAINED_BY_WANTED = {
    *("type", "enum", "const", "anyOf", "oneOf", "pattern", "minItems", "maxItems", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}


@dataclass(frozen=True, slots=True)
class Fault:
    path: str
    text: str

    def __str__(self) -> str:
        return f"{self.path or 'arguments'}: {self.text}"


class ArgumentError(ToolError):
    """The arguments were refused before the function began."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(f"- {fault}" for fault in faults))
        self.faults = faults


def explain(errors: Iterable[ValidationError], root: Schema) -> list[Fault]:
    """One fault for each thing to fix."""
    faults = (fault for error in errors for fault in _explain(error, root))
    found = list(dict.fromkeys(islice(faults, MAX_FAULTS + 1)))
    if len(found) > MAX_FAULTS:
        found[MAX_FAULTS] = Fault("and more", "check the other values in the same way.")
    return found


def _explain(error: ValidationError, root: Schema) -> Iterator[Fault]:
    path, keyword, details = error.instance_path, error.kind.name, error.kind.as_dict()
    if keyword == "required":
        missing = [*path, details["property"]]
        yield Fault(path_text(missing), f"missing. Give {wanted(_schema_at(missing, root), root, described=True)}.")
    elif keyword == "additionalProperties":
        options = _options(_schema_at(path, root), root)
        known = ", ".join({name: 0 for option in options for name in option.get("properties", ())}) or "nothing"
        for name in details["unexpected"]:
            yield Fault(path_text([*path, name]), f"not accepted. {path_text(path) or 'This tool'} takes: {known}.")
    elif keyword == "falseSchema" and not path:  # how a tool with no parameters reports its surplus ones
        yield Fault("", "this tool takes none. Send {}.")
    elif keyword == "oneOf" and "more than one" in error.message[-80:]:
        yield Fault(path_text(path), f"got {show(error.instance)}, which fits several choices. Make it fit only one.")
    elif keyword in ("anyOf", "oneOf") and (branch := _only_branch_of_right_type(error)):
        for inner in branch:
            yield from _explain(inner, root)
    elif keyword in _EXPLAINED_BY_WANTED and (schema := _schema_at(path, root)) and path:
        yield Fault(path_text(path), f"got {show(error.instance)}. Give {wanted(schema, root)}.")
    else:
        yield Fault(path_text(path), _shorten(error.message, 300) + ".")


def _only_branch_of_right_type(error: ValidationError) -> list[ValidationError] | None:
    """For an optional object, say what is wrong inside it rather than that it is not null."""
    if not isinstance(error.instance, dict | list):
        return None
    branches: list[list[ValidationError]] = getattr(error.kind, "context", [])
    near = [
        branch
        for branch in branches
        if not any(one.kind.name == "type" and one.instance_path == error.instance_path for one in branch)
    ]
    tagged = [branch for branch in near if not any(one.kind.name == "const" for one in branch)]
    near = tagged or near
    return near[0] if len(near) == 1 else None


def _schema_at(path: Sequence[str | int], root: Schema) -> Schema:
    schema = follow(root, root)
    for step in path:
        children = (_child(option, step) for option in _options(schema, root))
        schema = follow(next((child for child in children if isinstance(child, dict)), {}), root)
    return schema


def _options(schema: Schema, root: Schema) -> list[Schema]:
    return [follow(option, root) for option in (schema, *_alternatives(schema), *schema.get("allOf", ()))]


def _child(schema: Schema, step: str | int) -> Any:
    if isinstance(step, str):
        return schema.get("properties", {}).get(step, schema.get("additionalProperties"))
    leading = schema.get("prefixItems", ())
    return leading[step] if step < len(leading) else schema.get("items")


def _alternatives(schema: Schema) -> list[Any]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def wanted(schema: Schema, root: Schema, *, described: bool = False, depth: int = 0) -> str:
    """What a schema asks for, such as "an integer from 1 to 14"."""
    schema = follow(schema, root)
    if "const" in schema:
        text = show(schema["const"])
    elif options := schema.get("enum"):
        text = "one of " + ", ".join(map(show, options[:30])) + (", ..." if len(options) > 30 else "")
    elif _alternatives(schema) and depth < 3:
        text = " or ".join(dict.fromkeys(wanted(option, root, depth=depth + 1) for option in _alternatives(schema)))
    else:
        text = " or ".join(_NOUNS[name] + _constraints(name, schema) for name in types_of(schema)) or "a value"
    if described and (note := schema.get("description")):
        text += f" ({_shorten(note, 200).rstrip('.')})"
    return text


def _constraints(kind: str, schema: Schema) -> str:
    def span(low: str, high: str, unit: str = "") -> str:
        if low in schema and high in schema:
            return f" {'of' if unit else 'from'} {schema[low]} to {schema[high]}{unit}"
        bounds = (("at least", low), ("at most", high))
        return "".join(f" of {words} {schema[key]}{unit}" for words, key in bounds if key in schema)

    if kind in ("integer", "number"):
        strict = (("above", "exclusiveMinimum"), ("below", "exclusiveMaximum"))
        return span("minimum", "maximum") + "".join(f" {word} {schema[key]}" for word, key in strict if key in schema)
    if kind == "string":
        pattern = f" matching {schema['pattern']}" if "pattern" in schema else ""
        form = f" in {schema['format']} format" if "format" in schema else ""
        return span("minLength", "maxLength", " characters") + pattern + form
    if kind == "object" and schema.get("required"):
        return " with " + ", ".join(schema["required"])
    return span("minItems", "maxItems", " items") if kind == "array" else ""


def signature(name: str, schema: Schema) -> str:
    """A tool in one line, such as `get_forecast(city: str, days: int = 3)`."""
    parameters = []
    for key, declared in schema["properties"].items():
        one = follow(declared, schema)
        default = f" = {show(one['default']) if 'default' in one else '...'}"
        parameters.append(f"{key}: {_short_type(one, schema)}{'' if key in schema.get('required', ()) else default}")
    return f"{name}({', '.join(parameters)})"


def _short_type(schema: Any, root: Schema, depth: int = 0) -> str:
    schema = follow(schema, root) if depth < 3 else {}
    if 0 < len(options := [schema["const"]] if "const" in schema else schema.get("enum", ())) <= 8:
        return " | ".join(map(show, options))
    names = [_short_type(option, root, depth + 1) for option in _alternatives(schema)] or [
        _SHORT.get(name) or f"list[{_short_type(schema.get('items'), root, depth + 1)}]" for name in types_of(schema)
    ]
    return " | ".join(dict.fromkeys(names)) or "any"


def path_text(path: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{_shorten(step, 80)}" for step in path).lstrip(".")


def show(value: object) -> str:
    """A value as the model wrote it, kept short."""
    return _shorten(json.dumps(value, ensure_ascii=False, default=str), 80)


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."
