"""`toolsets`: the user's own groups of tools, patterns and other groups."""

from __future__ import annotations

import re
from typing import NamedTuple

from ferrule.support.yaml_file import Entry


class Member(NamedTuple):
    name: str
    place: str
    """The file, line and key, for a message."""


class GroupSpec(NamedTuple):
    members: tuple[Member, ...]
    description: str
    place: str


def read_groups(section: Entry) -> dict[str, GroupSpec]:
    return {name: _group(name, entry) for name, entry in section.mapping().items()}


def _group(name: str, entry: Entry) -> GroupSpec:
    if not re.fullmatch(r"[\w-]+", name):
        raise entry.fault("Use only letters, digits, _ and - in a toolset's name.")
    fields = entry.fields(("tools", "toolsets", "description")) if isinstance(entry.value, dict) else {"tools": entry}
    description = fields.pop("description").text() if "description" in fields else ""
    items = (item for listing in fields.values() for item in listing.split())
    members = {word: Member(word, item.place) for item in items for word in re.findall(r"[^\s,;]+", item.text())}
    return GroupSpec(tuple(members.values()), description, entry.place)
