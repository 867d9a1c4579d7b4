"""Notice a model that goes round in circles."""

from __future__ import annotations

from ferrule.errors import LimitError
from ferrule.limits import Limits
from ferrule.messages import ToolCall


class Repeats:
    """Counts the steps in which a call gave the same result again.

    A call or result never seen before is progress and starts the count afresh, so a check that
    passes after each of many edits is not held against the model.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._seen: set[int] = set()
        self._counts: dict[int, int] = {}
        self._this_step: set[int] = set()
        self._stuck_on: ToolCall | None = None

    def note(self, call: ToolCall, text: str) -> str:
        """Count a result, and return what the model should be told besides."""
        key = hash((call.name, repr(sorted(call.arguments.items())), text))
        if key not in self._seen:
            self._seen.add(key)
            self._counts.clear()
            self._stuck_on = None
        if key in self._this_step:
            return ""
        self._this_step.add(key)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        if count >= self._limits.max_repeats:
            self._stuck_on = call
        if count < self._limits.repeats_noted:
            return ""
        return f"\n\n[This same call has given this same result {count} times. Use it, or try something else.]"

    def end_step(self) -> None:
        self._this_step.clear()
        if self._stuck_on:
            raise LimitError(
                f"The model called {self._stuck_on.name} {self._limits.max_repeats} times with the same arguments "
                "and the same result. Reword the task, use a stronger model, or raise max_repeats."
            )
