"""Bring the store's picture of the workspace up to date, and tell what has changed since the last time.

Every file's status is read, but only the folders whose fingerprint differs are compared with the store.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Iterable
from typing import NamedTuple

from ferrule.errors import StoreError
from ferrule.undo.reading import Reader, is_rebuildable, is_tracked, stamp_of
from ferrule.undo.store import Store
from ferrule.undo.versions import Change, LeftOut, Version, as_stored, from_stored

MAX_NAMES, MAX_BYTES, MAX_UNCOVERED = 200_000, 10**9, 100
_SETTLED_NS, _SETTLED_NS_ON_A_COARSE_CLOCK = 50 * 10**6, 2 * 10**9


class TooLarge(StoreError):
    """The workspace is past what a snapshot holds."""


class _Listing(NamedTuple):
    fingerprint: bytes
    entries: list[tuple[str, os.stat_result]]


class _Unread(NamedTuple):
    path: bytes
    status: os.stat_result
    left_out: LeftOut
    before: Version | None


class Snapshot:
    """Make one for each look. With `has_limits`, a workspace that is too large is refused before anything is read."""

    def __init__(self, store: Store, *, has_limits: bool) -> None:
        self._store, self._run, self._has_limits = store, store.database.execute, has_limits
        self._reader, self._now = Reader(store), time.time_ns()
        self._left_out_folders: dict[bytes, LeftOut] = {}
        self._taken_in: list[bytes] = []
        """Folders that were left out until now. What they hold is new to the store, but no change."""

    def take(self, roots: Iterable[bytes] = ()) -> list[Change]:
        """`roots` are folders to cover from now on. What such a one holds at first is no change."""
        known_roots = [path for (path,) in self._run("SELECT path FROM roots")]
        new_roots = [root for root in dict.fromkeys(roots) if root not in known_roots]
        self._store.database.executemany("INSERT INTO roots VALUES (?)", [(root,) for root in new_roots])
        gone: dict[bytes, bytes | None] = dict(self._run("SELECT path, fingerprint FROM folders"))
        stale = self._walk([*known_roots, *new_roots], gone)
        changes, unread = [], []
        for folder in (*gone, *stale):
            removed, differing = self._compare(folder, stale.get(folder))
            changes += removed
            unread += differing
        changes += self._read(unread)
        below_new_roots = tuple(os.path.join(root, b"") for root in (*new_roots, *self._taken_in))
        changes = [one for one in changes if not (one.path in self._taken_in and _tracked(one.before) is None)]
        changes = [one._replace(before=_tracked(one.before), after=_tracked(one.after)) for one in changes]
        return [one for one in changes if one.before != one.after and not one.path.startswith(below_new_roots)]

    def _walk(self, waiting: list[bytes], unseen: dict[bytes, bytes | None]) -> dict[bytes, _Listing]:
        """The folders that differ from the store. Every folder that is found is taken out of `unseen`."""
        stale, room = {}, MAX_NAMES
        while waiting:
            folder = waiting.pop()
            entries = _entries(folder)
            if (room := room - len(entries)) < 0 and self._has_limits:
                raise TooLarge(f"The workspace has over {MAX_NAMES:,} files, which is more than undo covers.")
            facts = [(name, one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for name, one in entries]
            fingerprint = hashlib.sha256(marshal.dumps(facts, 2)).digest()  # 2 writes equal values as equal bytes
            if unseen.pop(folder, None) != fingerprint:
                stale[folder] = _Listing(fingerprint, entries)
            for name, status in [entry for entry in entries if stat.S_ISDIR(entry[1].st_mode)]:
                path = os.path.join(folder, os.fsencode(name))
                if path in unseen and os.access(path, os.R_OK | os.X_OK):  # a command cannot make a cache of it
                    waiting.append(path)
                elif reason := self._reader.why_left_out(path, status) or (
                    "rebuildable" if is_rebuildable(path) else ""
                ):
                    self._left_out_folders[path] = reason
                else:
                    waiting.append(path)
                    self._taken_in += [path] if path in self._reader.left_out else []
        return stale

    def _compare(self, folder: bytes, listing: _Listing | None) -> tuple[list[Change], list[_Unread]]:
        """What has gone from the folder, and what is new or may have changed."""
        rows = self._run("SELECT name, stamp, version FROM entries WHERE folder = ?", (folder,))
        known, unread = {name: (stamp, version) for name, stamp, version in rows}, []
        for text, status in listing.entries if listing else ():
            if not is_tracked(status):
                continue
            stamp, version = known.pop(name := os.fsencode(text), (None, None))
            if stamp != stamp_of(status):
                path, is_folder = os.path.join(folder, name), stat.S_ISDIR(status.st_mode)
                left_out = (
                    self._left_out_folders.get(path, "") if is_folder else self._reader.why_left_out(path, status)
                )
                unread.append(_Unread(path, status, left_out, from_stored(version)))
        stale_names = [*known, *(os.path.basename(one.path) for one in unread)]
        query = "DELETE FROM entries WHERE folder = ? AND name = ?"
        self._store.database.executemany(query, [(folder, name) for name in stale_names])
        if listing:
            self._run("REPLACE INTO folders VALUES (?, ?)", (folder, listing.fingerprint))
        else:
            self._run("DELETE FROM folders WHERE path = ?", (folder,))
        return [Change(os.path.join(folder, name), from_stored(one), None) for name, (_, one) in known.items()], unread

    def _read(self, unread: list[_Unread]) -> list[Change]:
        changes = []
        for path, status, left_out, before in self._within_limit(unread):
            after = self._reader.version(path, status, left_out)
            folder, name = os.path.split(path)
            # A file that changed just now may change again within the same tick of its clock.
            tick = _SETTLED_NS if status.st_ctime_ns % 10**7 else _SETTLED_NS_ON_A_COARSE_CLOCK
            is_settled = self._now - status.st_ctime_ns > tick and left_out != "large"  # there may be room later
            stamp, size = stamp_of(status) if is_settled else None, 0 if after.left_out else status.st_size
            row = folder, name, stamp, size, bool(after.left_out), as_stored(after)
            self._run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)
            if not is_settled:
                self._run("UPDATE folders SET fingerprint = NULL WHERE path = ?", (folder,))
            changes.append(Change(path, before, after))
        return changes

    def _within_limit(self, unread: list[_Unread]) -> list[_Unread]:
        """Where there is no room for all, the largest files are left out, since a few can be protected otherwise."""
        if not unread:
            return []
        room = MAX_BYTES - self._run("SELECT total(size) FROM entries").fetchone()[0]
        fitted = []
        for one in sorted(unread, key=lambda one: one.status.st_size):
            is_content = not (one.left_out or stat.S_ISDIR(one.status.st_mode))
            room -= one.status.st_size * is_content
            fitted.append(one._replace(left_out="large") if is_content and room < 0 else one)
        if self._has_limits and sum(one.left_out == "large" for one in fitted) > MAX_UNCOVERED:
            raise TooLarge(f"The workspace holds over {MAX_BYTES // 10**9} GB, which is more than undo covers.")
        return fitted


def uncovered(store: Store) -> list[bytes]:
    """The files and folders that a change would lose for good, apart from keys and what can be rebuilt."""
    paths = [path for path, one in Reader(store).left_out.items() if one and one.left_out in ("large", "unreadable")]
    if len(paths) > MAX_UNCOVERED:
        raise TooLarge(f"The workspace has over {MAX_UNCOVERED} files that undo cannot read, or has no room for.")
    return paths


def _tracked(version: Version | None) -> Version | None:
    """The sandbox's stand-ins for missing folders, which it marks with the sticky bit, are no change either."""
    is_stand_in = version and version.is_folder and version.mode & 0o1022 == stat.S_ISVTX
    return None if is_stand_in or (version and version.left_out == "rebuildable") else version


def _entries(folder: bytes) -> list[tuple[str, os.stat_result]]:
    """Through a descriptor, so that the system need not follow the whole path for each name."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return []
    entries = []
    try:
        for name in os.listdir(descriptor):
            try:
                entries.append((name, os.lstat(name, dir_fd=descriptor)))
            except FileNotFoundError:  # another program has just removed it
                continue
    finally:
        os.close(descriptor)
    return entries
