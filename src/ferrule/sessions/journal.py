"""One session's way into its store: what is still to be written, and the lease to write it."""

from __future__ import annotations

import json
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ferrule.errors import StoreError
from ferrule.sessions.entries import Entry
from ferrule.sessions.keys import CHILD_MARK, name_in
from ferrule.support.redaction import HIDDEN

log = logging.getLogger("ferrule")


class Stored(NamedTuple):
    id: str
    entries: Sequence[Entry]
    notes: Mapping[str, str]
    """JSON texts. Unlike an entry, a note is replaced when it changes."""


class Lease(ABC):
    """The sole right to write one session. It ends with its process, at the latest."""

    @abstractmethod
    def write(
        self, id: str, position: int, entries: Sequence[Entry], notes: Mapping[str, str | None], *, durable: bool
    ) -> None:
        """Commit all of it or none, creating the session if `position`, the count of its entries so far, is 0.

        A note of None is removed. Any commit outlasts the process, and a `durable` one is worth a flush to the disk.
        """

    @abstractmethod
    def release(self) -> None: ...


class Storage(Protocol):
    """The part of a `Store` that a journal uses."""

    def read(self, name: str, start: int) -> Stored | None: ...

    def lease(self, name: str) -> Lease: ...


class Journal:
    """Its methods block, and take turns: a cancelled run's commit may still be going when the next one comes."""

    def __init__(self, store: Storage, key: str) -> None:
        self.key, self.name = key, name_in(key)
        self.pending: list[Entry] = []
        self.store, self._position = store, 0
        self._notes: dict[str, str] = {}
        self._staged: tuple[list[Entry], Mapping[str, str]] = [], {}
        self._unconfirmed: set[str] = set()
        """The notes of a commit that failed, but may have arrived."""
        self._lease: Lease | None = None
        self._holders: set[object] = set()
        self._turn = threading.Lock()

    def child(self, call_id: str) -> Journal:
        return Journal(self.store, f"{self.key}{CHILD_MARK}{call_id!a}")

    def read(self) -> Stored | None:
        return self.store.read(self.key, self._position)

    def take(self, stored: Stored) -> dict[str, str | None]:
        """Count what was read as written, and return the notes that have changed. A removed one is None."""
        self._position += len(stored.entries)
        # Our own note comes back without the keys that it held.
        own = {key: self._notes[key] for key, text in stored.notes.items() if key in self._notes and HIDDEN in text}
        before, self._notes = self._notes, {**stored.notes, **({} if stored.entries else own)}
        return {key: self._notes.get(key) for key in before | self._notes if before.get(key) != self._notes.get(key)}

    def hold(self, holder: object, id: str) -> Stored | None:
        """Take the lease, and return what others have written since. Pair it with `let_go`, even if it fails."""
        with self._turn:
            self._holders.add(holder)
            self._lease = self._lease or self.store.lease(self.key)
            stored = self.read()
            if self._position and (stored is None or stored.id != id):
                raise StoreError(f"The session {self.name} has been deleted. Begin a new one.")
            if stored and stored.entries and self.pending:
                raise StoreError(f"The session {self.name} was continued elsewhere meanwhile. Open it again.")
            return stored

    def let_go(self, holder: object) -> None:
        with self._turn:
            self._holders.discard(holder)
            if self._lease and not self._holders:
                lease, self._lease = self._lease, None
                lease.release()

    def stage(self, notes: Mapping[str, str]) -> None:
        """Fix what the next commit writes. Commits may overtake each other, and none must bring back older notes."""
        self._staged = self.pending[-1:], notes

    def commit(self, id: str, *, durable: bool) -> None:
        """What fails stays pending, so that a later commit still writes it."""
        with self._turn:
            (last, notes), entries = self._staged, self.pending[:]
            while entries and not (last and entries[-1] is last[0]):
                entries.pop()
            changed: dict[str, str | None] = {key: text for key, text in notes.items() if self._notes.get(key) != text}
            changed |= dict.fromkeys(self._notes.keys() - notes.keys())
            changed |= {key: notes.get(key) for key in self._unconfirmed}
            if self._lease and (entries or (changed and self._position)):
                self._unconfirmed = set(changed)
                self._lease.write(id, self._position, entries, changed, durable=durable)
                self._unconfirmed.clear()
                del self.pending[: len(entries)]
                self._position += len(entries)
                self._notes = dict(notes)


def as_notes(groups: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Each value that would come back from JSON as it is. A set, a tuple or a connection lasts only in memory."""
    notes = {}
    for group, values in groups.items():
        for key, value in list(values.items()):
            try:
                text = json.dumps(value, allow_nan=False)
                if isinstance(key, str) and json.loads(text) == value:
                    notes[f"{group}:{key}"] = text
            except (TypeError, ValueError, RuntimeError):  # RuntimeError: too deep, or a running tool changed it
                log.debug("The %s under %r is not stored, since it is not JSON.", group, key)
    return notes
