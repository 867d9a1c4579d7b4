"""One conversation: a list of messages that only grows."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ferrule.errors import ConfigError
from ferrule.events import Answer, ApprovalEvent
from ferrule.messages import NO_USAGE, AssistantMessage, Conversation, Message, ToolCall, ToolResult, Usage, UserMessage
from ferrule.sessions.entries import Compaction, Entry, Started
from ferrule.sessions.journal import CHILD_MARK, Journal, as_notes
from ferrule.sessions.questions import Questions
from ferrule.support.threads import in_thread

if TYPE_CHECKING:
    from ferrule.sessions.store import Stored

T = TypeVar("T")


class Session:
    """Pass the same session to several runs to continue a conversation. It takes one run at a time.

    This makes one in memory; `Store.session` gives a stored one. Each run locks a stored session against
    other writers, and `async with session` keeps it locked between runs.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.id = os.urandom(6).hex()
        self.state: dict[str, Any] = {}
        self.usage = Usage()
        self.conversation = Conversation(self.id)
        self._notes: dict[str, Any] = {}
        """Like `state`, but ferrule's own."""
        self._messages: list[Message] = []
        self._places: dict[str, int] = {}
        """Each call's place in its step."""
        self._started: set[str] = set()
        self._children: dict[str, Session] = {}
        self._is_taken_over = False
        """Whether its next run goes on with a lost worker's."""
        self._has_cut_result = False
        self._compaction: Compaction | None = None
        self._compacted_at = 0
        self._journal: Journal | None = None
        self._run: AsyncGenerator[Any, None] | None = None
        self._reader: asyncio.Task[Any] | None = None
        self._is_claimed = False
        for message in messages:
            self.append(message)

    def __repr__(self) -> str:
        return f"<Session {self.name}, {len(self._messages)} messages>"

    @property
    def name(self) -> str:
        """What its store knows it by: the name that it was given, or else its id."""
        return self._journal.name if self._journal else self.id

    @property
    def messages(self) -> Sequence[Message]:
        """The full history, however much of it the model still sees."""
        return tuple(self._messages)

    @property
    def finished(self) -> bool:
        """False while the last prompt has no answer."""
        return not self._messages or (isinstance(last := self._messages[-1], AssistantMessage) and not last.calls)

    @property
    def questions(self) -> tuple[ApprovalEvent, ...]:
        """The approvals that its run waits for."""
        return Questions(self._notes).waiting()

    def answer(self, id: str, answer: bool | str | Answer) -> None:
        """Answer one of `questions` as an approver would. It takes effect when the run is resumed."""
        if not (question := next((one for one in self.questions if one.id == id), None)):
            waiting = ", ".join(one.id for one in self.questions) or "none"
            raise ConfigError(f"No question with the id {id!r} waits in {self.name}. Those that do: {waiting}.")
        Questions(self._notes).note(question, answer)

    def append(self, message: Message) -> None:
        """A stored session writes it with the next run, or at the end of `async with`."""
        if not isinstance(message, Message):
            raise ConfigError(f"A session holds messages such as UserMessage(text), not {type(message).__name__}.")
        self._record(message)
        for call in message.calls if isinstance(message, AssistantMessage) else ():
            self._record(Started(call.id))  # nobody knows that it did not run

    def open_calls(self) -> list[ToolCall]:
        """The last step's calls that have no result."""
        answered = set()
        for message in reversed(self._messages):
            if not isinstance(message, ToolResult):
                calls = message.calls if isinstance(message, AssistantMessage) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(message.id)
        return []

    async def __aenter__(self) -> Self:
        try:
            await self._hold(self)
        except BaseException:
            await self._let_go(self, commit=False)
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._let_go(self, commit=True)

    def _record(self, entry: Entry) -> None:
        self._apply(entry)
        if self._journal:
            self._journal.pending.append(entry)

    def _apply(self, entry: Entry) -> None:
        messages = self._messages
        if isinstance(entry, Started):
            self._started.add(entry.id)
        elif isinstance(entry, ToolResult):
            at, place = len(messages), self._places.get(entry.id, 0)
            while at and isinstance(last := messages[at - 1], ToolResult) and self._places.get(last.id, 0) > place:
                at -= 1
            messages.insert(at, entry)
            self._started.discard(entry.id)
            self._children.pop(entry.id, None)
            if entry.usage is not NO_USAGE:
                self.usage += entry.usage
            self._has_cut_result |= entry.full_text is not None
        elif isinstance(entry, Compaction):
            self._compaction, self._compacted_at = entry, len(messages)
            self._has_cut_result |= bool(entry.abridged)
            self.usage += entry.usage
        else:
            messages.append(entry)
            if isinstance(entry, AssistantMessage):
                self.usage += entry.usage
                for place, call in enumerate(entry.calls):
                    self._places[call.id] = place

    def _task_place(self, end: int | None = None) -> int:
        """Where the user's last prompt before `end` stands, or -1."""
        for place in reversed(range(len(self._messages) if end is None else end)):
            if isinstance(message := self._messages[place], UserMessage) and not message.automatic:
                return place
        return -1

    async def _child(self, call_id: str) -> Session:
        """The session of a run inside one of this one's calls. It is stored, and deleted, with this one."""
        if call_id not in self._children:
            child = Session()
            if self._journal:
                journal = self._journal.child(call_id)
                child._attach(journal, await in_thread(journal.read))
            self._children[call_id] = child
        return self._children[call_id]

    async def _claim(self, run: AsyncGenerator[Any, None]) -> None:
        """Give the session to a run. A stream that its reader walked away from is ended first."""
        previous, reader = self._run, asyncio.current_task()
        is_still_read = self._reader and self._reader is not reader and not self._reader.done()
        if previous and (getattr(previous, "ag_running", False) or not self._is_claimed or is_still_read):
            raise ConfigError("This session is in use by another run. Wait for that run, or use another session.")
        self._run, self._reader, self._is_claimed = run, reader, False
        if previous:
            await previous.aclose()
        await self._hold(run)
        if previous:
            await self._let_go(previous, commit=True)
        self._is_claimed = True

    async def _release(self, run: AsyncGenerator[Any, None]) -> None:
        is_own = self._run is run
        try:
            if is_own:
                await run.aclose()
        finally:
            if is_own:
                self._run = self._reader = None
            await self._let_go(run, commit=is_own and self._is_claimed)

    def _attach(self, journal: Journal, stored: Stored | None) -> None:
        self._journal = journal
        if journal.name != (stored.id if stored else self.id) and CHILD_MARK not in journal.name:
            self.conversation.notes = {}
        self._catch_up(journal, stored)

    def _catch_up(self, journal: Journal, stored: Stored | None) -> None:
        if stored is None:
            return
        self.id = self.conversation.id = stored.id
        for entry in stored.entries:
            self._apply(entry)
        groups = self._groups()
        for key, text in journal.take(stored).items():
            group, _, name = key.partition(":")
            if text is None:
                groups.get(group, {}).pop(name, None)
            else:
                groups.get(group, {})[name] = json.loads(text)

    def _groups(self) -> dict[str, dict[str, Any]]:
        models = self.conversation.notes
        return {"state": self.state, "ferrule": self._notes, "model": {} if models is None else models}

    async def _hold(self, holder: object) -> None:
        if journal := self._journal:
            self._catch_up(journal, await _to_the_end(partial(journal.hold, holder, self.id)))

    async def _commit(self, *, durable: bool = False) -> None:
        if journal := self._journal:
            journal.stage(as_notes(self._groups()))
            await in_thread(partial(journal.commit, self.id, durable=durable), quick=True)

    async def _let_go(self, holder: object, *, commit: bool) -> None:
        if not (journal := self._journal):
            return
        journal.stage(as_notes(self._groups()))

        def finish() -> None:  # one job, so that cancelling cannot part the two
            try:
                if commit:
                    journal.commit(self.id, durable=True)
            finally:
                journal.let_go(holder)

        await _to_the_end(finish)


async def _to_the_end(function: Callable[[], T]) -> T:
    """Cancelling waits for it. Otherwise a lease could be taken after its release, or outlast its run."""
    job = asyncio.ensure_future(in_thread(function))
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        await asyncio.gather(job, return_exceptions=True)
        raise
