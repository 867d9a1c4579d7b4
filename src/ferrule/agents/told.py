"""What clients must be told when a turn changes hands. The events that they have missed are made from the session."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from typing import Any

from ferrule.events import Event, TextEvent, ToolCallEvent, ToolResultEvent
from ferrule.messages import AssistantMessage, ToolResult
from ferrule.sessions.log import SessionLog

_ONCE = ("tool_call", "approval", "tool_result")


class Told:
    """The calls, questions and results that clients have had."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()
        self._members: dict[str, str] = {}
        """By the call in which each runs."""

    def recall(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            if parent := record.get("parent", ""):
                self._members[parent] = record["agent"]
            if record["type"] in _ONCE:
                self._seen.add((record["type"], parent, record["id"]))

    def is_news(self, event: Event) -> bool:
        if event.type not in _ONCE:
            return True
        key, before = (event.type, event.parent, getattr(event, "id", "")), len(self._seen)
        self._seen.add(key)
        return len(self._seen) > before

    async def missed(self, log: SessionLog, start: int, agent: str = "", parent: str = "") -> AsyncIterator[Event]:
        """The events of the messages from `start` on. Pass them through `is_news`."""
        messages, label = tuple(log.messages), {"agent": agent, "parent": parent}
        path = f"{parent}/" if parent else ""  # as in `Scope.labelled`
        for message in messages[start:]:
            if isinstance(message, ToolResult):
                yield ToolResultEvent(
                    path + message.id, message.name, message.ok, message.text, message.files, message.seconds, **label
                )
            elif isinstance(message, AssistantMessage):
                is_untold = message.calls and ("tool_call", parent, path + message.calls[0].id) not in self._seen
                is_answer = not (parent or message.calls) and message is messages[-1]
                if message.text and (is_untold or is_answer):
                    yield TextEvent(message.text, **label)
                for call in message.calls:
                    id = path + call.id
                    yield ToolCallEvent(id, call.name, call.arguments, call.repairs, call.dialect, **label)
                    if ("tool_result", parent, id) not in self._seen:  # a team member may have run in it
                        member = self._members.get(id) or str(call.arguments.get("agent_name", call.name))
                        async for event in self.missed(await log.child(call.id), 0, member, id):
                            yield event
