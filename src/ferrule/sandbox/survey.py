"""Find the key files, links, repositories and virtual environments under some folders, at a bounded cost."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ferrule.support.places import CODE_NAMES, KeyFiles, is_in_package
from ferrule.support.repositories import is_git_folder

MAX_NAMES = 500_000
MAX_MOUNTS = 500
"""Each key file and protected place needs mounts, and bubblewrap's time grows with the square of their number."""

_SETTLED_NS = 2 * 10**9
"""A folder that changed later than this may change again within the same tick of its clock."""


@dataclass
class Findings:
    secrets: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
    code: list[Path] = field(default_factory=list)
    """What has one of the `CODE_NAMES`."""
    checkouts: list[Path] = field(default_factory=list)
    """Folders that hold a `.git`."""
    git_folders: list[Path] = field(default_factory=list)
    venvs: list[Path] = field(default_factory=list)
    complete: bool = True

    @property
    def mounts(self) -> int:
        return len(self.secrets) + len(self.code) + len(self.git_folders)


class _Listing(NamedTuple):
    stamp: tuple[int, int] | None
    size: int
    folders: list[str]
    key_folders: list[str]
    found: list[tuple[str, Path]]
    """Each with the field of `Findings` that it belongs in."""


class Survey:
    """Remembers each folder, so that a later search reads only those that changed."""

    def __init__(self) -> None:
        self._known: dict[str, _Listing] = {}

    def search(
        self, roots: Iterable[Path], keys: KeyFiles, skipped: Iterable[Path], *, enters_key_folders: bool = False
    ) -> Findings:
        """Shallow folders come first, since keys mostly lie there. No link is followed."""
        waiting, skip = deque(map(str, roots)), {"/proc", "/sys", "/dev", *map(str, skipped)}
        seen: dict[str, _Listing] = {}
        findings, room = Findings(), MAX_NAMES
        while waiting and room >= 0 and findings.mounts <= MAX_MOUNTS:
            if (folder := waiting.popleft()) in seen or folder in skip:
                continue
            try:
                listing = seen[folder] = self._list(folder, keys, room)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:  # a command could open it up again, so what cannot be checked is hidden
                findings.secrets.append(Path(folder))
                continue
            except OSError:
                room = -1
                break
            room -= listing.size
            waiting += listing.folders + listing.key_folders if enters_key_folders else listing.folders
            for kind, path in listing.found:
                getattr(findings, kind).append(path)
        self._known = seen
        findings.complete = room >= 0 and findings.mounts <= MAX_MOUNTS
        del findings.secrets[MAX_MOUNTS:]
        return findings

    def _list(self, folder: str, keys: KeyFiles, room: int) -> _Listing:
        status = os.lstat(f"{folder}/.")  # this fails for a folder that can be listed but not entered
        stamp = (status.st_ino, status.st_ctime_ns)  # unlike mtime, no command can set it
        if (known := self._known.get(folder)) and known.stamp == stamp:
            return known
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        names: set[str] = set()
        folders: list[str] = []
        key_folders: list[str] = []
        found = []
        with os.scandir(folder) as entries:
            for entry in entries:
                names.add(entry.name)
                if len(names) > room:
                    break
                if entry.is_symlink():
                    found.append(("links", Path(entry.path)))
                if is_key := keys.is_key(folder, entry.name):
                    found.append(("secrets", Path(entry.path)))
                if entry.is_dir(follow_symlinks=False):
                    (key_folders if is_key else folders).append(entry.path)
        here = Path(folder)
        found += [("code", here / name) for name in names & CODE_NAMES if not is_in_package(here)]
        found += [(kind, here) for kind, name in (("checkouts", ".git"), ("venvs", "pyvenv.cfg")) if name in names]
        if here.name == ".git" or is_git_folder(names):
            found.append(("git_folders", here))
            if ".git" in here.parts:
                folders = [one for one in folders if one != f"{folder}/objects"]
        return _Listing(stamp if is_settled and len(names) <= room else None, len(names), folders, key_folders, found)
