"""Copies on disk of a session's attachments, for tools that take a path.

The session holds the files, so the copies last only while a run does. Each run makes them again under the same paths,
on whichever machine it runs.
"""

from __future__ import annotations

import mimetypes
import os
import re
import shutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ferrule.messages import File
from ferrule.support.home import home

_MAX_NAME_CHARS = 60
"""At four bytes each, they still fit a file system's 255."""


class Copies:
    def __init__(self, id: str, key: str | None) -> None:
        """`key` is the session's in its store, if it has one."""
        self.folder: Path | None = None
        self.paths: dict[str, Path] = {}
        """By the name that the user gave: the latest copy."""
        self._id, self._key = id, key
        self._removal: Callable[[], object] | None = None
        self._is_mounted = False

    def write(self, files: Sequence[File], workspace: Path) -> list[Path]:
        folder, paths = self._made(workspace), []
        self._empty()  # a killed run leaves its copies
        for number, file in enumerate(files, 1):
            (path := folder / str(number) / _plain_name(file)).parent.mkdir(mode=0o700)
            path.touch(mode=0o600, exist_ok=False)
            path.write_bytes(file.data)
            paths.append(path)
            self.paths[file.name] = path
        return paths

    def keep_folder(self, workspace: Path) -> None:
        """For a sandbox that outlasts the run. It sees later attachments only in the very folder that it mounted."""
        self._made(workspace)
        self._is_mounted = True

    def remove(self) -> None:
        self._empty()
        if self._removal and not self._is_mounted:
            self._removal()
            self.folder = self._removal = None

    def _empty(self) -> None:
        self.paths = {}
        with suppress(OSError):
            for part in self.folder.iterdir() if self.folder else ():
                shutil.rmtree(part, ignore_errors=True)

    def _made(self, workspace: Path) -> Path:
        if self._key is not None:
            self.folder = _stored_folder(self._id, self._key)
            _make_in_home(self.folder)
        elif not self.folder:
            self.folder = _temporary_folder(self._id, workspace)
            self._removal = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        return self.folder


def delete_copies(id: str, key: str) -> None:
    shutil.rmtree(_stored_folder(id, key), ignore_errors=True)


def _stored_folder(id: str, key: str) -> Path:
    return _in_home() / _label(id + key)


def _in_home() -> Path:
    return Path(os.path.realpath(home())) / "attachments"


def _make_in_home(folder: Path) -> None:
    for one in (home(), _in_home(), folder):
        one.mkdir(mode=0o700, parents=True, exist_ok=True)


def _temporary_folder(id: str, workspace: Path) -> Path:
    """Named after the session, so that its paths hold when it is read from JSON. Two such twins never share one."""
    import tempfile

    if (parent := Path(tempfile.gettempdir()).resolve()).is_relative_to(workspace.resolve()):
        _make_in_home(parent := _in_home())
    folder = parent / f"ferrule-{_label(id)}"
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix="ferrule-", dir=parent))
    return folder


def _label(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def _plain_name(file: File) -> str:
    """One that every system takes, and that needs no quotes in a command."""
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", file.name)[-1])[-_MAX_NAME_CHARS:].rstrip(".")
    if re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name):  # devices, on Windows
        return f"_{name}"
    return name or f"file{mimetypes.guess_extension(file.media_type) or ''}"
