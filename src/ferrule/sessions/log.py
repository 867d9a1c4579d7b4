"""What a session holds, as the runtime reads and writes it. Users get the smaller `Session`."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ferrule.errors import ConfigError
from ferrule.messages import NO_USAGE, AssistantMessage, Conversation, Message, ToolCall, ToolResult, Usage, UserMessage
from ferrule.sessions.entries import Compaction, Entry, Started
from ferrule.sessions.journal import Journal, Stored, as_notes
from ferrule.sessions.keys import CHILD_MARK
from ferrule.sessions.state import RunState
from ferrule.support.threads import in_thread, to_the_end

if TYPE_CHECKING:
    from ferrule.sessions.copies import Copies


class SessionLog:
    """Entries are only ever added. With a journal, `commit` writes them to the store."""

    def __init__(self) -> None:
        self.id = os.urandom(6).hex()
        self.entries: list[Entry] = []
        self.messages: list[Message] = []
        self.usage = Usage()
        self.conversation = Conversation(self.id)
        self.tool_state: dict[str, Any] = {}
        """The user's `session.state`."""
        self.run_state = RunState()
        self.call_places: dict[str, int] = {}
        """The id of every call so far, with its place in its step."""
        self.started: set[str] = set()
        """The calls that have begun and have no result."""
        self.children: dict[str, SessionLog] = {}
        """Those of team members and of tools that call tools, by the call in which each runs."""
        self.keys: set[str] = set()
        """Those that its runs used. They stay hidden in its JSON after their user's connection has gone."""
        self.has_cut_result = False
        self.compaction: Compaction | None = None
        self.compacted_at = 0
        self.stand_ins: dict[int, Message] = {}
        """By place: what the model gets instead of a prompt that has files."""
        self.path_notes: dict[int, str] = {}
        """By place: the words that tell it where those files are."""
        self.joins_texts = False
        """Whether a new prompt's text files go within its text, which every model takes, and not as files."""
        self.journal: Journal | None = None
        self.after_commit: Callable[[], object] | None = None
        self._run: AsyncGenerator[Any, None] | None = None
        self._reader: asyncio.Task[Any] | None = None
        self._is_claimed = False

    @property
    def finished(self) -> bool:
        return not self.messages or (isinstance(last := self.messages[-1], AssistantMessage) and not last.calls)

    @cached_property
    def copies(self) -> Copies:
        """Ask only once the session is claimed, since its id may change until then."""
        from ferrule.sessions.copies import Copies

        return Copies(self.id, self.journal.key if self.journal else None)

    def as_shown(self) -> list[Message]:
        """The messages as a model gets them, before any compaction."""
        if not self.stand_ins:
            return self.messages
        return [self.stand_ins.get(place, message) for place, message in enumerate(self.messages)]

    def open_calls(self) -> list[ToolCall]:
        """The last step's calls that have no result."""
        answered = set()
        for message in reversed(self.messages):
            if not isinstance(message, ToolResult):
                calls = message.calls if isinstance(message, AssistantMessage) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(message.id)
        return []

    def prompt_place(self, end: int | None = None) -> int:
        """Where the user's last prompt before `end` stands, or -1."""
        for place in reversed(range(len(self.messages) if end is None else end)):
            if isinstance(message := self.messages[place], UserMessage) and not message.automatic:
                return place
        return -1

    def record(self, entry: Entry) -> None:
        self._apply(entry)
        if self.journal:
            self.journal.pending.append(entry)

    async def commit(self, *, durable: bool = False) -> None:
        if journal := self.journal:
            journal.stage(self._notes())
            await in_thread(partial(journal.commit, self.id, durable=durable), quick=True)
            if self.after_commit:
                self.after_commit()

    async def child(self, call_id: str) -> SessionLog:
        """The log of a run inside one of this one's calls. It is stored, and deleted, with this one."""
        if call_id not in self.children:
            find = partial(self.find_child, call_id)
            self.children[call_id] = await in_thread(find) if self.journal else find()
        return self.children[call_id]

    def find_child(self, call_id: str) -> SessionLog:
        """As `child`, but it blocks, and does not keep what it has read."""
        if not (child := self.children.get(call_id)):
            child = SessionLog()
            if self.journal:
                journal = self.journal.child(call_id)
                child.attach(journal, journal.read())
        return child

    def attach(self, journal: Journal, stored: Stored | None) -> None:
        """Tie a new log to its place in a store, and take in what is there."""
        self.journal = journal
        if journal.name != (stored.id if stored else self.id) and CHILD_MARK not in journal.name:
            self.conversation.notes = {}
        self._catch_up(journal, stored)

    async def claim(self, run: AsyncGenerator[Any, None]) -> None:
        """Give the session to a run, until `release`. A stream that its reader walked away from is ended first."""
        previous, reader = self._run, asyncio.current_task()
        is_still_read = self._reader and self._reader is not reader and not self._reader.done()
        if previous and (getattr(previous, "ag_running", False) or not self._is_claimed or is_still_read):
            raise ConfigError("This session is in use by another run. Wait for that run, or use another session.")
        self._run, self._reader, self._is_claimed = run, reader, False
        if previous:
            await previous.aclose()
        await self.hold(run)
        if previous:
            await self.let_go(previous, commit=True)
        self._is_claimed = True

    def is_claimed_by(self, run: AsyncGenerator[Any, None]) -> bool:
        return self._run is run

    async def release(self, run: AsyncGenerator[Any, None]) -> None:
        is_own = self._run is run
        try:
            if is_own:
                await run.aclose()
        finally:
            if is_own:
                self._run = self._reader = None
            await self.let_go(run, commit=is_own and self._is_claimed)

    async def hold(self, holder: object) -> None:
        """Lock the stored session against other processes, until every holder has called `let_go`."""
        if journal := self.journal:
            self._catch_up(journal, await to_the_end(partial(journal.hold, holder, self.id)))

    async def let_go(self, holder: object, *, commit: bool) -> None:
        if not (journal := self.journal):
            return
        journal.stage(self._notes())

        def finish() -> None:  # one job, so that cancelling cannot part the two
            try:
                if commit:
                    journal.commit(self.id, durable=True)
            finally:
                journal.let_go(holder)

        await to_the_end(finish)

    def _apply(self, entry: Entry) -> None:
        messages, places = self.messages, self.call_places
        self.entries.append(entry)
        if isinstance(entry, Started):
            self.started.add(entry.id)
        elif isinstance(entry, ToolResult):
            at, place = len(messages), places.get(entry.id, 0)
            while at and isinstance(last := messages[at - 1], ToolResult) and places.get(last.id, 0) > place:
                at -= 1
            messages.insert(at, entry)
            self.started.discard(entry.id)
            self.children.pop(entry.id, None)
            if entry.usage is not NO_USAGE:
                self.usage += entry.usage
            self.has_cut_result |= entry.full_text is not None
        elif isinstance(entry, Compaction):
            self.compaction, self.compacted_at = entry, len(messages)
            self.has_cut_result |= bool(entry.abridged)
            self.usage += entry.usage
        else:
            messages.append(entry)
            if isinstance(entry, AssistantMessage):
                self.usage += entry.usage
                for place, call in enumerate(entry.calls):
                    places[call.id] = place

    def _catch_up(self, journal: Journal, stored: Stored | None) -> None:
        if stored is None:
            return
        self.id = self.conversation.id = stored.id
        for entry in stored.entries:
            self._apply(entry)
        plain = {"state": self.tool_state, "model": self.conversation.notes}
        for key, text in journal.take(stored).items():
            group, _, name = key.partition(":")
            if group == "ferrule":
                self.run_state.take_note(name, None if text is None else json.loads(text))
            elif (notes := plain.get(group)) is None:
                continue
            elif text is None:
                notes.pop(name, None)
            else:
                notes[name] = json.loads(text)

    def _notes(self) -> dict[str, str]:
        own, of_models = self.run_state.as_notes(), self.conversation.notes or {}
        return as_notes({"state": self.tool_state, "ferrule": own, "model": of_models})
