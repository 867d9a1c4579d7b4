"""Find the secret files and the links under some folders, at a bounded cost."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ferrule.support.places import KeyFiles

MAX_NAMES = 500_000
MAX_SECRETS = 500
"""Each is a mount, and bubblewrap's time grows with the square of their number."""

_SETTLED_NS = 2 * 10**9
"""A folder that changed later than this may change again within the same tick of its clock."""


class Findings(NamedTuple):
    secrets: list[Path]
    links: list[str]
    complete: bool


class _Listing(NamedTuple):
    stamp: tuple[int, int] | None
    size: int
    folders: list[str]
    secrets: list[str]
    links: list[str]


class Survey:
    """Remembers each folder, so that a later search reads only those that changed."""

    def __init__(self) -> None:
        self._known: dict[str, _Listing] = {}

    def search(self, roots: Iterable[Path], keys: KeyFiles, skipped: Iterable[Path] = ()) -> Findings:
        """Shallow folders come first, since keys mostly lie there. No link is followed."""
        waiting, skip = deque(map(str, roots)), {"/proc", "/sys", "/dev", *map(str, skipped)}
        seen: dict[str, _Listing] = {}
        secrets: list[str] = []
        links: list[str] = []
        room = MAX_NAMES
        while waiting and room >= 0 and len(secrets) <= MAX_SECRETS:
            if (folder := waiting.popleft()) in seen or folder in skip:
                continue
            try:
                listing = seen[folder] = self._list(folder, keys, room)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:  # a command could open it up again, so what cannot be checked is hidden
                secrets.append(folder)
                continue
            except OSError:
                room = -1
                break
            room -= listing.size
            waiting += listing.folders
            secrets += listing.secrets
            links += listing.links
        self._known = seen
        return Findings([*map(Path, secrets[:MAX_SECRETS])], links, room >= 0 and len(secrets) <= MAX_SECRETS)

    def _list(self, folder: str, keys: KeyFiles, room: int) -> _Listing:
        status = os.lstat(f"{folder}/.")  # this fails for a folder that can be listed but not entered
        stamp = (status.st_ino, status.st_ctime_ns)  # unlike mtime, no command can set it
        if (known := self._known.get(folder)) and known.stamp == stamp:
            return known
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        size, folders, secrets, links = 0, [], [], []
        with os.scandir(folder) as entries:
            for size, entry in enumerate(entries, 1):
                if size > room:
                    break
                if entry.is_symlink():
                    links.append(entry.path)
                if keys.is_key(folder, entry.name):
                    secrets.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        return _Listing(stamp if is_settled and size <= room else None, size, folders, secrets, links)
