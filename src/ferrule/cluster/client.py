"""Run agents on workers, with the events and the result of a run at home."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypedDict, Unpack

import ferrule.cluster.codec as codec
import ferrule.support.threads as threads
from ferrule.agents.agent import RunResult, check_prompt, read_attachments, result_of
from ferrule.agents.choice import Choice
from ferrule.agents.files.definition import AgentFile
from ferrule.agents.files.shelf import Shelf, with_shipped
from ferrule.agents.jobs import Job, JobWaits, choice_of
from ferrule.agents.told import Told
from ferrule.catalog.settings import Settings, load_settings
from ferrule.cluster.connection import address_of, connect, shared_store
from ferrule.cluster.dispatch import Dispatch
from ferrule.cluster.ledger import Row
from ferrule.cluster.order import Order, client_rules_of
from ferrule.errors import ApprovalPending, ConfigError, FerruleError
from ferrule.events import Event
from ferrule.messages import File
from ferrule.runtime.calls.approvals import Approver
from ferrule.runtime.rules import Rules
from ferrule.sessions import Session, Store
from ferrule.support.threads import in_thread

_LONGEST_ID = 200


class JobOptions(TypedDict, total=False):
    agent: str
    model: str
    tools: Iterable[str] | None
    session: Session | str | None
    attachments: Iterable[File | str | os.PathLike[str]]
    approve: Approver | None
    id: str | None


class Cluster:
    """A client that hands runs to workers through Temporal. It needs the `cluster` extra. Use it in `async with`.

    Args:
        address: The Temporal server, as `HOST:PORT`. The default comes from the settings.
        store: The PostgreSQL store that the workers share, or its URL. The default comes from the settings.
        task_queue: The queue whose workers take the runs. The default is the agent's, or else that of the settings.
        mode: A permission mode. Like `ask` and `deny`, it can only restrict what a worker allows.
        ask: Tools that always ask for approval.
        deny: Tools that never run.
        settings: Settings that are already loaded. By default they are read from the usual files.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        store: Store | str | None = None,
        task_queue: str | None = None,
        mode: str | None = None,
        ask: Iterable[str] = (),
        deny: Iterable[str] = (),
        settings: Settings | None = None,
    ) -> None:
        self._settings = settings or with_shipped(load_settings())
        self.address = address_of(address, self._settings)
        self.store = shared_store(store, self._settings)
        """The store that holds the sessions."""
        self._owns_store, self._task_queue, self._shelf = self.store is not store, task_queue, Shelf(self._settings)
        self._rules = Rules.read(mode or None, (), ask, deny)
        self._connected: Dispatch | None = None
        self._is_detached = False

    async def __aenter__(self) -> Self:
        dispatch = Dispatch(await connect(self.address, self._settings), self.store)
        await in_thread(dispatch.ledger.prepare)
        self._connected = dispatch
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._dispatch.feeds.aclose()
        self._connected = None
        if self._owns_store:
            await in_thread(self.store.close)

    async def stream(self, prompt: str | None, **options: Unpack[JobOptions]) -> AsyncGenerator[Event, None]:
        """Run a job on a worker, and yield each event as it happens. It takes the same options as `run`.

        Closing the stream cancels the job, unless you have called `detach`.
        """
        job, told, id = await self._job(prompt, options), Told(), options.get("id")
        while True:
            try:
                async with aclosing(self.runner(job, id=id)) as events:
                    async for event in events:
                        if told.is_news(event):  # a resumed step announces its calls again
                            yield event
                return
            except ApprovalPending as pending:
                assert pending.session
                if not (approve := options.get("approve")):
                    raise
                for question in pending.questions:
                    pending.session.answer(question.id, await threads.call(approve, question))
                async with pending.session as session:  # stores the answers
                    if session.questions:
                        error = ApprovalPending(session.questions)
                        error.session = session
                        raise error from None
                job = Job(job.choice, session.name)

    async def run(self, prompt: str | None, **options: Unpack[JobOptions]) -> RunResult[Any]:
        """Run a job on a worker, and return its answer.

        Args:
            prompt: The user's message, or None to resume the session.

        Keyword Args:
            agent (str): The name of the agent to run.
            model (str): The name of the model to use.
            tools (Iterable[str]): The names of the tools to use.
            session (Session | str): The conversation to continue, or its name.
            attachments (Iterable[File | str | PathLike]): Images or other files to send with the prompt.
            approve (Callable): The function that approves tool calls. Without it, a call that needs approval raises
                `ApprovalPending`, and the job waits for an answer.
            id (str): Your own id for the job. If you pass the same id again, you follow that job or get its result. A
                job that failed or is waiting is resumed.
        """
        return await result_of(self.stream(prompt, **options))

    async def runner(self, job: Job, *, id: str | None = None) -> AsyncGenerator[Event, None]:
        """A `jobs.Runner`."""
        if id is not None and not (0 < len(id) <= _LONGEST_ID and id.isprintable()):
            raise ConfigError(f"A job's id is 1 to {_LONGEST_ID} printable characters.")
        job = replace(job, choice=replace(job.choice, rules=self._rules))
        order = Order(job, self.address, self._queue_for(job.choice.agent))
        row = await self._dispatch.enter(id or os.urandom(12).hex(), order)
        async with aclosing(self._follow(row, job.on_kept)) as events:
            async for event in events:
                yield event

    async def withdraw(self, session: str) -> None:
        """Cancel the job of the session with this name, if it has one that is running or waiting."""
        if row := await self.live_job(session):
            await self._dispatch.cancel(row)

    async def live_job(self, session: str) -> Row | None:
        return await in_thread(partial(self._dispatch.ledger.live_on, session))

    def detach(self) -> None:
        """From now on, let a job continue on its worker when you close its stream."""
        self._is_detached = True

    def lost_restrictions(self, session: Session) -> list[str]:
        """The rules of the session's last job that a new one from here would lack."""
        return list(self._rules.lost(client_rules_of(session)).stated())

    @property
    def _dispatch(self) -> Dispatch:
        if not self._connected:
            raise ConfigError("The cluster is not connected. Use it as in: async with Cluster() as cluster")
        return self._connected

    async def _follow(self, row: Row, on_started: Callable[[], object] = lambda: None) -> AsyncGenerator[Event, None]:
        dispatch = self._dispatch
        try:
            await dispatch.start(row)
            on_started()
            async with aclosing(dispatch.follow(row)) as records:
                async for batch, record in records:
                    if record["type"] in ("done", "waiting", "error", "cancelled"):
                        row = row._replace(first_batch=batch)
                        break
                    if event := codec.as_event(record):
                        yield event
        except BaseException as error:
            if not (isinstance(error, Exception) or self._is_detached):  # a client's own failure spares the job
                await dispatch.cancel(row)
            raise
        session = await in_thread(partial(self.store.session, row.session))
        if record["type"] != "done":
            failure = self._failure(record, row, session)
            failure.session = session
            raise failure
        yield codec.as_done(record, session)

    def _failure(self, record: codec.Record, row: Row, session: Session) -> FerruleError:
        if record["type"] == "error":
            return codec.as_error(record)
        if record["type"] == "cancelled":
            return FerruleError("The run was cancelled from elsewhere. Its session can be resumed.")
        waits = JobWaits(session.questions)
        waits.sequel = partial(self._sequel, row)
        return waits

    async def _sequel(self, row: Row) -> AsyncGenerator[Event, None]:
        await self._dispatch.feeds.after(row.id, row.first_batch)
        now = await in_thread(partial(self._dispatch.ledger.get, row.id))
        return self._follow((now or row)._replace(first_batch=row.first_batch))

    def _queue_for(self, agent: str) -> str:
        file = self._shelf.agents.get(agent) if agent else None
        routed = file.task_queue if isinstance(file, AgentFile) else None
        return self._task_queue or routed or self._settings.temporal.task_queue

    async def _job(self, prompt: str | None, options: JobOptions) -> Job:
        if unknown := options.keys() - JobOptions.__annotations__.keys():
            raise ConfigError(f"A worker takes no {min(unknown)}=. Use: {', '.join(JobOptions.__annotations__)}.")
        given, tools = options.get("session"), options.get("tools")
        check_prompt(prompt, given)
        if isinstance(given, Session):
            if not ((journal := given.log.journal) and isinstance(journal.store, type(self.store))):
                raise ConfigError("Workers cannot reach this session. Give a name, or cluster.store.session(NAME).")
            if given.owner:  # a job goes by the name alone, which would be another session
                raise ConfigError("Workers cannot run a session that has an owner. Use Agent.run, or one without.")
            if journal.pending or given.log.run_state.questions:
                async with given:  # stores what was appended or answered
                    pass
        session = given if isinstance(given, Session) else await in_thread(partial(self.store.session, given))
        before = choice_of(session) if prompt is None or not options.get("agent") else Choice()
        choice = Choice(
            options.get("agent") or before.agent,
            options.get("model") or before.model,
            before.tools if tools is None else tuple(tools),
        )
        return Job(choice, session.name, prompt, read_attachments(options.get("attachments", ())))
