"""What git needs from outside a workspace that is a subfolder, a linked worktree or a submodule."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ferrule.sandbox.survey import MAX_MOUNTS
from ferrule.support import places, repositories

_REBUILT = ("__pycache__", "node_modules")


class Checkout(NamedTuple):
    top: Path
    """It has to be in sight, or git would take the files beside the workspace for deleted."""
    git_folder: Path
    """The one that holds the history."""
    untracked: list[Path]
    """What lies beside the workspace, and git does not need."""
    secrets: list[Path]
    """The key files that git tracks there."""


def checkout_around(workspace: Path) -> Checkout | None:
    """None also where showing it would show too much, as with a repository of the whole home folder."""
    top = repositories.top_of(workspace)
    if not top or places.holds_home(top) or not (shared := _shared_folder(top)) or workspace.is_relative_to(shared):
        return None
    if top == workspace:
        return Checkout(top, shared, [], [])
    own, words = repositories.git_folder(top), (f"--work-tree={top}", "-C", str(top), "ls-files", "-z")
    tracked, others = (repositories.git(own, *words, *more) for more in (["--stage"], ["--others", "--directory"]))
    if tracked is None or others is None:
        return None
    secrets, submodules = _read_index(top, tracked)
    untracked = [top / name for name in others.split("\0") if name]
    untracked = [path for path in untracked if path.name not in _REBUILT and not os.path.lexists(path / "pyvenv.cfg")]

    def beside(paths: list[Path]) -> list[Path]:
        outside = (path for path in paths if not path.is_relative_to(workspace))
        return [path for path in outside if os.path.lexists(path) and places.real(path, top) == path]

    found = Checkout(top, shared, beside(untracked + submodules), beside(secrets))
    return found if len(found.untracked) + len(found.secrets) <= MAX_MOUNTS else None


def _shared_folder(top: Path) -> Path | None:
    """A `.git` file can name any repository on the machine, so that repository has to name this checkout too."""
    folder = repositories.git_folder(top)
    if not os.path.isdir(folder) or folder.stat().st_uid != os.getuid():  # noqa: PTH112 (this one does not raise)
        return None
    if folder == top / ".git":
        return folder
    if folder.is_relative_to(top):
        return None
    if folder.parent.name == "worktrees":
        is_mutual = places.real(repositories.first_line(folder / "gitdir"), folder) == top / ".git"
        shared = folder.parent.parent
        return shared if is_mutual and os.path.lexists(shared / "objects") and not places.holds_home(shared) else None
    named = [places.real(one.value, folder) for one in repositories.settings(folder) if one.name == "core.worktree"]
    return folder if top in named else None


@lru_cache(maxsize=2)
def _read_index(top: Path, listing: str) -> tuple[list[Path], list[Path]]:
    """Its key files and its submodules."""
    keys, entries = places.KeyFiles(top), [entry.partition("\t") for entry in listing.split("\0") if entry]
    secrets = [top / name for _, _, name in entries if keys.covers(name)]
    return secrets, [top / name for mode, _, name in entries if mode.startswith("160000")]
