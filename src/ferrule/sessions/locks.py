"""Named locks that end with their process: each is one byte of a shared, empty file.

Record locks, unlike `flock`, do not pass to a child, so a tool's daemon cannot keep a dead run's session locked.
They belong to the process as a whole, and closing any descriptor of the file drops them all. Hence the table.
"""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path


@dataclass
class _LockFile:
    descriptor: int
    held: set[int] = field(default_factory=set)


_files: list[_LockFile] = []
_guard = threading.Lock()


def try_lock(path: Path, name: str) -> Callable[[], None] | None:
    """The function that unlocks it, or None if it is taken."""
    place = int.from_bytes(sha256(name.encode(errors="surrogatepass")).digest()[:5])
    with _guard:
        file = _open(path)
        try:
            if place in file.held:
                return None
            _set(file.descriptor, place, locked=True)
            file.held.add(place)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return None
            raise
        finally:
            _close_if_idle(file)

    def unlock() -> None:
        with _guard:
            if place in file.held:
                file.held.remove(place)
                _set(file.descriptor, place, locked=False)
                _close_if_idle(file)

    return unlock


def _open(path: Path) -> _LockFile:
    if _files and path.exists():
        wanted = path.stat()
        for file in _files:
            if os.path.samestat(os.fstat(file.descriptor), wanted):
                return file
    _files.append(_LockFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o600)))
    return _files[-1]


def _close_if_idle(file: _LockFile) -> None:
    if not file.held:
        _files.remove(file)
        os.close(file.descriptor)


def _set(descriptor: int, place: int, *, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, place, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, place)


def _forget_locks() -> None:
    for file in _files[:]:
        file.held.clear()
        _close_if_idle(file)
    _guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_forget_locks)
