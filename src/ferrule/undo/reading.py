"""Read what stands at a path into the store, unless it is of a kind that the store leaves out."""

from __future__ import annotations

import os
import stat

from ferrule.support.home import home
from ferrule.undo.repositories import staged_in
from ferrule.undo.store import Store
from ferrule.undo.versions import LeftOut, Version, from_stored, mark_of

MAX_FILE_BYTES = 100 * 10**6
_CACHE_NAMES = {b"node_modules", b"__pycache__", b".tox", b".nox"}
_IN_A_VIRTUAL_ENVIRONMENT = {
    *(b"bin", b"etc", b"include", b"lib", b"lib64", b"man", b"share"),
    *(b"pyvenv.cfg", b".gitignore", b".lock", b"CACHEDIR.TAG"),
}


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._home = os.fsencode(os.path.realpath(home()))
        rows = store.database.execute("SELECT folder, name, version FROM entries WHERE is_left_out")
        self.left_out = {os.path.join(folder, name): from_stored(text) for folder, name, text in rows}
        """What the last snapshot has no copy of."""
        self._key_marks = {one.content for one in self.left_out.values() if one and one.left_out == "key"}

    def version_at(self, path: bytes) -> Version | None:
        """A path that can be reached only through a link does not exist."""
        if not (status := status_of(path)):
            return None
        return self.version(path, status, self.why_left_out(path, status))

    def version(self, path: bytes, status: os.stat_result, left_out: LeftOut) -> Version:
        if left_out:
            return Version.without_copy(status, left_out)
        if stat.S_ISDIR(status.st_mode):
            return Version(status.st_mode)
        try:
            data = os.readlink(path) if stat.S_ISLNK(status.st_mode) else _read(path)
        except OSError:
            return Version.without_copy(status, "unreadable")
        return Version(status.st_mode, self._store.keep(data), "", staged_in(path, data))

    def why_left_out(self, path: bytes, status: os.stat_result) -> LeftOut:
        if self.is_key(path) or mark_of(status) in self._key_marks:  # it is still a key under another name
            return "key"
        if not stat.S_ISDIR(status.st_mode):
            return "large" if status.st_size > MAX_FILE_BYTES else ""
        if path == self._home:
            return "rebuildable"
        return "" if os.access(path, os.R_OK | os.X_OK) else "unreadable"

    def is_key(self, path: bytes) -> bool:
        was_key = (known := self.left_out.get(path)) is not None and known.left_out == "key"
        return was_key or self._store.keys.covers(os.fsdecode(path))


def is_rebuildable(folder: bytes) -> bool:
    """Installed packages and caches. A folder that has other things beside a virtual environment is none."""
    if os.path.basename(folder) in _CACHE_NAMES:
        return True
    try:
        names = set(os.listdir(folder))
    except OSError:
        return False
    return b"CACHEDIR.TAG" in names or (b"pyvenv.cfg" in names and names <= _IN_A_VIRTUAL_ENVIRONMENT)


def status_of(path: bytes) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status if is_tracked(status) and is_real(os.path.dirname(path)) else None


def is_real(folder: bytes) -> bool:
    return os.path.realpath(folder) == folder


def is_tracked(status: os.stat_result) -> bool:
    """Pipes, sockets and devices hold nothing that could be lost."""
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def stamp_of(status: os.stat_result) -> str:
    """It changes whenever the file does. Unlike the time of modification, no command can set `st_ctime` back."""
    return f"{mark_of(status)}:{status.st_ctime_ns}"


def _read(path: bytes) -> bytes:
    """A running command may have put a link or a pipe in the file's place."""
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        return file.read() or b""
