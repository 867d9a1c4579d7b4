"""Read an OpenAPI document, and follow the references inside it."""

from __future__ import annotations

import json
import re
from typing import Any

from ferrule.errors import ConfigError
from ferrule.limits import MAX_DEPTH
from ferrule.support.text import decode
from ferrule.tools.schema import look_up

Json = dict[str, Any]

MAX_DOCUMENT_BYTES = 64 * 1024 * 1024
MAX_YAML_VALUES = 5_000_000

# OpenAPI asks for YAML 1.2, in which `no`, `12:30` and `2024-01-01` are text.
_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": "<<",
}


class Document:
    def __init__(self, data: bytes) -> None:
        if (text := decode(data)) is None:
            raise ConfigError("it is binary, not JSON or YAML. Give the OpenAPI document itself.")
        try:
            root = json.loads(text) if re.match(r'\s*\{\s*"', text) else _read_yaml(text)
        except ConfigError:
            raise
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"it is not JSON or YAML ({error}). Give the OpenAPI document itself.") from None
        if isinstance(root, dict) and "swagger" in root:
            raise ConfigError("it is Swagger 2.0. Convert it to OpenAPI 3, for example with `npx swagger2openapi`.")
        if not (isinstance(root, dict) and "openapi" in root):
            raise ConfigError("it has no `openapi` field. Give the OpenAPI document itself, such as /openapi.json.")
        if not str(root["openapi"]).startswith("3."):
            raise ConfigError(f"it is OpenAPI {root['openapi']!s:.20}. Give a document in version 3.0, 3.1 or 3.2.")
        self.root: Json = root

    def look_up(self, ref: str) -> Any:
        if not ref.startswith("#/"):
            raise ConfigError(f"$ref {ref!r} is not a path inside the document. Bundle the document into one file.")
        if (node := look_up(ref, self.root)) is None:
            raise ConfigError(f"$ref {ref!r} leads nowhere. Correct the document.")
        return node

    def follow(self, node: Any) -> Json:
        """An object with its own `$ref` replaced by what that points to."""
        for _ in range(MAX_DEPTH):
            if node is None or isinstance(node, bool):
                return {}
            if not isinstance(node, dict):
                raise ConfigError(f"{node!r:.40} stands where an object belongs. Correct the document.")
            if not isinstance(ref := node.get("$ref"), str):
                return node
            target = self.look_up(ref)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = target | beside if beside and isinstance(target, dict) else target
        raise ConfigError(f"$ref {ref!r} leads only to itself. Correct the document.")


def _read_yaml(text: str) -> Any:
    import yaml

    from ferrule.support.yaml_file.tree import syntax_hint

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        yaml_implicit_resolvers: Json = {}  # noqa: RUF012

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Json:
            return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    for kind, pattern in _SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"({pattern})$"), None)
    try:
        _measure(yaml.parse(text, Loader))
        return yaml.load(text, Loader)
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # the last two come of wrong tags, as in `!!bool x`
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        if mark and (hint := syntax_hint("".join(text.split("\n")[mark.line : mark.line + 1]))):
            raise ConfigError(f"line {mark.line + 1} is not valid YAML: {problem}. {hint}") from None
        raise ValueError(f"line {mark.line + 1}: {problem}" if mark else problem) from None


def _measure(events: Any) -> None:
    """Refuse nesting that would overflow libyaml's stack, and aliases that multiply without end."""
    import yaml

    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in events:
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_YAML_VALUES  # until it closes, an alias to it is endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        if len(opened) > MAX_DEPTH or total > MAX_YAML_VALUES:
            raise ValueError(f"it has over {MAX_DEPTH} levels or, with aliases, {MAX_YAML_VALUES:,} values")
