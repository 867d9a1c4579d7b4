"""Take a turn's changes back, or make them again. What stands in the way is stored first, or left alone."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ferrule.undo.reading import Reader, is_real, stamp_of, status_of
from ferrule.undo.repositories import is_object, repository_of, state_of
from ferrule.undo.store import Store, StoredTurn
from ferrule.undo.versions import Change, Version, are_alike

CHANGED_SINCE = "it was changed since"
_NO_COPY = {
    "key": "undo keeps no copy of a key file",
    "large": "it is too large for undo",
    "unreadable": "it cannot be read",
    "rebuildable": "undo keeps no copy of installed packages and caches",
}


class _Move(NamedTuple):
    change: Change
    """As it is stored once the move is made."""
    now: Version | None
    wanted: Version | None
    stamp: str | None

    @property
    def path(self) -> bytes:
        return self.change.path


class Restoration:
    """One undo or redo. It may be killed at any point, and begun again."""

    def __init__(self, store: Store, turn: StoredTurn, *, is_undo: bool, force: bool) -> None:
        self._store, self._turn, self._is_undo, self._force = store, turn, is_undo, force
        self._reader = Reader(store)
        self.left: dict[bytes, str] = {}
        """The paths that stay as they are, each with the reason, unless that stands with their repository."""
        self.has_failed = False
        """Whether the system refused something, so that another try may do more."""
        self._shared_objects: list[bytes] = []

    def run(self) -> list[Change]:
        """The changes that were taken back, or made again."""
        store, number = self._store, self._turn.number
        changes = [one for one in store.changes(number) if one.is_undone != self._is_undo]
        changes, repositories = self._without_busy_repositories(changes)
        moves = self._plan(changes)
        store.put(number, (move.change._replace(is_undone=not self._is_undo) for move in moves))
        store.update_turn(number, is_undone=self._is_undo, is_under_way=True)
        store.commit()  # what is about to be overwritten is now safe
        self._carry_out([move for move in moves if move.now != move.wanted])
        made = [move.change for move in moves if move.path not in self.left]
        store.put(number, made)
        store.forget(number, self._shared_objects)
        store.update_turn(number, is_under_way=False, has_failed=self.has_failed)
        for repository in repositories:
            store.note_repository(number, repository, state_of(repository))
        return made

    def foresee(self, changes: list[Change]) -> None:
        """Fill `left` as far as that can be done without touching a file."""
        self._plan(self._without_busy_repositories(changes)[0])

    def _without_busy_repositories(self, changes: list[Change]) -> tuple[list[Change], list[bytes]]:
        """Later commits may rest on the turn's objects, so those of a repository that has changed are never removed."""
        states, root = self._store.repository_states(self._turn.number), self._store.root
        busy = {path for path, state in states.items() if state != state_of(path)}
        goes_ahead, kept = self._force or self._turn.is_under_way, []
        for change in changes:
            if not (repository := repository_of(change, root)) or repository not in busy:
                kept.append(change)
            elif not goes_ahead:
                self.left |= {} if are_alike(change.before, change.after) else {repository: CHANGED_SINCE}
            elif is_object(change.path, repository) and not (change.before and change.after):
                self._shared_objects.append(change.path)
                kept += [change] if (change.before if self._is_undo else change.after) else []
            else:
                kept.append(change)
        return kept, [path for path in states if goes_ahead or path not in busy]

    def _plan(self, changes: list[Change]) -> list[_Move]:
        sides = [(one.after, one.before) if self._is_undo else (one.before, one.after) for one in changes]
        # What has no copy can still be moved back, if it was only moved.
        present = {expected.content for expected, _ in sides if expected and expected.left_out}
        moved = present.intersection(wanted.content for _, wanted in sides if wanted and wanted.left_out)
        moves = []
        for change, (expected, wanted) in zip(changes, sides, strict=True):
            status, now = status_of(change.path), self._reader.version_at(change.path)
            if now and expected and expected.left_out and now.left_out:
                now = now._replace(left_out=expected.left_out)
            # An undo that was killed may have removed what stood here, or made a folder and not yet set its mode.
            is_retry = self._turn.is_under_way or self._turn.has_failed
            is_half_done = is_retry and (not now or (now.is_folder and _is_folder(wanted)))
            is_as_left = is_half_done or (are_alike(now, expected) and not change.is_doubtful)
            if now != wanted and (reason := self._obstacle(now, wanted, moved, is_as_left)):
                self.left[change.path] = reason
                continue
            if now != wanted and not is_half_done:  # the way back leads to what is here now
                change = change._replace(after=now) if self._is_undo else change._replace(before=now)
            change = change._replace(is_undone=self._is_undo, is_doubtful=False)
            moves.append(_Move(change, now, wanted, status and stamp_of(status)))
        return moves

    def _obstacle(self, now: Version | None, wanted: Version | None, moved: set[str], is_as_left: bool) -> str | None:
        if wanted and wanted.left_out and wanted.content not in moved:
            return _NO_COPY[wanted.left_out]
        if now and now.left_out and now.content not in moved and not (is_as_left and wanted):
            return _NO_COPY[now.left_out]
        return None if is_as_left or self._force else CHANGED_SINCE

    def _carry_out(self, moves: list[_Move]) -> None:
        """`moves` has each folder before what it holds."""
        for move in moves:
            if not _is_folder(move.now) and move.stamp != ((status := status_of(move.path)) and stamp_of(status)):
                self.left[move.path] = CHANGED_SINCE  # while the plan was being stored
        targets = {move.wanted.content: move.path for move in moves if move.wanted and move.wanted.left_out}
        self._each(moves, _open_folder)
        self._each(moves, lambda move: self._move_back(move, targets))
        # A repository loses nothing until all that it needs is back, and gets its objects before what refers to them.
        repositories = {move.path: repository_of(move.change, self._store.root) for move in moves}
        last = {move.path for move in moves if repositories[move.path] and not move.wanted}
        objects = {path for path, repository in repositories.items() if repository and is_object(path, repository)}
        self._each([move for move in moves[::-1] if move.path not in last], _clear)
        self._each(sorted(moves, key=lambda move: move.path not in objects), self._put_in_place)
        self._each([move for move in moves[::-1] if move.path in last], _clear)
        self._each(moves[::-1], _set_folder_mode)

    def _each(self, moves: list[_Move], step: Callable[[_Move], None]) -> None:
        for move in moves:
            repository = repository_of(move.change, self._store.root) if self.has_failed else None
            if repository in self.left and repository:
                self.left.setdefault(move.path, "")
            if move.path in self.left:
                continue
            try:
                with _writable(os.path.dirname(move.path)):
                    step(move)
            except OSError as error:
                if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                    self.left[move.path] = "other files are in its place"
                    continue
                self.has_failed |= error.errno != errno.ELOOP
                self.left[move.path] = ""
                self.left[repository_of(move.change, self._store.root) or move.path] = str(error.strerror).lower()

    def _move_back(self, move: _Move, targets: dict[str, bytes]) -> None:
        if move.now and move.now.left_out and (target := targets.pop(move.now.content, None)):
            if os.path.lexists(target):
                self.left[target] = CHANGED_SINCE
                raise FileExistsError(errno.EEXIST, "")
            _make_parent(target)
            os.rename(move.path, target)

    def _put_in_place(self, move: _Move) -> None:
        if not (wanted := move.wanted):
            return
        if wanted.left_out:
            if not os.path.lexists(move.path):
                self.left[move.path] = _NO_COPY[wanted.left_out]
            return
        _make_parent(move.path)
        if wanted.is_folder:
            if not ((status := status_of(move.path)) and stat.S_ISDIR(status.st_mode)):
                os.mkdir(move.path, 0o700)
            return
        name = f".ferrule-{self._store.file.parent.name}.tmp".encode()
        draft, data = os.path.join(os.path.dirname(move.path), name), self._store.content_of(wanted)
        try:
            if os.path.lexists(draft):  # from an undo that was killed
                os.unlink(draft)
            if stat.S_ISLNK(wanted.mode):
                os.symlink(data, draft)
            else:
                with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(data)
                os.chmod(draft, stat.S_IMODE(wanted.mode))
            os.replace(draft, move.path)
        finally:
            if os.path.lexists(draft):
                os.unlink(draft)


@contextmanager
def _writable(folder: bytes) -> Iterator[None]:
    """A file in a read-only folder can be changed in place, so it must be possible to restore it."""
    if os.access(folder, os.W_OK) or not (status := status_of(folder)):
        yield
        return
    os.chmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
    try:
        yield
    finally:
        os.chmod(folder, stat.S_IMODE(status.st_mode))


def _is_folder(version: Version | None) -> bool:
    return bool(version and stat.S_ISDIR(version.mode))


def _open_folder(move: _Move) -> None:
    if move.now and _is_folder(move.now) and (move.now.is_folder or _is_folder(move.wanted)):
        os.chmod(move.path, stat.S_IMODE(move.now.mode) | 0o700)


def _clear(move: _Move) -> None:
    """Remove what is not wanted. A file that another replaces stays until then."""
    if (
        not move.now
        or not os.path.lexists(move.path)
        or (move.wanted and _is_folder(move.wanted) == _is_folder(move.now))
    ):
        return
    if _is_folder(move.now):
        os.rmdir(move.path)
    elif not (move.wanted and move.wanted.left_out):
        os.unlink(move.path)


def _make_parent(path: bytes) -> None:
    """Nothing is written through a link, which may lead out of the workspace."""
    if not is_real(folder := os.path.dirname(path)):
        raise OSError(errno.ELOOP, "a link has taken the place of its folder")
    os.makedirs(folder, exist_ok=True)


def _set_folder_mode(move: _Move) -> None:
    if move.wanted and move.wanted.is_folder:
        os.chmod(move.path, stat.S_IMODE(move.wanted.mode))
