"""The parts of one reply, gathered."""

from __future__ import annotations

from contextlib import aclosing

from ferrule.errors import ConfigError, ModelError
from ferrule.events import Event, NoticeEvent, ReasoningEvent, RetractEvent, TextEvent
from ferrule.messages import AssistantMessage, RawCall, ToolCall
from ferrule.models.base import AFTER_REFUSAL, Finish, Model, Part, Request

_PLAIN_FINISH = Finish()


class Reply:
    __slots__ = ("_reasoning", "_room", "_size", "_text", "calls", "finish")

    def __init__(self, room: int) -> None:
        self.calls: list[RawCall] = []
        self.finish = _PLAIN_FINISH
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._room, self._size = room, 0

    def take(self, part: Part) -> Event | None:
        """Keep a part, and return it if it is an event too."""
        if isinstance(part, TextEvent):
            self._text.append(part.text)
        elif isinstance(part, ReasoningEvent):
            self._reasoning.append(part.text)
        elif isinstance(part, RetractEvent):
            self._text, self._reasoning, self.calls, self._size = [], [], [], 0
            return part
        elif isinstance(part, RawCall):
            self.calls.append(part)
            return None
        elif isinstance(part, Finish):
            self.finish = part
            if part.reason == "filter":  # nothing that a stopped reply asks for is done
                self.calls = []
            return None
        elif isinstance(part, NoticeEvent):
            return part
        else:
            raise ConfigError(f"A model yielded {type(part).__name__}. Yield a Part, such as TextEvent(text).")
        self._size += len(part.text)
        if self._size > self._room:
            raise ModelError(f"The reply is over {self._room:,} characters. Set max_tokens, or raise max_reply_size.")
        return part

    @property
    def has_begun(self) -> bool:
        return self._size > 0

    @property
    def text(self) -> str:
        return "".join(self._text) if self.finish.text is None else self.finish.text

    def as_message(self, model: str, calls: tuple[ToolCall, ...]) -> AssistantMessage:
        finish, text = self.finish, self.text
        if finish.reason == "filter" and not (text or calls):
            raise ModelError(f"The provider's content filter blocked the reply. {AFTER_REFUSAL}", "refusal")
        return AssistantMessage(
            text, calls, "".join(self._reasoning), finish.model or model, finish.usage, finish.opaque, finish.reason
        )


async def whole_reply(model: Model, request: Request) -> Reply:
    """For a request whose pieces nobody watches."""
    reply = Reply(request.limits.max_reply_size)
    async with aclosing(model.stream(request)) as parts:
        async for part in parts:
            reply.take(part)
    return reply
