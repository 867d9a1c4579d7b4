"""The store itself: lists, reads, and views of it for one attempt of a job."""

from __future__ import annotations

import weakref
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from ferrule.errors import ConfigError
from ferrule.sessions.copies import delete_copies
from ferrule.sessions.journal import Stored
from ferrule.sessions.keys import NO_OWNER, prefix_of, range_of
from ferrule.sessions.rows import DamagedSession, RowStore, restore
from ferrule.sessions.store import SessionInfo, Store
from ferrule.sessions.summary import Summary
from ferrule.support.packages import how_to_install

if TYPE_CHECKING:
    from ferrule.sessions.postgres.lease import PostgresLease
    from ferrule.sessions.postgres.server import Connection

_LATEST = f"""
SELECT name, {", ".join(Summary._fields)} FROM ferrule_sessions WHERE {{}} AND strpos(name, chr(31)) = 0
ORDER BY updated DESC, key DESC LIMIT %s
"""
_OWNED, _UNOWNED = _LATEST.format("name > %s AND name < %s"), _LATEST.format("strpos(name, chr(30)) = 0")
_OWNERS = "SELECT DISTINCT split_part(name, chr(30), 1) FROM ferrule_sessions WHERE strpos(name, chr(30)) > 0"
# One statement sees one moment.
_LOAD = """
SELECT part.* FROM ferrule_sessions, LATERAL (
    SELECT 'session', entries, 0::bigint, ''::bytea, convert_to(id, 'UTF8')
    UNION ALL SELECT 'entry', place, checksum, body, '' FROM ferrule_entries WHERE session = key AND place >= %(start)s
    UNION ALL SELECT 'note', 0, checksum, body, name FROM ferrule_notes WHERE session = key
    UNION ALL SELECT 'blob', 0, 0, data, convert_to(digest, 'UTF8') FROM ferrule_blobs
        WHERE session = key AND needed_before > %(start)s
) AS part WHERE ferrule_sessions.name = %(name)s
"""


class PostgresStore(RowStore):
    """A `Store` in PostgreSQL, which needs the `postgres` extra. Its tables are created when a session is first used.

    Args:
        url: The database's `postgresql://` URL.
        connections: The size of the connection pool that all runs share. The store opens one more connection besides.
        patience: How many seconds to wait for a database that has become unreachable.
    """

    def __init__(self, url: str, *, connections: int = 8, patience: float = 30) -> None:
        try:
            from ferrule.sessions.postgres.server import Server
        except ImportError as error:
            remedy = how_to_install("ferrule[postgres]")
            raise ConfigError(f"A store in PostgreSQL needs its driver ({error}). {remedy}") from None
        if connections < 1:
            raise ConfigError("A store needs 1 or more connections.")
        self.server = Server(url, connections, patience)
        self.place = self.server.place
        """The URL without its password and options."""
        self.holder: str | None = None
        self.attempt: int | None = None
        self.view_of: PostgresStore | None = None
        weakref.finalize(self, self.server.close)

    def __repr__(self) -> str:
        return f"PostgresStore({self.place!r})"

    def connection(self) -> AbstractContextManager[Connection]:
        """Borrow a connection, in autocommit. The server ends a transaction that stays idle for 5 seconds."""
        return self.server.connection()

    def fenced(self, holder: str, attempt: int) -> Store:
        """The same store, for one attempt of the job `holder`. Closing it leaves this one open.

        It takes a session over from a lower attempt at once, and raises `LeaseLost` once a higher one has come.
        """
        view = copy(self)
        view.holder, view.attempt, view.view_of = ascii(holder), attempt, self.view_of or self
        return view

    def sessions(self, limit: int | None = None, *, owner: str = NO_OWNER) -> list[SessionInfo]:
        query, bounds = (_OWNED, range_of(prefix)) if (prefix := prefix_of(owner)) else (_UNOWNED, ())
        rows = self._select(query, [*bounds, None if limit is None else max(0, min(limit, 2**62))])
        return [Summary._make(row[1:]).info(row[0]) for row in rows]

    def delete(self, name: str, *, owner: str = NO_OWNER) -> bool:
        key = prefix_of(owner) + name
        if not (found := name.isprintable() and self._select("SELECT id FROM ferrule_sessions WHERE name = %s", [key])):
            return False
        lease = self.lease(key)
        try:
            delete_copies(found[0][0], key)
            return lease.delete()
        finally:
            lease.release()

    def owners(self) -> list[str]:
        return sorted(owner for (owner,) in self._select(_OWNERS, []))

    def close(self) -> None:
        if not self.view_of:
            self.server.close()

    def read(self, name: str, start: int) -> Stored | None:
        parts: dict[str, list[Any]] = {"session": [], "entry": [], "note": [], "blob": []}
        for kind, *row in self._select(_LOAD, {"name": name, "start": start}):
            parts[kind].append(row)
        if not parts["session"]:
            return None
        [(count, _, _, id)] = parts["session"]
        entries = [(checksum, body) for _, checksum, body, _ in sorted(parts["entry"])]
        notes = [(checksum, body, note) for _, checksum, body, note in parts["note"]]
        blobs = {digest.decode(): data for _, _, data, digest in parts["blob"]}
        return restore(id.decode(), count - start, entries, notes, blobs.get, partial(DamagedSession, self.place, name))

    def lease(self, name: str) -> PostgresLease:
        from ferrule.sessions.postgres.lease import PostgresLease

        return PostgresLease(self.server, name, self.holder, self.attempt)

    def _select(self, query: str, values: Any) -> list[Any]:
        def select(connection: Connection) -> list[Any]:
            return connection.execute(query, values, binary=True).fetchall()

        return self.server.run(select, create=False) or []
