"""Sessions in one SQLite file."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from zlib import crc32

from ferrule.errors import ConfigError
from ferrule.sessions.copies import delete_copies
from ferrule.sessions.database import Database, upgrade
from ferrule.sessions.entries import Entry
from ferrule.sessions.journal import Lease, Stored
from ferrule.sessions.keys import NO_OWNER, owner_in, prefix_of, range_of
from ferrule.sessions.locks import try_lock
from ferrule.sessions.rows import Commit, DamagedSession, RowLease, RowStore, restore
from ferrule.sessions.store import SessionInfo, in_use
from ferrule.sessions.summary import Summary
from ferrule.support.home import expand_user, home

_SUMMARY, _VALUES = ", ".join(Summary._fields), ", ".join("?" * len(Summary._fields))
_FIND = f"SELECT key, id, entries, {_SUMMARY} FROM sessions WHERE name = ?"
_LATEST = f"""
SELECT name, {_SUMMARY} FROM sessions WHERE {{}} AND NOT instr(name, char(31)) ORDER BY updated DESC, key DESC LIMIT ?
"""
_OWNED, _UNOWNED = _LATEST.format("name > ? AND name < ?"), _LATEST.format("NOT instr(name, char(30))")
_OWNERS = "SELECT DISTINCT substr(name, 1, instr(name, char(30)) - 1) FROM sessions WHERE instr(name, char(30))"
_BEGIN = f"INSERT INTO sessions (name, id, entries, {_SUMMARY}) VALUES (?, ?, ?, {_VALUES})"
_ADVANCE = f"UPDATE sessions SET (entries, {_SUMMARY}) = (?, {_VALUES}) WHERE key = ? AND id = ? AND entries = ?"


class SqliteStore(RowStore):
    """A `Store` in a SQLite file. The file is created when a session is first used.

    Args:
        path: The file. The default is `sessions.db` in ferrule's home folder.
        flush: Whether to wait for the disk before a tool call that has side effects, so that not even a power cut can
            make the call run twice. Without it, what was saved still survives a crash of the process.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, flush: bool = False) -> None:
        if path is not None and os.fspath(path) in ("", ":memory:"):
            raise ConfigError("A store needs the path of a file. For a session in memory, use Session().")
        given = home() / "sessions.db" if path is None else expand_user(os.fspath(path))
        self.path = Path(os.path.realpath(given))  # every link to the file must lead to the same locks
        self._database, self._flushes = Database(self.path), flush
        weakref.finalize(self, self._database.close)

    def __repr__(self) -> str:
        return f"SqliteStore({str(self.path)!r})"

    def sessions(self, limit: int | None = None, *, owner: str = NO_OWNER) -> list[SessionInfo]:
        query, bounds = (_OWNED, range_of(prefix)) if (prefix := prefix_of(owner)) else (_UNOWNED, ())

        def latest(connection: Connection) -> list[SessionInfo]:
            rows = connection.execute(query, [*bounds, -1 if limit is None else max(0, min(limit, 2**62))])
            return [Summary._make(row[1:]).info(row[0]) for row in rows]

        return self._database.read(latest) or []

    def delete(self, name: str, *, owner: str = NO_OWNER) -> bool:
        key = prefix_of(owner) + name
        found = name.isprintable() and self._database.read(lambda tables: tables.execute(_FIND, [key]).fetchone())
        if not found:
            return False
        unlock = self._lock(key)
        try:
            deleted = self._database.write(partial(_delete, key), durable=True)
            delete_copies(found[1], key)
        finally:
            unlock()
        self._database.empty_log()
        return deleted

    def owners(self) -> list[str]:
        return self._database.read(lambda tables: sorted(owner for (owner,) in tables.execute(_OWNERS))) or []

    def close(self) -> None:
        self._database.close()

    def read(self, name: str, start: int) -> Stored | None:
        return self._database.read(partial(_load, self.path, name, start))

    def lease(self, name: str) -> Lease:
        self._database.create()
        return _Lease(self._database, name, self._lock(name), flushes=self._flushes)

    def _lock(self, name: str) -> Callable[[], None]:
        try:
            unlock = try_lock(Path(f"{self.path}-lock"), name)
        except OSError as error:
            raise self._database.explain(error) from error
        if unlock is None:
            raise in_use(name)
        return unlock


class _Lease(RowLease):
    def __init__(self, database: Database, name: str, unlock: Callable[[], None], *, flushes: bool) -> None:
        super().__init__(name)
        self._database, self._unlock_file, self._flushes = database, unlock, flushes
        self._row: tuple[int, Summary] | None = None
        """The session's key and summary, as last committed."""

    def _commit(self, id: str, position: int, commit: Commit, *, durable: bool) -> None:
        entries, bodies, blobs, notes = commit

        def append(connection: Connection) -> tuple[int, Summary]:
            key, summary = self._advance(connection, id, position, entries)
            for place, body in enumerate(bodies, position):
                connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (key, place, crc32(body), body))
            for name, data in blobs.items():
                connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (key, name, data))
            for note, text in notes.items():
                _put_note(connection, key, note, text)
            return key, summary

        self._row = self._database.write(append, durable=durable and self._flushes)

    def _unlock(self) -> None:
        self._unlock_file()

    def _advance(self, connection: Connection, id: str, position: int, entries: Sequence[Entry]) -> tuple[int, Summary]:
        """Bring the session's row up to date, if it is where the writer believes it to be."""
        row, now, count = self._row, time.time(), position + len(entries)
        if not row and (found := connection.execute(_FIND, [self._name]).fetchone()):
            row = found[0], Summary._make(found[3:])
        summary = (row[1] if row else Summary(now, now)).after(entries, now)
        if not row and position == 0:
            if owner_in(self._name):
                upgrade(connection)
            return connection.execute(_BEGIN, (self._name, id, count, *summary)).lastrowid or 0, summary
        if not row or not connection.execute(_ADVANCE, (count, *summary, row[0], id, position)).rowcount:
            raise self._stale()
        return row[0], summary


def _put_note(connection: Connection, key: int, name: bytes, body: bytes | None) -> None:
    if body is None:
        connection.execute("DELETE FROM notes WHERE session = ? AND name = ?", (key, name))
    else:
        connection.execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", (key, name, crc32(body), body))


def _load(path: Path, name: str, start: int, connection: Connection) -> Stored | None:
    row = connection.execute(_FIND, [name]).fetchone()
    if row is None:
        return None
    key, id, count = row[:3]

    def find_blob(wanted: str) -> bytes | None:
        found = connection.execute("SELECT data FROM blobs WHERE session = ? AND digest = ?", (key, wanted)).fetchone()
        return found[0] if found else None

    query = "SELECT checksum, body FROM entries WHERE session = ? AND position >= ? ORDER BY position"
    rows = connection.execute(query, (key, start)).fetchall()
    notes = connection.execute("SELECT checksum, body, name FROM notes WHERE session = ?", [key]).fetchall()
    return restore(id, count - start, rows, notes, find_blob, partial(DamagedSession, path, name))


def _delete(name: str, connection: Connection) -> bool:
    with_members = (
        "sessions WHERE name = :name OR (name > :name || char(31) AND name < :name || char(32))"  # see CHILD_MARK
    )
    for table in ("entries", "blobs", "notes"):
        connection.execute(f"DELETE FROM {table} WHERE session IN (SELECT key FROM {with_members})", {"name": name})
    return connection.execute(f"DELETE FROM {with_members}", {"name": name}).rowcount > 0
