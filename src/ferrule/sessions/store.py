"""Where sessions outlast their process. Every method blocks; a run calls them from a thread."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from ferrule.errors import ConfigError, StoreError
from ferrule.messages import Usage
from ferrule.sessions.journal import Journal, Lease, Stored
from ferrule.sessions.keys import MAX_NAME_CHARS, NO_OWNER, name_in, prefix_of
from ferrule.sessions.session import Session


@dataclass(frozen=True, slots=True)
class SessionInfo:
    name: str
    title: str
    """The start of the first prompt."""
    model: str
    """The last one that spoke."""
    created: datetime
    updated: datetime
    messages: int
    usage: Usage
    finished: bool
    """Whether the last message is an answer. If not, the run is still going or can be resumed."""
    owner: str | None = None


@dataclass(frozen=True, slots=True)
class SearchHit:
    session: SessionInfo
    excerpt: str


class SessionInUse(StoreError):
    """Another run, in this process or another, has the lease."""


class LeaseLost(StoreError):
    """Another run has taken the session over. Nothing more can be written with this lease."""


def in_use(key: str) -> SessionInUse:
    return SessionInUse(f"The session {name_in(key)} is in use by another run. Wait for it to end, or stop it.")


class Store(ABC):
    """Many sessions, for many processes at once.

    Each owner has names of their own. A method reaches only the sessions of `owner`, or else those that have none.
    """

    def session(self, name: str | None = None, *, owner: str = NO_OWNER) -> Session:
        """Continue the session of this name, or begin it. Without a name, a new one is named after its id."""
        session, prefix = Session(), prefix_of(owner)
        if name is not None:
            name = name.strip() if isinstance(name, str) else ""
            if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
                raise ConfigError(f"A session's name is 1 to {MAX_NAME_CHARS} printable characters.")
        key = prefix + (name or session.id)
        session.log.attach(Journal(self, key), self.read(key, 0) if name else None)
        return session

    def fenced(self, holder: str, attempt: int) -> Store:
        """A view whose leases belong to one attempt of one job, so that a later attempt can take them over."""
        raise ConfigError("Workers need a store that they share. Set store (FERRULE_STORE) to a postgresql:// URL.")

    @abstractmethod
    def sessions(self, limit: int | None = None, *, owner: str = NO_OWNER) -> list[SessionInfo]:
        """The latest first."""

    @abstractmethod
    def search(self, query: str, limit: int = 20, *, owner: str = NO_OWNER) -> list[SearchHit]:
        """The sessions that have a message with all of these words, in any letter case. The latest first."""

    @abstractmethod
    def delete(self, name: str, *, owner: str = NO_OWNER) -> bool:
        """Remove a session and its files, unless it is in use. False if there is none."""

    @abstractmethod
    def owners(self) -> list[str]:
        """Everyone who has a session, in order."""

    @abstractmethod
    def close(self) -> None:
        """Free the connection. The store may be used again afterwards."""

    @abstractmethod
    def read(self, name: str, start: int) -> Stored | None:
        """A session's entries from `start` on, with all its notes. None if there is no such session.

        Here and in `lease`, the name is the whole key, with the owner.
        """

    @abstractmethod
    def lease(self, name: str) -> Lease:
        """Raises `SessionInUse` at once if someone else, in this process or another, has it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
