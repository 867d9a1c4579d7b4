"""What a streaming client has been sent, and what waits for it. A stream cannot take anything back.

Text that is retracted before it leaves is dropped. Once some has left, the rest of the step is held, and goes out only
if the step's final text continues what the client has. Otherwise the stream fails.
"""

from __future__ import annotations

import asyncio
import re

from ferrule.events import ReasoningEvent, RetractEvent, TextEvent
from ferrule.server.errors import HttpError


class _Channel:
    def __init__(self) -> None:
        self.waiting: list[str] = []
        self.sent: list[str] = []
        self.settled = ""
        """Of steps that have ended, and not yet sent."""
        self.is_held = self.has_earlier_step = False

    def retract(self) -> None:
        self.waiting, self.is_held = [], bool(self.sent)

    def settle(self, final: str) -> bool:
        """End a step. False if the client has text that is not the beginning of `final`."""
        rest = _rest(final, "".join(self.sent))
        self.settled += self._parted(rest or "")
        self.has_earlier_step |= bool(self.sent or rest)
        self.waiting, self.sent, self.is_held = [], [], False
        return rest is not None

    def take(self) -> str:
        text, live = self.settled, "" if self.is_held else "".join(self.waiting)
        if live:
            text += self._parted(live)
            self.sent.append(live)
        self.settled, self.waiting = "", []
        return text

    def _parted(self, text: str) -> str:
        return f"\n\n{text}" if text and self.has_earlier_step and not self.sent else text


def _rest(final: str, sent: str) -> str | None:
    """Reading a reply whole may change its white space, but not where its words end."""
    if final.startswith(sent):
        return final[len(sent) :]
    place = 0
    for word, space in re.findall(r"(\S+)(\s*)", sent):
        while final[place : place + 1].isspace():
            place += 1
        if not final.startswith(word, place):
            return None
        place += len(word)
        if space and final[place : place + 1].strip():
            return None
    return final[place:].lstrip() if sent[-1].isspace() else final[place:]


class Outbox:
    """Pieces that come faster than the client reads go out as one."""

    def __init__(self) -> None:
        self.has_news = asyncio.Event()
        self.model = ""
        """The name of the model or the agent that answers."""
        self.holds_text = False
        """Whether text waits for `settle`, because it has yet to be checked."""
        self._text, self._reasoning = _Channel(), _Channel()

    def show(self, event: object) -> None:
        if isinstance(event, TextEvent):
            if not self.holds_text:
                self._text.waiting.append(event.text)
                self.has_news.set()
        elif isinstance(event, ReasoningEvent):
            self._reasoning.waiting.append(event.text)
            self.has_news.set()
        elif isinstance(event, RetractEvent):
            self._text.retract()
            self._reasoning.retract()

    def settle(self, text: str, reasoning: str) -> None:
        """End a step with what it really said. Reasoning is no part of the answer, so there a false start may stand."""
        if not self._text.settle(text):
            message = "The model took back text that was already streamed. Discard it and send the request again."
            raise HttpError(502, message, "answer_retracted")
        self._reasoning.settle(reasoning)
        self.has_news.set()

    def is_continued_by(self, text: str) -> bool:
        return _rest(text, "".join(self._text.sent)) is not None

    def take(self) -> tuple[str, str]:
        """The text and the reasoning to send now."""
        self.has_news.clear()
        return self._text.take(), self._reasoning.take()
