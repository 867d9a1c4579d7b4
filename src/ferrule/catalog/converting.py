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


def is_tool_class(value: object) -> TypeGuard[type[Any]]:
    return inspect.isclass(value) and issubclass(value, BaseTool | Toolset)
