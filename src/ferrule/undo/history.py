"""List, show, undo and redo the turns that changed a workspace. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import ConfigError, StoreError
from ferrule.sessions import Session
from ferrule.undo.describing import ChangedFile, changed_files, diff_of, name_of
from ferrule.undo.recording import turn_label
from ferrule.undo.repositories import repository_of
from ferrule.undo.restoring import CHANGED_SINCE, Restoration
from ferrule.undo.store import Store, StoredTurn, file_for, opened
from ferrule.undo.versions import are_alike
from ferrule.undo.watches import disown, is_command_running, settle

_NAMES_FOR_THE_MODEL = 20


class WorkspaceInUse(StoreError):
    pass


class ChangingTurn(NamedTuple):
    stored: StoredTurn
    files: list[ChangedFile]

    @property
    def prompt_place(self) -> int:
        """Among its session's messages. A lone call has none."""
        return int(self.stored.label.rpartition(":")[2])


class Outcome(NamedTuple):
    turn: StoredTurn
    restored: list[ChangedFile]
    left: dict[str, str]
    """The files that stay as they are, each with the reason."""
    has_failed: bool

    @property
    def yields_to_force(self) -> bool:
        return CHANGED_SINCE in self.left.values()


class History:
    def __init__(self, workspace: Path) -> None:
        self.workspace = Path(os.path.realpath(workspace))

    @classmethod
    def nearest(cls, folder: Path) -> History:
        """That of the folder, or else of the nearest one above it in which ferrule has changed files."""
        real = Path(os.path.realpath(folder))
        return cls(next((one for one in (real, *real.parents) if cls(one).turns()), real))

    def turns(self, session: Session | None = None, number: int | None = None) -> list[ChangingTurn]:
        """The latest first. With a session, only its own, and with a number, only that one."""
        if not file_for(self.workspace).exists():
            return []
        with self._settled() as store:
            return list(_turns(store, f"{session.id}:" if session else "", number))

    def diff(
        self, number: int | None = None, name: str | None = None
    ) -> tuple[StoredTurn, list[tuple[ChangedFile, str]]]:
        """Without a number, of the turn that `undo` would take back. With a name, of that file alone."""
        with self._settled() as store:
            turn = _numbered(store, number) if number else _latest(store, is_undone=False)
            files = changed_files(store.changes(turn.number), store.root)
            return turn, [(file, diff_of(file, store)) for file in files if name in (None, file.name)]

    def restore(self, number: int | None = None, *, redo: bool = False, force: bool = False) -> Outcome:
        """Undo a turn, or with `redo` reverse its undo. `force` replaces the files that were changed since."""
        with self._settled() as store:
            if is_command_running(store):
                raise WorkspaceInUse("A run's command is still working in this folder. Wait for it, or stop the run.")
            turn = (
                _numbered(store, number)
                if number
                else _unfinished(store, not redo, force) or _latest(store, is_undone=redo)
            )
            restoration = Restoration(store, turn, is_undo=not redo, force=force)
            restored = restoration.run()
            disown(store)
        return Outcome(
            turn, changed_files(restored, store.root), _by_name(restoration.left, store), restoration.has_failed
        )

    def left_of(self, turn: StoredTurn) -> dict[str, str]:
        """The files that its last undo or redo left, each with what stands in the way now."""
        with opened(self.workspace) as store:
            changes = [one for one in store.changes(turn.number) if one.is_undone != turn.is_undone]
            if not (changes := [one for one in changes if not are_alike(one.before, one.after)]):
                return {}
            restoration = Restoration(store, turn, is_undo=turn.is_undone, force=False)
            restoration.foresee(changes)
        paths = (repository_of(one, store.root) or one.path for one in changes)
        return _by_name(dict.fromkeys(paths, "the last attempt did not restore it") | restoration.left, store)

    @contextmanager
    def _settled(self) -> Iterator[Store]:
        if not file_for(self.workspace).exists():
            raise ConfigError(
                f"No agent has changed any files in {self.workspace}. Run this in the folder where the agent worked."
            )
        with opened(self.workspace) as store:
            settle(store)
            yield store


def changed_in_last_turn(session: Session) -> int:
    """How many files have changed since the session's last prompt."""
    state, label = session.log.run_state, turn_label(session.id, session.log.prompt_place())
    turns = History(Path(state.workspace or ".")).turns(session)
    parts = [files for turn, files in turns if turn.label == label and not turn.is_undone]
    return len({file.name for files in parts for file in files})


def news_for_the_model(session: Session) -> str:
    """The undos and redos of the session's turns that the model has not heard of. It counts as told afterwards."""
    state, news = session.log.run_state, []
    told = dict(state.changed_turns or {})
    turns = History(Path(state.workspace or ".")).turns(session)[::-1]
    for label in dict.fromkeys(turn.label for turn, _ in turns):
        files = [
            (one, one.change.is_undone if one.change else turn.is_undone)
            for turn, own in turns
            if turn.label == label
            for one in own
        ]
        if (undone := sum(is_undone for _, is_undone in files)) == told.get(label, 0):
            continue
        is_undo, told[label] = undone > told.get(label, 0), undone
        moved = [str(one) for one, is_undone in files if is_undone == is_undo]
        names = moved[:_NAMES_FOR_THE_MODEL] + ["and more"] * (len(moved) > _NAMES_FOR_THE_MODEL)
        done = "undone" if is_undo else "restored"  # the page knows the message by these words
        news.append(f"The user has {done} these changes of yours: {', '.join(names)}.")
    state.changed_turns = told
    return f"[{' '.join(news)} Read a file again before you rely on it.]" if news else ""


def _turns(store: Store, label_start: str = "", number: int | None = None) -> Iterator[ChangingTurn]:
    for turn in store.turns():
        is_wanted = turn.label.startswith(label_start) and number in (None, turn.number)
        if is_wanted and (files := changed_files(store.changes(turn.number), store.root)):
            yield ChangingTurn(turn, files)


def _by_name(left: dict[bytes, str], store: Store) -> dict[str, str]:
    """A folder that stays for the sake of a file in it is not named."""
    holders = {os.path.dirname(path) for path, why in left.items() if why}
    return {name_of(path, store.root): why for path, why in sorted(left.items()) if why and path not in holders}


def _numbered(store: Store, number: int) -> StoredTurn:
    if not (found := [turn for turn in store.turns() if turn.number == number]):
        raise ConfigError(f"There is no turn {number} here. `ferrule undo --list` shows the turns.")
    return found[0]


def _latest(store: Store, *, is_undone: bool) -> StoredTurn:
    """The next to undo, or the next to redo."""
    turns = (turn for turn, _ in _turns(store) if turn.is_undone == is_undone)
    if found := max(turns, key=lambda turn: turn.touched, default=None) if is_undone else next(turns, None):
        return found
    raise ConfigError(f"There is nothing to {'redo' if is_undone else 'undo'} in {store.workspace}.")


def _unfinished(store: Store, is_undo: bool, force: bool) -> StoredTurn | None:
    """The turn of the last undo or redo, if that did not finish, or if it left files that `force` is now meant for."""
    last = max((turn for turn, _ in _turns(store)), key=lambda turn: turn.touched, default=None)
    if not last or last.is_undone != is_undo:
        return None
    has_leftovers = force and any(one.is_undone != is_undo for one in store.changes(last.number))
    return last if last.is_under_way or last.has_failed or has_leftovers else None
