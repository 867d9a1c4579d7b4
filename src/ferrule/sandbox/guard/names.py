"""Protect names that cannot simply be mounted read-only, because they are links or do not exist."""

# pathlib would slow the start of every command.
# ruff: noqa: PTH101, PTH102, PTH104, PTH106, PTH114, PTH115, PTH116, PTH119, PTH120, PTH123, PTH202, PTH208, PTH211
import fcntl
import os
import re
import stat
from contextlib import suppress

_PLAIN_GIT_SETTING = re.compile(
    rb'\s*(\[[a-z]+( "[\w./@+-]+")?\]|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks'
    rb"|objectformat|refstorage|name|email|url|fetch|remote|merge|tagopt|defaultbranch) *=[^\\\r]*)?",
    re.IGNORECASE,
)


class StandIns:
    """Empty folders to mount on. Sandboxes share them under a lock, as removing one would lift the others' mounts.

    The sticky bit marks them, so those that a power cut left behind go with the next command.
    """

    def __init__(self, paths: list[str]) -> None:
        self._held: list[tuple[str, int]] = []
        for path in paths:
            with suppress(OSError):  # then it stays missing, and is watched
                while not self._hold(path):
                    pass

    def _hold(self, path: str) -> bool:
        with suppress(FileExistsError):
            os.mkdir(path, 0o1755)
        try:
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return False
        if os.fstat(folder).st_mode & (stat.S_ISVTX | stat.S_IWOTH | stat.S_IWGRP) == stat.S_ISVTX:
            fcntl.flock(folder, fcntl.LOCK_SH)
            if os.path.lexists(path) and os.path.samestat(os.fstat(folder), os.lstat(path)):
                self._held.append((path, folder))
                return True
            os.close(folder)  # its last user removed it meanwhile
            return False
        os.close(folder)
        return True

    def release(self) -> None:
        for path, folder in reversed(self._held):
            with suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_UN)
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.listdir(folder):  # it has been put to use
                    os.fchmod(folder, os.fstat(folder).st_mode & 0o777)
                else:
                    os.rmdir(path)
            os.close(folder)


class Watch:
    """Notes where links lead and which names are missing, so that a command's changes can be undone."""

    def __init__(self, paths: list[str]) -> None:
        self._before = {path: _target(path) for path in paths if os.path.islink(path) or not os.path.lexists(path)}

    def undo(self) -> list[str]:
        """Nothing is deleted. Returns what to tell the model."""
        notes = []
        for path, target in self._before.items():
            try:
                if link := _link_above(path):  # it is new, and what it leads to may not be the workspace's
                    notes += set_aside(link)
                    continue
                _open_up(os.path.dirname(path), os.X_OK)
                if target is None and os.path.basename(path) == ".git" and _is(stat.S_IFDIR, path):
                    notes += disarm_repository(path)
                elif target is None or _target(path) != target:
                    notes += set_aside(path) if os.path.lexists(path) else []
                    if target is not None:
                        _open_up(os.path.dirname(path), os.W_OK)
                        os.symlink(target, path)
                        notes.append(f"The link {path} is protected, so it was put back.")
            except OSError as error:
                notes.append(f"{path} is protected, but a change to it could not be undone: {error.strerror}.")
        return notes


def disarm_repository(git: str) -> list[str]:
    """`git init` has to write a config, so a new repository is checked afterwards for what would run a program."""
    hooks, config = f"{git}/hooks", f"{git}/config"
    _open_up(git, os.X_OK)
    suspects = [f"{git}/config.worktree", *([] if _is_worktree(git) else [f"{git}/commondir"])]
    is_listable = _is(stat.S_IFDIR, hooks) and os.access(hooks, os.R_OK)
    if not (is_listable and all(name.endswith(".sample") for name in os.listdir(hooks))):
        suspects.append(hooks)
    lines = [b"?"]
    if _is(stat.S_IFREG, config) and os.access(config, os.R_OK) and os.path.getsize(config) < 65536:
        with open(config, "rb") as file:
            lines = file.read().split(b"\n")
    plain = [line for line in lines if _PLAIN_GIT_SETTING.fullmatch(line)]
    if plain != lines:
        suspects.append(config)
    notes = [note for path in suspects if os.path.lexists(path) for note in set_aside(path)]
    if plain and plain != lines:
        with open(config, "xb") as file:
            file.write(b"\n".join(plain))
    return notes


def _is_worktree(git: str) -> bool:
    """Whether it takes its settings from the repository that it lies in, as after `git worktree add`."""
    pointer, repository = f"{git}/commondir", os.path.dirname(os.path.dirname(git))
    if not (_is(stat.S_IFREG, pointer) and os.access(pointer, os.R_OK) and os.path.lexists(f"{repository}/HEAD")):
        return False
    with open(pointer, "rb") as file:
        return file.read(8) == b"../..\n"


def _link_above(path: str) -> str | None:
    """The outermost link among the folders that lead to a path."""
    folder = os.path.dirname(path)
    return None if folder == path else _link_above(folder) or (folder if os.path.islink(folder) else None)


def set_aside(path: str) -> list[str]:
    aside = f"{path}.blocked"
    while os.path.lexists(aside):
        aside = f"{path}.blocked-{os.urandom(3).hex()}"
    _open_up(os.path.dirname(path), os.W_OK)
    os.rename(path, aside)
    return [f"{path} would take effect outside the sandbox, so it was renamed to {os.path.basename(aside)}."]


def _open_up(folder: str, needed: int) -> None:
    """A command may have taken away its owner's rights."""
    if not os.access(folder, needed):
        _open_up(os.path.dirname(folder), os.X_OK)
        with suppress(OSError):
            if _is(stat.S_IFDIR, folder):
                os.chmod(folder, os.stat(folder).st_mode | 0o700)


def _is(kind: int, path: str) -> bool:
    return os.path.lexists(path) and stat.S_IFMT(os.lstat(path).st_mode) == kind


def _target(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None
