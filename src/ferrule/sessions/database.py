"""One SQLite file: making it, knowing it for ours, taking turns at it, and saying what is wrong with it."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from ferrule.errors import StoreError

T = TypeVar("T")

FORMAT_VERSION = 2
"""Format 2 has the tables of format 1, and its keys may hold owners."""
APPLICATION_ID = int.from_bytes(b"frrl")
BUSY_SECONDS = 30

_SCHEMA = (
    """CREATE TABLE sessions (
        key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, id TEXT NOT NULL, entries INTEGER NOT NULL,
        created REAL, updated REAL, title TEXT, model TEXT, messages INTEGER, finished INTEGER,
        input_tokens INTEGER, output_tokens INTEGER, cached_tokens INTEGER, requests INTEGER)""",
    """CREATE TABLE entries (
        session INTEGER, position INTEGER, checksum INTEGER NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (session, position)) WITHOUT ROWID""",
    """CREATE TABLE notes (
        session INTEGER, name BLOB, checksum INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (session, name))""",
    "CREATE TABLE blobs (session INTEGER, digest TEXT, data BLOB NOT NULL, PRIMARY KEY (session, digest))",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_ELSEWHERE = "keep sessions elsewhere (FERRULE_HOME)"


class Database:
    def __init__(self, path: Path) -> None:
        self.path, self._log = path, Path(f"{path}-wal")
        self._connection: sqlite3.Connection | None = None
        self._is_durable = False
        self.turn = threading.Lock()
        with _registry:
            _databases.add(self)

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run it on one snapshot. None if there is no store yet, and then none is made."""
        with self.turn:
            try:
                if not self._connection and self._is_read_only():
                    with closing(self._connect("ro" if self._log.exists() else "ro&immutable=1")) as guest:
                        return _transact(guest, "BEGIN", work) if self._is_set_up(guest) else None
                connection = self._connection or self._open(create=False)
                return _transact(connection, "BEGIN", work) if connection else None
            except (sqlite3.Error, OSError, ValueError, TypeError, LookupError, OverflowError) as error:
                raise self.explain(error) from error

    def write(self, work: Callable[[sqlite3.Connection], T], *, durable: bool) -> T:
        with self.turn:
            try:
                connection = self._connection or self._open(create=True)
                assert connection
                if durable != self._is_durable:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._is_durable = durable
                return _transact(connection, "BEGIN IMMEDIATE", work)
            except (sqlite3.Error, OSError, OverflowError) as error:
                raise self.explain(error) from error

    def create(self) -> None:
        if not self._connection:
            self.write(lambda _: None, durable=False)

    def empty_log(self) -> None:
        """The write-ahead log keeps old copies of pages. If someone is in the way, the last to close removes it."""
        with self.turn, suppress(sqlite3.Error):
            if connection := self._connection:
                connection.execute("PRAGMA busy_timeout = 1000")
                try:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                finally:
                    connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def close(self) -> None:
        with self.turn:
            self.disconnect()

    def explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").partition("_")[0]
        reason = getattr(error, "strerror", None) or error
        if code in ("FULL", "IOERR") or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = f"cannot be written ({reason}). Is the disk full? Free some space, and try again"
        elif code in ("BUSY", "LOCKED", "PROTOCOL"):
            problem = "is kept locked by another program. Close that program, and try again"
        elif code in ("READONLY", "CANTOPEN", "PERM") or isinstance(error, OSError):
            problem = f"cannot be used ({reason}). Make it and its folder writable, or {_ELSEWHERE}"
        elif code == "TOOBIG":
            problem = "cannot hold a message or a file of 1 GB or more. Pass its path instead"
        else:
            problem = f"is damaged ({reason}). Restore it from a backup, or move it away to begin a new one"
        return StoreError(f"The session store {self.path} {problem}.")

    def disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _is_read_only(self) -> bool:
        """Left to itself, SQLite would make read-only files beside it, which stay in the way once it is writable."""
        return self.path.exists() and not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK))

    def _open(self, *, create: bool) -> sqlite3.Connection | None:
        with _creation:  # closing the new file would drop the locks of another thread that had opened it meanwhile
            if not self.path.exists():
                if not create:
                    return None
                _make_private_file(self.path)
        if self._is_read_only():
            raise PermissionError("it is read-only")
        if self._log.exists():  # on closing, a writer would fold that log into a file that is not ours
            with closing(self._connect("ro")) as probe:
                self._is_set_up(probe)
        connection = self._connect("rw")
        try:
            is_set_up = self._is_set_up(connection)
            if is_set_up or create:
                for setting in ("synchronous = NORMAL", "secure_delete = ON", "fullfsync = ON"):
                    connection.execute(f"PRAGMA {setting}")
                if not is_set_up:
                    self._set_up(connection)
                self._connection, self._is_durable = connection, False
        finally:
            if not self._connection:
                connection.close()
        return self._connection

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?mode={mode}"
        return sqlite3.connect(address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _is_set_up(self, connection: sqlite3.Connection) -> bool:
        """False for an empty file. Raises for one that is not ours to touch."""
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        [(application, version, tables)] = connection.execute(query)
        if not (application or version or tables):
            return False
        if application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Move it away, or {_ELSEWHERE}.")
        if version > FORMAT_VERSION:
            raise StoreError(f"The session store {self.path} was written by a newer ferrule. Upgrade ferrule.")
        return True

    def _set_up(self, connection: sqlite3.Connection) -> None:
        def add_tables(connection: sqlite3.Connection) -> None:
            for statement in () if self._is_set_up(connection) else _SCHEMA:
                connection.execute(statement)

        self.path.chmod(0o600)  # it may have been there, empty. SQLite gives its other files the same mode.
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
                break
            except sqlite3.OperationalError as error:  # this one statement does not wait for its turn
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        _transact(connection, "BEGIN IMMEDIATE", add_tables)


def upgrade(connection: sqlite3.Connection) -> None:
    """For the transaction that stores an owner. A release that knows none would list everybody's sessions."""
    [(version,)] = connection.execute("PRAGMA user_version")
    if version < FORMAT_VERSION:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _transact(connection: sqlite3.Connection, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
    try:
        connection.execute(begin)
        result = work(connection)
        connection.execute("COMMIT")  # unlike commit(), this is prepared once
    except BaseException:
        connection.rollback()
        raise
    return result


def _make_private_file(path: Path) -> None:
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_paused: list[Database] = []
_registry, _creation = threading.Lock(), threading.Lock()


def _before_fork() -> None:
    """SQLite counts its locks in memory. A child that inherited a connection would believe in locks that it lacks."""
    _registry.acquire()
    for database in list(_databases):
        database.turn.acquire()
        _paused.append(database)
        database.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().turn.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
