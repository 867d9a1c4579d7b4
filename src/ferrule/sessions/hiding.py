"""Take keys out of what is about to be stored. Ids and the names of tools and models stay, or nothing could resume."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ferrule.support.key_shapes as key_shapes
import ferrule.support.redaction as redaction
from ferrule.messages import AssistantMessage, File, ToolCall, ToolResult, UserMessage
from ferrule.sessions.entries import Compaction, Entry

_TEXT_FIELDS = {
    UserMessage: ("text", "files"),
    AssistantMessage: ("text", "reasoning", "calls", "opaque"),
    ToolResult: ("text", "full_text", "files"),
    Compaction: ("summary",),
    ToolCall: ("arguments", "repairs", "opaque"),
    File: ("name", "data"),
}


class Hider:
    def __init__(self, *known: str) -> None:
        self.secrets: list[str] = []
        self._lasting = list(known)
        self._stamp: object = None

    def refresh(self) -> None:
        """Looking for keys costs as much as a commit, so look when one may have been added, and once a second."""
        stamp = redaction.stamp(), int(time.monotonic())
        if stamp != self._stamp:
            self._lasting = redaction.secrets(*self._lasting, passing=False)
            self.secrets, self._stamp = redaction.secrets(*self._lasting), stamp

    def entry(self, entry: Entry) -> Entry:
        clean: Entry = self.clean(entry)
        if clean is not entry and isinstance(entry, ToolResult) and isinstance(clean, ToolResult) and entry.full_text:
            return replace(clean, text=self.text(self._without_halves(entry.text, entry.full_text)))
        return clean

    def note(self, text: str) -> str:
        value = json.loads(text)
        return text if (clean := self.clean(value)) is value else json.dumps(clean)

    def places(self, text: str) -> list[key_shapes.Span]:
        return redaction.places(text, self.secrets) + key_shapes.find(text)

    def text(self, text: str) -> str:
        return redaction.hide(text, self.places(text))

    def clean(self, value: Any) -> Any:
        """The very same object, if it holds no key."""
        if not value:
            return value
        if isinstance(value, str):
            return self.text(value)
        if names := _TEXT_FIELDS.get(type(value)):
            changes = {name: new for name in names if (new := self.clean(old := getattr(value, name))) is not old}
            return replace(value, **changes) if changes else value
        if isinstance(value, list | tuple):
            items = [self.clean(item) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, Mapping):
            pairs = list(value.items())
            named = [(pair[0], redaction.HIDDEN) if key_shapes.is_named_secret(*pair) else pair for pair in pairs]
            return value if (clean := self.clean(named)) is named and named == pairs else dict(clean)
        return self._data(value) if isinstance(value, bytes) else value

    def _without_halves(self, text: str, whole: str) -> str:
        """An oversized result keeps its head and its tail, and either may have been cut in the middle of a key."""
        spans, head = self.places(whole), _shared(text, whole)
        text, ending, note = text.rpartition(whole[-max(head // 2, 1) :])
        text += ending
        tail = _shared(text[head:][::-1], whole[::-1])
        shift = len(whole) - tail
        in_tail = [(start - shift, end - shift) for start, end in spans]
        middle = text[head : len(text) - tail]
        return redaction.hide(text[:head], spans) + middle + redaction.hide(whole[shift:], in_tail) + note

    def _data(self, data: bytes) -> bytes:
        try:
            text = data.decode()
        except UnicodeDecodeError:  # an edit would ruin a file that is not text
            return data
        return data if (clean := self.text(text)) is text else clean.encode()


def _shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
