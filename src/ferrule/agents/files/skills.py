"""Skills: folders of instructions and files, which the model loads when it needs them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ferrule.agents.files.claude import is_claudes
from ferrule.agents.files.front_matter import one_line, read_markdown
from ferrule.errors import ConfigError
from ferrule.support.yaml_file import Entry, fold

MAX_DESCRIPTION_CHARS = 1024
_ONLY_BY_NAME = "disable-model-invocation"


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    """Its folder's."""
    path: Path
    description: str
    warnings: tuple[str, ...] = ()
    only_by_name: bool = False
    """Whether its author keeps it from models, so that only an agent which names it has it."""

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.path.parent))


def read_skill_file(path: Path) -> tuple[Entry, str]:
    return read_markdown(path, [_ONLY_BY_NAME], may_lack_header=is_claudes(path, "skills"))


def read_skill(path: Path) -> Skill:
    header, body = read_skill_file(path)
    keys, _ = header.sort(("name", "description", _ONLY_BY_NAME))
    name, description = path.parent.name, one_line(keys.get("description"))
    if not description and is_claudes(path, "skills"):  # Claude Code takes the opening of the body
        description = body.partition("\n")[0].strip("# ")[:MAX_DESCRIPTION_CHARS]
    if not description:
        raise ConfigError(f"{path} has no description. Add one that says what the skill does and when to use it.")
    if len(description) > MAX_DESCRIPTION_CHARS:
        keys["description"].warn(f"The model sees only the first {MAX_DESCRIPTION_CHARS:,} characters. Shorten it.")
    if fold(one_line(keys.get("name")) or name) != fold(name):
        keys["name"].warn(f"The skill is called {name}, after its folder. Give both the same name.")
    only_by_name = _ONLY_BY_NAME in keys and keys[_ONLY_BY_NAME].flag()
    return Skill(name, path, description[:MAX_DESCRIPTION_CHARS], tuple(header.source.warnings), only_by_name)
