"""Turn the loose schemas that real tools have into JSON Schema 2020-12, or say where one makes no sense."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from ferrule.errors import ConfigError, SchemaError
from ferrule.limits import MAX_DEPTH
from ferrule.tools.patterns import strict_pattern

Schema = dict[str, Any]

_SPELLINGS = {
    "string": "str text char date datetime date-time uuid file binary",
    "integer": "int long short int32 int64 bigint",
    "number": "float double decimal float32 float64",
    "boolean": "bool",
    "array": "list tuple set sequence arraylist",
    "object": "dict map mapping hashmap dictionary",
    "null": "none nonetype",
    "any": "unknown mixed json enum",
}
_TYPES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_HOLD_ONE = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_HOLD_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_ROOT_KEYWORDS = {"type", "title", "description", "required", "default", "examples", "minProperties", "maxProperties"}
_ROOT_KEYWORDS |= {"strict", "unevaluatedProperties"} | _HOLD_ONE | _HOLD_LIST | _HOLD_NAMED
RANGES = (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems"))
_MAX_INLINED_REFS = 1000


def object_schema(properties: Mapping[str, Any], *required: str) -> Schema:
    """A tool's parameters: these, and no others."""
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def map_children(schema: Mapping[str, Any], change: Callable[[Any, str], Any]) -> Schema:
    """Copy a schema, passing each schema directly inside it, and its path, through `change`."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_ONE:
            copy[key] = change(value, key)
        elif key in _HOLD_LIST and isinstance(value, list | tuple):
            copy[key] = [change(child, f"{key}.{index}") for index, child in enumerate(value)]
        elif key in _HOLD_NAMED and isinstance(value, Mapping):
            copy[key] = {name: change(child, f"{key}.{name}") for name, child in value.items()}
    return copy


def normalise(parameters: Mapping[str, Any] | None) -> Schema:
    """A tool's parameters as an object schema. The input is left as it was."""
    if not isinstance(parameters, Mapping | None):
        raise SchemaError(f"parameters: give a JSON Schema as a dict, not {type(parameters).__name__}.")
    parameters = parameters or {}
    strays = [key for key in parameters if key not in _ROOT_KEYWORDS and not str(key).startswith(("$", "x-"))]
    if strays and "properties" not in parameters:
        raise SchemaError(
            f'parameters.{strays[0]}: put the arguments inside {{"type": "object", "properties": {{...}}}}.'
        )
    schema: Schema = normalise_part(parameters, "parameters", 0)
    if "object" not in types_of(schema) and "type" in schema:
        raise SchemaError(f'parameters.type: arguments have names, so this must be "object", not {schema["type"]!r}.')
    return {"type": "object", "properties": {}} | schema | {"type": "object"}


def normalise_part(node: Any, place: str, depth: int) -> Any:
    if isinstance(node, bool):
        return node
    if depth > MAX_DEPTH:
        raise SchemaError(f"{place[:60]}...: nested more than {MAX_DEPTH} levels deep. Use $ref for recursion.")
    if isinstance(node, str | type):
        node = {"type": node}
    if not isinstance(node, Mapping):
        raise SchemaError(f'{place}: give a schema such as {{"type": "string"}}, not {node!r}.')
    schema = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in node.items()
        if key != "$schema" and (value is not None or key in ("default", "const"))
    }
    _modernise(schema)
    _settle_type(schema, place)
    _refuse_contradictions(schema, place)
    return map_children(schema, lambda child, path: normalise_part(child, f"{place}.{path}", depth + 1))


def _modernise(schema: Schema) -> None:
    """Rewrite the keywords of older drafts, and the patterns of looser dialects."""
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = strict_pattern(schema["pattern"])
    if isinstance(named := schema.get("patternProperties"), Mapping):
        schema["patternProperties"] = {strict_pattern(str(pattern)): child for pattern, child in named.items()}
    if schema.get("properties") == []:  # PHP's empty object
        schema["properties"] = {}
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    elif isinstance(schema.get("required"), str):
        schema["required"] = [name.strip() for name in schema["required"].split(",") if name.strip()]
    if isinstance(names := schema.get("required"), list) and all(isinstance(name, str) for name in names):
        schema["required"] = list(dict.fromkeys(names))
    if isinstance(schema.get("items"), list):
        if items := schema.pop("items"):
            schema["prefixItems"] = items
        schema["items"] = schema.pop("additionalItems", {})
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _settle_type(schema: Schema, place: str) -> None:
    written = schema.get("type", "any")
    names: list[str] = []
    for one in written if isinstance(written, list) else [written]:
        names += _read_type(getattr(one, "__name__", str(one)), schema, place)
    if schema.pop("nullable", False):
        names.append("null")
        if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
            schema["enum"] = [*schema["enum"], None]
    names = list(dict.fromkeys(names))
    if "any" in names or not names:
        schema.pop("type", None)
        return
    schema["type"] = names[0] if len(names) == 1 else names
    if "array" in names:
        items = schema.setdefault("items", {})  # OpenAI and Gemini refuse an array without it
        options = schema.get("enum")
        if names == ["array"] and isinstance(items, Mapping) and fits_none(options, names):
            schema["items"] = {**items, "enum": schema.pop("enum")}


def _read_type(text: str, schema: Schema, place: str) -> list[str]:
    """Read a type as programmers write it: `Float`, `List[str]`, `string[]`, `int | None`, `str, optional`."""
    name = text.strip().lower().removesuffix(", optional") or "any"
    name = re.sub(r"^(\w+)\[\]$", r"list[\1]", name)
    if generic := re.fullmatch(r"(\w+)\[([^][]*(?:\[.*\])?)\]", name):
        name, inner = generic.groups()
        if name == "optional":
            return [*_read_type(inner, schema, place), "null"]
        if _TYPES.get(name) == "array" and "," not in inner:
            schema.setdefault("items", inner)
    elif "|" in name:
        return [found for part in name.split("|") for found in _read_type(part, schema, place)]
    if name not in _TYPES:
        raise SchemaError(f"{place}.type: {text!r} is not a type. Use one of: {', '.join(PYTHON_TYPES)}.")
    return [_TYPES[name]]


def _refuse_contradictions(schema: Schema, place: str) -> None:
    if schema.get("enum") == [] or fits_none(schema.get("enum"), types_of(schema)):
        raise SchemaError(f"{place}.enum: no value can be given. List at least one of the declared type.")
    for low, high in RANGES:
        least, most = schema.get(low), schema.get(high)
        if isinstance(least, int | float) and isinstance(most, int | float) and least > most:
            raise SchemaError(f"{place}: {low} ({least}) is above {high} ({most}), so no value can be given.")
    if isinstance(ref := schema.get("$ref"), str) and not ref.startswith("#"):
        raise SchemaError(f"{place}.$ref: {ref!r} is never fetched. Copy that schema into $defs.")
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if closed and isinstance(schema.get("required"), list) and isinstance(schema.get("properties", {}), Mapping):
        for name in schema["required"]:
            if isinstance(name, str) and name not in schema.get("properties", ()):
                raise SchemaError(f"{place}.required: {name!r} is not among the properties. Add it there.")


def fits_none(options: object, types: list[str]) -> bool:
    allowed = {kind for name in types for kind in PYTHON_TYPES[name]}
    if not (types and isinstance(options, list)):
        return False
    return not any(isinstance(option, tuple(allowed)) for option in options)


def types_of(schema: Mapping[str, Any]) -> list[str]:
    """The types that a schema's own `type` keyword names."""
    names = schema.get("type", [])
    return [names] if isinstance(names, str) else list(names)


def follow(schema: Any, root: Schema) -> Schema:
    """A schema with its own `$ref` replaced by what that points to. What says nothing becomes `{}`."""
    for _ in range(MAX_DEPTH):
        if not isinstance(schema, dict):
            break
        if not isinstance(ref := schema.get("$ref"), str):
            return schema
        target = look_up(ref, root)
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        schema = target | beside if isinstance(target, dict) else beside
    return {}


def look_up(ref: str, root: Schema) -> Any:
    node: Any = root
    try:
        for step in unquote(ref).split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return node if ref == "#" or ref.startswith("#/") else None


def inline_refs(schema: Schema) -> Schema:
    """Write out each `$ref`, since many servers drop them. One that is recursive stays, and with it `$defs`."""
    budget, kept = _MAX_INLINED_REFS, False

    def inline(node: Any, inside: tuple[str, ...]) -> Any:
        nonlocal budget, kept
        if not isinstance(node, dict):
            return node
        if isinstance(ref := node.get("$ref"), str):
            budget -= 1
            if ref in inside or budget < 0 or len(inside) > MAX_DEPTH or look_up(ref, schema) is None:
                kept = True
                return node
            node, inside = follow(node, schema), (*inside, ref)
        body = {key: value for key, value in node.items() if key not in ("$defs", "definitions")}
        return map_children(body, lambda child, _: inline(child, inside))

    inlined: Schema = inline(schema, ("#",))
    return inlined | {key: schema[key] for key in ("$defs", "definitions") if kept and key in schema}


def read_spec(tool: object) -> Mapping[str, Any]:
    """A tool's name, description and parameters, from a mapping as we, OpenAI, Anthropic or MCP write it."""
    spec = tool["function"] if isinstance(tool, Mapping) and isinstance(tool.get("function"), Mapping) else tool
    if not (isinstance(spec, Mapping) and isinstance(name := spec.get("name"), str) and name.strip()):
        raise ConfigError("Give each tool as a Tool, or as a mapping with name, description and parameters.")
    schema = spec.get("parameters") or spec.get("input_schema") or spec.get("inputSchema") or {}
    return {"name": name, "description": str(spec.get("description") or ""), "parameters": schema}
