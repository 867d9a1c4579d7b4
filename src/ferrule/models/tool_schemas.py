"""A tool as one provider takes it.

Fitting only ever loosens a schema: whatever the tool accepts, the model may write. Arguments are still checked against
the tool's own schema. Only keywords known to be safe are sent, since one unfit schema fails the whole request.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ferrule.models.encoding import Json
from ferrule.models.portable import portable_name
from ferrule.tools import Tool
from ferrule.tools.schema import look_up, map_children, types_of

_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", *_COUNTS)
_KEPT = {
    *("type", "title", "description", "default", "examples", "enum", "format", "pattern", *_BOUNDS),
    *("properties", "required", "additionalProperties", "items", "prefixItems", "uniqueItems", "anyOf"),
}
_KEPT_AT_ROOT = {"type", "title", "description", "properties", "required", "additionalProperties"}
_ALL_TYPES = ["string", "number", "boolean", "object", "array", "null"]
_RARE_REGEX = re.compile(r"\\[pPk]|\(\?<[^=!]")  # Unicode classes and named groups
_MOST_LEVELS, _MOST_PARTS = 24, 2000
_MOST_REPEATS = 500  # llama.cpp writes out a rule for each


def fitted(tool: Tool, style: str) -> Json:
    """`name`, `description` and `parameters`."""
    flat = _Flattener().flat(tool.parameters, tool.parameters, ("#",), 0)
    return tool.spec() | {"name": portable_name(tool.name), "parameters": _styled(_as_root(flat), style)}


class _Flattener:
    """Leaves no `$ref`, `allOf`, `oneOf`, `const`, condition or boolean schema."""

    def __init__(self) -> None:
        self._room = _MOST_PARTS

    def flat(self, node: Any, root: Json, inside: tuple[str, ...], level: int) -> Json:
        if not isinstance(node, dict) or level > _MOST_LEVELS:
            return {}
        self._room -= 1
        root = node if "$id" in node else root

        def below(child: Any, path: str = "") -> Any:
            if path == "additionalProperties" and isinstance(child, bool):
                return child
            return self.flat(child, root, inside, level + 1)

        flat = map_children(_with_kept_keywords(node), below)
        for part in node.get("allOf", ()):
            flat = _both(below(part), flat)
        if isinstance(ref := node.get("$ref"), str) and isinstance(target := look_up(ref, root), dict):
            if ref in inside or self._room < 0:
                flat = _both(_outline(target, recursive=ref in inside), flat)
            else:
                flat = _both(self.flat(target, root, (*inside, ref), level + 1), flat)
        return flat


def _with_kept_keywords(node: Json) -> Json:
    kept = {key: value for key, value in node.items() if key in _KEPT}
    if "const" in node:
        kept["enum"] = [node["const"]]
    if "oneOf" in node:
        kept.setdefault("anyOf", node["oneOf"])
    if "patternProperties" in node:  # without it, the other would refuse the names that match
        kept.pop("additionalProperties", None)
    if node.get("items") is False:
        kept.setdefault("maxItems", len(node.get("prefixItems", ())))
    return kept


def _outline(target: Json, *, recursive: bool) -> Json:
    """What stands for a definition that is not written out."""
    outline: Json = {key: target[key] for key in ("type", "title") if key in target}
    return outline | {"description": "Nested: the same shape as the value that holds it."} if recursive else outline


def _both(first: Json, second: Json) -> Json:
    """It accepts at least what passes both. Where they differ, the second's keyword is enough for that."""
    both = first | second
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        both["properties"] = {name: _both(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs}
    if "required" in first and "required" in second:
        both["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    if "prefixItems" in both:  # `items` means what follows its own prefix
        both["items"] = (second if "prefixItems" in second else first).get("items", {})
    elif "items" in first and "items" in second:
        both["items"] = _both(first["items"], second["items"])
    return both


def _either(options: list[Json]) -> Json:
    distinct = list({repr(option): option for option in options}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _as_root(schema: Json) -> Json:
    """One object with the arguments of all its alternatives, since providers refuse a choice at the root."""
    if forms := [_as_root(form) for form in schema.get("anyOf", ())]:
        options: dict[str, list[Json]] = {}
        for form in forms:
            for name, member in form["properties"].items():
                options.setdefault(name, []).append(member)
        open_forms = [form for form in forms if form.get("additionalProperties") is not False]
        for name, members in options.items():
            if any(name not in form["properties"] for form in open_forms):
                members.append({})
        own, needs = schema.get("properties", {}), [form.get("required", []) for form in forms]
        joined: Json = {
            "properties": {name: _either(members) for name, members in options.items() if not own.get(name)}
        }
        if always := [name for name in needs[0] if all(name in need for need in needs)]:
            joined["required"] = always
        schema = _both(schema, joined)
        if all(len(need) > len(always) for need in needs):
            schema = _with_note(schema, f"Give {', or '.join(' and '.join(need) for need in needs)}.")
    kept = {key: value for key, value in schema.items() if key in _KEPT_AT_ROOT}
    return {"type": "object", "properties": {}} | kept | {"type": "object"}


def _styled(node: Any, style: str) -> Any:
    if not isinstance(node, dict):
        return node
    unfit = {key: value for key, value in node.items() if _is_unfit(key, value, style)}
    node = {key: value for key, value in node.items() if key not in unfit}
    if unfit:
        node = _with_note(node, f"Must fit {json.dumps(unfit, ensure_ascii=False)}.")
    if style == "simple":
        if "prefixItems" in node:
            prefix = node.pop("prefixItems")
            has_rest = node.get("maxItems", len(prefix) + 1) > len(prefix)
            node["items"] = _either([*prefix, node.get("items", {})] if has_rest else prefix)
        if "anyOf" in node and "type" in node:
            shared = {"type": node.pop("type")}
            node["anyOf"] = [shared | option for option in node["anyOf"]]
    elif style == "grammar" and node and not node.keys() & {"type", "enum", "anyOf", "properties"}:
        node["type"] = _ALL_TYPES  # llama.cpp has no rule for a description alone
    if "array" in types_of(node):
        node.setdefault("items", {})
    if missing := [name for name in node.get("required", ()) if name not in node.get("properties", ())]:
        node["properties"] = node.get("properties", {}) | {name: {} for name in missing}
    return map_children(node, lambda child, _: _styled(child, style))


def _is_unfit(key: str, value: Any, style: str) -> bool:
    if key == "pattern":
        return style == "grammar" or bool(_RARE_REGEX.search(value))
    return key in _BOUNDS and abs(value) > (_MOST_REPEATS if style == "grammar" and key in _COUNTS else 2**53)


def _with_note(schema: Json, note: str) -> Json:
    """What the schema can no longer say, the model still reads."""
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}
