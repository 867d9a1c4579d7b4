"""Jobs and their events in PostgreSQL, beside the sessions. Every method blocks.

A job goes in turns: an approval ends one, and the answer begins the next. Each attempt at a turn gets a higher
`fence` than the last, and only the holder of the highest can add events. A write is one statement, so a process
that freezes holds no lock.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import psycopg

from ferrule.errors import StoreError
from ferrule.sessions import PostgresStore

State = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]

VERSION = 1
KEPT_HOURS = 24
_LIVE = "state IN ('queued', 'running', 'waiting')"
_COLUMNS = "id, holder, session, state, turn, fence, first_batch, request, now() - updated > interval '1 minute'"
_SCHEMA = f"""
SELECT pg_advisory_xact_lock(hashtext('ferrule_jobs'));
CREATE TABLE IF NOT EXISTS ferrule_jobs_format AS SELECT {VERSION} AS version,
    '@' || left(gen_random_uuid()::text, 8) AS tag;
CREATE TABLE IF NOT EXISTS ferrule_jobs (
    id text PRIMARY KEY, session text NOT NULL, request bytea NOT NULL, state text NOT NULL DEFAULT 'queued',
    holder text NOT NULL DEFAULT gen_random_uuid(),
    turn integer NOT NULL DEFAULT 1, attempt integer NOT NULL DEFAULT 0, fence integer NOT NULL DEFAULT 0,
    batches integer NOT NULL DEFAULT 0, first_batch integer NOT NULL DEFAULT 0,
    first_message integer, turn_message integer, updated timestamptz NOT NULL DEFAULT now());
CREATE UNIQUE INDEX IF NOT EXISTS ferrule_jobs_live ON ferrule_jobs (session) WHERE {_LIVE};
CREATE INDEX IF NOT EXISTS ferrule_jobs_ended ON ferrule_jobs (updated) WHERE NOT {_LIVE};
CREATE TABLE IF NOT EXISTS ferrule_job_events (
    job text REFERENCES ferrule_jobs ON DELETE CASCADE, number integer, body bytea NOT NULL, PRIMARY KEY (job, number));
"""


class Row(NamedTuple):
    id: str
    holder: str
    """Its name on the session's lease. Unlike an id, it never comes back after a sweep."""
    session: str
    state: State
    turn: int
    fence: int
    first_batch: int
    """How many batches of events came before this turn."""
    request: bytes
    is_old: bool


class Ledger:
    def __init__(self, store: PostgresStore) -> None:
        self._store = store
        self.tag = ""
        """It ends the store's task queues and workflow ids, so that stores can share a namespace."""

    def prepare(self) -> None:
        if self._query("SELECT to_regclass('ferrule_jobs_format')") == [(None,)]:
            self._query(_SCHEMA)
        [(version, self.tag)] = self._query("SELECT version, tag FROM ferrule_jobs_format")
        if version > VERSION:
            raise StoreError("The store's jobs were written by a newer ferrule. Upgrade this one.")

    def add(self, id: str, session: str, request: bytes) -> Row | None:
        """None if the id is taken, or the session has a job that has not ended."""
        insert = "INSERT INTO ferrule_jobs (id, session, request) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
        return self._row(f"{insert} RETURNING {_COLUMNS}", id, session, request)

    def get(self, id: str) -> Row | None:
        return self._row(f"SELECT {_COLUMNS} FROM ferrule_jobs WHERE id = %s", id)

    def live_on(self, session: str) -> Row | None:
        return self._row(f"SELECT {_COLUMNS} FROM ferrule_jobs WHERE session = %s AND {_LIVE}", session)

    def next_turn(self, row: Row, request: bytes) -> Row | None:
        """None if someone else was first. An empty batch tells the job's followers."""
        return self._row(
            "WITH job AS (UPDATE ferrule_jobs SET state = 'queued', turn = turn + 1, attempt = 0, "
            "batches = batches + 1, first_batch = batches + 1, turn_message = NULL, request = %s, updated = now() "
            "WHERE id = %s AND turn = %s RETURNING *), "
            f"told AS (INSERT INTO ferrule_job_events SELECT id, batches, '[]' FROM job) SELECT {_COLUMNS} FROM job",
            *(request, row.id, row.turn),
        )

    def claim(self, id: str, turn: int, attempt: int) -> Row | None:
        """None if the turn is over, or a later attempt has come."""
        return self._row(
            "UPDATE ferrule_jobs SET state = 'running', attempt = %s, fence = fence + 1 "
            f"WHERE id = %s AND turn = %s AND attempt <= %s AND state IN ('queued', 'running') RETURNING {_COLUMNS}",
            *(attempt, id, turn, attempt),
        )

    def seize(self, row: Row) -> Row | None:
        """Shut every worker out of this turn, in order to end it. None if it has ended."""
        return self._row(
            "UPDATE ferrule_jobs SET attempt = 2147483647, fence = fence + 1 "
            f"WHERE id = %s AND turn = %s AND {_LIVE} RETURNING {_COLUMNS}",
            *(row.id, row.turn),
        )

    def mark(self, row: Row, messages: int) -> tuple[int, int] | None:
        """The session's length when the job began, and when this turn did. The first attempt to say so counts."""
        found = self._query(
            "UPDATE ferrule_jobs SET first_message = coalesce(first_message, %s), "
            "turn_message = coalesce(turn_message, %s) WHERE id = %s AND fence = %s "
            "RETURNING first_message, turn_message",
            *(messages, messages, row.id, row.fence),
        )
        return found[0] if found else None

    def publish(self, row: Row, body: bytes, state: State) -> bool:
        """Add a batch of events. False if the row's fence is no longer the highest."""
        return bool(
            self._query(
                "WITH job AS (UPDATE ferrule_jobs SET batches = batches + 1, state = %s, "
                "updated = CASE WHEN %s = 'running' THEN updated ELSE now() END "
                "WHERE id = %s AND fence = %s AND turn = %s RETURNING id, batches) "
                "INSERT INTO ferrule_job_events SELECT id, batches, %s FROM job RETURNING number",
                *(state, state, row.id, row.fence, row.turn, body),
            )
        )

    def batches(self, after: Sequence[tuple[str, int]]) -> Mapping[int, list[bytes]]:
        """For each pair of a job and a count already read, by its place: some of the batches that follow."""
        found: dict[int, list[bytes]] = {}
        for place, body in self._query(
            "SELECT place - 1, body FROM unnest(%s::text[], %s::integer[]) WITH ORDINALITY AS wanted (id, seen, place),"
            " LATERAL (SELECT number, body FROM ferrule_job_events WHERE job = id AND number > seen "
            "ORDER BY number LIMIT 32) AS found ORDER BY place, number",
            *([id for id, _ in after], [seen for _, seen in after]),
        ):
            found.setdefault(place, []).append(body)
        return found

    def sweep(self) -> int:
        """Delete some jobs that ended long ago, with their events. Their sessions stay."""
        return len(
            self._query(
                f"DELETE FROM ferrule_jobs WHERE id IN (SELECT id FROM ferrule_jobs WHERE NOT {_LIVE} "
                "AND updated < now() - make_interval(hours => %s) LIMIT 500 FOR UPDATE SKIP LOCKED) RETURNING 1",
                KEPT_HOURS,
            )
        )

    def _row(self, sql: str, *values: object) -> Row | None:
        found = self._query(sql, *values)
        return Row(*found[0]) if found else None

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._store.connection() as connection:
            try:  # bound here, the values travel with the statement in one message
                return psycopg.ClientCursor(connection).execute(sql, values).fetchall()
            except psycopg.Error as error:
                raise self._store.server.explain(error) from error


def is_outage(error: Exception) -> bool:
    """Whether the database could not be reached, as opposed to refusing what it was given."""
    cause = (error.__cause__ or error.__context__) if isinstance(error, StoreError) else error
    return isinstance(cause, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout)
