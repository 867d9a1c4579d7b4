"""Find git's folders, and read from its settings which files it would run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ferrule.support.home import expand_user
from ferrule.support.places import real

_NAMES_A_PROGRAM = re.compile(
    r"alias\..*|pager\..*|core\.(fsmonitor|editor|pager|sshcommand|askpass)|diff\.external|sequence\.editor"
    r"|.*\.(clean|smudge|process|textconv|command|cmd|driver|helper|program)"
)
_VARIABLES = ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "SYSTEMROOT")


class Setting(NamedTuple):
    file: str
    name: str
    value: str


def is_git_folder(names: Container[str]) -> bool:
    """As git tells one, by the names in it: a `.git`, a bare repository, or a submodule's or worktree's part."""
    return "HEAD" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def git_folder(top: Path) -> Path:
    """Where a checkout's `.git` leads. In a worktree or a submodule it is a file that names the folder."""
    return real(first_line(top / ".git").removeprefix("gitdir: ") or ".git", top)


def top_of(folder: Path) -> Path | None:
    return next((at for at in (folder, *folder.parents) if os.path.lexists(at / ".git")), None)


def first_line(file: Path) -> str:
    """Empty for anything but an ordinary file, since a command may have left a pipe there."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return os.fsdecode(opened.readline(4096)).replace("\0", "").strip()
    return ""


def run_by_git(top: Path) -> list[Path]:
    """The hooks folder, the included settings and the scripts that the settings of a checkout name."""
    paths = []
    for file, name, value in settings(git_folder(top)):
        if name == "core.hookspath" and value:
            paths.append(top / expand_user(value))
        elif re.fullmatch(r"include(if\..*)?\.path", name) and value:
            paths.append(Path(file).parent / expand_user(value))
        elif _NAMES_A_PROGRAM.fullmatch(name) and (value.startswith("!") or not name.startswith("alias.")):
            words = (top / expand_user(word) for word in re.findall(r"[^\s!\"';&|()<>]+", value))
            paths += filter(os.path.isfile, words)
    return paths


def settings(folder: Path) -> tuple[Setting, ...]:
    """All that hold for a git folder, the user's own among them. The last one of a name wins."""
    files = (
        folder / "config",
        folder / "config.worktree",
        folder.parent.parent / "config",
        expand_user("~/.gitconfig"),
    )
    return _settings(folder, tuple(map(_stamp, files)))


@lru_cache(maxsize=512)
def _settings(folder: Path, stamps: object) -> tuple[Setting, ...]:
    listed = git(folder, "config", "--list", "--show-origin", "-z") or ""
    return tuple(Setting(*found) for found in re.findall(r"file:([^\0]*)\0([^\n\0]*)\n?([^\0]*)\0", listed))


def git(folder: Path, *words: str) -> str | None:
    """What a git command that only reads prints, or None if it fails."""
    # A folder on PATH may be one that a model can write to, so the system's own git comes first.
    program = (os.name == "posix" and shutil.which("git", path=os.defpath)) or shutil.which("git")
    if not program or not Path(program).is_absolute():
        return None
    command = [program, "-c", "core.fsmonitor=false", f"--git-dir={folder}", *words]
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    with suppress(OSError, subprocess.SubprocessError):
        return os.fsdecode(
            subprocess.check_output(
                command,
                env=variables,
                cwd=folder.anchor,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=20,
            )
        )
    return None


def _stamp(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := file.stat()).st_ino, status.st_ctime_ns
    return None
