"""Which paths a file tool must ask about."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ferrule.builtins import Surroundings
from ferrule.errors import ToolError
from ferrule.support import places, repositories
from ferrule.support.home import PROJECT_FOLDER, home
from ferrule.support.text import printable
from ferrule.tools.concern import Concern

MAX_PATH_CHARS = 4096
# All of `.git`: besides hooks and config, a `.git` file, `commondir` and `modules` can each name another config.
_CODE_FOLDERS = {".git", *places.CODE_NAMES}
_AGENT_FILE = {"agents": r"(?!readme\.md/)[^/]+\.md/", "skills": r"[^/]+/skill\.md/"}
_HIDDEN_IN_HOME = ("~/Library", "~/AppData")


class Guard:
    """Judges paths as they are now, so make one for each look."""

    def __init__(self, surroundings: Surroundings, workspace: Path, attached: Path | None = None) -> None:
        """`attached` is the folder with the session's own attachments."""
        self._attached = attached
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
        if writing and self._holds_home and places.is_within(path, self.workspace):
            return Concern(f"{name} is among your own files, since the workspace is or contains your home folder")
        if self.is_secret(path) or self.is_secret(spelled):
            return Concern(f"{name} may hold keys or other secrets")
        if not (places.is_within(path, self.workspace) if writing else self.is_readable(path)):
            return Concern(f"{name} is outside the workspace")
        return None

    def is_readable(self, path: Path) -> bool:
        return self._is_attached(path) or any(places.is_within(path, folder) for folder in self._readable)

    def is_secret(self, path: Path) -> bool:
        if self._is_attached(path):  # the user has shown it to the model
            return False
        return self._keys.covers(str(path)) or (self._holds_home and self._is_hidden(path))

    def shown(self, path: Path) -> str:
        return printable(
            path.relative_to(self.workspace).as_posix() if path.is_relative_to(self.workspace) else str(path)
        )

    def _is_attached(self, path: Path) -> bool:
        return self._attached is not None and places.is_within(path, self._attached)

    def _is_hidden(self, path: Path) -> bool:
        """In the home folder, programs keep their tokens in hidden files of any name."""
        if not places.is_within(path, self.workspace) or any(places.is_within(path, at) for at in self._readable[1:]):
            return False
        whole = _folded(path)
        return any(part.startswith(".") for part in self._own_parts(whole)) or whole.startswith(self._hidden)

    def _is_code(self, path: Path) -> bool:
        whole = _folded(path)
        if whole.startswith(self._code) or not _CODE_FOLDERS.isdisjoint(self._own_parts(whole)):
            return True
        for folder in places.agent_folders(self.workspace):
            if re.fullmatch(re.escape(_folded(folder)) + _AGENT_FILE[folder.name], whole):
                return True
        for folder in path.parents:
            with suppress(OSError):
                if os.path.lexists(folder / "HEAD") and repositories.is_git_folder(os.listdir(folder)):  # noqa: PTH208
                    return True
            if os.path.lexists(folder / ".git") and whole.startswith(self._with_links(_code_at(folder))):
                return True
        return False

    def _own_parts(self, folded: str) -> list[str]:
        """The folders above the workspace say nothing about one file in it."""
        return folded.removeprefix(self._inside).split("/")

    @cached_property
    def _readable(self) -> list[Path]:
        return [self.workspace, *(places.real(folder, self.workspace) for folder in self._surroundings.skill_folders)]

    @cached_property
    def _keys(self) -> places.KeyFiles:
        return places.KeyFiles(self.workspace, self._surroundings.code_paths)

    @cached_property
    def _holds_home(self) -> bool:
        return places.holds_home(self.workspace)

    @cached_property
    def _hidden(self) -> tuple[str, ...]:
        return tuple(_folded(places.real(name, self.workspace)) for name in _HIDDEN_IN_HOME)

    @cached_property
    def _code(self) -> tuple[str, ...]:
        workspace, surroundings = self.workspace, self._surroundings
        paths = places.listed_code(workspace, surroundings.code_paths, surroundings.skill_folders)
        paths += [workspace / name for name in (*places.CODE_FOLDERS, f"{PROJECT_FOLDER}/tools")]
        paths += [home(), *places.code_in_home(), *places.agent_code(workspace), *_code_at(workspace)]
        from ferrule.sandbox.environment import own_code

        # Without their links, which are too many to read, and lead to the Python that is listed anyway.
        own = (places.real(path, workspace) for path in own_code())
        return (*self._with_links(paths), *(_folded(path) for path in own if not workspace.is_relative_to(path)))

    def _with_links(self, named: list[Path]) -> tuple[str, ...]:
        """A hook is often a link into the project."""
        paths = [places.real(path, self.workspace) for path in named]
        for folder in paths.copy():
            with suppress(OSError), os.scandir(folder) as entries:
                paths += [places.real(entry.path, self.workspace) for entry in entries if entry.is_symlink()]
        return tuple(map(_folded, paths))


def _code_at(top: Path) -> list[Path]:
    paths = [top / name for name in places.CODE_AT_TOP]
    if os.path.lexists(top / ".git"):
        paths += [top / ".git/hooks", top / ".git/config", *repositories.run_by_git(top)]
    return paths


def _folded(path: Path) -> str:
    return places.folded(str(path))
