"""What Responses and Messages share: a reply is a row of parts, and its signed reasoning must go back in place.

A message's opaque data holds that row as a layout. Text and calls are only slots in it, filled from the message.
"""

from __future__ import annotations

import logging
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent
from ferrule.messages import AssistantMessage, Message, ToolCall
from ferrule.models import formats
from ferrule.models.base import Finish, Part, Request
from ferrule.models.encoding import Json
from ferrule.models.wire import Wire

log = logging.getLogger("ferrule")

_MOST_AMENDMENTS = 3


class SignedWire(Wire):
    opaque_key: ClassVar[str]
    stale: ClassVar[re.Pattern[str]]
    """How the server says that it no longer takes some earlier reasoning."""

    @abstractmethod
    def amended(self, request: Request, error: ModelError) -> Request | None:
        """The request to try next, if the server refused something that the user did not ask for."""

    def exchange(self, request: Request) -> AsyncGenerator[Part, None]:
        return super().send(request)

    def send(self, request: Request) -> AsyncGenerator[Part, None]:
        return formats.unwrapped(self._send_until_taken(request), request.output_schema)

    def own(self, message: Message) -> Mapping[str, Any]:
        if isinstance(message, AssistantMessage) and message.opaque and message.model == self.target.name:
            return message.opaque.get(self.opaque_key) or {}
        return {}

    async def _send_until_taken(self, request: Request) -> AsyncGenerator[Part, None]:
        """Only the server knows whether a change to the prefix voids reasoning, so it is sent until it is refused."""
        request, restarted = self._since_restart(request), False
        for tries_left in range(_MOST_AMENDMENTS, -1, -1):
            began = False
            try:
                async with aclosing(self.exchange(request)) as parts:
                    async for part in parts:
                        began = began or not isinstance(part, NoticeEvent)
                        yield self._marked(part) if restarted and isinstance(part, Finish) else part
                return
            except ModelError as error:
                if began or not tries_left or error.kind not in ("request", "overflow", "no_tools"):
                    raise
                if self.stale.search(str(error)) and any(map(self.own, request.messages)):
                    request, restarted = replace(request, messages=self._bare(request.messages)), True
                elif (amended := self.amended(request, error)) is not None:
                    request = amended
                else:
                    raise
                log.info("Asking %s again without what it refused. %s", self.target.name, error)

    def _marked(self, finish: Finish) -> Finish:
        """This reply is signed over a history without reasoning, which must stay so, also in a resumed session."""
        kept = (finish.opaque or {}).get(self.opaque_key, {})
        return replace(finish, opaque={self.opaque_key: {**kept, "restart": True}})

    def _since_restart(self, request: Request) -> Request:
        messages, memo, key = list(request.messages), request.conversation.memo, (self, "restart")
        seen, head = memo.get(key, ([], []))
        if messages[: len(seen)] != seen:
            seen, head = [], []
        for place in range(len(messages) - 1, len(seen) - 1, -1):
            if self.own(messages[place]).get("restart"):
                head = self._bare(messages[:place])
                break
        memo[key] = messages, head
        return replace(request, messages=head + messages[len(head) :]) if head else request

    def _bare(self, messages: Sequence[Message]) -> list[Message]:
        return [replace(one, opaque=None) if isinstance(one, AssistantMessage) else one for one in messages]


def text_slot(text: str, **fields: Any) -> Json:
    return {"slot": "text", "length": len(text), **fields}


def call_slot(**fields: Any) -> Json:
    return {"slot": "call", **fields}


def filled(layout: Sequence[Json], message: AssistantMessage) -> Iterator[tuple[Json, str | ToolCall | None]]:
    """Each entry with its text or call, or None. All of the message comes out, even if it was repaired since."""
    text, calls = message.text, iter(message.calls)
    lengths = [entry["length"] for entry in layout if entry.get("slot") == "text"]
    unchanged, start = sum(lengths) == len(text), 0
    for entry in layout:
        if (slot := entry.get("slot")) == "text":
            end = start + entry["length"] if unchanged else len(text)
            yield entry, text[start:end]
            start = end
        else:
            yield entry, next(calls, None) if slot == "call" else None
    if text[start:]:
        yield {}, text[start:]
    for call in calls:
        yield {}, call
