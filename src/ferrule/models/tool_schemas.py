"""A tool as one provider takes it. Arguments are still checked against the tool's own schema."""

from __future__ import annotations

from ferrule.models.encoding import Json
from ferrule.models.portable import portable_name
from ferrule.tools import Tool
from ferrule.tools.schema import inline_refs


def fitted(tool: Tool, style: str = "portable") -> Json:
    """`name`, `description` and `parameters`."""
    return tool.spec() | {"name": portable_name(tool.name), "parameters": inline_refs(tool.parameters)}
