"""Turn a document's schemas into ones that stand alone and describe a request.

In a large API nearly every schema leads to every other. So each is converted once, and a tool takes only the nearest.
"""

from __future__ import annotations

from collections import deque
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from ferrule.errors import ConfigError
from ferrule.limits import MAX_DEPTH
from ferrule.sources.openapi.document import Document, Json
from ferrule.tools.schema import inline_refs, map_children

MAX_NODES = 300
"""How much of the shared schemas one tool takes. What lies beyond accepts any value, and is left to the API."""

_DROPPED = {"example", "xml", "externalDocs", "discriminator", "readOnly", "writeOnly", "definitions"}
_LEFT_OUT = {"description": "See the API's documentation."}


class _Converted(NamedTuple):
    schema: Any
    size: int
    refs: list[str]


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._converted: dict[str, _Converted] = {}
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def standalone(self, schema: Json) -> Json:
        """The schema with what it refers to: written out if that is small, and otherwise under `$defs`."""
        root = self._convert(schema)
        found: dict[str, _Converted] = {}
        waiting, room = deque(root.refs), MAX_NODES
        while waiting:
            if (ref := waiting.popleft()) in found:
                continue
            if room > 0 and ref not in self._converted:
                self._converted[ref] = self._convert(self._document.look_up(ref))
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
            if isinstance(child, dict) and (child.get("readOnly") or self._document.follow(child).get("readOnly"))
        }

    def _convert(self, schema: Any) -> _Converted:
        refs: list[str] = []
        size = 0

        def convert(node: Any, depth: int, hidden: set[str]) -> Any:
            nonlocal size
            size += 1
            if not isinstance(node, dict):
                return node
            if depth > MAX_DEPTH:
                raise ConfigError(f"a schema is over {MAX_DEPTH} levels deep. Use $ref for recursion.")
            if "properties" in node or "allOf" in node:
                hidden = hidden | self._read_only(self._parts(node))
            plain = _for_requests(node, hidden)
            if isinstance(ref := node.get("$ref"), str):
                refs.append(ref)
                plain["$ref"] = f"#/$defs/{self._name(ref)}"
            plain = map_children(
                plain, lambda child, path: convert(child, depth + 1, hidden if path.startswith("allOf") else set())
            )
            if "type" not in plain and plain.pop("nullable", False):
                return {"anyOf": [plain, {"type": "null"}]}
            return plain

        return _Converted(convert(schema, 0, set()), size, refs)

    def _name(self, ref: str) -> str:
        if ref not in self._names:
            name = "".join(c if c.isascii() and c.isalnum() else "_" for c in ref.rpartition("/")[2]) or "_"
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


def _for_requests(node: Json, hidden: set[str]) -> Json:
    plain = {key: value for key, value in node.items() if key not in _DROPPED and not key.startswith(("x-", "$"))}
    if isinstance(node.get("example"), str | int | float):
        plain.setdefault("examples", [node["example"]])
    if not isinstance(plain.get("examples", []), list):
        del plain["examples"]
    if "discriminator" in node and "oneOf" in plain:  # the choices may overlap, as the discriminator tells them apart
        plain["anyOf"] = plain.pop("oneOf")
    if hidden and node.get("properties"):
        plain["properties"] = {name: child for name, child in node["properties"].items() if name not in hidden}
    if hidden and "required" in node:
        plain["required"] = [name for name in _required(node) if name not in hidden]
    return plain


def _required(schema: Json) -> list[str]:
    return names if isinstance(names := schema.get("required"), list) else []


def _written_out_size(root: _Converted, found: dict[str, _Converted]) -> float:
    sizes: dict[str, int] = {}
    try:
        for ref in TopologicalSorter({ref: part.refs for ref, part in found.items()}).static_order():
            sizes[ref] = found[ref].size + sum(sizes[inner] for inner in found[ref].refs)
    except CycleError:
        return float("inf")
    return root.size + sum(sizes[ref] for ref in root.refs)
