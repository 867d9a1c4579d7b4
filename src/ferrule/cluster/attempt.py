"""One attempt at one turn of a job: the ordinary loop on a fenced session, with its events sent to the store."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

import ferrule.cluster.codec as codec
from ferrule.agents.hosting import Host
from ferrule.agents.jobs import run_here
from ferrule.agents.told import Told
from ferrule.cluster.ledger import Ledger, Row, State, is_outage
from ferrule.cluster.order import Order, client_rules_of
from ferrule.cluster.pieces import Pieces
from ferrule.cluster.tenure import Tenure
from ferrule.errors import ApprovalPending, FerruleError, ModelError
from ferrule.events import DoneEvent, Event, NoticeEvent, RetractEvent
from ferrule.messages import Usage, UserMessage
from ferrule.sessions import PostgresStore
from ferrule.sessions.store import LeaseLost
from ferrule.support.threads import in_thread

log = logging.getLogger("ferrule")

_BATCH_SECONDS = 0.05
_MODEL_ATTEMPTS = 3
_PASSING = ("rate_limit", "unreachable", "outage")
_TAKEN_OVER = "Another worker has taken the run over."


class HandedOver(FerruleError):
    """The worker is stopping."""


class Attempt:
    def __init__(self, host: Host, store: PostgresStore, row: Row, number: int, stops: Callable[[], bool]) -> None:
        self._row, self._number, self._stops = row, number, stops
        self._order, self._ledger = codec.read_order(row.request), Ledger(store)
        self._host = host
        self._tenure = Tenure(store.fenced(row.holder, row.fence), row.session)
        self._told, self._earlier_usage = Told(), Usage()
        self._pieces = Pieces(codec.hider)
        self._unsent: list[codec.Record] = []
        self._has_news, self._is_ending = asyncio.Event(), False

    async def run(self, is_cancelled: Callable[[], bool]) -> State:
        """Raises if another attempt is to follow. Being cancelled cancels the run only if `is_cancelled()`."""
        work, sender = asyncio.create_task(self._work()), asyncio.create_task(self._send())
        try:
            try:
                await asyncio.wait([work, sender], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                if not is_cancelled():
                    raise
                work.cancel()
                await asyncio.wait([work])
            if sender.done():
                sender.result()
            state, last = self._outcome(work)
        finally:
            self._tenure.is_over = self._is_ending = True
            self._has_news.set()
            work.cancel()
            await asyncio.gather(work, sender, return_exceptions=True)
            await in_thread(self._tenure.close)  # before the last event, as a client may want the session at once
        sender.result()
        await self._publish([*self._unsent, *map(codec.of_event, self._pieces.rest()), last], state)
        return state

    def _outcome(self, work: asyncio.Task[DoneEvent]) -> tuple[State, codec.Record]:
        if work.cancelled():
            return "cancelled", {"type": "cancelled"}
        if (error := self._tenure.failure or work.exception()) is None:
            done = work.result()
            return "done", codec.of_event(replace(done, usage=self._earlier_usage + done.usage))
        if isinstance(error, ApprovalPending):
            return "waiting", {"type": "waiting"}
        if not isinstance(error, Exception) or self._may_pass(error):
            raise error
        if not isinstance(error, FerruleError):
            log.error("The job %s failed", self._row.id, exc_info=error)
        return "failed", codec.of_error(error)

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, ModelError):
            return error.kind in _PASSING and self._number < _MODEL_ATTEMPTS
        return isinstance(error, HandedOver | LeaseLost) or is_outage(error)

    async def _work(self) -> DoneEvent:
        order, is_taken_over = await self._take_over()
        events = run_here(self._host, self._tenure, order.job, submission=order.submission, is_taken_over=is_taken_over)
        async with aclosing(events):
            async for event in events:
                if isinstance(event, DoneEvent):
                    done = event
                elif event.type == "tool_call" and not event.agent and self._stops():
                    self._tenure.is_over = True  # the step is stored, and none of its calls has begun
                    with suppress(LeaseLost):
                        await events.aclose()
                    raise HandedOver("The worker is stopping.")
                else:
                    self._tell(event)
        return done

    async def _take_over(self) -> tuple[Order, bool]:
        """What is left of the order, and whether an earlier attempt at this turn stored anything."""
        job, row = self._order.job, self._row
        await in_thread(self._tenure.begin)
        session = await in_thread(partial(self._tenure.session, job.session))
        if not (marks := await in_thread(partial(self._ledger.mark, row, len(session.messages)))):
            raise LeaseLost(_TAKEN_OVER)
        added = session.messages[marks[0] :]
        self._earlier_usage = sum((one.usage for one in added if not isinstance(one, UserMessage)), Usage())
        has_begun = len(session.messages) > marks[1]
        if await in_thread(self._recall) or has_begun:
            self._tell(RetractEvent("the run was interrupted, and goes on"))
            async for event in self._told.missed(session.log, marks[1]):
                self._tell(event)
        has_prompt = any(isinstance(one, UserMessage) and not one.automatic and one.text == job.prompt for one in added)
        if job.prompt is not None and not has_prompt:
            return self._order, has_begun
        resumption = replace(self._order, job=replace(job, prompt=None, files=()))
        return resumption.keeping(client_rules_of(session)), has_begun

    def _recall(self) -> bool:
        """Read what earlier attempts at this turn sent, and say if there was any."""
        seen = self._row.first_batch
        while self._row.fence > 1 and (batches := self._ledger.batches([(self._row.id, seen)]).get(0)):
            for batch in batches:
                self._told.recall(json.loads(batch))
            seen += len(batches)
        return seen > self._row.first_batch

    def _tell(self, event: Event) -> None:
        if event.type == "elicitation":  # a client that got the question would think that it can answer
            text = f"{event.name} has a question, which is declined since a worker cannot ask: {event.message}"
            event = NoticeEvent("declined", text, agent=event.agent, parent=event.parent)
        if self._told.is_news(event):
            self._unsent += map(codec.of_event, self._pieces.take(event))
            self._has_news.set()

    async def _send(self) -> None:
        while not self._is_ending:
            await self._has_news.wait()
            self._has_news.clear()
            if self._unsent and not self._is_ending:
                records, self._unsent = self._unsent, []
                await self._publish(records, "running")
                await asyncio.sleep(_BATCH_SECONDS)

    async def _publish(self, records: list[codec.Record], state: State) -> None:
        if not await in_thread(lambda: self._ledger.publish(self._row, codec.pack(records), state)):
            raise LeaseLost(_TAKEN_OVER)
