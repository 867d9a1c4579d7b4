"""What a list and a search show of a session, whatever the database."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from ferrule.messages import AssistantMessage, ToolResult, Usage, UserMessage
from ferrule.sessions.entries import Compaction, Entry, Started
from ferrule.sessions.keys import name_in, owner_in
from ferrule.sessions.store import SessionInfo

TITLE_CHARS = 100
_BEFORE, _AFTER = 30, 130
_LARGEST = 2**63 - 1


class Summary(NamedTuple):
    """One row for each session, brought up to date by each commit, so that a list reads no entries."""

    created: float
    updated: float
    title: str = ""
    model: str = ""
    messages: int = 0
    finished: bool = True
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    requests: int = 0

    def after(self, entries: Sequence[Entry], now: float) -> Summary:
        created, _, title, model, messages, finished, *counts = self
        for entry in entries:
            if isinstance(entry, AssistantMessage | ToolResult | Compaction):
                usage = entry.usage
                more = usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.requests
                counts = [max(0, min(old + new, _LARGEST)) for old, new in zip(counts, more, strict=True)]
            if isinstance(entry, Started | Compaction):
                continue
            messages, finished = messages + 1, False
            if isinstance(entry, AssistantMessage):
                model, finished = _line(entry.model) or model, not entry.calls
            elif isinstance(entry, UserMessage) and not (title or entry.automatic):
                title = _line(entry.text.lstrip()[: 10 * TITLE_CHARS])[:TITLE_CHARS]
        return Summary(created, now, title, model, messages, finished, *counts)

    def info(self, key: str) -> SessionInfo:
        created, updated = datetime.fromtimestamp(self.created, UTC), datetime.fromtimestamp(self.updated, UTC)
        usage = Usage(self.input_tokens, self.output_tokens, self.cached_tokens, self.requests)
        name, owner, finished = name_in(key), owner_in(key), bool(self.finished)
        return SessionInfo(name, self.title, self.model, created, updated, self.messages, usage, finished, owner)


def excerpt(entries: Iterable[Entry], words: Sequence[str]) -> str | None:
    """From the first message that holds all the words, which are case-folded."""
    for text in map(_searched, entries):
        folded = text.casefold()
        if all(word in folded for word in words):
            at = folded.index(words[0])
            if len(folded) != len(text):  # as when ß became ss
                at = sum(end <= at for end in accumulate(len(letter.casefold()) for letter in text[:at]))
            start, end = max(0, at - _BEFORE), at + _AFTER
            return ("…" if start else "") + _line(text[start:end]) + ("…" if end < len(text) else "")
    return None


def _searched(entry: Entry) -> str:
    if isinstance(entry, Started | Compaction):
        return ""
    if isinstance(entry, AssistantMessage):
        calls = (f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in entry.calls)
        return "\n".join([entry.text, *calls, entry.reasoning])
    text = entry.full_text or entry.text if isinstance(entry, ToolResult) else entry.text
    return "\n".join([text, *(file.name for file in entry.files)])


def _line(text: str) -> str:
    """One line that any database takes as text."""
    return " ".join(text.replace("\0", " ").split()).encode(errors="replace").decode()
