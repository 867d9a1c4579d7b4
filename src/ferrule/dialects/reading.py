"""One reply being read: scanned as it streams, for display, and then afresh and whole, for its calls.

So the calls cannot depend on where the text was split.
"""

from __future__ import annotations

from functools import lru_cache

from ferrule.dialects.registry import syntax
from ferrule.dialects.scanner import Scanner
from ferrule.dialects.source import Source
from ferrule.dialects.transcript import Shown, Transcript
from ferrule.events import ReasoningEvent, RetractEvent, TextEvent
from ferrule.messages import RawCall
from ferrule.tools import Tool
from ferrule.tools.literals import CUT_OFF
from ferrule.tools.names import Names

_SHORT, _LONG = 256, 10_000
_names = lru_cache(maxsize=32)(Names)


class Reading:
    """`prefilled` says that the prompt opened the reasoning, and `in_thought` that it ended in ReAct's `Thought:`."""

    def __init__(self, tools: tuple[Tool, ...], *, prefilled: bool = False, in_thought: bool = False) -> None:
        self.names, self.prefilled = _names(tools), prefilled
        self.chunks: list[str] = []
        self._in_thought, self._syntax = in_thought, syntax()
        self._live = Scanner(self._transcript())
        self._held: list[str] = []
        self._held_size = self._retry_at = 0

    def feed(self, chunk: str, event: TextEvent | None = None) -> list[Shown]:
        """`event` holds the chunk. It is passed on if the text is plain, which is cheaper than making another."""
        self.chunks.append(chunk)
        live = self._live
        if self._held or live.at_line_start or live.glued_markers or self._syntax.trigger.search(chunk):
            self._scan(chunk)
        elif chunk:
            live.out.say(chunk, event)
        events, live.out.events = live.out.events, []
        return events

    def whole(self, *, takes_calls: bool = True) -> Transcript:
        transcript = self._transcript(takes_calls)
        Scanner(transcript).scan(Source("".join(self.chunks), True, self.names, self._syntax))
        transcript.close(self.names)
        return transcript

    def flush(self, whole: Transcript) -> list[Shown]:
        """The events that bring what was shown up to the whole."""
        shown, self._live.out = self._live.out, whole
        events: list[Shown] = []
        for kind, old, new in ((ReasoningEvent, shown.reasoning, whole.reasoning), (TextEvent, shown.text, whole.text)):
            before, after = "".join(old), "".join(new)
            if after.startswith(before):
                events += [kind(after[len(before) :])] if len(after) > len(before) else []
            elif before.split() != after.split():
                again = (ReasoningEvent("".join(whole.reasoning)), TextEvent("".join(whole.text)))
                return [RetractEvent("reread"), *(event for event in again if event.text)]
        return events

    def _scan(self, chunk: str) -> None:
        self._held.append(chunk)
        self._held_size += len(chunk)
        if self._held_size < self._retry_at:
            return
        text = "".join(self._held)
        rest = text[self._live.scan(Source(text, False, self.names, self._syntax)) :]
        size = self._held_size = len(rest)
        self._held = [rest] if rest else []
        # A long call is read again only once it has grown by a share of its size, which keeps the time linear.
        self._retry_at = size + (0 if size < _SHORT else size // 8 if size < _LONG else size)

    def _transcript(self, takes_calls: bool = True) -> Transcript:
        takes_calls = takes_calls and bool(self.names.exact)
        return Transcript(thinking=self.prefilled, in_thought=self._in_thought, takes_calls=takes_calls)


def raw_calls(whole: Transcript, *, cut_off: bool) -> list[RawCall]:
    """Every call that was attempted, in order and unchecked. One that ends open reasoning may have been a draft."""
    last = len(whole.calls)
    return [
        RawCall(
            call.name,
            call.arguments,
            call.id,
            problem=CUT_OFF if cut_off and (whole.thinking or (number == last and not call.closed)) else call.problem,
            repairs=call.repairs,
            dialect=dialect or "unknown",
        )
        for number, (call, dialect) in enumerate(whole.calls, 1)
    ]
