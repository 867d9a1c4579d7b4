"""What makes a set of tools hard for a model to use, although it works."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ferrule.builtins.listing import first_few
from ferrule.tools import Tool

MOST_TOOLS = 6
_MOST_NAMED = 5
_CONSTRAINTS = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}


def too_many(count: int) -> Iterator[str]:
    if count > MOST_TOOLS:
        yield (
            f"it has {count} tools, and a model chooses best among {MOST_TOOLS} or fewer. "
            "Split it, or pick some under `toolsets` in the settings."
        )


def weaknesses(tools: Sequence[Tool]) -> Iterator[str]:
    """One remark of each kind for a whole toolset, since a server may have hundreds of tools."""
    yield from too_many(len(tools))
    if bare := [tool.name for tool in tools if not tool.description.strip()]:
        named = first_few(bare, _MOST_NAMED)
        yield f"no description: {named}. Say what each does and when to use it, as in a docstring."
    if loose := [fault for tool in tools for fault in _loose(tool.parameters, tool.name, is_top=True)]:
        named = first_few(loose, _MOST_NAMED)
        yield f"loose schema: {named}. Give exact types, such as list[str], so that wrong arguments are caught."


def _loose(schema: Any, path: str, *, is_top: bool = False) -> Iterator[str]:
    if not isinstance(schema, Mapping) or not _CONSTRAINTS & schema.keys():
        if schema is not False:
            yield f"{path} has no type"
        return
    kinds = [kind] if isinstance(kind := schema.get("type"), str) else kind or []
    if "array" in kinds and "prefixItems" not in schema:
        yield from _loose(schema.get("items"), f"{path}[]")
    is_open = schema.get("additionalProperties", not (is_top or schema.get("properties"))) in (True, {})
    if "object" in kinds and is_open and "patternProperties" not in schema:
        yield f"{path} takes any keys"
    for name, inner in (*schema.get("properties", {}).items(), *schema.get("$defs", {}).items()):
        yield from _loose(inner, f"{path}.{name}")
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if not kinds else ():
        yield from _loose(choice, path)
