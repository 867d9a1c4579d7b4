"""A turn's changes as a user sees them: files with their names, and a diff."""

from __future__ import annotations

import os
import stat
from typing import Literal, NamedTuple

from ferrule.support.diffs import diff
from ferrule.support.text import decode, printable
from ferrule.undo.repositories import repository_of
from ferrule.undo.store import Store
from ferrule.undo.versions import Change, Version, are_alike

Kind = Literal["added", "changed", "deleted", "moved"]
MAX_SHOWN_BYTES = 2 * 10**6


class ChangedFile(NamedTuple):
    name: str
    """Relative to the workspace. A folder's ends in a slash."""
    kind: Kind
    change: Change | None
    """None for a git repository, which stands for all the files in it."""
    moved_from: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.moved_from} -> {self.name}" if self.moved_from else f"{self.kind} {self.name}"


def name_of(path: bytes, workspace: bytes) -> str:
    return printable(os.fsdecode(os.path.relpath(path, workspace)))


def changed_files(changes: list[Change], workspace: bytes) -> list[ChangedFile]:
    """A folder that came or went is named only if no file in it is."""
    changes = [one for one in changes if not are_alike(one.before, one.after)]
    parents = {os.path.dirname(one.path) for one in changes}
    deleted: dict[Version, list[bytes]] = {}
    for one in changes:
        if one.before and one.before.content and not one.after and not repository_of(one, workspace):
            deleted.setdefault(one.before, []).append(one.path)
    files: dict[bytes, ChangedFile] = {}
    moved = []
    for one in changes:
        name = name_of(one.path, workspace)
        kind: Kind = "changed" if one.before and one.after else "added" if one.after else "deleted"
        if repository := repository_of(one, workspace):
            whole = ChangedFile(
                f"{name_of(repository, workspace)}/", kind if one.path == repository else "changed", None
            )
            files.setdefault(repository, whole)
        elif one.after and not one.before and (sources := deleted.get(one.after)):
            moved.append(source := sources.pop(0))
            files[one.path] = ChangedFile(name, "moved", one, name_of(source, workspace))
        elif kind == "changed" or not (one.is_of_folder and one.path in parents):
            files[one.path] = ChangedFile(name + "/" * (one.is_of_folder and kind != "changed"), kind, one)
    for source in moved:
        del files[source]
    return list(files.values())


def diff_of(file: ChangedFile, store: Store) -> str:
    """What more there is to say of the file than its name and its kind of change."""
    if not file.change:
        return "git's own files changed, as by a commit. `git reflog` and `git status` say more.\n"
    _, before, after, *_ = file.change
    lines = "It changed when no call was running, so it may be your own work.\n" * file.change.is_doubtful
    if before and after and stat.S_IMODE(before.mode) != stat.S_IMODE(after.mode):
        lines += f"Its mode went from {stat.S_IMODE(before.mode):o} to {stat.S_IMODE(after.mode):o}.\n"
    if file.kind == "moved" or (before and before.content) == (after and after.content):
        return lines
    if any(side and side.left_out for side in (before, after)):
        return f"{lines}Undo has no copy of it, so its content is not shown.\n"
    old, new = (_text_of(side, store) for side in (before, after))
    if old is None or new is None:
        return f"{lines}It is binary or large, so its content is not shown.\n"
    if old.replace("\r\n", "\n") == new.replace("\r\n", "\n"):
        return f"{lines}Only its line ends or its encoding changed.\n" if old else lines
    return lines + diff(file.name, old, new)


def _text_of(version: Version | None, store: Store) -> str | None:
    if not version or version.is_folder:
        return ""
    data = store.content_of(version)
    if stat.S_ISLNK(version.mode):
        return f"(a link to {printable(os.fsdecode(data))})\n"
    return decode(data) if len(data) <= MAX_SHOWN_BYTES else None
