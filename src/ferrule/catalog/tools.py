"""Turn the entries of `tools=[...]` and `-t` into toolsets, and know every tool that the user has."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.builtins import builtin_tools
from ferrule.compat.agent_brain import BaseTool, from_base_tool
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.tools import Tool, Toolset

if TYPE_CHECKING:
    from ferrule.catalog.library import Library

ToolEntry = Tool | Toolset | BaseTool | Callable[..., Any] | str | os.PathLike[str]

_DOCUMENT = re.compile(r"\.(?:json|ya?ml)$|openapi|api-docs", re.IGNORECASE)


class Resolver:
    """The settings are read only for a name that is not a built-in tool's, or a URL."""

    def __init__(
        self, workspace: Path | None = None, limits: Limits | None = None, library: Library | None = None
    ) -> None:
        self._workspace, self._limits = workspace, limits or Limits()
        if library:
            self._library = library

    def toolsets(self, entries: Iterable[ToolEntry]) -> list[Toolset]:
        if isinstance(entries, str) or not isinstance(entries, Iterable):
            raise ConfigError("tools must be a list, as in tools=[add].")
        loose: dict[tuple[str, int], Tool] = {}
        toolsets: dict[object, Toolset] = {}
        for entry in entries:  # the same one may be given twice
            key = os.fspath(entry) if isinstance(entry, str | os.PathLike) else id(entry)
            found = toolsets.get(key) or (self._named(key) if isinstance(key, str) else convert(entry))
            if isinstance(found, Toolset):
                toolsets[key] = found
            else:
                loose.setdefault((found.name, id(found.function)), found)
        return [*([Toolset("tools", loose.values())] if loose else ()), *toolsets.values()]

    @cached_property
    def _library(self) -> Library:
        from ferrule.catalog.library import Library
        from ferrule.catalog.settings import load_settings

        return Library(load_settings(self._workspace), self._limits)

    def _named(self, name: str) -> Toolset:
        if builtin := builtin_tools().get(name):
            return builtin_toolset(builtin)
        from ferrule.catalog import library

        path, is_url = Path(name).expanduser(), name.lower().startswith(("http://", "https://"))
        if name.startswith("openapi:") or (is_url and _DOCUMENT.search(name.partition("?")[0].split("/", 3)[-1])):
            return library.openapi(library.OpenApiSource(document=name.removeprefix("openapi:")))
        if is_url:
            return library.mcp(library.McpServer(url=name))
        suffix, has_slash = path.suffix.lower(), "/" in name or os.sep in name or name in (".", "..")
        if suffix not in (".py", ".json", ".yaml", ".yml") and not has_slash:
            try:
                return self._library.find(name)
            except ConfigError:
                if not path.is_dir():
                    raise
        if not path.exists():
            raise ConfigError(f"There is no file or folder {path.absolute()}.")
        if suffix in (".json", ".yaml", ".yml"):
            return library.openapi(library.OpenApiSource(document=str(path)))
        return library.files(path, self._limits)


def convert(entry: object) -> Tool | Toolset:
    """A tool or toolset from any object that stands for one."""
    if isinstance(entry, Tool | Toolset):
        return entry
    if isinstance(entry, BaseTool):
        return from_base_tool(entry)
    if "langchain_core" in sys.modules:
        from ferrule.compat.langchain import from_langchain, is_langchain_tool

        if is_langchain_tool(entry):
            return from_langchain(entry)
    if inspect.isclass(entry) and issubclass(entry, BaseTool | Toolset):
        raise ConfigError(f"Pass an instance, {entry.__name__}(), and not the class.")
    if callable(entry):
        return Tool(function=entry)
    raise ConfigError(f"{entry!r} is not a tool. Give a function, a Tool, a Toolset, a name, a path or a URL.")


def builtin_toolset(tool: Tool) -> Toolset:
    toolset = Toolset(tool.name, [tool])
    toolset.source = "built-in"
    return toolset
