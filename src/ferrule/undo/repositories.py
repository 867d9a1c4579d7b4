"""A git repository is taken back whole or not at all, since half of one is corrupt. git itself is never run."""

from __future__ import annotations

import hashlib
import os
import re
import struct
from contextlib import suppress
from itertools import count
from pathlib import Path

from ferrule.undo.versions import Change

_REPOSITORY = re.compile(rb".*?\.git(?=/)", re.DOTALL)
_PASSING = re.compile(rb"FETCH_HEAD|.*\.lock|gc\.(?:log|pid)")
"""Files that editors' background calls of git rewrite, and that nothing depends on."""


def repository_of(change: Change, workspace: bytes) -> bytes | None:
    """The `.git` folder in which the change lies."""
    shared = os.path.commonpath([workspace, change.path])  # the workspace itself may lie in a folder of such a name
    found = _REPOSITORY.match(change.path + b"/" * change.is_of_folder, len(shared))
    return change.path[: found.end()] if found else None


def state_of(repository: bytes) -> str:
    """A digest that changes with a commit, a branch, a stash or what is staged, and not with `git status`."""
    state = hashlib.sha256()
    for folder, folders, names in os.walk(repository):
        is_store = b"HEAD" in names or folder.endswith(b"/lfs")
        folders[:] = sorted(name for name in folders if not (is_store and name == b"objects"))
        for path in (folder + b"/" + name for name in sorted(names) if not _PASSING.fullmatch(name)):
            with suppress(OSError):
                if (file := Path(os.fsdecode(path))).is_file():
                    data = file.read_bytes()
                    state.update(repr((path, staged_in(path, data) or hashlib.sha256(data).hexdigest())).encode())
    return state.hexdigest()


def staged_in(path: bytes, data: bytes) -> str:
    """For git's index, a digest without the times that `git status` refreshes. Otherwise an empty string."""
    if not (path.endswith(b"/index") and data.startswith((b"DIRC\0\0\0\2", b"DIRC\0\0\0\3", b"DIRC\0\0\0\4"))):
        return ""
    staged, at = hashlib.sha256(), 12
    try:
        for _ in range(struct.unpack_from(">I", data, 8)[0]):
            # An entry: 24 bytes of times, the mode, 12 of owner and size, the object's id, flags, the padded name.
            name = at + (64 if data[at + 60] & 0x40 else 62)
            if data[7] == 4:  # a count of the letters that it does not share with the last name, and no padding
                name = next(place for place in count(name) if data[place] < 0x80) + 1
            end = data.index(b"\0", name)
            length = struct.unpack_from(">H", data, at + 60)[0] & 0xFFF
            if min(end - name, 0xFFF) > length or (data[7] < 4 and min(end - name, 0xFFF) != length):
                return ""  # it has longer ids
            staged.update(data[at + 24 : at + 28] + data[at + 40 : end])
            at = end + 1 if data[7] == 4 else at + (end - at + 8) // 8 * 8
    except (IndexError, ValueError, struct.error):
        return ""
    return staged.hexdigest()


def is_object(path: bytes, repository: bytes) -> bool:
    return b"/objects/" in path[len(repository) :]
