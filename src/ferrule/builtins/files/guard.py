"""Which paths a file tool must ask about."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ferrule.builtins import Surroundings
from ferrule.errors import ToolError
from ferrule.support import places
from ferrule.support.home import PROJECT_FOLDER
from ferrule.support.text import printable
from ferrule.tools.concern import Concern

MAX_PATH_CHARS = 4096
# All of `.git`: besides hooks and config, a `.git` file, `commondir` and `modules` can each name another config.
_CODE_FOLDERS = {".git", PROJECT_FOLDER, ".omicos", ".jarvis"}


class Guard:
    """Judges paths as they are now, so make one for each look."""

    def __init__(self, surroundings: Surroundings, workspace: Path) -> None:
        self.workspace = places.real(".", workspace.absolute())
        self._surroundings = surroundings
        self._inside = _folded(self.workspace)

    def resolve(self, given: str) -> Path:
        if "\0" in given or len(given) > MAX_PATH_CHARS:
            raise ToolError(f"That is not a path: it holds a NUL or is over {MAX_PATH_CHARS:,} characters.")
        path = places.real(given, self.workspace)
        if places.real(path, self.workspace) != path:  # at a loop, `realpath` leaves the remaining links as they are
            raise ToolError(f"{printable(given)} leads through a loop of links. Give another path.")
        return path

    def concern(self, given: str, path: Path, *, writing: bool) -> Concern | None:
        """`path` is where `given` leads. A telling name on either counts."""
        spelled = Path(os.path.normpath(self.workspace / os.path.expanduser(given)))  # noqa: PTH111
        name = printable(str(path))
        if writing and (self._is_code(path) or self._is_code(spelled)):
            return Concern(f"{name} can later run as code, or steer an agent, outside the sandbox", every_time=True)
        if self.is_secret(path) or self.is_secret(spelled):
            return Concern(f"{name} may hold keys or other secrets")
        if not (places.is_within(path, self.workspace) if writing else self.is_readable(path)):
            return Concern(f"{name} is outside the workspace")
        return None

    def is_readable(self, path: Path) -> bool:
        return any(places.is_within(path, folder) for folder in self._readable)

    def is_secret(self, path: Path) -> bool:
        return self._keys.covers(str(path))

    def shown(self, path: Path) -> str:
        return printable(
            path.relative_to(self.workspace).as_posix() if path.is_relative_to(self.workspace) else str(path)
        )

    def _is_code(self, path: Path) -> bool:
        whole = _folded(path)
        return whole.startswith(self._code) or not _CODE_FOLDERS.isdisjoint(self._own_parts(whole))

    def _own_parts(self, folded: str) -> list[str]:
        """The folders above the workspace say nothing about one file in it."""
        return folded.removeprefix(self._inside).split("/")

    @cached_property
    def _readable(self) -> list[Path]:
        return [self.workspace, *(places.real(folder, self.workspace) for folder in self._surroundings.skill_folders)]

    @cached_property
    def _keys(self) -> places.KeyFiles:
        return places.KeyFiles(self.workspace)

    @cached_property
    def _code(self) -> tuple[str, ...]:
        listed = (*self._surroundings.code_paths, *self._surroundings.skill_folders)
        paths = places.code_paths(self.workspace, listed)
        for folder in (*paths, self.workspace / PROJECT_FOLDER / "tools"):  # a hook is often a link into the project
            with suppress(OSError), os.scandir(folder) as entries:
                paths += [places.real(entry.path, self.workspace) for entry in entries if entry.is_symlink()]
        return tuple(map(_folded, paths))


def _folded(path: Path) -> str:
    return places.folded(str(path))
