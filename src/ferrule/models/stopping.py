"""Stop sequences for a protocol that has none."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from ferrule.events import NoticeEvent, ReasoningEvent, RetractEvent, TextEvent
from ferrule.models.base import Finish, Part


async def stopped(parts: AsyncGenerator[Part, None], stop: Sequence[str]) -> AsyncGenerator[Part, None]:
    """The reply up to the first of `stop`. The rest is still read, since the usage comes last."""
    pattern, undecided = re.compile("|".join(map(re.escape, stop))), max(map(len, stop)) - 1
    held, has_stopped = "", False
    async with aclosing(parts):
        async for part in parts:
            if isinstance(part, RetractEvent):
                held, has_stopped = "", False
                yield part
            elif has_stopped:
                if isinstance(part, Finish):
                    # The signed reasoning is of the whole reply.
                    yield replace(part, reason="filter" if part.reason == "filter" else "stop", opaque=None)
            elif isinstance(part, TextEvent):
                held += part.text
                found = pattern.search(held)
                end = found.start() if found else max(len(held) - undecided, 0)
                if end:
                    yield TextEvent(held[:end])
                held, has_stopped = held[end:], bool(found)
            else:
                if held and not isinstance(part, ReasoningEvent | NoticeEvent):
                    yield TextEvent(held)
                    held = ""
                yield part
