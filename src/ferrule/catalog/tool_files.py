"""Find the tools in a user's Python file."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.compat.agent_brain import BaseTool, from_base_tool
from ferrule.errors import ConfigError, SchemaError
from ferrule.sources.python_file import failure_in, import_file
from ferrule.tools import Tool, Toolset


def load_file(path: Path) -> list[Toolset]:
    """What the file marks as tools or, if it marks nothing, its public documented functions."""
    module = import_file(path)
    try:
        found = [from_base_tool(one) if isinstance(one, BaseTool) else one for one in _marked_in(module)]
    except (Exception, SystemExit) as error:  # constructors are the user's code
        raise failure_in(path, error) from error
    found = found or [_as_tool(function, path) for function in _documented_in(module)]
    if not found:
        raise ConfigError(f"{path} defines no tool. Give a public function a docstring, or mark it with @tool.")
    tools = [one for one in found if isinstance(one, Tool)]
    return ([Toolset(path.stem, tools)] if tools else []) + [one for one in found if isinstance(one, Toolset)]


def _marked_in(module: ModuleType) -> list[Tool | Toolset | BaseTool]:
    values = list({id(value): value for value in vars(module).values()}.values())
    instantiated = {type(value) for value in values}
    found: list[Tool | Toolset | BaseTool] = []
    for value in values:
        if inspect.isclass(value) and issubclass(value, BaseTool | Toolset):
            is_base = inspect.isabstract(value) or value.__name__.startswith("_")
            if value.__module__ == module.__name__ and not is_base and value not in instantiated:
                build: Callable[[], Toolset | BaseTool] = value
                found.append(build())
        elif isinstance(value, Tool | Toolset | BaseTool) and not _is_imported(value, module):
            found.append(value)
    return found


def _is_imported(value: Tool | Toolset | BaseTool, module: ModuleType) -> bool:
    origin = getattr(value.function if isinstance(value, Tool) else type(value), "__module__", None) or ""
    return origin != module.__name__ and any(one is value for one in vars(sys.modules.get(origin, object)).values())


def _documented_in(module: ModuleType) -> list[Callable[..., Any]]:
    return [
        value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and name != "main"
        and inspect.isfunction(function := inspect.unwrap(value) if callable(value) else None)
        and function.__module__ == module.__name__
        and function.__name__ == name
        and function.__doc__
    ]


def _as_tool(function: Callable[..., Any], path: Path) -> Tool:
    try:
        return Tool(function=function)
    except SchemaError as error:
        line = inspect.unwrap(function).__code__.co_firstlineno
        raise SchemaError(f"{path}, line {line}: {error} If it is no tool, start its name with _.") from None
