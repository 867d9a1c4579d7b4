"""Turn the entries of `tools=[...]` and `-t` into toolsets."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ferrule.builtins import builtin_tools
from ferrule.compat.agent_brain import BaseTool, from_base_tool
from ferrule.errors import ConfigError
from ferrule.tools import Tool, Toolset

ToolEntry = Tool | Toolset | BaseTool | Callable[..., Any] | str | os.PathLike[str]


def load_toolsets(entries: Iterable[ToolEntry]) -> list[Toolset]:
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError("tools must be a list, as in tools=[add].")
    loose: dict[tuple[str, int], Tool] = {}
    toolsets: list[Toolset] = []
    for entry in entries:
        for found in load_entry(entry):
            if isinstance(found, Toolset):
                toolsets.append(found)
            else:
                loose.setdefault((found.name, id(found.function)), found)  # the same tool may be named twice
    return [Toolset("tools", loose.values()), *toolsets] if loose else toolsets


def load_entry(entry: ToolEntry) -> list[Tool | Toolset]:
    if isinstance(entry, Tool | Toolset):
        return [entry]
    if isinstance(entry, BaseTool):
        return [from_base_tool(entry)]
    if isinstance(entry, str | os.PathLike):
        return _load_named(os.fspath(entry))
    if inspect.isclass(entry) and issubclass(entry, BaseTool | Toolset):
        raise ConfigError(f"Pass an instance, {entry.__name__}(), and not the class.")
    if callable(entry):
        return [Tool(function=entry)]
    raise ConfigError(f"{entry!r} is not a tool. Give a function, a Tool, a Toolset, a tool's name or a .py file.")


def _load_named(name: str) -> list[Tool | Toolset]:
    builtins = builtin_tools()
    if name in builtins:
        return [Toolset(name, [builtins[name]])]
    path = Path(name).expanduser()
    if path.suffix.lower() == ".py":
        if not path.is_file():
            raise ConfigError(f"There is no file {path.absolute()}.")
        from ferrule.catalog.tool_files import load_file

        return list(load_file(path.resolve()))
    from difflib import get_close_matches

    close = get_close_matches(name, builtins, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Give a .py file, or one of: {', '.join(builtins)}."
    raise ConfigError(f"There is no tool named {name!r}. {advice}")
