"""What a sandbox sees of the machine's files, and what it may change. `planning.py` decides that."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.sandbox.bubblewrap import Access

_MAX_LINKS = 40


@dataclass
class Layout:
    workspace: Path
    top: Path
    """The top of the checkout that the workspace lies in, if that is in sight. Otherwise the workspace."""
    mounts: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)
    """Links outside the mounts that are made again inside, each with its target."""
    writable_outside: list[Path] = field(default_factory=list)
    """All that can be changed for good besides the workspace: the git folder of a subfolder or a worktree."""
    held: list[Path] = field(default_factory=list)
    """Folders that must exist to be mounted. A missing one has an empty stand-in while the sandbox lasts."""
    watched: list[Path] = field(default_factory=list)
    """Links and missing names that no mount can protect. A change to one is undone afterwards."""
    untracked: set[Path] = field(default_factory=set)
    """What is hidden only since it lies beside the workspace."""
    key_files: list[Path] = field(default_factory=list)
    known_code: set[tuple[int, str]] = field(default_factory=set)
    """The `identity` of each place that runs as code and was there before the command."""
    too_large: list[Path] = field(default_factory=list)
    """What is read-only because undo has no copy of it."""
    programs: list[Path] = field(default_factory=list)
    """Folders that come first on PATH."""
    complete: bool = True
    """Whether every folder was searched for secrets."""

    @property
    def writable(self) -> list[Path]:
        return [self.workspace, *self.writable_outside]

    def access(self, path: Path) -> Access:
        return next((self.mounts[at] for at in (path, *path.parents) if at in self.mounts), Access.HIDDEN)

    def root_of(self, path: Path) -> Path | None:
        return next((root for root in self.writable if path.is_relative_to(root)), None)

    def guarded(self) -> dict[Path, tuple[int, int]]:
        """Which file each protecting mount covers. A mount is lost when that file is replaced from outside."""
        found = {}
        for path in self.mounts.keys() - self.untracked:
            if (self.mounts[path] is Access.HIDDEN or self.root_of(path)) and os.path.lexists(path):
                found[path] = ((status := path.lstat()).st_dev, status.st_ino)
        return found

    def hidden_keys(self) -> list[Path]:
        """The key files that are hidden in the checkout."""
        hidden = (path for path, access in self.mounts.items() if access is Access.HIDDEN)
        return [path for path in hidden if path.is_relative_to(self.top) and path not in self.untracked]

    def git_ignore(self) -> str:
        """git cannot add a hidden file, so it is told to skip them."""
        lines = {path.name for path in self.hidden_keys()}
        lines |= {f"/{path.relative_to(self.top)}" for path in self.untracked if not path.is_dir()}
        return "\n".join(sorted(re.sub(r"[^\w./-]", r"\\\g<0>", line) for line in lines if line.isprintable()))

    def show(self, paths: Iterable[Path]) -> None:
        """Read-only, under the given name and the real one."""
        for path in paths:
            for name in (real(path), path):
                is_outside = not self.root_of(name) and not self.root_of(real(path))
                if is_outside and self.access(name) is Access.HIDDEN and os.access(name, os.F_OK):
                    self.mounts[name] = Access.READ

    def hide(self, path: Path) -> None:
        if not os.access(target := real(path), os.F_OK):
            return
        if path != target:
            self._watch_links(path)
        # A folder that was shown through a link has a second name.
        names = [at / target.relative_to(other) for at, other in self._aliases() if target.is_relative_to(other)]
        for name in (target, *names):
            if self.access(name) is not Access.HIDDEN and not self.workspace.is_relative_to(name):
                self.mounts[name] = Access.HIDDEN

    def protect(self, path: Path, *, may_stand_in: bool = True) -> None:
        """Keep what this name leads to as it is, whether that exists or not."""
        target = self._watch_links(path)
        if not (at := self.root_of(target)):
            return
        if not (may_stand_in or os.path.lexists(target)):
            self.watched += [target] if self.access(target) is Access.WRITE else []
            return
        for part in target.relative_to(at).parts:
            if self.access(at) is not Access.WRITE:
                return
            at /= part
            # No folder stands in for a file, nor where it would break `git init`.
            if not os.path.lexists(at) and (at.suffix or at.name == ".git"):
                self.watched.append(at)
                return
            is_file = os.path.lexists(at) and not at.is_dir()
            if not is_file:
                self.held.append(at)
            # A folder on the way is mounted on itself, since a mount cannot be renamed.
            if self.access(at) is Access.WRITE:
                self.mounts[at] = Access.READ if at == target or is_file else Access.WRITE

    def _watch_links(self, path: Path) -> Path:
        target, links = trace(path)
        for link in links:
            if self.access(link) is Access.WRITE:
                self.watched.append(link)
                self._pin(link.parent)
        return target

    def _pin(self, folder: Path) -> None:
        for at in (folder, *folder.parents):
            if self.access(at) is Access.WRITE:
                self.mounts[at] = Access.WRITE

    def _aliases(self) -> list[tuple[Path, Path]]:
        shown = (at for at, access in self.mounts.items() if access is Access.READ)
        return [(at, other) for at in shown if not self.root_of(at) and (other := real(at)) != at]


def trace(path: Path) -> tuple[Path, dict[Path, Path]]:
    """Where a path leads, and the links on the way with their targets."""
    at, parts, followed, links = Path("/"), list(path.parts), 0, {}
    while parts and followed < _MAX_LINKS:
        part = parts.pop(0)
        step = at.parent if part == ".." else at / part
        try:
            links[step] = step.readlink()
        except OSError:
            at = step
        else:
            parts[:0], followed = links[step].parts, followed + 1
    return Path("/") if parts else at, links


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def identity(path: Path) -> tuple[int, str]:
    """It stays the same when the folder is moved, and when the user's editor replaces the file."""
    try:
        return path.parent.stat().st_ino, path.name
    except OSError:
        return 0, str(path)
