"""The tables, and the two functions that change them.

Taking a lease and committing are one statement each, so the server never holds a lock while it waits for a client.
"""

from __future__ import annotations

from typing import Any

from psycopg import Connection

FORMAT_VERSION = 2
"""Format 2 has the tables of format 1, and its keys may hold owners."""
UPGRADE = f"UPDATE ferrule_format SET version = {FORMAT_VERSION} WHERE version < {FORMAT_VERSION};"
"""Comes before an owner is stored. A release that knows none would list everybody's sessions."""
RESERVED_SECONDS = 300
"""How long after its last write a job whose worker has died keeps its session for its next attempt."""

_TABLES = """
CREATE TABLE ferrule_format (version integer NOT NULL);
CREATE TABLE ferrule_sessions (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text COLLATE "C" NOT NULL UNIQUE, id text NOT NULL,
    entries integer NOT NULL, created float8, updated float8, title text, model text, messages integer,
    finished boolean, input_tokens bigint, output_tokens bigint, cached_tokens bigint, requests bigint);
CREATE TABLE ferrule_entries (
    session bigint REFERENCES ferrule_sessions ON DELETE CASCADE, place integer,
    checksum bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (session, place));
CREATE TABLE ferrule_notes (
    session bigint REFERENCES ferrule_sessions ON DELETE CASCADE, digest bytea, name bytea NOT NULL,
    checksum bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (session, digest));
CREATE TABLE ferrule_blobs (
    session bigint REFERENCES ferrule_sessions ON DELETE CASCADE, digest text, needed_before integer NOT NULL,
    data bytea NOT NULL, PRIMARY KEY (session, digest));
CREATE TABLE ferrule_leases (
    name text COLLATE "C" PRIMARY KEY, token bigint NOT NULL, process bigint NOT NULL, holder text, attempt bigint,
    writes bigint NOT NULL DEFAULT 0, touched timestamptz NOT NULL DEFAULT now());
CREATE TABLE ferrule_fences (name text COLLATE "C", holder text, attempt bigint NOT NULL, PRIMARY KEY (name, holder));
"""

# A process holds an advisory lock on its number, so whoever can get that lock knows that the process has gone.
_TAKE = """
CREATE FUNCTION ferrule_take(
    _name text, _token bigint, _process bigint, _holder text, _attempt bigint, _reserved float8
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _lead text := split_part(_name, chr(31), 1);
    held ferrule_leases;
BEGIN
    PERFORM pg_advisory_xact_lock(1718776428, hashtext(_lead));
    IF EXISTS (SELECT FROM ferrule_fences WHERE name = _lead AND holder = _holder AND attempt > _attempt) THEN
        RETURN 'lost';
    END IF;
    IF _name <> _lead AND EXISTS (
        SELECT FROM ferrule_leases
        WHERE name = _lead AND (process, holder, attempt) IS DISTINCT FROM (_process, _holder, _attempt)
    ) THEN
        RETURN 'lost';
    END IF;
    SELECT * INTO held FROM ferrule_leases WHERE name = _name FOR UPDATE;
    IF held.token = _token THEN
        RETURN 'taken';
    ELSIF FOUND AND NOT coalesce(held.holder = _holder AND held.attempt < _attempt, false) THEN
        IF NOT pg_try_advisory_xact_lock_shared(held.process) THEN
            RETURN 'busy';
        ELSIF held.holder IS NOT NULL AND held.holder IS DISTINCT FROM _holder THEN
            IF held.touched > now() - make_interval(secs => _reserved) THEN
                RETURN 'reserved';
            END IF;
            -- The conversation goes on without that job, so none of its attempts may come back.
            UPDATE ferrule_fences SET attempt = 9223372036854775807 WHERE name = _lead AND holder = held.holder;
        END IF;
    END IF;
    DELETE FROM ferrule_leases WHERE name = _name OR (name > _name || chr(31) AND name < _name || chr(32));
    INSERT INTO ferrule_leases VALUES (_name, _token, _process, _holder, _attempt);
    IF _holder IS NOT NULL THEN
        INSERT INTO ferrule_fences VALUES (_lead, _holder, _attempt)
        ON CONFLICT (name, holder) DO UPDATE SET attempt = excluded.attempt;
    END IF;
    RETURN 'taken';
END $$;
"""

# A write replaces whatever stands at its place and after it, which can only be the same lease's unconfirmed write.
# So it can be sent again. Writes are numbered, so that one which was held up on its way cannot undo a later one.
_WRITE = """
CREATE FUNCTION ferrule_write(
    _name text, _token bigint, _write bigint, _id text, _place integer,
    _checksums bigint[], _bodies bytea[], _digests text[], _blobs bytea[],
    _notes bytea[], _note_checksums bigint[], _note_bodies bytea[],
    _created float8, _updated float8, _title text, _model text, _messages integer, _finished boolean,
    _input bigint, _output bigint, _cached bigint, _requests bigint
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    _count integer := _place + cardinality(_bodies);
    _key bigint;
    _process bigint;
BEGIN
    UPDATE ferrule_leases SET writes = _write, touched = now()
    WHERE name = _name AND token = _token AND writes <= _write RETURNING process INTO _process;
    IF NOT FOUND THEN
        RETURN 'lost';
    END IF;
    INSERT INTO ferrule_sessions VALUES (
        DEFAULT, _name, _id, _count, _created, _updated, _title, _model, _messages, _finished,
        _input, _output, _cached, _requests)
    ON CONFLICT (name) DO UPDATE SET
        entries = _count, updated = _updated, title = _title, model = _model, messages = _messages,
        finished = _finished, input_tokens = _input, output_tokens = _output, cached_tokens = _cached,
        requests = _requests
    RETURNING key INTO _key;
    DELETE FROM ferrule_entries WHERE session = _key AND place >= _place;
    INSERT INTO ferrule_entries
    SELECT _key, _place + number - 1, checksum, body
    FROM unnest(_checksums, _bodies) WITH ORDINALITY AS given (checksum, body, number);
    IF cardinality(_digests) > 0 THEN
        INSERT INTO ferrule_blobs
        SELECT _key, digest, _count, data FROM unnest(_digests, _blobs) AS given (digest, data)
        ON CONFLICT (session, digest) DO UPDATE SET needed_before = _count;
    END IF;
    IF cardinality(_notes) > 0 THEN
        DELETE FROM ferrule_notes WHERE session = _key AND name = ANY (_notes);
        INSERT INTO ferrule_notes
        SELECT _key, sha256(name), name, checksum, body
        FROM unnest(_notes, _note_checksums, _note_bodies) AS given (name, checksum, body) WHERE body IS NOT NULL;
    END IF;
    RETURN CASE WHEN pg_try_advisory_xact_lock_shared(_process) THEN 'written, but absent' ELSE 'written' END;
END $$;
"""

_CREATE = f"""
DO $create$ BEGIN
    PERFORM pg_advisory_xact_lock(1718776429, 0);
    IF NOT EXISTS (SELECT FROM pg_tables WHERE tablename = 'ferrule_format' AND schemaname = current_schema) THEN
        {_TABLES} {_TAKE} {_WRITE}
        INSERT INTO ferrule_format VALUES ({FORMAT_VERSION});
    END IF;
END $create$
"""


def stored_version(connection: Connection[Any]) -> int | None:
    """None if there is no store yet."""
    [(exists,)] = connection.execute("SELECT to_regclass('ferrule_format') IS NOT NULL")
    if not exists:
        return None
    [(version,)] = connection.execute("SELECT coalesce(max(version), 0) FROM ferrule_format")
    return int(version)


def create(connection: Connection[Any]) -> None:
    """Many may try at once."""
    connection.execute(_CREATE)
