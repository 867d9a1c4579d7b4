"""Decide whose work a change is. It is a turn's if it came while one of that turn's commands was running.

A running command has a locked file beside the store, and touches it while its run lasts. After a kill the file is still
there, unlocked, and its time tells until when the changes can have been the command's.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable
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
    def __init__(self, store: Store, turn: int, is_run_over: Callable[[], bool]) -> None:
        self.file = store.file.with_name(f"watch-{turn}-{os.urandom(6).hex()}")
        self._unlock, self._ended = try_lock(self.file, ""), threading.Event()
        self._is_run_over = is_run_over
        threading.Thread(target=self._beat, daemon=True).start()

    def end(self) -> None:
        """The next snapshot takes in the command's last changes, and removes the file."""
        self._ended.set()
        self._touch()
        if self._unlock:
            self._unlock()

    def _beat(self) -> None:
        while not (self._ended.wait(BEAT_SECONDS) or self._is_run_over()):
            self._touch()

    def _touch(self) -> None:
        if not self._is_run_over():
            with suppress(OSError):
                os.utime(self.file)


def open_watches(store: Store) -> list[Path]:
    """The one that was touched last comes last."""
    return sorted(store.file.parent.glob("watch-*"), key=lambda file: file.stat().st_mtime)


def is_command_running(store: Store) -> bool:
    """For a run that is still going."""
    return any(time.time() - file.stat().st_mtime < _MARGIN_SECONDS for file in open_watches(store))


def catch_up(
    store: Store, roots: Iterable[bytes] = (), *, ended: Watch | None = None, has_limits: bool = False
) -> None:
    """Take a snapshot, and give its changes to the turn that was watching, if any."""
    files = open_watches(store)
    dead = [file for file in files if _is_unlocked(file)]  # first, since a command may end during the snapshot
    changes = Snapshot(store, has_limits=has_limits).take(roots)
    if files:
        file = ended.file if ended and ended.file in files else files[-1]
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
    """Join the changes with the turn's earlier ones, so that each path has one."""
    if not (changes and any(one.number == turn and not one.is_undone for one in store.turns())):
        return
    joined = []
    for change in changes:
        earlier = store.change(turn, change.path)
        # If the user edited the file between two calls, undo goes back only as far as their version.
        is_sequel = earlier and are_alike(earlier.after, change.before) and change.is_doubtful >= earlier.is_doubtful
        joined.append(change._replace(before=earlier.before) if earlier and is_sequel else change)
    store.put(turn, joined)
    store.forget(turn, [one.path for one in joined if one.before == one.after])
    store.update_turn(turn)
    repositories = {(repository_of(one, store.root), one.is_doubtful) for one in changes}
    for repository, _ in repositories:
        if repository:
            store.note_repository(turn, repository, "" if (repository, True) in repositories else state_of(repository))


def give_up_changed_repositories(store: Store, turn: int) -> None:
    """If the user has committed between two calls, their work rests on the turn's, which can then not be taken back."""
    for repository, state in store.repository_states(turn).items():
        if state != state_of(repository):
            store.forget(
                turn, [one.path for one in store.changes(turn) if repository_of(one, store.root) == repository]
            )


def _is_unlocked(file: Path) -> bool:
    if unlock := try_lock(file, ""):
        unlock()
    return bool(unlock)


def _is_newer(change: Change, moment: float) -> bool:
    """Bringing a deleted file back loses nothing, and nor does removing a folder, which must be empty."""
    status = change.after and not change.after.is_folder and status_of(change.path)
    return bool(status and status.st_ctime > moment)
