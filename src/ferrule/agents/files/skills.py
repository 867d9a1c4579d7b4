"""Skills: folders of instructions and files, which the model loads when it needs them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ferrule.agents.files.front_matter import one_line, read_markdown
from ferrule.errors import ConfigError
from ferrule.support.yaml_file import fold

MAX_DESCRIPTION_CHARS = 1024


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    """Its folder's."""
    path: Path
    description: str
    warnings: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.path.parent))


def read_skill(path: Path) -> Skill:
    header, _ = read_markdown(path)
    keys, _ = header.sort(("name", "description"))
    name, description = path.parent.name, one_line(keys.get("description"))
    if not description:
        raise ConfigError(f"{path} has no description. Add one that says what the skill does and when to use it.")
    if len(description) > MAX_DESCRIPTION_CHARS:
        keys["description"].warn(f"The model sees only the first {MAX_DESCRIPTION_CHARS:,} characters. Shorten it.")
    if fold(one_line(keys.get("name")) or name) != fold(name):
        keys["name"].warn(f"The skill is called {name}, after its folder. Give both the same name.")
    return Skill(name, path, description[:MAX_DESCRIPTION_CHARS], tuple(header.source.warnings))
