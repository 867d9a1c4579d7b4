"""Turn an agent file into an `Agent`. What it names and ferrule lacks is reported, and the rest works."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.agents.agent import Agent
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.shelf import Shelf, skill_tools
from ferrule.agents.files.skills import Skill
from ferrule.builtins import SHIPPED
from ferrule.catalog.library import Library
from ferrule.catalog.models import Confirm, choose_model
from ferrule.catalog.selection import RemoteSelection
from ferrule.catalog.settings import Settings
from ferrule.catalog.tools import Resolver, as_path
from ferrule.errors import ConfigError
from ferrule.limits import Limits
from ferrule.models import Model, ModelSettings
from ferrule.runtime.rules import tighter
from ferrule.runtime.team import Member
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


class Builder:
    """One for a lead and its whole team, which share the library's toolsets and servers."""

    def __init__(
        self,
        settings: Settings,
        shelf: Shelf,
        library: Library,
        limits: Limits,
        confirm: Confirm | None = None,
        finish: Callable[[Agent], Agent] = lambda agent: agent,
    ) -> None:
        """`finish` gets each agent that is built, members too."""
        self._settings, self._shelf, self._library, self._limits = settings, shelf, library, limits
        self._resolver, self._confirm = Resolver(settings.workspace, limits, library), confirm
        self._finish = finish
        self._plans: dict[Path, _Plan] = {}

    def lead(self, file: AgentFile, given: Mapping[str, Any]) -> Agent:
        """`given` are `Agent`'s keywords, which are laid over the file's."""
        settings, given = self._settings, {key: value for key, value in given.items() if value is not None}
        mode, team = given.pop("mode", settings.mode), _as_list(given.pop("team", ()))
        extra, instructions = _as_list(given.pop("tools", ())), given.pop("instructions", "")
        self._plan([file])
        named = self._named(team, but=file)
        own = self._keywords(file, named)
        own["tools"] += self._resolver.toolsets(one for one in extra if not isinstance(one, Agent))
        own["tools"] += [one for one in extra if isinstance(one, Agent)]
        own["team"] += [one for one in team if not isinstance(one, str | Path)]
        own["instructions"] = "\n\n".join(filter(None, [file.instructions, instructions]))
        own["mode"] = tighter(mode or "auto", file.mode) if file.mode else mode
        own["settings"] = ModelSettings(**{**settings.model_settings, **file.model_settings})
        for rule in ("allow", "ask", "deny"):
            own[rule] = [*getattr(settings, rule), *own.get(rule, ()), *_as_list(given.pop(rule, ()))]
        return self._finish(Agent(given.pop("model", None) or self.model(file), **own | given))

    def team(self, names: Iterable[str]) -> list[Member]:
        """For a lead that has no file."""
        return self._members(self._named(names))

    def model(self, file: AgentFile, base_url: str | None = None) -> Model | None:
        try:
            return choose_model(self._settings, file.model, base_url, None, self._confirm) if file.model else None
        except ConfigError as error:
            raise ConfigError(f"{file.path}, model: {error}") from None

    def _member(self, file: AgentFile) -> Agent:
        """With no model settings of its own, it gets its lead's along with the model."""
        has_own = file.model or file.model_settings
        settings = ModelSettings(**{**self._settings.model_settings, **file.model_settings}) if has_own else None
        return self._finish(Agent(self.model(file), settings=settings, **self._keywords(file)))

    def _keywords(self, file: AgentFile, more_members: Iterable[AgentFile] = ()) -> dict[str, Any]:
        for warning in file.warnings:
            log.warning("%s", warning)
        plan = self._plans[file.path]
        team = self._members([*more_members, *plan.members])
        search = self._settings.tool_search if file.tool_search is None else file.tool_search
        return {
            "name": file.name,
            "description": file.description,
            "instructions": file.instructions,
            "tools": [*self._toolsets(file, bool(team)), *self._skills(file), *map(placeholder, plan.problems)],
            "team": team,
            "mode": file.mode,
            "ask": file.ask,
            "deny": file.deny,
            "limits": replace(self._limits, **file.limits),
            "tool_search": search or None,
            "use_when": self._settings.use_when,
        }

    def _members(self, files: Iterable[AgentFile]) -> list[Member]:
        first: dict[str, AgentFile] = {}
        for file in files:
            first.setdefault(file.name, file)
        return [Member(file.name, file.description, partial(self._member, file)) for file in first.values()]

    def _named(self, team: Iterable[object], but: AgentFile | None = None) -> list[AgentFile]:
        """Members that the user typed, so one that is missing is an error."""
        files = [file for name in team if isinstance(name, str | Path) for file in self._agents(name, None, but)]
        self._plan(files)
        return files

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
            return self._resolver.toolsets([name])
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


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
