"""The key of a session in its store: its name, after its owner if it has one.

Rows, locks and fences all go by the key, so none of them can mix up two owners, and an owner's keys stand together in
the index. No name or owner can hold one of the marks.
"""

from __future__ import annotations

import re

from ferrule.errors import ConfigError

OWNER_MARK = "\x1e"
CHILD_MARK = "\x1f"
"""In the key of a team member's session, after its lead's. No list shows such a session."""
MAX_NAME_CHARS = 200
MAX_OWNER_CHARS = 255
_NOT_TEXT = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"


class _NoOwner(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return "NO_OWNER"


NO_OWNER: str = _NoOwner()
"""The default of `owner=`. It is not None or "", which are what a failed look-up of the user gives."""


def prefix_of(owner: object) -> str:
    """What this owner's keys begin with."""
    if owner is NO_OWNER:
        return ""
    if not (isinstance(owner, str) and owner.strip() and len(owner) <= MAX_OWNER_CHARS) or re.search(_NOT_TEXT, owner):
        raise ConfigError(
            f"An owner is a string of 1 to {MAX_OWNER_CHARS} characters, not blank and without control characters, "
            "such as str(user.id). For the sessions that have no owner, leave it out."
        )
    return owner + OWNER_MARK


def range_of(prefix: str) -> tuple[str, str]:
    """An owner's keys lie between these two."""
    return prefix, prefix[:-1] + chr(ord(OWNER_MARK) + 1)


def name_in(key: str) -> str:
    return key.rpartition(OWNER_MARK)[2]


def owner_in(key: str) -> str | None:
    return key.rpartition(OWNER_MARK)[0] or None
