"""Say what a file or a folder is: tools, skills, an agent, an OpenAPI document or a snippet."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ferrule.catalog.plugin_files import python_files
from ferrule.cli.add.addition import Addition
from ferrule.cli.add.snippets import in_snippet
from ferrule.errors import ConfigError
from ferrule.sources import default_names
from ferrule.sources.default_names import as_name
from ferrule.support.text import decode

_OPENAPI = re.compile(r"""(?m)(?:^|["'])(?:openapi|swagger)["']?\s*:\s*["']?\d""")


def in_file(path: Path) -> list[Addition]:
    if path.name.lower() == "skill.md":
        return skills_in(path.parent)
    if path.suffix.lower() == ".py":
        return [Addition("tool", as_name(path.stem), path=path)]
    if path.suffix.lower() == ".md" and path.stem.lower() != "readme":
        return [agent_at(path)]
    if (text := decode(path.read_bytes())) is None:
        raise ConfigError(f"{path} is binary. If it is an archive, unpack it. If it is a server, put -- before it.")
    if _OPENAPI.search(text):
        return [Addition("api", default_names.of_path(str(path)) or "api", {"document": str(path)})]
    return in_snippet(text, str(path))


def in_folder(folder: Path, name: str) -> list[Addition]:
    """A skill, or else the skills and the tool files that a collection holds."""
    if _is_skill(folder):
        return [Addition("skill", as_name(name), path=folder)]
    found = [
        skill for place in ("", "skills", ".claude/skills", ".agents/skills") for skill in skills_in(folder / place)
    ]
    # The files beside a manifest are a program's own, such as setup.py, and to try them would run them.
    is_program = any((folder / manifest).exists() for manifest in ("setup.py", "package.json"))
    if tools := next(filter(python_files, [folder / "tools", *([] if is_program else [folder])]), None):
        found.append(Addition("folder", as_name(name), {"path": str(tools)}, tools))
    if not found:
        remedy = "If it is an MCP server, give the command that starts it: ferrule add -- COMMAND"
        raise ConfigError(f"{name} holds no SKILL.md and no tool file. {remedy}")
    return list({one.label: one for one in found[::-1]}.values())[::-1]


def skills_in(folder: Path) -> list[Addition]:
    places = [folder] if _is_skill(folder) else filter(_is_skill, sorted(folder.glob("[!.]*")))
    return [Addition("skill", as_name(place.name), path=place) for place in places]


def agent_at(path: Path) -> Addition:
    return Addition("agent", as_name(path.stem.removesuffix(".agent").removesuffix(".chatmode")), path=path)


def skill_file(folder: Path) -> Path | None:
    return next(folder.glob("[sS][kK][iI][lL][lL].[mM][dD]"), None)


def _is_skill(folder: Path) -> bool:
    return os.path.isdir(folder) and bool(skill_file(folder))  # noqa: PTH112 - never raises
