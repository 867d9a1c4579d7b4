"""One workspace's store: a SQLite file in ferrule's home, in which each content stands once.

Every use is one transaction, so a kill leaves the store as it was, and processes take turns.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import StoreError
from ferrule.support.home import home
from ferrule.support.places import KeyFiles
from ferrule.undo.versions import Change, Version, as_stored, from_stored

FORMAT_VERSION = 1
MAX_TURNS, MAX_DAYS, MAX_STORES = 100, 30, 200
MAX_STORE_BYTES, MAX_BYTES_OF_ALL = 2 * 10**9, 10 * 10**9
_BUSY_SECONDS = 120
_SCHEMA = (
    "CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
    # The workspace as it was last seen.
    "CREATE TABLE roots (path BLOB PRIMARY KEY)",
    "CREATE TABLE folders (path BLOB PRIMARY KEY, fingerprint BLOB) WITHOUT ROWID",
    """CREATE TABLE entries (
        folder BLOB, name BLOB, stamp TEXT, size INTEGER, is_left_out INTEGER, version TEXT NOT NULL,
        PRIMARY KEY (folder, name)) WITHOUT ROWID""",
    "CREATE INDEX left_out ON entries (is_left_out) WHERE is_left_out",
    # What each turn did to it.
    """CREATE TABLE turns (
        number INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT, session TEXT, title TEXT, began REAL, touched REAL,
        is_undone INTEGER DEFAULT 0, is_under_way INTEGER DEFAULT 0, has_failed INTEGER DEFAULT 0)""",
    """CREATE TABLE changes (
        turn INTEGER REFERENCES turns ON DELETE CASCADE, path BLOB, before TEXT, after TEXT,
        is_doubtful INTEGER, is_undone INTEGER, PRIMARY KEY (turn, path)) WITHOUT ROWID""",
    """CREATE TABLE repositories (
        turn INTEGER REFERENCES turns ON DELETE CASCADE, path BLOB, state TEXT, PRIMARY KEY (turn, path))""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class StoredTurn(NamedTuple):
    number: int
    label: str
    """Tells the session and the prompt, so that a resumed run finds its turn again."""
    session: str
    title: str
    began: float
    touched: float
    """When it last changed a file, or was undone or redone."""
    is_undone: bool
    is_under_way: bool
    """Whether an undo or a redo of it has begun and not ended."""
    has_failed: bool
    """Whether the last one could not write a file, as on a full disk."""


def file_for(workspace: Path) -> Path:
    return home() / "undo" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:24] / "store.db"


@contextmanager
def opened(workspace: Path, code_paths: Sequence[Path] = ()) -> Iterator[Store]:
    """`workspace` is a real path. The store is made if there is none. Settings among `code_paths` count as keys."""
    file = file_for(workspace)
    try:
        for folder in (home(), file.parent.parent, file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None)) as database:
            database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
            if not file.stat().st_size:
                file.chmod(0o600)
                database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("BEGIN IMMEDIATE")
            [(version,)] = database.execute("PRAGMA user_version")
            if version > FORMAT_VERSION:
                raise StoreError(f"The undo store {file} was written by a newer ferrule. Upgrade ferrule.")
            for statement in () if version else _SCHEMA:
                database.execute(statement)
            yield Store(workspace, file, database, KeyFiles(workspace, code_paths))
            database.execute("COMMIT")
    except (sqlite3.Error, zlib.error, OSError) as error:
        is_damaged = isinstance(error, zlib.error) or type(error) is sqlite3.DatabaseError
        remedy = "Delete its folder" if is_damaged else "Free some disk space, or check its permissions"
        reason = getattr(error, "strerror", None) or error
        raise StoreError(f"The undo store {file} cannot be used ({reason}). {remedy}.") from None


class Store:
    def __init__(self, workspace: Path, file: Path, database: sqlite3.Connection, keys: KeyFiles) -> None:
        self.workspace, self.root, self.file, self.database = workspace, os.fsencode(workspace), file, database
        self.keys = keys

    def commit(self) -> None:
        """Keep what was done so far, whatever comes next."""
        self.database.execute("COMMIT")
        self.database.execute("BEGIN IMMEDIATE")

    def keep(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        if not self.database.execute("SELECT 1 FROM contents WHERE digest = ?", (digest,)).fetchone():
            is_packed = len(data) > 100_000 and len(zlib.compress(data[:20_000], 1)) > 19_000
            packed = zlib.compress(data, 0 if is_packed else 1)
            self.database.execute("INSERT INTO contents VALUES (?, ?)", (digest, packed))
        return digest

    def content_of(self, version: Version) -> bytes:
        [(data,)] = self.database.execute("SELECT data FROM contents WHERE digest = ?", (version.content,))
        return zlib.decompress(data)

    def turns(self) -> list[StoredTurn]:
        """The latest first."""
        return [StoredTurn(*row) for row in self.database.execute("SELECT * FROM turns ORDER BY number DESC")]

    def turn_for(self, label: str, session: str, title: str) -> int:
        """Its number. A run that goes on after its turn was undone begins another."""
        query = "SELECT max(number) FROM turns WHERE label = ? AND NOT is_undone"
        if number := self.database.execute(query, (label,)).fetchone()[0]:
            if self._size() > MAX_STORE_BYTES:
                self._make_room(number)
            return int(number)
        query, now = "INSERT INTO turns (label, session, title, began, touched) VALUES (?, ?, ?, ?, ?)", time.time()
        number = self.database.execute(query, (label, session, title, now, now)).lastrowid or 0
        self._make_room(number)
        _remove_old_stores(self.file)
        return number

    def last_part_of(self, turn: int) -> int:
        """The number under which the turn goes on, or 0 if it was undone."""
        query = (
            "SELECT max(number) FROM turns WHERE label = (SELECT label FROM turns WHERE number = ?) AND NOT is_undone"
        )
        return int(self.database.execute(query, (turn,)).fetchone()[0] or 0)

    def add_part(self, turn: int) -> int:
        query = """INSERT INTO turns (label, session, title, began, touched)
            SELECT label, session, title, :now, :now FROM turns WHERE number = :turn"""
        return self.database.execute(query, {"now": time.time(), "turn": turn}).lastrowid or 0

    def update_turn(self, number: int, **values: bool) -> None:
        settings = "".join(f", {name} = :{name}" for name in values)
        query = f"UPDATE turns SET touched = :now{settings} WHERE number = :number"
        self.database.execute(query, values | {"now": time.time(), "number": number})

    def changes(self, turn: int) -> list[Change]:
        """Sorted by path, so a folder comes before what it holds."""
        rows = self.database.execute("SELECT * FROM changes WHERE turn = ? ORDER BY path", (turn,))
        return [_change(*row[1:]) for row in rows]

    def change(self, turn: int, path: bytes) -> Change | None:
        row = self.database.execute("SELECT * FROM changes WHERE turn = ? AND path = ?", (turn, path)).fetchone()
        return _change(*row[1:]) if row else None

    def put(self, turn: int, changes: Iterable[Change]) -> None:
        rows = [(turn, path, as_stored(before), as_stored(after), *flags) for path, before, after, *flags in changes]
        self.database.executemany("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)

    def forget(self, turn: int, paths: Iterable[bytes]) -> None:
        self.database.executemany("DELETE FROM changes WHERE turn = ? AND path = ?", [(turn, one) for one in paths])

    def repository_states(self, turn: int) -> dict[bytes, str]:
        """How the turn, or its last undo or redo, left each repository."""
        return dict(self.database.execute("SELECT path, state FROM repositories WHERE turn = ?", (turn,)))

    def note_repository(self, turn: int, path: bytes, state: str) -> None:
        self.database.execute("REPLACE INTO repositories VALUES (?, ?, ?)", (turn, path, state))

    def _size(self) -> int:
        query = "SELECT (page_count - freelist_count) * page_size"
        query += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self.database.execute(query).fetchone()[0])

    def _make_room(self, current: int) -> None:
        """The turns that were touched longest ago go first."""
        run, yesterday = self.database.execute, time.time() - 86400
        run("DELETE FROM turns WHERE touched < ? AND number NOT IN (SELECT turn FROM changes)", (yesterday,))
        query = "SELECT number FROM turns WHERE number != ? AND number IN (SELECT turn FROM changes) ORDER BY touched"
        others = [number for (number,) in run(query, (current,))]
        while True:
            run(
                """DELETE FROM contents WHERE digest NOT IN (
                    SELECT json_extract(version, '$[1]') FROM (
                        SELECT version FROM entries UNION ALL SELECT before FROM changes
                        UNION ALL SELECT after FROM changes) WHERE version IS NOT NULL)"""
            )
            if not others or (len(others) < MAX_TURNS and self._size() <= MAX_STORE_BYTES):
                return
            run("DELETE FROM turns WHERE number = ?", (others.pop(0),))


def _change(path: bytes, before: str | None, after: str | None, is_doubtful: int, is_undone: int) -> Change:
    return Change(path, from_stored(before), from_stored(after), bool(is_doubtful), bool(is_undone))


def _remove_old_stores(own: Path) -> None:
    """Those of other workspaces, from the one that was used longest ago. One that may be in use stays."""
    with suppress(OSError):
        stores = sorted(((file.stat(), file) for file in own.parent.parent.glob("*/store.db")), key=_last_use)
        total = sum(status.st_size for status, _ in stores)
        for count, (status, file) in zip(range(len(stores), 0, -1), stores, strict=True):
            hours = (time.time() - status.st_mtime) / 3600
            is_crowded = total > MAX_BYTES_OF_ALL or count > MAX_STORES
            if file != own and hours > (1 if is_crowded else MAX_DAYS * 24):
                shutil.rmtree(file.parent)
                total -= status.st_size


def _last_use(store: tuple[os.stat_result, Path]) -> float:
    return store[0].st_mtime
