"""Take keys out of what is about to be stored. Ids and the names of tools and models stay, or nothing could resume."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ferrule.support.redaction as redaction
from ferrule.messages import AssistantMessage, File, ToolCall, ToolResult, UserMessage
from ferrule.sessions.entries import Compaction, Entry

_SHORTEST_HALF = 8
_TEXT_FIELDS = {
    UserMessage: ("text", "files"),
    AssistantMessage: ("text", "reasoning", "calls", "opaque"),
    ToolResult: ("text", "full_text", "files"),
    Compaction: ("summary",),
    ToolCall: ("arguments", "repairs", "opaque"),
    File: ("name", "data"),
}


class Hider:
    def __init__(self) -> None:
        self.secrets: list[str] = []
        self._stamp: object = None

    def refresh(self) -> None:
        """Looking for keys costs as much as a commit, so look when one may have been added, and once a second."""
        stamp = len(os.environ), len(redaction.remembered), int(time.monotonic())
        if stamp != self._stamp:
            self.secrets, self._stamp = redaction.secrets(*self.secrets), stamp

    def entry(self, entry: Entry) -> Entry:
        if not self.secrets:
            return entry
        clean: Entry = self.clean(entry)
        if clean is not entry and isinstance(entry, ToolResult) and isinstance(clean, ToolResult) and entry.full_text:
            return replace(clean, text=self._without_halves(clean.text, entry.full_text))
        return clean

    def note(self, text: str) -> str:
        if not self.secrets:
            return text
        value = json.loads(text)
        return text if (clean := self.clean(value)) is value else json.dumps(clean)

    def text(self, text: str) -> str:
        for secret in self.secrets:
            if secret in text:
                text = text.replace(secret, redaction.HIDDEN)
        return text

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
            return value if (clean := self.clean(pairs)) is pairs else dict(clean)
        return self._data(value) if isinstance(value, bytes) else value

    def _without_halves(self, text: str, whole: str) -> str:
        """An oversized result may have been cut in the middle of a key."""
        for secret in [secret for secret in self.secrets if secret in whole]:
            for length in range(len(secret) - 1, _SHORTEST_HALF - 1, -1):
                text = text.replace(secret[:length], redaction.HIDDEN).replace(secret[-length:], redaction.HIDDEN)
        return text

    def _data(self, data: bytes) -> bytes:
        try:
            text = data.decode()
        except UnicodeDecodeError:  # an edit would ruin a file that is not text
            return data
        return data if (clean := self.text(text)) is text else clean.encode()
