"""What stands at a path, in a form that can be compared and stored. Paths in this package are absolute bytes."""

from __future__ import annotations

import json
import os
import stat
from typing import Literal, NamedTuple

LeftOut = Literal["", "key", "large", "unreadable", "rebuildable"]


class Version(NamedTuple):
    """None stands for a path that does not exist."""

    mode: int
    """As in `st_mode`, with the kind of file."""
    content: str = ""
    """The digest of a file's bytes or a link's target. For what is left out, a mark that follows it through a move."""
    left_out: LeftOut = ""
    """Why the store has no copy."""
    meaning: str = ""
    """A digest that is compared in place of `content`, for a file whose bytes change without consequence."""

    @classmethod
    def without_copy(cls, status: os.stat_result, reason: LeftOut) -> Version:
        is_cache = reason == "rebuildable"  # it changes all the time, and is still the same folder
        return cls(status.st_mode, str(status.st_ino) if is_cache else mark_of(status), reason)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode) and not self.left_out


class Change(NamedTuple):
    path: bytes
    before: Version | None
    after: Version | None
    is_doubtful: bool = False
    """Whether it came when no run was watching, so that it may be the user's own work."""
    is_undone: bool = False

    @property
    def is_of_folder(self) -> bool:
        return any(version and version.is_folder for version in (self.before, self.after))


def mark_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def are_alike(one: Version | None, other: Version | None) -> bool:
    if one and other and one.meaning:
        return (one.mode, one.meaning) == (other.mode, other.meaning)
    return one == other


def as_stored(version: Version | None) -> str | None:
    return json.dumps(version) if version else None


def from_stored(text: str | None) -> Version | None:
    return Version(*json.loads(text)) if text else None
