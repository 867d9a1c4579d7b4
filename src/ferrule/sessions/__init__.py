"""Conversations, and the stores that keep them."""

from typing import TYPE_CHECKING, Any

from ferrule.sessions.session import Session
from ferrule.sessions.store import SearchHit, SessionInfo, Store

if TYPE_CHECKING:
    from ferrule.sessions.sqlite import SqliteStore

__all__ = ["SearchHit", "Session", "SessionInfo", "SqliteStore", "Store"]


def __getattr__(name: str) -> Any:
    """A run in memory loads no database code."""
    if name != "SqliteStore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ferrule.sessions.sqlite import SqliteStore

    return SqliteStore
