"""One SQLite file for each base. Writers take turns by a lock, and readers see the last commit without waiting."""

from __future__ import annotations

import logging
import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import ConfigError, StoreError
from ferrule.support.home import home

log = logging.getLogger("ferrule")

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"frkb")
NONE_YET = "There is no knowledge base yet. Make one with: ferrule kb add NAME FOLDER"

_NAME = re.compile(r"\w[\w.-]{0,49}")
_STYLED_FILE = re.compile(r"\.(?:x?html?|pdf|docx)\Z", re.IGNORECASE)
_PASSAGES = "path, text, heading, place FROM passages JOIN files ON file = files.id"
# Paths are bytes, since a file's name need not be text. A vector belongs to a text, so it outlives a rename or an edit
# elsewhere in the file. The terms come ready made, and the `ascii` tokenizer only splits them at spaces.
_SCHEMA = f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE roots (path BLOB PRIMARY KEY);
    CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, stamp TEXT, digest BLOB, problem TEXT);
    CREATE TABLE passages (id INTEGER PRIMARY KEY, file INTEGER, key INTEGER, place TEXT, heading TEXT, text TEXT);
    CREATE INDEX passages_by_file ON passages (file);
    CREATE INDEX passages_by_key ON passages (key);
    CREATE TABLE vectors (key INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE VIRTUAL TABLE words USING fts5(title, body, tokenize=ascii);
    -- By default FTS5 merges 4 segments at a time, and so rewrites a large index over and over.
    INSERT INTO words (words, rank) VALUES ('automerge', 16), ('crisismerge', 32);
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    PRAGMA journal_mode = WAL;
"""


class Passage(NamedTuple):
    text: str
    heading: str = ""
    """Those above it, outermost first, as in `Leave > Carrying over`."""
    place: str = ""
    """A page, a line or some rows."""

    def in_context(self) -> str:
        return f"{self.heading}\n{self.text}".strip()


class Known(NamedTuple):
    """A file as it was when it was last read."""

    stamp: str
    digest: bytes
    problem: str = ""
    """Why it was not read or, if it has passages, what they lack."""


class Base:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self.commit = connection.execute, connection.commit

    def fact(self, name: str) -> str:
        return next((value for (value,) in self._run("SELECT value FROM facts WHERE name = ?", [name])), "")

    def set_fact(self, name: str, value: str) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", [name, value])

    def roots(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._run("SELECT path FROM roots ORDER BY path")]

    def add_root(self, path: str) -> None:
        self._run("INSERT OR IGNORE INTO roots VALUES (?)", [os.fsencode(path)])

    def drop_root(self, path: str) -> None:
        self._run("DELETE FROM roots WHERE path = ?", [os.fsencode(path)])

    def size(self) -> tuple[int, int]:
        """How many files can be searched, and how many passages they hold."""
        [(files, passages)] = self._run("SELECT count(DISTINCT file), count(*) FROM passages")
        return files, passages

    def files(self) -> dict[str, Known]:
        rows = self._run("SELECT path, stamp, digest, problem FROM files")
        return {os.fsdecode(path): Known(stamp, digest, problem) for path, stamp, digest, problem in rows}

    def has_passages(self, path: str) -> bool:
        query = "SELECT 1 FROM passages JOIN files ON file = files.id WHERE path = ? LIMIT 1"
        return bool(self._run(query, [os.fsencode(path)]).fetchall())

    def was_read_by_version_1(self, path: str) -> bool:
        """Whether its superscripts may be lost. A read-only base is still of that version."""
        query = "SELECT 1 FROM files, pragma_user_version WHERE path = ? AND (stamp = '' OR user_version = 1)"
        return bool(_STYLED_FILE.search(path) and self._run(query, [os.fsencode(path)]).fetchall())

    def restamp(self, path: str, stamp: str) -> None:
        self._run("UPDATE files SET stamp = ? WHERE path = ?", [stamp, os.fsencode(path)])

    def put_file(self, path: str, known: Known, passages: Iterable[Passage]) -> None:
        self.drop_file(path)
        file = self._run("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", [os.fsencode(path), *known]).lastrowid
        for passage in passages:
            key = int.from_bytes(sha256(passage.in_context().encode()).digest()[:8], signed=True)
            row = file, key, passage.place, passage.heading, passage.text
            number = self._run("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            self._put_words(number, path, passage)

    def _put_words(self, number: int | None, path: str, passage: Passage) -> None:
        from ferrule.ranking.terms import terms

        texts = f"{Path(path).stem} {passage.heading}", passage.text
        title, body = (" ".join(terms(text, common=True)) for text in texts)
        self._run("REPLACE INTO words (rowid, title, body) VALUES (?, ?, ?)", [number, title, body])

    def upgrade(self) -> None:
        """Version 1 cut words at unseen marks, and its readers lost superscripts. No file is needed for the first."""
        self._run("BEGIN IMMEDIATE")
        if self._run("PRAGMA user_version").fetchone() == (1,):  # another process may have been quicker
            for number, path, *parts in self._run(f"SELECT passages.id, {_PASSAGES}"):
                passage = Passage(*parts)
                if not (path.isascii() and passage.in_context().isascii()) or re.search("- ?\n", passage.text):
                    self._put_words(number, os.fsdecode(path), passage)
            for path in filter(_STYLED_FILE.search, self.files()):  # the next `add` reads these again
                self._run("UPDATE files SET stamp = '', digest = x'00' WHERE path = ?", [os.fsencode(path)])
            self._run("PRAGMA user_version = 2")
        self.commit()

    def drop_file(self, path: str) -> None:
        for (file,) in self._run("SELECT id FROM files WHERE path = ?", [os.fsencode(path)]).fetchall():
            self._run("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE file = ?)", [file])
            self._run("DELETE FROM passages WHERE file = ?", [file])
            self._run("DELETE FROM files WHERE id = ?", [file])

    def passage(self, number: int) -> tuple[str, Passage]:
        [(path, *parts)] = self._run(f"SELECT {_PASSAGES} WHERE passages.id = ?", [number])
        return os.fsdecode(path), Passage(*parts)

    def matches(self, terms: Iterable[str], limit: int) -> dict[int, float]:
        """The BM25 scores of the best passages that hold any of these terms or phrases."""
        query = "SELECT rowid, -bm25(words, 2, 1) AS score FROM words WHERE words MATCH ? ORDER BY score DESC LIMIT ?"
        any_term = " OR ".join(f'"{term}"' for term in dict.fromkeys(terms))
        return dict(self._run(query, [any_term, limit])) if any_term else {}

    def use_embedder(self, identity: str) -> None:
        """Two models' vectors do not compare."""
        if self.fact("embedder") != identity:
            self._run("DELETE FROM vectors")
            self.set_fact("embedder", identity)

    def lacking_vectors(self) -> dict[int, int]:
        """For each text that has no vector, its key and a passage that holds it."""
        return dict(self._run("SELECT key, id FROM passages WHERE key NOT IN (SELECT key FROM vectors)"))

    def put_vector(self, key: int, vector: bytes) -> None:
        """An empty one marks a text that the model cannot read."""
        self._run("REPLACE INTO vectors VALUES (?, ?)", [key, vector])

    def vectors(self) -> sqlite3.Cursor:
        """Rows of a passage's number and its vector."""
        return self._run("SELECT id, vector FROM passages JOIN vectors USING (key) WHERE length(vector) > 0")

    def drop_unused_vectors(self) -> None:
        self._run("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")


def names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.db") if _NAME.fullmatch(path.stem))


def fold(name: str) -> str:
    """Some systems ignore letter case in file names, so all do here."""
    return unicodedata.normalize("NFC", name.strip().lower())


@contextmanager
def reading(name: str) -> Iterator[Base]:
    """One snapshot of a base."""
    with _explained(path := _existing(name)), _opened(path) as connection:
        connection.execute("BEGIN")
        yield Base(connection)


@contextmanager
def writing(name: str, *, create: bool = False) -> Iterator[Base]:
    """An error undoes what was written since the last `commit`."""
    with _locked(path := _path(name) if create else _existing(name)):
        if create and not path.exists():
            _create(path)
        with _opened(_existing(name)) as connection, connection:
            connection.execute("PRAGMA synchronous = NORMAL")
            yield Base(connection)


def delete(name: str) -> None:
    """It is not opened, so this also clears away a damaged one."""
    with _locked(path := _existing(name)):
        _unlink(path)


def _folder() -> Path:
    return home() / "knowledge"


def _path(name: str) -> Path:
    if not _NAME.fullmatch(fold(name)):
        raise ConfigError(f"{name!r} cannot name a knowledge base. Use up to 50 letters, digits, - and _, as in notes.")
    return _folder() / f"{fold(name)}.db"


def _existing(name: str) -> Path:
    if fold(name) not in (known := names()):
        unknown = f"There is no knowledge base {name!r}. Use one of: {', '.join(known)}."
        raise ConfigError(unknown if known else NONE_YET)
    return _path(name)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=30, uri=True)) as connection:
        [(application, version)] = connection.execute("SELECT * FROM pragma_application_id, pragma_user_version")
        if application != APPLICATION_ID:
            raise StoreError(f"{path} is not a knowledge base. Move it away.")
        if version > FORMAT_VERSION:
            raise StoreError(f"The knowledge base {path.stem} was written by a newer ferrule. Upgrade ferrule.")
        if version < FORMAT_VERSION and os.access(path, os.W_OK):  # a read-only one is searched by its old terms
            Base(connection).upgrade()
        yield connection


def _create(path: Path) -> None:
    """Under another name, so that no reader meets half a schema."""
    draft = path.with_suffix(".new")
    _unlink(draft)
    _unlink(path)
    draft.touch(0o600)
    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript(_SCHEMA)
    draft.replace(path)


def _unlink(path: Path) -> None:
    for ending in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{ending}").unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with _explained(path):
        for level in (home(), _folder()):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".lock"), mode=0o600)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            log.warning("Waiting for another ferrule, which is changing %s.", path.stem)
            held = lock.acquire()
        with held:
            yield


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").partition("_")[0]
        reason = getattr(error, "strerror", None) or error
        if code in ("CORRUPT", "NOTADB", "ERROR"):
            problem = f"is damaged ({reason}). Run `ferrule kb remove {path.stem}`, and add its folders again"
        elif code in ("BUSY", "LOCKED"):
            problem = "is kept locked by another program. Close that program, and try again"
        else:
            problem = f"cannot be used ({reason}). Check that its folder is writable and that the disk has room"
        raise StoreError(f"The knowledge base {path} {problem}.") from error
