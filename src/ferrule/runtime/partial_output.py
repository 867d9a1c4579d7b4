"""Show an output while the model writes it. A partial value is plain JSON, and nothing about it has been checked."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic_core import from_json

from ferrule.events import Event, OutputEvent, RetractEvent, TextEvent, ToolCallEvent

_GROWTH = 64
"""The text is read again once it is longer by one part in this many, so that a long output takes linear time."""
_OPENINGS = {"object": "{", "array": "[", "string": '"'}
_NUMBER = "0123456789.-+eE"


async def with_partial_output(events: AsyncGenerator[Event, None], kinds: set[str]) -> AsyncGenerator[Event, None]:
    """`kinds` are the JSON types that the output may have."""
    text, size, read_at, shown = list[str](), 0, 0, None
    async with aclosing(events):
        async for event in events:
            yield event
            if event.parent:
                continue
            if isinstance(event, RetractEvent | ToolCallEvent):
                text, size, read_at, shown = [], 0, 0, None
            elif isinstance(event, TextEvent):
                text.append(event.text)
                size += len(event.text)
                if size - read_at > read_at // _GROWTH:
                    read_at = size
                    if (value := _value_so_far("".join(text), kinds)) and value != shown:
                        yield OutputEvent(shown := value)


def _value_so_far(text: str, kinds: set[str]) -> Any:
    openings = re.escape("{" + "".join(_OPENINGS.get(kind, "") for kind in kinds))
    # In a fence, at the start of a line or after a colon. A bracket in mid-sentence is prose.
    if not (start := re.search(rf"(?m)(?:^|[:：]|```\w*)[ \t]*(?=[{openings}])", text)):
        return None
    written = text[start.end() :]
    if not (cut := written.rstrip(_NUMBER)).rstrip().endswith((":", ",", "[")):
        cut = written  # otherwise it ends in a number, and 4 may yet become 42
    try:
        value = from_json(cut.encode(errors="ignore"), allow_partial="trailing-strings", allow_inf_nan=False)
    except ValueError:
        return None
    if isinstance(value, dict) and "object" not in kinds:
        return value.get("value")  # as a server that takes only objects was asked for it
    return value
