"""One thing to add, before it is tried or saved."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SECTIONS = {"server": "mcpServers", "api": "openapi", "folder": "tool_dirs"}
"""The kinds that are entries of `config.yaml`."""
FOLDERS = {"tool": ("tools", ".py"), "skill": ("skills", ""), "agent": ("agents", ".md")}
"""The kinds that are copied beside it: into which folder, and with which suffix."""
_NOUNS = {"api": "API", "tool": "tool file"}


@dataclass(frozen=True, slots=True)
class Addition:
    kind: str
    name: str
    entry: dict[str, Any] = field(default_factory=dict, repr=False)
    """As the settings would have it."""
    path: Path | None = None
    """What is copied, or the folder of tools that is tried."""
    original: Path | None = None
    """What `path` was made from, if that is a changed copy."""
    otherwise: Addition | None = None
    """What it may be instead, if it does not work as this kind."""

    @property
    def label(self) -> str:
        return label_of(self.kind, self.name)


def label_of(kind: str, name: str) -> str:
    """For a sentence, as in `the API "shop"`."""
    return f'{_NOUNS.get(kind, kind)} "{name}"'


def is_name(text: str) -> bool:
    """Whether it can be a file's name anywhere, and be written after `-t`."""
    return bool(re.fullmatch(r"[^\W_][\w.-]{0,63}", text))
