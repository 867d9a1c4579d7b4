"""Find the tools, skills and members that agent files name. What is missing is reported, and the rest works."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ferrule.agents.files.claude import of_servers
from ferrule.agents.files.commands import limited_shell
from ferrule.agents.files.definition import DEFAULT_TOOLS, AgentFile
from ferrule.agents.files.shelf import Shelf, skill_tools
from ferrule.agents.files.skills import Skill
from ferrule.builtins import SHIPPED
from ferrule.catalog.library import Library
from ferrule.catalog.selection import RemoteSelection
from ferrule.catalog.settings import Settings
from ferrule.catalog.tools import Resolver, as_path
from ferrule.errors import ConfigError
from ferrule.runtime.rules import Rules
from ferrule.support.home import expand_user
from ferrule.support.redaction import redact
from ferrule.support.yaml_file import Entry, fold, suggestion
from ferrule.tools import Toolset
from ferrule.tools.toolset import Unavailable, placeholder

log = logging.getLogger("ferrule")

_EVERY = ("*", "all")
_OMICOS_GROUPS = {"integrated_notebook": ("python_interpreter", "notebook", "omicverse_lookup")}


class _Plan(NamedTuple):
    """What must be settled before any model runs, since a model could change the files that it comes from."""

    members: list[AgentFile]
    tool_files: dict[str, list[Toolset]]
    problems: list[Unavailable]


class FileLookup:
    """One for a lead and its whole team."""

    def __init__(self, settings: Settings, shelf: Shelf, library: Library, resolver: Resolver) -> None:
        self._settings, self._shelf, self._library, self._resolver = settings, shelf, library, resolver
        self._plans: dict[Path, _Plan] = {}

    def members(self, file: AgentFile) -> list[AgentFile]:
        self._plan([file])
        return self._plans[file.path].members

    def agents_named(self, names: Iterable[str | Path], but: AgentFile | None) -> list[AgentFile]:
        """Members that the user typed, so one that is missing is an error."""
        files = [file for name in names for file in self._agents(name, None, but)]
        self._plan(files)
        return files

    def toolsets(self, file: AgentFile, *, has_team: bool) -> list[Toolset]:
        """The file's tools and skills, with a placeholder for each thing that it names in vain."""
        for warning in file.warnings:
            log.warning("%s", warning)
        self._plan([file])
        problems = map(placeholder, (*self._plans[file.path].problems, *file.left_out))
        shell = [limited_shell(self._library.find("shell"), file.commands)] if file.commands else []
        return [*shell, *self._toolsets(file, has_team), *(self._skills(file) if file.has_skills else ()), *problems]

    def rules(self, file: AgentFile) -> Rules:
        deny = (one.lower() for pattern in file.rules.deny for one in self._of_servers(pattern))
        return replace(file.rules, deny=tuple(deny))

    def _of_servers(self, pattern: str) -> list[str]:
        return of_servers(pattern, (server.name for server in self._settings.mcp_servers))

    def _agents(self, name: str | Path, start: Path | None, but: AgentFile | None) -> list[AgentFile]:
        if str(name).lower() in _EVERY:
            files = [one for one in self._shelf.agents.values() if isinstance(one, AgentFile)]
        else:
            files = [self._shelf.agent(name, start)]
        return [file for file in files if not (but and file.name == but.name)]

    def _plan(self, files: Iterable[AgentFile]) -> None:
        waiting = list(files)
        while waiting:
            if (file := waiting.pop()).path in self._plans:
                continue
            plan = self._plans[file.path] = _Plan([], {}, [])
            self._library.built_in.protect([file.path])
            for entry in file.team:
                try:
                    plan.members.extend(self._agents(entry.text(), file.path.parent, file))
                except ConfigError as error:
                    plan.problems.append(_problem(entry, str(error)))
            for entry in (one for one in (*file.toolsets, *file.tools) if as_path(one.text())):
                plan.tool_files[entry.text()] = self._resolve(entry, file.path.parent / expand_user(entry.text()))
            waiting += plan.members

    def _toolsets(self, file: AgentFile, has_team: bool) -> Iterator[Toolset]:
        tool_files, groups = self._plans[file.path].tool_files, self._settings.toolsets
        entries = {entry.text(): entry for entry in (*file.toolsets, *file.tools)}
        for name, entry in entries.items():
            if name in tool_files:
                yield from tool_files[name]
            elif name == DEFAULT_TOOLS and name not in groups:
                yield from self._library.by_default()
            elif name.startswith("mcp__"):
                for pattern in self._of_servers(name):
                    yield from self._resolve(entry, pattern)
            elif name in _OMICOS_GROUPS and name not in groups:
                for part in _OMICOS_GROUPS[name]:
                    yield from self._by_name(entry.literal(part), is_toolset=True)
            elif fold(name) in ("team", "callagent", "listagents") and name not in groups:
                if not has_team:
                    yield placeholder(_problem(entry, "The team has no member. List some under team, or pass --team."))
            elif fold(name) not in ("skill", "skills", "skillresource") or name in groups:
                yield from self._by_name(entry, is_toolset=entry.key.lower().startswith("toolsets"))

    def _by_name(self, entry: Entry, *, is_toolset: bool) -> list[Toolset]:
        known = [*self._settings.toolsets, *(one.name for one in self._library.remote), *SHIPPED]
        name = entry.text()
        found = self._resolve(entry, name)
        if not any(map(_is_unknown, found)):
            return found
        if alike := [one for one in known if fold(one) == fold(name)]:
            return self._resolve(entry, alike[0])
        if not is_toolset:
            return found
        remedy = suggestion(name, known) or "Define it under toolsets in config.yaml, or remove it."
        return [placeholder(_problem(entry, f"There is no toolset named {name!r}. {remedy}"))]

    def _resolve(self, entry: Entry, name: str | Path) -> list[Toolset]:
        try:
            return self._resolver.toolsets([name], by_user=False)
        except ConfigError as error:
            return [placeholder(_problem(entry, str(error)))]

    def _skills(self, file: AgentFile) -> list[Toolset]:
        seen: list[Skill | Unavailable] = [] if file.skills else self._shelf.own_skills()
        for entry in file.skills:
            if re.search(r"[*?]", name := entry.text()) or name.lower() in _EVERY:
                pattern = "*" if name.lower() in _EVERY else name
                fitting = [one for one in self._shelf.own_skills() if fnmatchcase(one.name, pattern)]
                seen += fitting or [_problem(entry, "No skill matches this.")] * (pattern != "*")
                continue
            try:
                seen.append(self._shelf.skill(name))
            except ConfigError as error:
                seen.append(_problem(entry, str(error)))
        return skill_tools([*seen, *self._shelf.workspace_skills()])


def _is_unknown(toolset: Toolset) -> bool:
    """A `RemoteSelection` would start every server to look for the name."""
    reasons = (one.reason for one in toolset.unavailable)
    return isinstance(toolset, RemoteSelection) or any("There is no tool named" in reason for reason in reasons)


def _problem(entry: Entry, reason: str) -> Unavailable:
    return Unavailable(redact(entry.text()), str(entry.fault(reason)), entry.source.name)
