"""Where agents and skills are looked for: in ferrule's folders and in OmicOS's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ferrule.support.home import expand_user, is_trusted


class AgentFolders(NamedTuple):
    agents: tuple[Path, ...]
    skills: tuple[Path, ...]
    untrusted: tuple[Path, ...]


def agent_folders(roots: list[Path], workspace: Path, variables: Mapping[str, str]) -> AgentFolders:
    """`roots` are the home, and the project's folder if that is trusted. In the result, the first folder wins."""

    def named(variable: str) -> list[Path]:
        parts = (part.strip() for part in variables.get(variable, "").split(os.pathsep))
        return [workspace / expand_user(part) for part in parts if part]

    home, *project = roots
    omicos = workspace / expand_user(variables.get("OMICOS_LOCAL_HOME", "").strip() or "~/.omicos")
    agents_here, skills_here = ([workspace / kind, workspace / ".omicos" / kind] for kind in ("agents", "skills"))
    found = [one for one in agents_here if any(file.stem.lower() != "readme" for file in one.glob("*.[mM][dD]"))]
    found += [one for one in skills_here if any(one.glob("*/[sS][kK][iI][lL][lL].[mM][dD]"))]
    if not is_trusted(workspace):
        agents_here = skills_here = []
    agents = [root / "agents" for root in (*named("OMICOS_TEMPLATES_DIR"), *project)]
    agents += [*agents_here, home / "agents", omicos / "cloud-agents" / "agents"]
    skills = [*named("OMICOS_SKILL_ROOTS"), *(root / "skills" for root in (*project, home))]
    skills += [omicos / "cloud-skills" / "skills", *skills_here]
    untrusted = tuple(one for one in found if one not in agents + skills)
    return AgentFolders(tuple(dict.fromkeys(agents)), tuple(dict.fromkeys(skills)), untrusted)
