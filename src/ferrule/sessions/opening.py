"""Choose a store by where it is."""

from __future__ import annotations

import os

from ferrule.errors import ConfigError
from ferrule.sessions.store import Store


def is_url(place: str) -> bool:
    """Raises for what is neither a path nor PostgreSQL's URL. It may hold a password, so it is not quoted."""
    if place.strip().lower().startswith(("postgresql://", "postgres://")):
        return True
    if "://" in place or "password=" in place or place.lower().startswith(("postgres:", "postgresql:", "host=")):
        raise ConfigError("A store is the path of a SQLite file, or a URL such as postgresql://user@host/database.")
    return False


def open_store(place: str | os.PathLike[str] | None = None, *, flush: bool = False) -> Store:
    """Open a `PostgresStore` or a `SqliteStore`, whichever fits the place.

    Args:
        place: A `postgresql://` URL, or the path of a SQLite file. The default is `sessions.db` in ferrule's home
            folder.
        flush: The option of `SqliteStore`. PostgreSQL does not use it.
    """
    if isinstance(place, str) and is_url(place):
        from ferrule.sessions.postgres import PostgresStore

        return PostgresStore(place)
    from ferrule.sessions.sqlite import SqliteStore

    return SqliteStore(place, flush=flush)
