"""Decide whose work a change is. It is a turn's if it came while one of that turn's commands was running.

A running command has a locked file beside the store, and touches it while its call lasts. After a kill the file is
still there, unlocked, and its time tells until when the changes can have been the command's.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ferrule.sessions.locks import try_lock
from ferrule.undo.reading import status_of
from ferrule.undo.repositories import repository_of, state_of
from ferrule.undo.snapshot import Snapshot
from ferrule.undo.store import Store
from ferrule.undo.versions import Change, are_alike

BEAT_SECONDS = 0.2
_MARGIN_SECONDS = 3 * BEAT_SECONDS


class Watch:
    def __init__(self, store: Store, turn: int) -> None:
        self.file = store.file.with_name(f"watch-{turn}-{os.urandom(6).hex()}")
        self._unlock, self._is_still = try_lock(self.file, ""), threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)
        self._beating.start()

    def leave(self) -> None:
        """The command goes on in the background, while the user works too. Every later change is doubtful."""
        self._stop_beating()
        with suppress(OSError):
            os.utime(self.file, (0, 0))

    def end(self) -> None:
        """The next snapshot takes in the command's last changes, and removes the file."""
        self._stop_beating()
        if self._unlock:
            self._unlock()

    def _stop_beating(self) -> None:
        self._is_still.set()
        self._beating.join()

    def _beat(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_still.wait(BEAT_SECONDS)
            with suppress(OSError):
                os.utime(self.file)


def open_watches(store: Store) -> list[Path]:
    """The one that was touched last comes last."""
    return sorted(store.file.parent.glob("watch-*"), key=lambda file: file.stat().st_mtime)


def is_command_running(store: Store) -> bool:
    """One in the background does not count."""
    return any(time.time() - file.stat().st_mtime < _MARGIN_SECONDS for file in open_watches(store))


def catch_up(store: Store, roots: Iterable[bytes] = (), *, own: Watch | None = None, has_limits: bool = False) -> None:
    """Take a snapshot, and give its changes to the turn that was watching, if any."""
    files = open_watches(store)
    dead = [file for file in files if _is_unlocked(file)]  # first, since a command may end during the snapshot
    changes = Snapshot(store, has_limits=has_limits).take(roots)
    if files:
        file = own.file if own and own.file in files and own.file.stat().st_mtime else files[-1]
        watched_until = file.stat().st_mtime + _MARGIN_SECONDS
        changes = [one._replace(is_doubtful=_is_newer(one, watched_until)) for one in changes]
        record(store, int(file.name.split("-")[1]), changes)
    if dead:
        store.commit()
        for file in dead:
            file.unlink(missing_ok=True)


def settle(store: Store) -> None:
    """Take in the changes of commands that were killed, or that still run in the background."""
    if open_watches(store):
        catch_up(store)
        store.commit()


def disown(store: Store) -> None:
    """After a change by a file tool or an undo, so that a command in the background is not taken to have made it."""
    if open_watches(store):
        Snapshot(store, has_limits=False).take()


def record(store: Store, turn: int, changes: list[Change]) -> None:
    """Join the changes with the turn's earlier ones, so that each path has one.

    Where someone else has changed a file or a repository between two calls, the turn goes on as a new one. So undo
    first goes back to their version, and the version before the first call can still be had.
    """
    if not (changes and (turn := store.last_part_of(turn))):
        return
    earlier = {one.path: found for one in changes if (found := store.change(turn, one.path)) and not _is_idle(found)}
    if _was_interrupted(store, turn, changes, earlier):
        turn, earlier = store.add_part(turn), {}
    joined = [one._replace(before=earlier[one.path].before) if one.path in earlier else one for one in changes]
    store.put(turn, joined)
    store.forget(turn, [one.path for one in joined if one.before == one.after])
    store.update_turn(turn)
    noted, real = store.repository_states(turn), [one for one in changes if not _is_idle(one)]
    repositories = {one: repository_of(one, store.root) for one in changes}
    changed, doubtful = {repositories[one] for one in real}, {repositories[one] for one in real if one.is_doubtful}
    for repository in set(repositories.values()):
        if repository and (repository in changed or repository not in noted):
            store.note_repository(turn, repository, "" if repository in doubtful else state_of(repository))


def note_foreign_commits(store: Store, turn: int) -> None:
    """Before a command: mark the turn's repositories in which someone else has worked since its last one."""
    for repository, state in store.repository_states(turn).items():
        if state != state_of(repository):
            store.note_repository(turn, repository, "")


def _was_interrupted(store: Store, turn: int, changes: list[Change], earlier: dict[bytes, Change]) -> bool:
    for change in changes:
        first = earlier.get(change.path)
        if first and (not are_alike(first.after, change.before) or first.is_doubtful > change.is_doubtful):
            return True
    foreign = {repository for repository, state in store.repository_states(turn).items() if not state}
    foreign &= {repository_of(one, store.root) for one in changes if not (one.is_doubtful or _is_idle(one))}
    return bool(foreign) and any(
        repository_of(one, store.root) in foreign and not _is_idle(one) for one in store.changes(turn)
    )


def _is_idle(change: Change) -> bool:
    """As when `git status` refreshes the index."""
    return are_alike(change.before, change.after)


def _is_unlocked(file: Path) -> bool:
    if unlock := try_lock(file, ""):
        unlock()
    return bool(unlock)


def _is_newer(change: Change, moment: float) -> bool:
    """A deletion has no time, and bringing a file back loses nothing."""
    status = change.after and not _is_idle(change) and status_of(change.path)
    return bool(status and status.st_ctime > moment)
