"""A run that waits holds nothing, so another process may answer it, finish it or delete it. Only its session tells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ferrule.agents.told import Told
from ferrule.events import ApprovalEvent, DoneEvent, Event
from ferrule.messages import NO_USAGE, AssistantMessage, UserMessage
from ferrule.sessions import Session, Store
from ferrule.sessions.journal import Stored
from ferrule.sessions.store import SessionInUse
from ferrule.support.threads import in_thread

Status = Literal["running", "waiting", "done", "failed", "cancelled"]


class News(NamedTuple):
    status: Status
    events: Sequence[Event] = ()
    questions: tuple[ApprovalEvent, ...] = ()


class Parked:
    def __init__(self, session: Session, first_message: int) -> None:
        self._name, self._id, self._first = session.name, session.id, first_message
        self._prompt, self._entries = session.log.prompt_place(), len(session.log.entries)
        self._while_waiting: Stored | None = None
        """What the store had after those entries when the run was last seen to wait."""

    async def news(self, store: Store, told: Told) -> News | None:
        """None if it waits as before. Pass the events through `told`."""
        stored = await in_thread(lambda: store.read(self._name, self._entries))
        if not stored or stored.id != self._id:
            return News("cancelled")
        if stored == self._while_waiting:
            return None
        session = await in_thread(lambda: store.session(self._name))
        is_taken_up = not (session.finished or session.questions) and await _is_held(session)
        if is_overtaken := session.log.prompt_place() != self._prompt:
            session = self._until_next_prompt(session)
        events = [event async for event in told.missed(session.log, self._first)]
        if session.finished and isinstance(answer := session.messages[-1], AssistantMessage):
            added = (one.usage for one in session.messages[self._first :] if not isinstance(one, UserMessage))
            return News("done", [*events, DoneEvent(answer.text, sum(added, NO_USAGE), session, answer.finish_reason)])
        if session.questions:
            self._while_waiting = stored
            return News("waiting", events, session.questions)
        return News("cancelled" if is_overtaken else "running" if is_taken_up else "failed", events)

    def _until_next_prompt(self, session: Session) -> Session:
        end = len(session.messages)
        while (place := session.log.prompt_place(end)) > self._prompt:
            end = place
        return Session(session.messages[:end])


async def _is_held(session: Session) -> bool:
    """If it is not, the session is up to date afterwards: its run may have ended just now."""
    try:
        async with session:
            return False
    except SessionInUse:
        return True
