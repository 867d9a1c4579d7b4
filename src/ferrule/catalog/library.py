"""Every tool that the user has: in folders, in installed packages, built in, and behind MCP and OpenAPI."""

from __future__ import annotations

import difflib
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ferrule.threads as threads
from ferrule.builtins import builtin_tools
from ferrule.catalog.folders import ToolFiles
from ferrule.catalog.installed import load_entry_points
from ferrule.catalog.tools import builtin_toolset, convert
from ferrule.compat.agent_brain import BaseTool
from ferrule.errors import ConfigError
from ferrule.home import home
from ferrule.limits import Limits
from ferrule.sources.specs import McpServer, OpenApiSource, ToolFolder
from ferrule.toolbox import list_each
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import Group, Unavailable, placeholder

if TYPE_CHECKING:
    from ferrule.catalog.settings import Settings

__all__ = ["Library", "McpServer", "OpenApiSource", "files", "git_state", "mcp", "openapi"]

log = logging.getLogger("ferrule")


class Library:
    def __init__(self, settings: Settings, limits: Limits, open_url: Callable[[str], object] | None = None) -> None:
        self._settings, self._limits, self._open_url = settings, limits, open_url

    @cached_property
    def local(self) -> list[Toolset]:
        """The user's own tools, which come first, and the built-in ones. Blocks while the files load."""
        settings = self._settings
        settings.export_env()
        problems = [problem for folder in settings.tool_folders if (problem := _make_ready(folder))]
        folders = ToolFiles(
            [one.path / one.subfolder for one in settings.tool_folders[::-1]], self._limits.load_timeout
        )
        folders.load()
        if settings.sync and any(folder.listed for folder in settings.tool_folders):
            from ferrule.sources import git

            git.refresh(settings.tool_folders, git_state())  # after loading, so that no file changes under it
        installed = [*load_entry_points("ferrule.tools", _from_package), *problems]
        others = [placeholder(one) if isinstance(one, Unavailable) else one for one in installed]
        return [folders, *others, *map(builtin_toolset, builtin_tools().values())]

    @cached_property
    def remote(self) -> list[Toolset]:
        """Nothing is started or contacted until its tools are listed."""
        settings = self._settings
        servers = [mcp(server, self._open_url) for server in settings.mcp_servers]
        return [*servers, *map(openapi, settings.openapi), *map(placeholder, settings.unavailable)]

    def find(self, name: str) -> Toolset:
        """The toolset or the single tool of that name."""
        if named := [toolset for toolset in self.remote if toolset.name == name]:
            return named[0]
        known: list[str] = [toolset.name for toolset in self.remote]
        for toolset, tools, _ in threads.wait_for(list_each(self.local)):
            names = [tool.name for tool in tools]
            if name in names or (name == toolset.name and (names or not toolset.unavailable)):
                return _Selection(name, self.local)
            if broken := [one for one in toolset.unavailable if name in (one.name, toolset.name)]:
                raise ConfigError(f"{name} is unavailable: {broken[0].reason}")
            known += names
        if self._settings.mcp_servers or self._settings.openapi:
            return _Selection(name, self.remote)
        close = difflib.get_close_matches(name, known, n=1)
        advice = f"Did you mean {close[0]}?" if close else "`ferrule tools` lists them all."
        if self._settings.untrusted:
            advice += " This folder's own tools load only after `ferrule trust`."
        raise ConfigError(f"There is no tool named {name!r}. {advice}")


def files(path: Path, limits: Limits) -> Toolset:
    """A file or folder that was named outright, so it must hold a tool."""
    group = ToolFiles([path], limits.load_timeout)
    loaded = group.load()
    if not any(type(toolset) is not Toolset or toolset._own for toolset in loaded):
        reasons = [one.reason for toolset in loaded for one in toolset.unavailable]
        raise ConfigError("\n".join(reasons) or f"{path.absolute()} holds no .py file.")
    return group


def mcp(server: McpServer, open_url: Callable[[str], object] | None = None) -> Toolset:
    from ferrule.sources.mcp import McpToolset

    return _renaming(McpToolset(server, token_dir=home() / "tokens", open_url=open_url))


def openapi(source: OpenApiSource) -> Toolset:
    from ferrule.sources.openapi import OpenApiToolset

    return _renaming(OpenApiToolset(source))


def _renaming(toolset: Toolset) -> Toolset:
    toolset.renames_on_clash = True
    return toolset


def git_state() -> Path:
    return home() / "sync"


def _make_ready(folder: ToolFolder) -> Unavailable | None:
    """A repository is cloned the first time that it is needed. A listed folder that is not there is said to be."""
    path = folder.path / folder.subfolder
    if folder.url and not folder.path.exists():
        from ferrule.sources import git

        log.warning("Cloning the tools of %s.", folder.path.name)
        if not (result := git.sync(folder, git_state())).ok:
            return Unavailable(folder.path.name, result.message, str(path))
    if folder.listed and not path.is_dir():
        return Unavailable(
            path.name, f"There is no folder {path}. Make it, or remove it from the settings.", str(path), True
        )
    return None


def _from_package(name: str, source: str, value: Any) -> Toolset:
    entries = value if isinstance(value, list | tuple) else [value]
    found = [convert(one() if _is_tool_class(one) else one) for one in entries]
    toolsets = [Toolset(name, (one for one in found if isinstance(one, Tool)))]
    toolsets += [one for one in found if isinstance(one, Toolset)]
    for toolset in toolsets:
        toolset.source = toolset.source or source
    return Group(toolsets)


def _is_tool_class(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, BaseTool | Toolset)


class _Selection(Toolset):
    """One tool or toolset among others, looked up at each step so that it follows edits."""

    def __init__(self, name: str, among: Sequence[Toolset]) -> None:
        self.name, self._among = name, among
        self._owners: dict[str, Toolset] = {}

    async def list_tools(self) -> Sequence[Tool]:
        listings = await list_each(self._among)
        for toolset, tools, _ in listings:
            if chosen := [tool for tool in tools if self.name in (toolset.name, tool.name, *tool.aliases)]:
                self.source, self.unavailable = toolset.source, ()
                self._owners |= dict.fromkeys((tool.name for tool in chosen), toolset)
                return chosen
        related = [one for _, _, problems in listings for one in problems if not one.expected]
        self.unavailable = [Unavailable(self.name, "There is no such tool. `ferrule tools` lists them all."), *related]
        return ()

    async def call_tool(self, name: str, arguments: Mapping[str, Any], context: Context) -> Any:
        return await threads.call(self._owners[name].call_tool, name, arguments, context)

    async def aclose(self) -> None:
        await Group(self._among).aclose()
