"""The agents and skills in the user's folders, with those that could not be read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ferrule.agents.files.claude import is_claudes
from ferrule.agents.files.definition import AgentFile, read_agent
from ferrule.agents.files.skills import Skill, read_skill
from ferrule.catalog.settings import Settings
from ferrule.catalog.tools import as_path
from ferrule.errors import ConfigError
from ferrule.support.home import PROJECT_FOLDER, expand_user, home
from ferrule.support.yaml_file import fold, suggestion
from ferrule.tools import Toolset
from ferrule.tools.toolset import Unavailable, placeholder

SHIPPED = Path(__file__).with_name("shipped")

T = TypeVar("T")


def with_shipped(settings: Settings) -> Settings:
    """Add ferrule's own agents and skills, last. The sandbox and the file tools then know their folder too."""
    agents, skills = (*settings.agent_folders, SHIPPED / "agents"), (*settings.skill_folders, SHIPPED / "skills")
    return replace(settings, agent_folders=agents, skill_folders=skills)


class Shelf:
    """The first folder to have a name wins, even with a broken file: the one below may grant more."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def agents(self) -> dict[str, AgentFile | Unavailable]:
        return _first_of_each(one for folder in self._settings.agent_folders for one in _agents_in(folder))

    def tool_files(self) -> list[Path]:
        """The files and folders of tools that the agents name. None is loaded."""
        return [
            path
            for file in self.agents.values()
            if isinstance(file, AgentFile)
            for entry in (*file.toolsets, *file.tools)
            if as_path(entry.text()) and (path := as_path(file.path.parent / expand_user(entry.text())))
        ]

    @cached_property
    def skills(self) -> dict[str, Skill | Unavailable]:
        return _first_of_each(one for folder in self._settings.skill_folders for one in _skills_in(folder))

    def agent(self, name: str | os.PathLike[str], start: Path | None = None) -> AgentFile:
        """A relative path begins at `start`, or else in the current folder."""
        text = os.fspath(name)
        if not isinstance(name, str) or "/" in text or os.sep in text or text.lower().endswith(".md"):
            path = ((start or Path()) / expand_user(text)).absolute()
            if os.path.isdir(path):  # noqa: PTH112 - never raises
                raise ConfigError(f"{path} is a folder. Give an agent's name, or the path of its .md file.")
            return read_agent(path)
        by_stem = {one.path.stem: one for one in self.agents.values() if isinstance(one, AgentFile)}
        # A bare name never loads such a file, or an untrusted folder could stand in for a missing agent.
        is_here = os.path.isfile((start or Path()) / f"{text}.md")  # noqa: PTH113 - never raises
        remedy = f"For the file of that name, write {text}.md" if is_here else "`ferrule agents` lists them."
        return self._usable("agent", text, by_stem | self.agents, remedy)

    def skill(self, name: str) -> Skill:
        return self._usable("skill", name, self.skills, f"Save it as {home() / 'skills' / name / 'SKILL.md'}.")

    def own_skills(self) -> list[Skill | Unavailable]:
        """Shipped skills need certain tools, so they go only to an agent that names them."""
        return [one for one in self._offered() if not place_of(one).is_relative_to(SHIPPED)]

    def workspace_skills(self) -> list[Skill | Unavailable]:
        roots = {self._settings.workspace / part / "skills" for part in ("", ".omicos", PROJECT_FOLDER)}
        roots.discard(home() / "skills")
        return [one for one in self._offered() if place_of(one).parent.parent in roots]

    def own_skill_tools(self) -> list[Toolset]:
        return skill_tools(self.own_skills())

    def _offered(self) -> list[Skill | Unavailable]:
        return [one for one in self.skills.values() if isinstance(one, Unavailable) or not one.only_by_name]

    def _usable(self, kind: str, name: str, known: Mapping[str, T | Unavailable], remedy: str) -> T:
        alike = [one for key, one in known.items() if fold(key) == fold(name)]
        found = known.get(name) or next(iter(alike), None)
        if isinstance(found, Unavailable):
            raise ConfigError(found.reason)
        if found is None:
            trust = f" This folder's own {kind}s load only after `ferrule trust`." if self._settings.untrusted else ""
            raise ConfigError(f"There is no {kind} named {name!r}. {suggestion(name, known) or remedy}{trust}")
        return found


def skill_tools(skills: Iterable[Skill | Unavailable]) -> list[Toolset]:
    """The `skill` toolset if any of them can be used, and the reasons of those that cannot."""
    each = list({one.name: one for one in skills}.values())
    broken = [placeholder(one) for one in each if isinstance(one, Unavailable)]
    if len(broken) == len(each):
        return broken
    from ferrule.agents.files.skill_tools import Skills

    return [Skills(one for one in each if isinstance(one, Skill)), *broken]


def place_of(one: AgentFile | Skill | Unavailable) -> Path:
    return Path(one.source) if isinstance(one, Unavailable) else one.path


def _first_of_each(found: Iterable[tuple[str, T]]) -> dict[str, T]:
    first: dict[str, tuple[str, T]] = {}
    for name, one in found:
        first.setdefault(fold(name), (name, one))
    return dict(sorted(first.values(), key=lambda pair: pair[0].casefold()))


def _agents_in(folder: Path) -> Iterator[tuple[str, AgentFile | Unavailable]]:
    read: list[AgentFile | Unavailable] = []
    try:
        below = sorted(folder.glob("[!.]*/**/[!.]*.md")) if is_claudes(folder, "agents") else []
        for path in (*_children(folder), *below):
            if path.suffix.lower() == ".md" and path.stem.lower() != "readme":
                read.append(_agent_at(path))
            elif path.name.lower().endswith((".md.txt", ".markdown")):
                read.append(Unavailable(path.name, f"{path} is not read. End its name in .md.", str(path)))
    except OSError as error:
        read.append(_unreadable(folder, error))
    holders: dict[str, Path] = {}
    # A copy of a file keeps its id, so the file that is named after the id comes first.
    for one in sorted(read, key=lambda one: place_of(one).stem != one.name):
        path = place_of(one)
        if (holder := holders.setdefault(fold(one.name), path)) == path:
            yield one.name, one
        else:
            reason = f"{path} has the id {one.name}, as {holder.name} does. Give it an id of its own."
            yield path.name, Unavailable(path.name, reason, str(path))


def _agent_at(path: Path) -> AgentFile | Unavailable:
    try:
        return read_agent(path)
    except ConfigError as error:
        return Unavailable(path.stem, str(error), str(path))


def _skills_in(root: Path) -> Iterator[tuple[str, Skill | Unavailable]]:
    try:
        children = _children(root)
    except OSError as error:
        yield str(root), _unreadable(root, error)
        return
    for child in children:
        if found := _skill_at(child):
            yield found.name, found


def _skill_at(folder: Path) -> Skill | Unavailable | None:
    """None for what was not meant as a skill, such as a package of code."""
    path = folder / "SKILL.md"
    try:
        inside = _children(folder)
        if named := [one for one in inside if one.name.lower() == "skill.md"]:
            return read_skill(named[0])
        strays = [one for one in inside or [folder] if one.name.lower().endswith((".md", ".md.txt"))]
        strays = [*folder.glob("[!.]*/SKILL.md"), *(one for one in strays if one.stem.lower() != "readme")]
    except OSError as error:
        return Unavailable(folder.name, _unreadable(folder, error).reason, str(path))
    except ConfigError as error:
        return Unavailable(folder.name, str(error), str(path))
    if not strays:
        return None
    reason = f"{strays[0]} is not read. A skill is {folder.parent / 'NAME' / 'SKILL.md'}, one level down."
    return Unavailable(f"{folder.name}{'/' * bool(inside)}", reason, str(path), expected=True)


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _unreadable(folder: Path, error: OSError) -> Unavailable:
    return Unavailable(str(folder), f"{folder} cannot be read: {error.strerror}. Check its permissions.", str(folder))
