"""Where agents and skills are looked for: in ferrule's folders, in OmicOS's and in other clients'."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from ferrule.support.home import expand_user, is_trusted
from ferrule.support.places import AGENT_FILES, CLIENTS_AGENTS, CLIENTS_SKILLS


class AgentFolders(NamedTuple):
    agents: tuple[Path, ...]
    skills: tuple[Path, ...]
    untrusted: tuple[Path, ...]


def agent_folders(
    roots: list[Path], workspace: Path, variables: Mapping[str, str], set_ups: Collection[Path]
) -> AgentFolders:
    """`roots` are the home, and the project's folder if that is trusted. In the result, the first folder wins.

    `set_ups` are the trusted places of other clients.
    """

    def others(names: tuple[str, ...]) -> list[Path]:
        return [workspace / name for name in names if workspace / name in set_ups]

    def named(variable: str) -> list[Path]:
        parts = (part.strip() for part in variables.get(variable, "").split(os.pathsep))
        return [workspace / expand_user(part) for part in parts if part]

    home, *project = roots
    omicos = workspace / expand_user(variables.get("OMICOS_LOCAL_HOME", "").strip() or "~/.omicos")
    agents_here, skills_here = ([workspace / kind, workspace / ".omicos" / kind] for kind in ("agents", "skills"))
    found = [
        one for one in agents_here if any(file.stem.lower() != "readme" for file in one.glob(AGENT_FILES["agents"]))
    ]
    found += [one for one in skills_here if any(one.glob(AGENT_FILES["skills"]))]
    if not is_trusted(workspace):
        agents_here = skills_here = []
    agents = [root / "agents" for root in (*named("OMICOS_TEMPLATES_DIR"), *project)]
    agents += [*agents_here, *others(CLIENTS_AGENTS), home / "agents", omicos / "cloud-agents" / "agents"]
    skills = [*named("OMICOS_SKILL_ROOTS"), *(root / "skills" for root in (*project, home))]
    skills += [omicos / "cloud-skills" / "skills", *skills_here, *others(CLIENTS_SKILLS)]
    untrusted = tuple(one for one in found if one not in agents + skills)
    return AgentFolders(tuple(dict.fromkeys(agents)), tuple(dict.fromkeys(skills)), untrusted)
