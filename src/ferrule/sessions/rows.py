"""What the stores in SQL databases share: a commit as rows, rows as a session again, and search."""

from __future__ import annotations

import logging
import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple
from zlib import crc32

from ferrule.errors import StoreError
from ferrule.sessions.codec import decode, digest, encode, to_bytes, to_text
from ferrule.sessions.entries import Entry
from ferrule.sessions.hiding import Hider
from ferrule.sessions.journal import Lease, Stored
from ferrule.sessions.keys import NO_OWNER, name_in, prefix_of
from ferrule.sessions.store import SearchHit, Store
from ferrule.sessions.summary import excerpt

log = logging.getLogger("ferrule")


class DamagedSession(StoreError):
    def __init__(self, place: object, name: str, part: str) -> None:
        super().__init__(
            f"The session store {place} is damaged: {part} of the session {name_in(name)} has changed. "
            "Restore the store from a backup, or delete that session. The others can still be used."
        )


class Commit(NamedTuple):
    """Without keys."""

    entries: Sequence[Entry]
    bodies: list[bytes]
    blobs: dict[str, bytes]
    notes: dict[bytes, bytes | None]


class RowStore(Store):
    def search(self, query: str, limit: int = 20, *, owner: str = NO_OWNER) -> list[SearchHit]:
        words, prefix = query.casefold().split(), prefix_of(owner)
        hits: list[SearchHit] = []
        for session in self.sessions(owner=owner) if words else ():
            if len(hits) >= limit:
                break
            try:
                stored = self.read(prefix + session.name, 0)
            except DamagedSession:
                log.warning("The session %s is damaged, and was not searched.", session.name)
                continue
            if stored and (found := excerpt(stored.entries, words)) is not None:
                hits.append(SearchHit(session, found))
        return hits


class RowLease(Lease):
    def __init__(self, name: str) -> None:
        self._name = name
        self._owner: int | None = os.getpid()
        self._hider = Hider()

    def write(
        self, id: str, position: int, entries: Sequence[Entry], notes: Mapping[str, str | None], *, durable: bool
    ) -> None:
        if self._owner != os.getpid():
            raise StoreError(f"The session {name_in(self._name)} is not locked by this process. Open it again.")
        blobs: dict[str, bytes] = {}

        def keep(data: bytes) -> str:
            blobs[name := digest(data)] = data
            return name

        hide = self._hider
        hide.refresh()
        entries = [hide.entry(entry) for entry in entries]
        bodies = [encode(entry, keep) for entry in entries]
        changed = {
            to_bytes(hide.text(name)): None if text is None else to_bytes(hide.note(text))
            for name, text in notes.items()
        }
        self._commit(id, position, Commit(entries, bodies, blobs, changed), durable=durable)

    def release(self) -> None:
        owner, self._owner = self._owner, None
        if owner == os.getpid():
            self._unlock()

    def _stale(self) -> StoreError:
        return StoreError(f"The session {name_in(self._name)} was changed elsewhere meanwhile. Open it again.")

    @abstractmethod
    def _commit(self, id: str, position: int, commit: Commit, *, durable: bool) -> None: ...

    @abstractmethod
    def _unlock(self) -> None: ...


def restore(
    id: str,
    count: int,
    entries: Sequence[tuple[int, bytes]],
    notes: Sequence[tuple[int, bytes, bytes]],
    find_blob: Callable[[str], bytes | None],
    damaged: Callable[[str], DamagedSession],
) -> Stored:
    """Each row is a checksum and a body, and a note's has its name too. `count` entries are expected."""

    @cache
    def fetch(wanted: str) -> bytes:
        if (data := find_blob(wanted)) is None or digest(data) != wanted:
            raise damaged("a file")
        return data

    rows = [*entries, *(note[:2] for note in notes)]
    if len(entries) != max(0, count) or any(checksum != crc32(body) for checksum, body in rows):
        raise damaged("a part")
    decoded = decode([body for _, body in entries], fetch)
    return Stored(id, decoded, {to_text(name): to_text(body) for _, body, name in notes})
