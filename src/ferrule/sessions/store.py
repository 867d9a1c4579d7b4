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
    """A summary of a stored session."""

    name: str
    """The session's name."""
    title: str
    """The start of the first prompt."""
    model: str
    """The name of the last model that replied."""
    created: datetime
    """When the session began."""
    updated: datetime
    """When it last changed."""
    messages: int
    """How many messages it has."""
    usage: Usage
    """The tokens and the estimated cost of all its runs."""
    finished: bool
    """Whether the last message is an answer. If not, the run is still going or can be resumed."""
    owner: str | None = None
    """The user that it belongs to, if any."""


@dataclass(frozen=True, slots=True)
class SearchHit:
    """A session that `Store.search` found."""

    session: SessionInfo
    """The session's summary."""
    excerpt: str
    """The part of a message that matches."""


class SessionInUse(StoreError):
    """Another run, in this process or another, has the lease."""


class LeaseLost(StoreError):
    """Another run has taken over the session, so this run can no longer write to it. It is a `StoreError`."""


def in_use(key: str) -> SessionInUse:
    return SessionInUse(f"The session {name_in(key)} is in use by another run. Wait for it to end, or stop it.")


class Store(ABC):
    """A database of sessions, which many processes can use at once. `open_store` opens one.

    Each `owner`, such as a user of your application, has separate session names. A method sees only the sessions of the
    `owner` that you pass. If you pass none, it sees only the sessions that have no owner.
    """

    def session(self, name: str | None = None, *, owner: str = NO_OWNER) -> Session:
        """Return the session with this name, or start it. Without a name, start one that is named after its id."""
        session, prefix = Session(), prefix_of(owner)
        if name is not None:
            name = name.strip() if isinstance(name, str) else ""
            if not (0 < len(name) <= MAX_NAME_CHARS and name.isprintable()):
                raise ConfigError(f"A session's name is 1 to {MAX_NAME_CHARS} printable characters.")
        key = prefix + (name or session.id)
        session.log.attach(Journal(self, key), self.read(key, 0) if name else None)
        return session

    def fenced(self, holder: str, attempt: int) -> Store:
        """Return a view of the store for one attempt at a job, so that a later attempt can take over its sessions.

        Cluster workers use this. Only `PostgresStore` supports it.

        Args:
            holder: The job's identifier.
            attempt: The number of the attempt.
        """
        raise ConfigError("Workers need a store that they share. Set store (FERRULE_STORE) to a postgresql:// URL.")

    @abstractmethod
    def sessions(self, limit: int | None = None, *, owner: str = NO_OWNER) -> list[SessionInfo]:
        """List at most `limit` sessions, the latest first."""

    @abstractmethod
    def search(self, query: str, limit: int = 20, *, owner: str = NO_OWNER) -> list[SearchHit]:
        """List the sessions that have a message with all the words of the query, in any case. The latest is first."""

    @abstractmethod
    def delete(self, name: str, *, owner: str = NO_OWNER) -> bool:
        """Delete a session and its files, unless it is in use. Return False if there is no such session."""

    @abstractmethod
    def owners(self) -> list[str]:
        """List every owner who has a session, in sorted order."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection. The store reconnects if you use it again."""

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
