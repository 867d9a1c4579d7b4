"""Decide what a sandbox sees of the machine's files, and what it may change."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.sandbox.bubblewrap import Access, system_paths
from ferrule.sandbox.environment import editable_paths, python_paths
from ferrule.sandbox.survey import Survey
from ferrule.support import places
from ferrule.support.home import expand_user, home

_FERRULE = Path(__file__).parent.parent
_MAX_LINKS = 40
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".json")
_IN_WORKSPACE = (*places.CODE_IN_WORKSPACE, *places.CHATCHAT_FILES, ".git/commondir", ".git/config.worktree")
"""The last two would give git another config."""


@dataclass
class Layout:
    workspace: Path
    mounts: dict[Path, Access] = field(default_factory=dict)
    held: list[Path] = field(default_factory=list)
    """Folders that must exist to be mounted. A missing one has an empty stand-in while the sandbox lasts."""
    watched: list[Path] = field(default_factory=list)
    """Links and missing names that no mount can protect. A change to one is undone afterwards."""
    complete: bool = True
    """Whether every folder was searched for secrets."""

    def access(self, path: Path) -> Access:
        return next((self.mounts[at] for at in (path, *path.parents) if at in self.mounts), Access.HIDDEN)

    def guarded(self) -> dict[Path, tuple[int, int]]:
        """Which file each protecting mount covers. A mount is lost when that file is replaced from outside."""
        found = {}
        for path in self.mounts:
            if (self.mounts[path] is Access.HIDDEN or path.is_relative_to(self.workspace)) and os.path.lexists(path):
                found[path] = ((status := path.lstat()).st_dev, status.st_ino)
        return found

    def hidden_names(self) -> list[str]:
        """What is hidden in the workspace, relative to it."""
        hidden = (path for path, access in self.mounts.items() if access is Access.HIDDEN)
        return [str(path.relative_to(self.workspace)) for path in hidden if path.is_relative_to(self.workspace)]

    def show(self, paths: Iterable[Path]) -> None:
        """Read-only, under the given name and the real one."""
        for path in paths:
            for name in (_real(path), path):
                is_outside = not name.is_relative_to(self.workspace) and not _real(path).is_relative_to(self.workspace)
                if is_outside and self.access(name) is Access.HIDDEN and os.access(name, os.F_OK):
                    self.mounts[name] = Access.READ

    def hide(self, path: Path) -> None:
        if not os.access(target := _real(path), os.F_OK):
            return
        if path != target:
            self._trace(path)
        # A folder that was shown through a link has a second name.
        names = [at / target.relative_to(real) for at, real in self._aliases() if target.is_relative_to(real)]
        for name in (target, *names):
            if self.access(name) is not Access.HIDDEN and not self.workspace.is_relative_to(name):
                self.mounts[name] = Access.HIDDEN

    def protect(self, path: Path) -> None:
        """Keep what this name leads to as it is, whether that exists or not."""
        target = self._trace(path)
        if not target.is_relative_to(self.workspace):
            return
        at = self.workspace
        for part in target.relative_to(self.workspace).parts:
            if self.access(at) is not Access.WRITE:
                return
            at /= part
            if not os.path.lexists(at) and not self._can_stand_in(at):
                self.watched.append(at)
                return
            is_file = os.path.lexists(at) and not at.is_dir()
            if not is_file:
                self.held.append(at)
            # A folder on the way is mounted on itself, since a mount cannot be renamed.
            if self.access(at) is Access.WRITE:
                self.mounts[at] = Access.READ if at == target or is_file else Access.WRITE

    def _can_stand_in(self, path: Path) -> bool:
        """Not for a file, nor where it would break `git init` or appear in every `ls`."""
        name = path.relative_to(self.workspace).as_posix()
        if name in _IN_WORKSPACE:
            return name.startswith(".") and not name.startswith(".git/co")
        return name != ".git" and not path.suffix

    def _trace(self, path: Path) -> Path:
        """Where a path leads. The links on the way are watched."""
        at, parts, followed = Path("/"), list(path.parts), 0
        while parts and followed < _MAX_LINKS:
            part = parts.pop(0)
            step = at.parent if part == ".." else at / part
            if os.path.islink(step):  # noqa: PTH114 (this one does not raise)
                if self.access(step) is Access.WRITE:
                    self.watched.append(step)
                    self._pin(at)
                parts[:0], followed = step.readlink().parts, followed + 1
            else:
                at = step
        return Path("/") if parts else at

    def _pin(self, folder: Path) -> None:
        for at in (folder, *folder.parents):
            if self.access(at) is Access.WRITE:
                self.mounts[at] = Access.WRITE

    def _aliases(self) -> list[tuple[Path, Path]]:
        shown = (at for at, access in self.mounts.items() if access is Access.READ)
        return [(at, real) for at in shown if not at.is_relative_to(self.workspace) and (real := _real(at)) != at]


def lay_out(
    workspace: Path, survey: Survey, code: Sequence[Path], skills: Sequence[Path], readable: Sequence[Path]
) -> Layout:
    layout, user, own = Layout(workspace), _real(expand_user("~")), _real(home())
    listed = [workspace / expand_user(str(path)) for path in (*code, *skills)]
    is_code = any(workspace.is_relative_to(path) for path in map(_real, listed) if path != own) or workspace == own
    layout.mounts = dict.fromkeys(system_paths(), Access.READ)
    layout.mounts[workspace] = Access.READ if is_code else Access.WRITE
    sources = [path for path in editable_paths() if not any(at.is_relative_to(path) for at in (user, workspace))]
    layout.show(path for path in (*python_paths(), *sources) if not user.is_relative_to(_real(path)))
    layout.show(readable)

    for folder in (own, user / ".jarvis", user / ".omicos"):
        layout.hide(folder)
    skill_folders = [_real(workspace / path) for path in skills]
    layout.show(workspace / path for path in skills)
    for folder in skill_folders:
        if layout.access(folder) is Access.HIDDEN and os.access(folder, os.F_OK):
            layout.mounts[folder] = Access.READ

    keys = places.KeyFiles(workspace)
    found = survey.search([workspace, *skill_folders, *map(_real, sources)], keys, {own, workspace / ".git/objects"})
    layout.complete = found.complete and workspace != own and workspace not in found.secrets
    protected = [*(workspace / name for name in _IN_WORKSPACE), home(), *listed]
    # What a link in such a folder leads to runs as well.
    folders = tuple(f"{_real(path)}/" for path in protected if _real(path) != own)
    protected += [Path(link) for link in found.links if link.startswith(folders)]
    for path in (*protected, *python_paths(), _FERRULE):
        layout.protect(path)

    settings = [path for path in listed if path.suffix.lower() in _SETTINGS_SUFFIXES]
    wanted = set(map(_real, readable))
    for path in (*keys.paths, *settings, *found.secrets):
        if _real(path) in wanted:
            layout.protect(path)
        else:
            layout.hide(path)
    return layout


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
