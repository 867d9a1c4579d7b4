"""Keep vectors on disk, so that a text is embedded once. Without a usable cache, everything is only slower."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from ferrule.ranking.embeddings import Embedder, Vectors
from ferrule.support.home import home

log = logging.getLogger("ferrule")

FORMAT = 1
MOST_KEPT = 50_000
_SAVED_TOGETHER = 100
_WORTH_A_NOTICE = 200


def embed_all(embedder: Embedder, texts: Sequence[str]) -> Vectors:
    """One row for each text. The work is saved as it goes, so an interrupted call is not lost."""
    keys = [hashlib.sha256(f"{embedder.identity}\0{text}".encode(errors="replace")).digest() for text in texts]
    known = _read(keys, size=embedder.dimensions * 4)
    missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.items())
    if len(missing) > _WORTH_A_NOTICE:
        log.info("Embedding %d texts for the search. This is done once.", len(missing))
    for start in range(0, len(missing), _SAVED_TOGETHER):
        part = missing[start : start + _SAVED_TOGETHER]
        fresh = {key: embedder.embed(text).astype("<f4").tobytes() for key, text in part}
        _write(fresh)
        known |= fresh
    return np.frombuffer(b"".join(known[key] for key in keys), "<f4").reshape(len(keys), embedder.dimensions)


def _read(keys: list[bytes], size: int) -> dict[bytes, bytes]:
    query = "SELECT key, vector FROM vectors WHERE key = ? AND length(vector) = ?"
    try:
        with _opened() as database:
            return dict(row for key in keys for row in database.execute(query, (key, size)))
    except (OSError, sqlite3.Error) as error:
        log.warning("%s cannot be used, so searches start slowly: %s. Delete it, or set FERRULE_HOME.", _path(), error)
        return {}


def _write(vectors: dict[bytes, bytes]) -> None:
    with suppress(OSError, sqlite3.Error), _opened() as database:
        database.executemany("REPLACE INTO vectors VALUES (?, ?)", vectors.items())
        database.execute("DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", (MOST_KEPT,))


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    _path().parent.mkdir(mode=0o700, exist_ok=True)
    with closing(sqlite3.connect(_path())) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
        yield database


def _path() -> Path:
    return home() / "cache" / f"vectors-{FORMAT}.db"
