"""A model streams a key in pieces, none of which looks like one."""

from __future__ import annotations

from dataclasses import replace

from ferrule.events import Event, ReasoningEvent, TextEvent, ToolResultEvent
from ferrule.sessions.hiding import Hider

Piece = TextEvent | ReasoningEvent


class Pieces:
    """Holds back those that may begin a key, until the next ones settle it. Pieces with no key come out unchanged."""

    def __init__(self, hider: Hider) -> None:
        self._hider = hider
        self._held: dict[str, list[Piece]] = {}
        """By the call in which their speaker runs, as a team's members speak at once."""

    def take(self, event: Event) -> list[Event]:
        """What can be sent now."""
        if not isinstance(event, Piece):
            member = self._held.pop(event.id, []) if isinstance(event, ToolResultEvent) else []
            return [*member, *self._held.pop(event.parent, []), event]
        held, ready = self._held.pop(event.parent, []), list[Event]()
        if held and held[0].type != event.type:
            ready, held = [*held], []
        held.append(event)
        self._hider.refresh()
        whole = "".join(piece.text for piece in held)
        if (clean := self._hider.text(whole)) != whole:
            held = [replace(event, text=clean)]
        settled = self._start_of_key(clean)
        while held and len(held[0].text) <= settled:
            settled -= len(held[0].text)
            ready.append(held.pop(0))
        if held:
            self._held[event.parent] = held
        return ready

    def rest(self) -> list[Event]:
        held, self._held = self._held, {}
        return [piece for pieces in held.values() for piece in pieces]

    def _start_of_key(self, text: str) -> int:
        """The first place from which the rest of the text begins a key, or else its end."""
        first = len(text)
        for secret in self._hider.secrets:
            place = max(0, len(text) - len(secret))
            while (place := text.find(secret[0], place, first)) >= 0 and not secret.startswith(text[place:]):
                place += 1
            first = first if place < 0 else place
        return first
