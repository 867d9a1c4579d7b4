"""A client's side of one turn: queue it, follow its events, cancel it."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.exceptions import CancelledError
from temporalio.service import RPCError, RPCStatusCode

import ferrule.cluster.codec as codec
from ferrule.cluster.connection import is_passing, refusal
from ferrule.cluster.feeds import Feeds
from ferrule.cluster.ledger import Ledger, Row, State
from ferrule.cluster.order import Order
from ferrule.cluster.workflow import JobWorkflow, Ticket
from ferrule.errors import FerruleError, StoreError
from ferrule.sessions import PostgresStore
from ferrule.sessions.store import LeaseLost, SessionInUse, in_use
from ferrule.support.threads import in_thread

log = logging.getLogger("ferrule")

_NOTE_SECONDS = 5
_CANCEL_SECONDS = 5
_LONGEST_OUTAGE = 120
_FULL = "The workers of the task queue %s are full, so the run waits. For more at once, add a worker or raise --slots."
_NO_WORKER = "No worker has taken the run yet, so it waits. Start one with this store: ferrule worker --task-queue %s"


class Dispatch:
    def __init__(self, client: Client, store: PostgresStore) -> None:
        self._client, self._store, self.ledger = client, store, Ledger(store)
        self.feeds = Feeds(self.ledger)
        self._noted: set[str] = set()

    async def enter(self, id: str, order: Order) -> Row:
        """Record the order, or find the job that it repeats or continues."""
        job, request = order.job, codec.pack_order(order)
        while not (row := await in_thread(partial(self.ledger.add, id, job.session, request))):
            known = await in_thread(partial(self.ledger.get, id))
            if known and known.state in ("queued", "running", "done"):
                return known
            live = await in_thread(partial(self.ledger.live_on, known.session if known else job.session))
            if live and live.id != id and (known or job.prompt is not None or live.state != "waiting"):
                if not known and job.prompt is None and await self._is_alive(live):
                    return live
                await self._make_way(live)
            elif paused := known or live:
                before = codec.read_order(paused.request)
                again = replace(before, job=replace(before.job, choice=job.choice)).keeping(before.job.choice.rules)
                if row := await in_thread(partial(self.ledger.next_turn, paused, codec.pack_order(again))):
                    break
        return row

    async def start(self, row: Row) -> None:
        """Asking twice does no harm, so this outlasts a server that restarts."""
        queue, began = codec.queue_of(row.request), time.monotonic()
        while row.state in ("queued", "running"):
            try:
                await self._client.start_workflow(
                    JobWorkflow.run,
                    Ticket(row.id, row.turn),
                    id=self._handle(row).id,
                    task_queue=queue + self.ledger.tag,
                    start_signal="go",
                    start_signal_args=[row.turn],
                )
                return
            except RPCError as error:
                if not is_passing(error) or time.monotonic() - began > _LONGEST_OUTAGE:
                    if not row.fence:
                        await self._end(row, "failed", codec.of_error(refusal(error)))
                    raise refusal(error) from None
                await asyncio.sleep(1)

    async def follow(self, row: Row) -> AsyncGenerator[tuple[int, codec.Record], None]:
        """From the turn's first event on, without end. Each comes with the number of its batch."""
        watcher, seen = asyncio.create_task(self._watch(row)), row.first_batch
        try:
            while True:
                reader = self.feeds.after(row.id, seen)
                try:
                    either: list[asyncio.Future[Any]] = [reader, watcher]
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                    if watcher.done():
                        watcher.result()
                    batches = await reader
                finally:
                    reader.cancel()
                for batch in batches:
                    seen += 1
                    for record in json.loads(batch):
                        yield seen, record
        finally:
            watcher.cancel()

    async def cancel(self, row: Row) -> None:
        """Returns once the worker has let go of the session, or has had its time to."""
        with suppress(RPCError, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._handle(row).cancel(rpc_timeout=timedelta(seconds=2))
                while (now := await in_thread(partial(self.ledger.get, row.id))) and now.state == "running":
                    await asyncio.sleep(0.05)
        await self._end(row, "cancelled", {"type": "cancelled"})

    async def _watch(self, row: Row) -> None:
        """A workflow can end with no worker there to say so."""
        await asyncio.sleep(_NOTE_SECONDS)  # most runs are over by then, and cost Temporal no question
        with suppress(StoreError, RPCError):
            await self._say_why_it_waits(row)
        while True:
            try:
                await self._handle(row).result()
                if now := await in_thread(partial(self.ledger.get, row.id)):
                    await self.start(now)  # in case that was the workflow of an earlier turn
            except WorkflowFailureError as failure:
                if isinstance(failure.cause, CancelledError):
                    return await self._end(row, "cancelled", {"type": "cancelled"})
                return await self._give_up(row)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return await self._give_up(row)
                if not is_passing(error):
                    raise refusal(error) from None
            await asyncio.sleep(1)

    async def _say_why_it_waits(self, row: Row) -> None:
        """Once for each queue."""
        queue = codec.queue_of(row.request)
        now = None if queue in self._noted else await in_thread(partial(self.ledger.get, row.id))
        if not now or now.state != "queued":
            return
        # Even a full worker runs the workflow's code, which asks for the activity.
        is_seen = (await self._handle(row).describe()).raw_description.pending_activities
        if queue not in self._noted:
            self._noted.add(queue)
            log.warning(_FULL if is_seen else _NO_WORKER, queue)

    async def _make_way(self, live: Row) -> None:
        """As on one machine, a new prompt ends a run that waits."""
        if live.state == "waiting":
            await self.cancel(live)
        elif await self._is_alive(live):
            raise in_use(live.session)
        else:
            await self._give_up(live)

    async def _is_alive(self, row: Row) -> bool:
        try:
            if (await self._handle(row).describe()).status == WorkflowExecutionStatus.RUNNING:
                return True
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise refusal(error) from None
        return row.state == "queued" and not row.is_old  # its client may be about to start it

    async def _give_up(self, row: Row) -> None:
        message = (
            f"Temporal has ended the workflow {self._handle(row).id}: it was terminated, or too many attempts failed. "
            "See the workers' logs, and then resume the session."
        )
        await self._end(row, "failed", codec.of_error(FerruleError(message)))

    async def _end(self, row: Row, state: State, last: codec.Record) -> None:
        def end() -> None:
            if seized := self.ledger.seize(row):
                with suppress(SessionInUse, LeaseLost):  # or a dead worker's lease would stay
                    self._store.fenced(row.holder, seized.fence).lease(row.session).release()
                self.ledger.publish(seized, codec.pack([last]), state)

        await in_thread(end)

    def _handle(self, row: Row) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(f"ferrule-{row.id}{self.ledger.tag}")
