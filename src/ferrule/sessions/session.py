"""One conversation: a list of messages that only grows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from ferrule.errors import ConfigError
from ferrule.events import Answer, ApprovalEvent
from ferrule.messages import AssistantMessage, Message, Usage
from ferrule.sessions.entries import Started
from ferrule.sessions.keys import owner_in
from ferrule.sessions.log import SessionLog


class Session:
    """A conversation. Pass the same session to several runs to continue it. It takes one run at a time.

    `Session()` lives in memory, and `Store.session` returns a stored one. Each run locks a stored session against other
    writers. Use `async with session` to keep it locked between runs.

    Args:
        messages: Earlier messages to start from.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.log = SessionLog()
        """The runtime's side of it, which is not public."""
        for message in messages:
            self.append(message)

    @classmethod
    def of(cls, log: SessionLog) -> Self:
        session = cls.__new__(cls)
        session.log = log
        return session

    @classmethod
    def from_json(cls, text: str | bytes | Mapping[str, Any]) -> Self:
        """Rebuild a session in memory from what `to_json` returned. Anything else raises `StoreError`."""
        from ferrule.sessions.snapshot import from_json

        return cls.of(from_json(text))

    def to_json(self) -> str:
        """Return the session as JSON text, with all that another process needs to continue it. API keys are left out.

        A stored session may read from its store to do this.
        """
        from ferrule.sessions.snapshot import to_json

        return to_json(self.log)

    def __repr__(self) -> str:
        return f"<Session {self.name}, {len(self.log.messages)} messages>"

    @property
    def id(self) -> str:
        """The session's unique identifier."""
        return self.log.id

    @property
    def name(self) -> str:
        """The session's name in its store. If it was given no name, this is its id."""
        return self.log.journal.name if self.log.journal else self.id

    @property
    def owner(self) -> str | None:
        """The user that it belongs to in its store, if any."""
        return owner_in(self.log.journal.key) if self.log.journal else None

    @property
    def messages(self) -> Sequence[Message]:
        """The full conversation, even if the model now sees a shortened one."""
        return tuple(self.log.messages)

    @property
    def usage(self) -> Usage:
        """The tokens and the estimated cost of all its runs."""
        return self.log.usage

    @property
    def state(self) -> dict[str, Any]:
        """The dict in which tools keep data between calls. They see it as `context.state`."""
        return self.log.tool_state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.log.tool_state = state

    @property
    def finished(self) -> bool:
        """False while the last prompt has no answer."""
        return self.log.finished

    @property
    def questions(self) -> tuple[ApprovalEvent, ...]:
        """The tool calls that wait for approval."""
        return self.log.run_state.waiting()

    def answer(self, id: str, answer: bool | str | Answer) -> None:
        """Answer one of `questions`. The answer takes effect when you resume the run.

        Args:
            id: The question's `id`.
            answer: True or `Answer.ALWAYS` to approve the call, or False or a reason to refuse it.
        """
        if not (question := next((one for one in self.questions if one.id == id), None)):
            waiting = ", ".join(one.id for one in self.questions) or "none"
            raise ConfigError(f"No question with the id {id!r} waits in {self.name}. Those that do: {waiting}.")
        self.log.run_state.note_answer(question, answer)

    def append(self, message: Message) -> None:
        """Add a message. A stored session saves it with the next run, or at the end of `async with`."""
        if not isinstance(message, Message):
            raise ConfigError(f"A session holds messages such as UserMessage(text), not {type(message).__name__}.")
        self.log.record(message)
        for call in message.calls if isinstance(message, AssistantMessage) else ():
            self.log.record(Started(call.id))  # nobody knows that it did not run

    async def __aenter__(self) -> Self:
        try:
            await self.log.hold(self)
        except BaseException:
            await self.log.let_go(self, commit=False)
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.log.let_go(self, commit=True)
