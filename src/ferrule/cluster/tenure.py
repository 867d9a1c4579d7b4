"""The store as one attempt sees it. An attempt that hands its run over must leave what a dead worker would."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ferrule.errors import StoreError
from ferrule.sessions import SearchHit, SessionInfo, Store
from ferrule.sessions.entries import Entry
from ferrule.sessions.journal import Lease, Stored
from ferrule.sessions.keys import NO_OWNER
from ferrule.sessions.store import LeaseLost


class Tenure(Store):
    """It holds the session from `begin` to `close`, so that nothing changes between a look at it and the run."""

    def __init__(self, fenced: Store, session: str) -> None:
        self._fenced, self._session = fenced, session
        self._held: Lease | None = None
        self.is_over = False
        """Once set, nothing is written. Stopping the loop would otherwise record its calls as cancelled."""
        self.failure: StoreError | None = None

    def begin(self) -> None:
        self._held = self._fenced.lease(self._session)

    def close(self) -> None:
        held, self._held, self.is_over = self._held, None, True
        if held:
            held.release()

    def sessions(self, limit: int | None = None, *, owner: str = NO_OWNER) -> list[SessionInfo]:
        return self._fenced.sessions(limit, owner=owner)

    def search(self, query: str, limit: int = 20, *, owner: str = NO_OWNER) -> list[SearchHit]:
        return self._fenced.search(query, limit, owner=owner)

    def delete(self, name: str, *, owner: str = NO_OWNER) -> bool:
        return self._fenced.delete(name, owner=owner)

    def owners(self) -> list[str]:
        return self._fenced.owners()

    def read(self, name: str, start: int) -> Stored | None:
        return self._fenced.read(name, start)

    def lease(self, name: str) -> Lease:
        if name == self._session and self._held:
            return _Revocable(self, self._held, is_own=False)
        return _Revocable(self, self._fenced.lease(name), is_own=True)


class _Revocable(Lease):
    def __init__(self, tenure: Tenure, lease: Lease, *, is_own: bool) -> None:
        self._tenure, self._lease, self._is_own = tenure, lease, is_own

    def write(
        self, id: str, position: int, entries: Sequence[Entry], notes: Mapping[str, str | None], *, durable: bool
    ) -> None:
        if self._tenure.is_over:
            raise LeaseLost("This worker has handed the run over.")
        try:
            self._lease.write(id, position, entries, notes, durable=durable)
        except StoreError as error:
            self._tenure.is_over, self._tenure.failure = True, error
            raise

    def release(self) -> None:
        if self._is_own:
            self._lease.release()
