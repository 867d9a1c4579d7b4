"""Conversations, and the stores that keep them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ferrule.sessions.opening import open_store
from ferrule.sessions.session import Session
from ferrule.sessions.store import LeaseLost, SearchHit, SessionInfo, Store

if TYPE_CHECKING:
    from ferrule.sessions.postgres import PostgresStore
    from ferrule.sessions.sqlite import SqliteStore

__all__ = ["LeaseLost", "PostgresStore", "SearchHit", "Session", "SessionInfo", "SqliteStore", "Store", "open_store"]

_MODULES = {"PostgresStore": "postgres", "SqliteStore": "sqlite"}


def __getattr__(name: str) -> Any:
    """A run in memory loads no database code."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
