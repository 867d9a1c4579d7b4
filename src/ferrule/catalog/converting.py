"""Make a tool or toolset of whatever object stands for one."""

import inspect
import sys
from typing import Any, TypeGuard

from ferrule.compat.agent_brain import BaseTool, from_base_tool
from ferrule.errors import ConfigError
from ferrule.tools import Tool, Toolset


def convert(entry: object) -> Tool | Toolset:
    if isinstance(entry, Tool | Toolset):
        return entry
    if isinstance(entry, BaseTool):
        return from_base_tool(entry)
    if "langchain_core" in sys.modules:
        from ferrule.compat.langchain import from_langchain, is_langchain_tool

        if is_langchain_tool(entry):
            return from_langchain(entry)
    if is_tool_class(entry):
        raise ConfigError(f"Pass an instance, {entry.__name__}(), and not the class.")
    if callable(entry):
        return Tool(function=entry)
    raise ConfigError(f"{entry!r} is not a tool. Give a function, a Tool, a Toolset, a name, a path or a URL.")


def mark_as_found(toolset: Toolset, source: str) -> None:
    """It comes from a file or a package. If it is an MCP server, the user has therefore not named it for a run."""
    toolset.source = toolset.source or source
    if toolset.renames_on_clash:
        from ferrule.sources.mcp import McpServer

        if isinstance(toolset, McpServer):
            toolset.is_named = False


def is_tool_class(value: object) -> TypeGuard[type[Any]]:
    return inspect.isclass(value) and issubclass(value, BaseTool | Toolset)
