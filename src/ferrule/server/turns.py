"""The turns in which a session changed files. Its workspace is the one that it names itself. Everything here blocks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ferrule.server.errors import HttpError
from ferrule.server.site import Site
from ferrule.sessions import Session
from ferrule.support.redaction import redact
from ferrule.undo.describing import ChangedFile
from ferrule.undo.history import ChangingTurn, History, WorkspaceInUse
from ferrule.undo.restoring import CHANGED_SINCE

_Fields = dict[str, Any]


class Turns:
    def __init__(self, site: Site, session: Session) -> None:
        state = session.log.run_state
        self._session, self._history = session, History(Path(state.workspace or "."))
        # Workers keep their stores, and their workspaces, on their own machines.
        self._has_any = bool(state.changed_turns and state.workspace and not site.workers)

    def listed(self) -> list[_Fields]:
        turns = self._history.turns(self._session) if self._has_any else []
        return [_of_turn(turn, self._history.left_of(turn.stored)) for turn in reversed(turns)]

    def diff(self, number: int, name: str | None) -> list[_Fields]:
        self._own(number)
        _, files = self._history.diff(number, name)
        if not files:
            message = f"Turn {number} did not change that file. /api/turns lists its files."
            raise HttpError(404, message, "file_not_found", param="file")
        return [_of_file(file) | {"diff": redact(text)} for file, text in files]

    def restore(self, number: int, *, redo: bool, force: bool) -> _Fields:
        self._own(number)
        try:
            outcome = self._history.restore(number, redo=redo, force=force)
        except WorkspaceInUse as error:
            raise HttpError(409, str(error), "workspace_in_use") from None
        return _of_turn(self._own(number), outcome.left)

    def _own(self, number: int) -> ChangingTurn:
        if not (found := self._has_any and self._history.turns(self._session, number)):
            message = f"The session has no turn {number}, or undo no longer keeps it. /api/turns lists its turns."
            raise HttpError(404, message, "turn_not_found")
        return found[0]


def _of_turn(turn: ChangingTurn, left: dict[str, str]) -> _Fields:
    return {
        "number": turn.stored.number,
        "prompt": turn.prompt_place,
        "undone": bool(turn.stored.is_undone),
        "files": list(map(_of_file, turn.files)),
        "left": [{"name": name, "reason": why, "yields_to_force": why == CHANGED_SINCE} for name, why in left.items()],
    }


def _of_file(file: ChangedFile) -> _Fields:
    return {"name": file.name, "kind": file.kind, "moved_from": file.moved_from or None}
