"""Every tool that the user has: in folders, in installed packages, built in, and behind MCP and OpenAPI."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ferrule.support.threads as threads
from ferrule.builtins import SHIPPED
from ferrule.catalog.converting import convert, is_tool_class, mark_as_found
from ferrule.catalog.folders import ToolFiles
from ferrule.catalog.groups import assemble
from ferrule.catalog.installed import load_entry_points
from ferrule.catalog.selection import Altered, LocalSelection, PatternSelection, RemoteSelection, advice, named_by, pick
from ferrule.catalog.shipped import BuiltIns, holders
from ferrule.catalog.tool_files import unmarked
from ferrule.catalog.toolset_settings import make_toolset
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.runtime.toolbox import list_each
from ferrule.sources.specs import McpSource, OpenApiSource, ToolFolder
from ferrule.support.home import home, is_trusted
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import Group, Sections, Unavailable, matches, placeholder

if TYPE_CHECKING:
    from ferrule.catalog.settings import Settings

log = logging.getLogger("ferrule")


class Library:
    def __init__(self, settings: Settings, limits: Limits, open_url: Callable[[str], object] | None = None) -> None:
        self._settings, self._limits, self._open_url = settings, limits, open_url
        self.built_in, self.groups, self.section = BuiltIns(settings), settings.toolsets, settings.section

    @cached_property
    def own(self) -> list[Toolset]:
        """The user's own tools, which come first. Blocks while the files load."""
        settings = self._settings
        settings.export_env()
        problems = [problem for folder in settings.tool_folders if (problem := _make_ready(folder))]
        usable = [one for one in settings.tool_folders if not (one.path / one.subfolder).is_file()]
        paths = [one.path / one.subfolder for one in usable[::-1]]
        folders = ToolFiles(paths, self._limits.load_timeout, settings.section)
        folders.load()
        if settings.sync and any(folder.listed for folder in usable):
            from ferrule.sources import git

            git.refresh(usable, git_state())  # after loading, so that no file changes under it
        installed = [*load_entry_points("ferrule.tools", partial(_from_package, settings.section)), *problems]
        others = [placeholder(one) if isinstance(one, Unavailable) else one for one in installed]
        return [folders, *others]

    @property
    def local(self) -> list[Toolset]:
        """The user's own tools and every built-in one."""
        return [*self.own, *self.built_in.toolsets()]

    def by_default(self, *, guided: bool = False) -> list[Toolset]:
        """What a run has if no tool is named. A guided model chooses well only among a few."""
        if guided:
            return [*self.own, *self.built_in.toolsets(["calculate"])]
        return [*self.own, *self.built_in.toolsets(self.built_in.by_default()), *self.remote]

    @cached_property
    def remote(self) -> list[Toolset]:
        """Nothing is started or contacted until its tools are listed."""
        settings = self._settings
        servers = [mcp(placed(server, settings.workspace), self._open_url) for server in settings.mcp_servers]
        return [*servers, *map(openapi, settings.openapi), *map(placeholder, settings.unavailable)]

    def find(self, name: str) -> Toolset:
        """The group, toolset, tool or alias of that name. Whether a server has such a tool shows when it is listed."""
        return assemble(name, self.groups, self._find) if name in self.groups else self._find(name)

    def find_named(self, name: str) -> Toolset:
        """The same for a name that the user gives for one run, which vouches for a server that it names."""
        found = self.find(name)
        is_qualified = isinstance(found, PatternSelection | RemoteSelection) and named_by(name, self.remote)
        return Altered(found, Tool.vouched) if found in self.remote or is_qualified else found

    def find_built_in(self, name: str) -> Toolset:
        """The same for a built-in's name, without loading the user's files."""
        if name in self._settings.toolsets:
            return self.find(name)
        return self._select(name, self.built_in.toolsets(holders(name)))

    def _find(self, name: str, place: str = "") -> Toolset:
        if re.search(r"[*?\[]", name):
            groups = [group for group, one in SHIPPED.items() if any(matches(name, group, tool) for tool in one.names)]
            among = named_by(name, self.remote) or [*self.own, *self.built_in.toolsets(groups), *self.remote]
            return PatternSelection(name, among, place)
        return self._select(name, [*self.own, *self.built_in.toolsets(holders(name))], place)

    def _select(self, name: str, among: list[Toolset], place: str = "") -> Toolset:
        listings = threads.wait_for(list_each(among))
        known = [tool.name for _, tools, _ in listings for tool in tools]
        if name not in known and (named := [toolset for toolset in self.remote if toolset.name == name]):
            return named[0]
        if pick(name, listings):
            return LocalSelection(name, among, place)
        related = [problems for toolset, _, problems in listings if toolset.name in (name, *holders(name))]
        broken = [one for _, _, problems in listings for one in problems if one.name == name]
        for problem in chain(broken, *related):
            raise ConfigError(f"{name} is unavailable: {problem.reason}")
        if related:
            return LocalSelection(name, among, place)
        known += [*(toolset.name for toolset in self.remote), *self._settings.toolsets]
        known += [one for group, shipped in SHIPPED.items() for one in (group, *shipped.names)]
        known = [one for one in known if one != name]
        remark = " This folder's own tools load only after `ferrule trust`." if self._settings.untrusted else ""
        remark += "".join(
            f" {one.reason}" for *_, problems in listings for one in problems if one.name == unmarked(name)
        )
        remark += _namesake(name)
        if self._settings.mcp_servers or self._settings.openapi:
            return RemoteSelection(name, self.remote, known, remark, place)
        raise ConfigError(f"There is no tool named {name!r}. {advice(name, known)}{remark}")


def _namesake(name: str) -> str:
    """How to name something else that is called this."""
    from ferrule.builtins.knowledge import store

    if os.path.isfile(f"{name}.py"):  # noqa: PTH113 - never raises
        return f" For the file of that name, write {name}.py"
    if name == "kb" or store.fold(name) in store.names():
        return " To search a knowledge base, write knowledge"
    return f" For the folder of that name, write ./{name}" if os.path.isdir(name) else ""  # noqa: PTH112


def files(path: Path, limits: Limits, sections: Sections = lambda name: {}) -> ToolFiles:
    """A file or folder that was named outright, so it must hold a tool."""
    group = ToolFiles([path], limits.load_timeout, sections)
    loaded = group.load()
    if not any(type(toolset) is not Toolset or toolset.defined_tools for toolset in loaded):
        reasons = [one.reason for toolset in loaded for one in toolset.unavailable]
        raise ConfigError("\n".join(reasons) or f"{path.absolute()} holds no .py file.")
    return group


def mcp(server: McpSource, open_url: Callable[[str], object] | None = None, *, is_named: bool = False) -> Toolset:
    from ferrule.sources.mcp import McpServer

    return McpServer.from_source(server, token_dir=home() / "tokens", open_url=open_url, is_named=is_named)


def placed(server: McpSource, workspace: Path) -> McpSource:
    """`python -m`, `npx` and their like prefer code in the folder where they start, so that has to be trusted."""
    if server.cwd or not server.command:
        return server
    if is_trusted(workspace):
        return replace(server, cwd=workspace)
    args = (re.sub(r"(^|^-[\w-]+=)\.[/\\]?$", lambda found: f"{found[1]}{workspace}", word) for word in server.args)
    return replace(server, args=tuple(args), cwd=home() / "servers", kept_away=True)


def openapi(source: OpenApiSource) -> Toolset:
    from ferrule.sources.openapi import OpenApi

    return OpenApi.from_source(source)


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
    if path.is_file():
        return Unavailable(path.name, f"{path} is a file, not a tool folder. List the folder that holds it.", str(path))
    if folder.listed and not path.is_dir():
        return Unavailable(
            path.name, f"There is no folder {path}. Make it, or remove it from the settings.", str(path), True
        )
    return None


def _from_package(sections: Sections, name: str, source: str, value: Any) -> Toolset:
    entries = value if isinstance(value, list | tuple) else [value]

    def make(cls: type[Any]) -> object:
        return make_toolset(cls, sections, name) if issubclass(cls, Toolset) else cls()

    found = [convert(make(one) if is_tool_class(one) else one) for one in entries]
    toolsets = [Toolset(name, (one for one in found if isinstance(one, Tool)))]
    toolsets += [one for one in found if isinstance(one, Toolset)]
    for toolset in toolsets:
        mark_as_found(toolset, source)
    return Group(toolsets)
