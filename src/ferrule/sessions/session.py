"""One conversation: a list of messages that only grows."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Any

from ferrule.errors import ConfigError
from ferrule.messages import AssistantMessage, Conversation, Message, ToolCall, ToolResult, Usage


class Session:
    """Pass the same session to several runs to continue a conversation. It takes one run at a time."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.id = os.urandom(8).hex()
        self.state: dict[str, Any] = {}
        self.usage = Usage()
        self.conversation = Conversation(self.id)
        self.has_cut_result = False
        self._messages: list[Message] = []
        self._call_ids: set[str] = set()
        self._run: AsyncGenerator[Any, None] | None = None
        for message in messages:
            self.append(message)

    def __repr__(self) -> str:
        return f"<Session {self.id}, {len(self._messages)} messages>"

    @property
    def messages(self) -> Sequence[Message]:
        return tuple(self._messages)

    def append(self, message: Message) -> None:
        self._messages.append(message)
        if isinstance(message, AssistantMessage):
            self.usage += message.usage
            self._call_ids.update(call.id for call in message.calls)
        elif isinstance(message, ToolResult) and message.full_text is not None:
            self.has_cut_result = True

    def open_calls(self) -> list[ToolCall]:
        """The last step's calls that have no result."""
        answered = set()
        for message in reversed(self._messages):
            if not isinstance(message, ToolResult):
                calls = message.calls if isinstance(message, AssistantMessage) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(message.id)
        return []

    def _unique_id(self, wanted: str) -> str:
        """Models leave ids out, and reuse them."""
        while not wanted or wanted in self._call_ids:
            wanted = f"call_{os.urandom(6).hex()}"
        self._call_ids.add(wanted)
        return wanted

    async def _claim(self, run: AsyncGenerator[Any, None]) -> None:
        """Give the session to a run. A stream that its reader walked away from is ended first."""
        if getattr(self._run, "ag_running", False):
            raise ConfigError("This session is in use by another run. Wait for that run, or use another session.")
        previous, self._run = self._run, run
        if previous:
            await previous.aclose()

    async def _release(self, run: AsyncGenerator[Any, None]) -> None:
        if self._run is run:
            self._run = None
            await run.aclose()
