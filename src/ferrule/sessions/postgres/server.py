"""The way to one database: a few shared connections, patience while it restarts, and what is wrong in words.

psycopg's own pool connects in the background, so a wrong password would be a timeout with no reason.
"""

from __future__ import annotations

import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from ferrule.errors import StoreError
from ferrule.sessions.postgres import schema
from ferrule.sessions.postgres.address import read_url
from ferrule.support.redaction import redact

T = TypeVar("T")
Connection = psycopg.Connection[Any]

_SETTINGS = (
    "SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '5s';"
    "SET lock_timeout = '30s'; SET extra_float_digits = 3;"
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4"
)
_TURN_SECONDS = 120


def new_number() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


class Server:
    def __init__(self, url: str, connections: int, patience: float) -> None:
        self._arguments, self.place = read_url(url)
        self._size, self._patience = connections, patience
        self._was_reached = self._is_set_up = False
        self._open: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._reset()
        _servers.add(self)

    def _reset(self) -> None:
        self.process = new_number()
        self.unreleased: list[tuple[str, int]] = []
        """The name and token of each lease that ended while the database was away."""
        self._idle: list[Connection] = []
        self._presence: Connection | None = None
        self._turns, self._presence_turn = threading.Semaphore(self._size), threading.Lock()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with self._lend(time.monotonic() + self._patience) as connection:
            try:
                self._set_up(connection, create=True)
            except psycopg.Error as error:
                raise self.explain(error) from None
            yield connection

    def run(self, work: Callable[[Connection], T], *, create: bool = True) -> T | None:
        """`work` is repeated if the connection breaks. None if there is no store yet and none is to be made."""
        deadline = time.monotonic() + self._patience
        while True:
            with self._lend(deadline) as connection:
                try:
                    return work(connection) if self._set_up(connection, create=create) else None
                except psycopg.Error as error:
                    if not connection.broken or time.monotonic() > deadline:
                        raise self.explain(error) from None
            _pause()

    def be_present(self, *, is_doubted: bool = False) -> None:
        """Hold the lock by which others know that this process lives. One connection does that for all its leases."""
        deadline = time.monotonic() + self._patience
        with self._presence_turn:
            while not (self._presence and _is_alive(self._presence, asks=is_doubted)):
                connection = self._connect(deadline)
                try:
                    connection.execute("SELECT set_config(name, '0', false) FROM pg_settings WHERE name = %s", [_IDLE])
                    connection.execute("SELECT pg_advisory_lock(%s)", [self.process])
                except psycopg.Error as error:
                    connection.close()
                    if time.monotonic() > deadline:
                        raise self.explain(error) from None
                    _pause()
                else:
                    self._presence = connection

    def close(self) -> None:
        with self._presence_turn:
            if presence := self._presence:
                self._presence = None
                presence.close()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def leave_to_parent(self) -> None:
        """After a fork. A child that kept the sockets would keep a dead parent's leases alive."""
        for connection in list(self._open):
            with suppress(psycopg.Error), open(os.devnull, "rb") as nothing:  # noqa: PTH123
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
            connection.close()
        self._reset()

    @contextmanager
    def _lend(self, deadline: float) -> Iterator[Connection]:
        turns = self._turns
        if not turns.acquire(timeout=_TURN_SECONDS):
            raise StoreError(f"The session store {self.place} is too slow to answer. Check its load, and try again.")
        try:
            connection = self._reuse() or self._connect(deadline)
            try:
                yield connection
            finally:
                if connection.pgconn.transaction_status == TransactionStatus.IDLE and connection.autocommit:
                    self._idle.append(connection)
                else:
                    connection.close()
        finally:
            turns.release()

    def _reuse(self) -> Connection | None:
        with suppress(IndexError):
            while not _is_alive(connection := self._idle.pop()):
                pass
            return connection
        return None

    def _connect(self, deadline: float) -> Connection:
        """Only a database that has answered before, or says that it is busy, is waited for."""
        while True:
            connection = None
            try:
                connection = psycopg.connect(**self._arguments, autocommit=True)
                connection.execute(_SETTINGS)
            except psycopg.Error as error:
                if connection:
                    connection.close()
                is_busy = any(words in str(error) for words in _BUSY)
                if not (self._was_reached or is_busy) or time.monotonic() > deadline:
                    raise self.explain(error) from None
                _pause()
            else:
                self._was_reached, self._is_set_up = True, False  # it may have been upgraded or replaced meanwhile
                self._open.add(connection)
                return connection

    def _set_up(self, connection: Connection, *, create: bool) -> bool:
        if self._is_set_up:
            return True
        if (version := schema.stored_version(connection)) is None:
            if not create:
                return False
            schema.create(connection)
            [(version,)] = connection.execute("SELECT max(version) FROM ferrule_format")
        if version > schema.FORMAT_VERSION:
            raise StoreError(f"The session store {self.place} was written by a newer ferrule. Upgrade ferrule.")
        self._is_set_up = True
        return True

    def explain(self, error: psycopg.Error) -> StoreError:
        reason = redact((error.diag.message_primary or str(error)).strip().partition("\n")[0]).rstrip(".")
        state = error.sqlstate or ""
        if state in ("42501", "3F000", "25006"):
            remedy = "Use a primary server, and a user who may create and change tables in its schema"
        elif state == "53100":
            remedy = "Free some space on its disk, and try again"
        elif state == "55P03":
            remedy = "Another program keeps its tables locked. End that program's transaction, and try again"
        elif state in ("42P01", "42703", "42883", "42P07"):
            remedy = "Its tables are not as ferrule made them. Restore it from a backup, or use another database"
        elif state == "22P05":
            remedy = "Use a database whose encoding is UTF8"
        else:
            remedy = "Check that PostgreSQL is running, and the setting store (FERRULE_STORE)"
        return StoreError(f"The session store {self.place} cannot be used ({reason}). {remedy}.")


_IDLE = "idle_session_timeout"
_BUSY = ("too many clients", "connection slots", "system is starting up")  # a refusal to connect carries no code


def _is_alive(connection: Connection, *, asks: bool = False) -> bool:
    """Unless it asks, this costs no round trip: a server that hung up has left its last words, and then the end."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
        if asks:
            connection.execute("SELECT")
    except psycopg.Error:
        connection.close()
    return not connection.closed


def _pause() -> None:
    time.sleep(random.uniform(0.05, 0.25))


_servers: weakref.WeakSet[Server] = weakref.WeakSet()


def _leave_connections_to_parent() -> None:
    for server in _servers:
        server.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_to_parent)
