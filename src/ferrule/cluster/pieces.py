"""A model streams a key in pieces, none of which looks like one."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from itertools import accumulate

from ferrule.events import Event, ReasoningEvent, TextEvent, ToolResultEvent
from ferrule.sessions.hiding import Hider
from ferrule.support.key_shapes import BLOCK_START
from ferrule.support.redaction import hide

Piece = TextEvent | ReasoningEvent

_VISIBLE = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_OPEN_BLOCK = rf"{BLOCK_START}(?!.*-----END [A-Z ]*-----)|-----BEGIN[A-Z -]*\Z"
_LEAD_IN = 100
_LONGEST_KEY = 16_000


class Pieces:
    """Holds back those that may begin a key, until the next ones settle it. Pieces with no key come out unchanged."""

    def __init__(self, hider: Hider) -> None:
        self._hider = hider
        self._held: dict[str, list[Piece]] = {}
        """By the call in which their speaker runs, as a team's members speak at once."""
        self._sent: dict[str, str] = {}
        """The end of what each has said, since `password:` makes a key of what follows."""

    def take(self, event: Event) -> list[Event]:
        """What can be sent now."""
        if not isinstance(event, Piece):
            member = self._flush(event.id) if isinstance(event, ToolResultEvent) else []
            return [*member, *self._flush(event.parent), event]
        held = self._held.get(event.parent)
        ready = self._flush(event.parent) if held and held[0].type != event.type else []
        held = self._held.setdefault(event.parent, [])
        held.append(event)
        self._hider.refresh()
        return ready + self._release(event.parent, self._start_of_key("".join(piece.text for piece in held)))

    def rest(self) -> list[Event]:
        return [piece for speaker in list(self._held) for piece in self._flush(speaker)]

    def _flush(self, speaker: str) -> list[Event]:
        ready = self._release(speaker, sys.maxsize) if speaker in self._held else []
        self._held.pop(speaker, None)
        self._sent.pop(speaker, None)
        return ready

    def _release(self, speaker: str, settled: int) -> list[Event]:
        """The pieces within the first `settled` characters. Those that hold a key become one."""
        held, before = self._held[speaker], self._sent.get(speaker, "")
        ends = [end for end in accumulate(len(piece.text) for piece in held) if end <= settled]
        if not ends:
            return []
        whole = "".join(piece.text for piece in held)
        spans = [(start - len(before), end - len(before)) for start, end in self._hider.places(before + whole)]
        while ends and any(start < ends[-1] < end for start, end in spans):
            ends.pop()
        ready, self._held[speaker] = held[: len(ends)], held[len(ends) :]
        text = "".join(piece.text for piece in ready)
        self._sent[speaker] = (before + text)[-_LEAD_IN:]
        return [*ready] if not text or (clean := hide(text, spans)) is text else [replace(ready[0], text=clean)]

    def _start_of_key(self, text: str) -> int:
        """The first place from which the rest of the text may be a key: its last word, or the start of a longer one."""
        first = len(text.rstrip(_VISIBLE))
        if block := re.search(_OPEN_BLOCK, text, re.DOTALL):
            first = min(first, block.start())
        if len(text) - first > _LONGEST_KEY:
            first = len(text)
        for secret in self._hider.secrets:
            place = max(0, len(text) - len(secret))
            while (place := text.find(secret[0], place, first)) >= 0 and not secret.startswith(text[place:]):
                place += 1
            first = first if place < 0 else place
        return first
