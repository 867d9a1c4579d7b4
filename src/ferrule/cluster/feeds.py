"""Wait for the events of many jobs with one query."""

from __future__ import annotations

import asyncio
import time
from functools import partial

from ferrule.cluster.ledger import Ledger, is_outage
from ferrule.support.threads import in_thread

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2
_LONGEST_OUTAGE = 300


class Feeds:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._pause = ledger, _SHORTEST_PAUSE
        self._readers: dict[asyncio.Future[list[bytes]], tuple[str, int]] = {}
        self._poller: asyncio.Task[None] | None = None

    def after(self, job: str, seen: int) -> asyncio.Future[list[bytes]]:
        """The job's next batches, once there are any. Cancel it to stop waiting."""
        reader = asyncio.get_running_loop().create_future()
        self._readers[reader], self._pause = (job, seen), _SHORTEST_PAUSE
        reader.add_done_callback(self._readers.pop)
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        return reader

    async def aclose(self) -> None:
        if self._poller:
            self._poller.cancel()
            await asyncio.wait([self._poller])

    async def _poll(self) -> None:
        reached = time.monotonic()
        while readers := dict(self._readers):
            try:
                found = await in_thread(partial(self._ledger.batches, list(readers.values())))
            except Exception as error:  # it is raised in each reader
                if not is_outage(error) or time.monotonic() - reached > _LONGEST_OUTAGE:
                    for reader in readers:
                        if not reader.done():
                            reader.set_exception(error)
            else:
                reached = time.monotonic()
                for place, reader in enumerate(readers):
                    if place in found and not reader.done():
                        reader.set_result(found[place])
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 1.1, _LONGEST_PAUSE)
