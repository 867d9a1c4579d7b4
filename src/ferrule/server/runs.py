"""Runs that outlive their request: start, answer, cancel and, in time, forget them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ferrule.agents.jobs import Job, JobWaits, run_here
from ferrule.agents.told import Told
from ferrule.errors import ApprovalPending, StoreError
from ferrule.events import Answer, ApprovalEvent, ElicitationEvent, Event, NoticeEvent, as_fields
from ferrule.messages import NO_USAGE, Usage
from ferrule.runtime.calls.elicitation import faults_of
from ferrule.server.errors import HttpError, as_http, body_of
from ferrule.server.feed import Feed
from ferrule.server.parked import Parked, Status
from ferrule.server.site import Site
from ferrule.sessions import Session
from ferrule.support.threads import in_thread

MOST_KEPT, MOST_BYTES_KEPT = 1000, 64 * 2**20
ENDED_SECONDS, WAITING_SECONDS = 300.0, 3600.0
ASKING_SECONDS = 600.0
_WATCHING_SECONDS = 1


class _Asked(NamedTuple):
    question: ElicitationEvent
    answer: asyncio.Future[dict[str, Any] | None]


@dataclass(eq=False)
class ServedRun:
    job: Job
    messages_before: int
    """How many messages the session had when it began."""
    has_prompt: bool
    id: str = field(default_factory=lambda: f"run_{os.urandom(12).hex()}")
    status: Status = "running"
    questions: tuple[ApprovalEvent, ...] = ()
    denied: tuple[str, ...] = ()
    """The calls that got a no. Their results come later, once every question is answered and in the calls' order."""
    asked: dict[str, _Asked] = field(default_factory=dict)
    """The questions of running tools, by key."""
    error: dict[str, Any] | None = None
    spent: Usage = NO_USAGE
    """Before it last waited."""
    feed: Feed = field(default_factory=Feed)
    task: asyncio.Task[None] | None = None
    watcher: asyncio.Task[None] | None = None
    """While it waits, for an answer from elsewhere."""
    told: Told = field(default_factory=Told)
    """A resumed step announces its calls again."""
    is_kept: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once it would outlast this process, or has stopped before that."""
    parked: Parked | None = None
    """From when it waits until it goes on here. Meanwhile another process may take it up."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Answers and cancellations take turns."""

    def fields(self) -> dict[str, Any]:
        named: dict[str, Any] = {"id": self.id, "session": self.job.session, "status": self.status}
        named |= {"messages_before": self.messages_before, "denied": list(self.denied)}
        named |= {"elicitations": [as_fields(one.question) for one in self.asked.values()]}
        return named | {"questions": [as_fields(one) for one in self.questions], "error": self.error}

    def report(self, status: Status, questions: tuple[ApprovalEvent, ...] = ()) -> None:
        if self.watcher and status != "waiting":
            self.watcher.cancel()
        for question in questions:
            if question not in self.questions:
                self.feed.add(as_fields(question))
        self.status, self.questions = status, questions
        self.feed.add({"type": "status"} | self.fields())

    def tell(self, event: Event) -> None:
        if event.type == "output":
            self.feed.replace(event.parent, as_fields(event))
        elif event.type not in ("approval", "elicitation") and self.told.is_news(event):  # those wait to be answerable
            self.feed.add(as_fields(event))

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None:
        """The run stays `running` and keeps its slot, since its call does."""
        asked = self.asked[question.key] = _Asked(question, asyncio.get_running_loop().create_future())
        self.feed.add(as_fields(question))
        self.report("running")
        try:
            async with asyncio.timeout(ASKING_SECONDS):
                return await asked.answer
        except TimeoutError:
            text = f"Nobody answered the question of {question.name} in time, so it was declined."
            self.feed.add(as_fields(NoticeEvent("declined", text, agent=question.agent, parent=question.parent)))
            return None
        finally:
            if self.asked.pop(question.key, None):
                self.report("running")

    def fill_in(self, key: str, answer: dict[str, Any] | None) -> None:
        """None declines. After an answer that does not fit, the question stays open."""
        if not (asked := self.asked.get(key)) or asked.answer.done():
            raise HttpError(409, "The run waits for no elicitation with this key.", "not_waiting", param="key")
        if answer is not None and (faults := faults_of(asked.question, answer)):
            raise HttpError(400, f"The answer does not fit:\n{faults}", "invalid_request", param="answer")
        self.asked.pop(key).answer.set_result(answer)
        self.report("running")


class Runs:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._runs: dict[str, ServedRun] = {}
        self._live: dict[str, ServedRun] = {}
        """By session: those that run or wait."""
        self._claimed: set[str] = set()
        self._ended, self._waiting = _Shelf(ENDED_SECONDS, self._forget), _Shelf(WAITING_SECONDS, self._give_up)
        site.at_stop.append(self._cut_off)

    async def find(self, id: str) -> ServedRun:
        if id not in self._runs:
            message = "There is no such run, or it ended long ago. Its messages are under /api/sessions."
            raise HttpError(404, message, "run_not_found")
        await self._catch_up(run := self._runs[id])
        return run

    async def live_on(self, session: str) -> ServedRun | None:
        if run := self._live.get(session):
            await self._catch_up(run)
        return self._live.get(session)

    async def statuses(self) -> dict[str, Status]:
        """By session, of those that run or wait."""
        return {name: run.status for name in list(self._live) if (run := await self.live_on(name))}

    async def watched(self, run: ServedRun, frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Only a run that somebody follows is watched. The others catch up when they are asked about."""

        async def watch() -> None:
            while True:
                await asyncio.sleep(_WATCHING_SECONDS)
                await asyncio.shield(self._catch_up(run))

        watcher = asyncio.create_task(watch())
        try:
            async for frame in frames:
                yield frame
        finally:
            watcher.cancel()

    @asynccontextmanager
    async def claim(self, session: str) -> AsyncIterator[None]:
        """Keep other requests off a session while it is prepared for a run, deleted, or has a turn undone."""
        if await self.live_on(session) or session in self._claimed:
            message = f"The session {session} is in use by another run. Wait for it, answer it or cancel it."
            raise HttpError(409, message, "session_in_use", param="session")
        self._claimed.add(session)
        try:
            yield
        finally:
            self._claimed.remove(session)

    def start(self, job: Job, messages_before: int) -> ServedRun:
        run = ServedRun(job, messages_before, job.prompt is not None)
        run.job = replace(job, on_kept=run.is_kept.set)
        self._launch(run, self._take_slot(), self._events_of(run))
        self._runs[run.id] = self._live[job.session] = run
        return run

    async def answer(self, run: ServedRun, id: str, answer: bool | str | Answer) -> None:
        """The run goes on at the last answer. If it gets no slot then, the question stays open."""
        async with run.turn:
            if all(one.id != id for one in run.questions):
                waiting = ", ".join(one.id for one in run.questions)
                state = f"Give one of: {waiting}." if waiting else f"It has none, and its status is {run.status}."
                raise HttpError(409, f"The run waits for no question with this id. {state}", "not_waiting", param="id")
            with self._take_slot() as slot:
                async with await self._session(run) as session:
                    session.answer(id, answer)
                if answer not in (True, Answer.ALWAYS):
                    run.denied += (id,)
                if run.status != "waiting":  # it was given up meanwhile, and the session keeps the answer
                    return
                if session.questions:
                    run.report("waiting", session.questions)
                else:
                    self._launch(run, slot.pop_all(), self._events_of(run))

    async def cancel(self, run: ServedRun) -> None:
        async with run.turn:
            if task := run.task:
                task.cancel()
                await asyncio.wait([task])
            if run.status == "waiting" or run.parked:
                async with await self._session(run) as session:  # refuses if another process has it
                    session.log.run_state.forget_questions()
                if workers := self._site.workers:
                    await workers.withdraw(run.job.session)
                self._end(run, "cancelled")

    async def _catch_up(self, run: ServedRun) -> None:
        """Show what another process has made of a run that waited here."""
        if not run.parked:
            return
        async with run.turn:
            with suppress(StoreError):  # it stays as it was last seen
                news = await run.parked.news(self._site.store, run.told) if run.parked else None
                if not (news and run.parked):
                    return
                for event in news.events:
                    run.tell(event)
                if news.status not in ("running", "waiting"):
                    run.error = _interruption("It was stopped elsewhere") if news.status == "failed" else None
                    self._end(run, news.status)
                elif (news.status, news.questions) != (run.status, run.questions):
                    run.report(news.status, news.questions)

    def _events_of(self, run: ServedRun) -> AsyncGenerator[Event, None]:
        if workers := self._site.workers:
            return workers.runner(run.job)
        return run_here(self._site.host, self._site.store, run.job, elicit=run.elicit, partial_output=True)

    def _take_slot(self) -> ExitStack:
        slot = ExitStack()
        slot.enter_context(self._site.slot())
        return slot

    async def _session(self, run: ServedRun) -> Session:
        return await in_thread(lambda: self._site.store.session(run.job.session))

    async def _watch(self, run: ServedRun, sequel: Callable[[], Awaitable[AsyncGenerator[Event, None]]]) -> None:
        with suppress(StoreError):
            events = await sequel()
            async with run.turn:
                self._launch(run, ExitStack(), events)  # it has gone on, so it cannot be refused a slot

    def _launch(self, run: ServedRun, slot: ExitStack, events: AsyncGenerator[Event, None]) -> None:
        self._waiting.take(run)
        run.parked = None
        run.report("running")
        run.task = asyncio.create_task(self._work(run, events))
        # A task that is cancelled before its first step would run no `finally`.
        run.task.add_done_callback(lambda task: self._conclude(run, task, slot))

    async def _work(self, run: ServedRun, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            async for event in events:
                if not run.has_prompt:  # all that it needs was stored before
                    run.is_kept.set()
                if event.type == "done" and not event.parent:
                    event = replace(event, usage=run.spent + event.usage)
                run.tell(event)

    def _conclude(self, run: ServedRun, task: asyncio.Task[None], slot: ExitStack) -> None:
        slot.close()
        run.asked.clear()
        run.is_kept.set()
        run.task, run.job = None, Job(run.job.choice, run.job.session)
        if task.cancelled():
            self._end(run, "failed" if run.error else "cancelled")
        elif isinstance(error := task.exception(), ApprovalPending):
            run.spent += error.usage or NO_USAGE
            run.report("waiting", error.questions)
            if isinstance(error, JobWaits):
                run.watcher = asyncio.create_task(self._watch(run, error.sequel))
            elif error.session:
                run.parked = Parked(error.session, run.messages_before)
            self._waiting.put(run)
        else:
            run.error = body_of(as_http(error))["error"] if error else None
            self._end(run, "failed" if error else "done")

    def _end(self, run: ServedRun, status: Status) -> None:
        if self._live.get(run.job.session) is run:
            del self._live[run.job.session]
            self._waiting.take(run)
            run.parked = None
            run.report(status)
            run.feed.close()
            self._ended.put(run)

    def _forget(self, run: ServedRun) -> None:
        del self._runs[run.id]
        run.feed.drop()

    def _give_up(self, run: ServedRun) -> None:
        run.error = _interruption("Nobody answered")
        self._end(run, "failed")

    async def _cut_off(self) -> None:
        tasks = []
        for run in list(self._live.values()):
            run.error = _interruption("The server stopped")
            if run.task:
                run.task.cancel()
                tasks.append(run.task)
        await asyncio.gather(*tasks, return_exceptions=True)
        for run in list(self._live.values()):
            self._end(run, "failed")


class _Shelf:
    """Runs that do no work, for a bounded time and in a bounded space. The oldest goes first."""

    def __init__(self, seconds: float, evict: Callable[[ServedRun], None]) -> None:
        self._seconds, self._on_eviction = seconds, evict
        self._kept: dict[ServedRun, tuple[int, asyncio.TimerHandle]] = {}
        self._size = 0

    def put(self, run: ServedRun) -> None:
        self._kept[run] = run.feed.size, asyncio.get_running_loop().call_later(self._seconds, self._evict, run)
        self._size += run.feed.size
        while len(self._kept) > MOST_KEPT or (self._size > MOST_BYTES_KEPT and len(self._kept) > 1):
            self._evict(next(iter(self._kept)))

    def take(self, run: ServedRun) -> None:
        if run in self._kept:
            size, timer = self._kept.pop(run)
            self._size -= size
            timer.cancel()

    def _evict(self, run: ServedRun) -> None:
        self.take(run)
        self._on_eviction(run)


def _interruption(cause: str) -> Any:
    message = f"{cause}. To go on, start a run on this session with no prompt, or use `ferrule sessions resume`."
    return body_of(HttpError(503, message, "interrupted"))["error"]
