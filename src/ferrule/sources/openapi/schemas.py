"""Turn a document's schemas into ones that stand alone and describe a request.

In a large API nearly every schema leads to every other. So each is converted once, and a tool takes only the nearest.
"""

from __future__ import annotations

from collections import deque
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ferrule.errors import ConfigError
from ferrule.limits import MAX_DEPTH
from ferrule.sources.openapi.document import Document, Json
from ferrule.tools.schema import inline_refs, look_up, map_children

MAX_NODES = 300
"""How much of the shared schemas one tool takes. What lies beyond accepts any value, and is left to the API."""
MAX_SUBTYPES = 30
"""A schema with more is shown without them. It still accepts their fields."""

_DROPPED = {"example", "xml", "externalDocs", "discriminator", "readOnly", "writeOnly", "definitions"}
_LEFT_OUT = {"description": "See the API's documentation."}
_SHARED = "#/components/schemas/"


class _Use(NamedTuple):
    """A shared schema, with what the other parts of an `allOf` change about it."""

    ref: str
    hidden: frozenset[str] = frozenset()
    is_extended: bool = False
    """Whether it must take their properties too, although it says that it takes no others."""


class _Converted(NamedTuple):
    schema: Any
    size: int
    refs: list[_Use]


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._converted: dict[_Use, _Converted] = {}
        self._names: dict[_Use, str] = {}
        self._taken: set[str] = set()

    def standalone(self, schema: Json) -> Json:
        """The schema with what it refers to: written out if that is small, and otherwise under `$defs`."""
        root = self._convert(schema, _Use(""))
        found: dict[_Use, _Converted] = {}
        waiting, room = deque(root.refs), MAX_NODES
        while waiting:
            if (ref := waiting.popleft()) in found:
                continue
            if room > 0 and ref not in self._converted:
                self._converted[ref] = self._convert(self._document.look_up(ref.ref), ref)
            found[ref] = self._converted[ref] if room > 0 else _Converted(_LEFT_OUT, 1, [])
            room -= found[ref].size + len(found[ref].refs)  # each reference needs at least a stand-in
            waiting += found[ref].refs
        whole: Json = root.schema | {"$defs": {self._name(ref): part.schema for ref, part in found.items()}}
        return inline_refs(whole) if _written_out_size(root, found) <= root.size + MAX_NODES else whole

    def merged(self, schema: Any) -> Json:
        """A schema with its `allOf` folded in, as far as properties go, and without those that only replies have."""
        parts = self._parts(schema)
        merged: Json = {key: value for part in reversed(parts) for key, value in part.items() if key != "allOf"}
        hidden = self._read_only(parts)
        properties: Json = {}
        for part in parts:
            for name, child in (part.get("properties") or {}).items():
                if name not in hidden:
                    properties[name] = {"allOf": [properties[name], child]} if name in properties else child
        required = [name for part in parts for name in _required(part) if name not in hidden]
        return merged | {"properties": properties, "required": list(dict.fromkeys(required))}

    def subtypes(self, schema: Any) -> dict[str, str]:
        """If a discriminator picks among the schemas that extend this one: the reference for each of its values."""
        while isinstance(schema, dict) and "properties" not in schema and len(schema.get("allOf") or ()) == 1:
            schema = schema["allOf"][0]
        own = self._document.follow(schema)
        rules = next((part["discriminator"] for part in self._parts(own) if "discriminator" in part), None)
        if not isinstance(rules, dict) or own.keys() & {"oneOf", "anyOf"}:
            return {}
        mapping = {tag: to if "/" in to else _SHARED + to for tag, to in (rules.get("mapping") or {}).items()}
        found = [schema.get("$ref")]
        for ref in found:
            found += [heir for heir in self._heirs.get(ref, ()) if heir not in found]
        listed = {tag: ref for tag, ref in mapping.items() if ref in found or "discriminator" in own}
        tagged = listed | {ref.removeprefix(_SHARED): ref for ref in found[1:] if ref not in listed.values()}
        return {tag: ref for tag, ref in tagged.items() if ref != found[0] and look_up(ref, self._document.root)}

    @cached_property
    def _heirs(self) -> dict[str, list[str]]:
        heirs: dict[str, list[str]] = {}
        for name, schema in (look_up(_SHARED.rstrip("/"), self._document.root) or {}).items():
            for part in _inline_parts(schema):
                heirs.setdefault(str(part.get("$ref")), []).append(_SHARED + name)
        return heirs

    def _parts(self, schema: Any) -> list[Json]:
        parts: list[Json] = []
        waiting, seen = deque([schema]), set()
        while waiting:
            if id(node := waiting.popleft()) not in seen:
                seen.add(id(node))
                parts.append(self._document.follow(node))
                waiting += parts[-1].get("allOf") or ()
        return parts

    def _read_only(self, parts: list[Json]) -> set[str]:
        return {
            name
            for part in parts
            for name, child in (part.get("properties") or {}).items()
            if isinstance(child, dict) and self._is_read_only(child)
        }

    def _is_read_only(self, schema: Json) -> bool:
        """`allOf` often only wraps a reference. But an object that extends a read-only one is not read-only itself."""
        parts = self._parts(schema)
        if sum("properties" in part for part in parts) > 1:
            parts = [parts[0], *(part for part in parts if "properties" not in part)]
        return bool(next((part["readOnly"] for part in parts if "readOnly" in part), False))

    def _use(self, ref: str, hidden: frozenset[str], is_extended: bool) -> _Use:
        """Only what makes a difference is kept, so that most uses share one conversion."""
        if not (hidden or is_extended):
            return _Use(ref)
        parts = self._parts({"$ref": ref})
        named = {name for part in parts for name in (*(part.get("properties") or ()), *_required(part))}
        is_closed = any(part.get("additionalProperties") is False for part in parts)
        return _Use(ref, (hidden & named) - self._read_only(parts), is_extended and is_closed)

    def _convert(self, schema: Any, use: _Use) -> _Converted:
        refs: list[_Use] = []
        size = 0
        bases = _inline_parts(schema)

        def refer(target: _Use) -> Json:
            refs.append(target)
            return {"$ref": f"#/$defs/{self._name(target)}"}

        def convert(node: Any, depth: int, hidden: frozenset[str] = frozenset(), is_extended: bool = False) -> Any:
            nonlocal size
            size += 1
            if not isinstance(node, dict):
                return node
            if depth > MAX_DEPTH:
                raise ConfigError(f"a schema is over {MAX_DEPTH} levels deep. Use $ref for recursion.")
            if "properties" in node or "allOf" in node:
                parts = self._parts(node)
                hidden |= self._read_only(parts)
                is_extended |= sum("properties" in part for part in parts) > 1
            plain = map_children(
                _for_requests(node, hidden, is_extended),
                lambda child, path: convert(child, depth + 1, *((hidden, is_extended) if path[:5] == "allOf" else ())),
            )
            if isinstance(ref := node.get("$ref"), str):
                is_base = any(node is base for base in bases)  # a subtype is none of its siblings
                subtypes = [] if is_extended or is_base else list(dict.fromkeys(self.subtypes(node).values()))
                if 0 < len(subtypes) <= MAX_SUBTYPES:
                    plain["anyOf"] = [refer(_Use(one)) for one in (ref, *subtypes)]
                else:
                    plain |= refer(self._use(ref, hidden, is_extended or bool(subtypes)))
            return _with_null(node, plain)

        return _Converted(convert(schema, 0, use.hidden, use.is_extended), size, refs)

    def _name(self, ref: _Use) -> str:
        if ref not in self._names:
            name = "".join(c if c.isascii() and c.isalnum() else "_" for c in ref.ref.rpartition("/")[2]) or "_"
            while name in self._taken:
                name += f"_{len(self._taken)}"
            self._names[ref] = name
            self._taken.add(name)
        return self._names[ref]


def is_file(schema: Json) -> bool:
    """Whether a body's field is an upload, or a list of them."""
    inner = [schema.get("items"), *(schema.get("anyOf") or ())]
    if schema.get("format") == "binary" or ("contentMediaType" in schema and "contentEncoding" not in schema):
        return True
    return any(isinstance(child, dict) and is_file(child) for child in inner)


def _inline_parts(schema: Any) -> list[Json]:
    parts = schema.get("allOf") if isinstance(schema, dict) else None
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []


def _with_null(node: Json, plain: Json) -> Json:
    """Beside a reference or a combination, null has to be a choice of its own, as their parts would refuse it."""
    if not any(part.get("nullable") or part.get("x-nullable") for part in (node, *_inline_parts(node))):
        return plain
    if "type" in plain and not plain.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        return plain | {"nullable": True}
    notes = {key: plain.pop(key) for key in ("description",) if key in plain}
    plain.pop("nullable", None)
    return notes | {"anyOf": [plain, {"type": "null"}]} if plain else notes


def _for_requests(node: Json, hidden: frozenset[str], is_extended: bool) -> Json:
    plain = {key: value for key, value in node.items() if key not in _DROPPED and not key.startswith(("x-", "$"))}
    if isinstance(node.get("example"), str | int | float):
        plain.setdefault("examples", [node["example"]])
    if not isinstance(plain.get("examples", []), list):
        del plain["examples"]
    if "discriminator" in node and "oneOf" in plain:  # the choices may overlap, as the discriminator tells them apart
        plain["anyOf"] = plain.pop("oneOf")
    if is_extended and plain.get("additionalProperties") is False:
        del plain["additionalProperties"]
    if hidden and node.get("properties"):
        plain["properties"] = {name: child for name, child in node["properties"].items() if name not in hidden}
    if hidden and "required" in node:
        plain["required"] = [name for name in _required(node) if name not in hidden]
    return plain


def _required(schema: Json) -> list[str]:
    return names if isinstance(names := schema.get("required"), list) else []


def _written_out_size(root: _Converted, found: dict[_Use, _Converted]) -> float:
    sizes: dict[_Use, int] = {}
    try:
        for ref in TopologicalSorter({ref: part.refs for ref, part in found.items()}).static_order():
            sizes[ref] = found[ref].size + sum(sizes[inner] for inner in found[ref].refs)
    except CycleError:
        return float("inf")
    return root.size + sum(sizes[ref] for ref in root.refs)
