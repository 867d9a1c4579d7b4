"""The right to write one session, as a row that every write checks."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, LiteralString
from zlib import crc32

from psycopg import ClientCursor, sql

from ferrule.errors import StoreError
from ferrule.sessions.keys import CHILD_MARK, name_in, owner_in
from ferrule.sessions.postgres.schema import RESERVED_SECONDS, UPGRADE
from ferrule.sessions.postgres.server import Connection, Server, new_number
from ferrule.sessions.rows import Commit, RowLease
from ferrule.sessions.store import LeaseLost, SessionInUse, in_use
from ferrule.sessions.summary import Summary

log = logging.getLogger("ferrule")

_TAKE = (
    "SELECT ferrule_take(%s, %s, %s, %s, %s, %s);"
    f"SELECT id, entries, {', '.join(Summary._fields)} FROM ferrule_sessions WHERE name = %s"
)
MAX_COMMIT_BYTES = 250_000_000
"""They travel in hexadecimal, in a message that the server limits to 1 GB."""
_RELEASE = "DELETE FROM ferrule_leases WHERE name = %s AND token = %s"
_DELETE = """
WITH lease AS (DELETE FROM ferrule_leases WHERE name = %(name)s AND token = %(token)s RETURNING name),
    fences AS (DELETE FROM ferrule_fences WHERE name IN (SELECT name FROM lease))
DELETE FROM ferrule_sessions WHERE EXISTS (SELECT FROM lease)
    AND (name = %(name)s OR (name > %(name)s || chr(31) AND name < %(name)s || chr(32)))
"""


class PostgresLease(RowLease):
    def __init__(self, server: Server, name: str, holder: str | None, attempt: int | None) -> None:
        super().__init__(name)
        self._server, self._token, self._writes = server, new_number(), 0
        server.be_present()
        self._release_leftovers()
        take = UPGRADE + _TAKE if owner_in(name) else _TAKE
        try:
            taken = self._send(take, [name, self._token, server.process, holder, attempt, RESERVED_SECONDS, name])
        except BaseException:
            server.unreleased.append((name, self._token))  # it may have been granted
            raise
        *_, (outcome,), row = taken
        if outcome == "busy":
            raise in_use(name)
        if outcome == "reserved":
            raise SessionInUse(
                f"The session {name_in(name)} is in use by a job whose worker has stopped. "
                f"Start a worker, or try again in {RESERVED_SECONDS // 60} minutes."
            )
        if outcome == "lost":
            raise self._lost()
        self._row: tuple[str, int, Summary] | None = (row[0], row[1], Summary._make(row[2:])) if row else None
        """The session's id, count of entries and summary, as last confirmed. Nobody else can change them."""

    def delete(self) -> bool:
        """This ends the lease too."""
        self._send(_DELETE, {"name": self._name, "token": self._token})
        return self._row is not None

    def _commit(self, id: str, position: int, commit: Commit, *, durable: bool) -> None:
        now = time.time()
        known_id, count, summary = self._row or (id, 0, Summary(now, now))
        if (known_id, count) != (id, position):
            raise self._stale()
        summary = summary.after(commit.entries, now)
        self._writes += 1
        [(outcome,)] = self._send(_write([self._name, self._token, self._writes, id, position], commit, summary), None)
        if outcome == "lost":
            raise self._lost()
        self._row = id, position + len(commit.bodies), summary
        if outcome != "written":  # the database has restarted, or cut the connection that shows this process alive
            try:
                self._server.be_present(is_doubted=True)
                self._release_leftovers()
            except StoreError as error:  # the commit stands
                log.debug("%s", error)

    def _unlock(self) -> None:
        try:
            self._send(_RELEASE, [self._name, self._token])
        except StoreError as error:
            self._server.unreleased.append((self._name, self._token))
            log.debug("%s", error)

    def _send(self, statement: str | sql.Composed, values: Any) -> list[Any]:
        """The first row of each result.

        Values bound on the server would travel in several messages, and a client that was paused before the last
        would keep its locks. This is one message: the server runs and commits all of it, or has not begun.
        """

        def send(connection: Connection) -> list[Any]:
            cursor = ClientCursor(connection).execute(statement, values)
            rows = [cursor.fetchone() if cursor.description else None]
            while cursor.nextset():
                rows.append(cursor.fetchone())
            return rows

        return self._server.run(send) or []

    def _release_leftovers(self) -> None:
        for lease in self._server.unreleased[:]:
            self._send(_RELEASE, lease)
            with suppress(ValueError):  # another thread did the same
                self._server.unreleased.remove(lease)

    def _lost(self) -> LeaseLost:
        lead = name_in(self._name).partition(CHILD_MARK)[0]
        return LeaseLost(f"The session {lead} has been taken over by another run, so this one stops.")


def _write(head: list[Any], commit: Commit, summary: Summary) -> sql.Composed:
    bodies, blobs, notes = commit.bodies, commit.blobs.values(), commit.notes.values()
    if sum(len(data or b"") for data in (*bodies, *blobs, *notes)) > MAX_COMMIT_BYTES:
        raise StoreError(
            f"A store in PostgreSQL takes {MAX_COMMIT_BYTES // 10**6} MB at a time. Pass a large file's path instead."
        )
    arguments = [
        *head,
        *(_checksums(bodies), _array("bytea", bodies), _array("text", commit.blobs), _array("bytea", blobs)),
        *(_array("bytea", commit.notes), _checksums(notes), _array("bytea", notes)),
        *summary,
    ]
    return sql.SQL("SELECT ferrule_write({})").format(sql.SQL(",").join(arguments))


def _checksums(bodies: Iterable[bytes | None]) -> sql.Composed:
    return _array("bigint", [crc32(body or b"") for body in bodies])


def _array(kind: LiteralString, items: Iterable[object]) -> sql.Composed:
    """A list would be quoted twice over, which is slow for a large file."""
    return sql.SQL("ARRAY[{}]::{}[]").format(sql.SQL(",").join(items), sql.SQL(kind))
