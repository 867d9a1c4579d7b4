"""One run's events, encoded once. Each follower keeps only its place, so a slow one holds nothing up."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator

from ferrule.events import encode

_KEEP_ALIVE_SECONDS = 15
_FRAMES_AT_ONCE = 64


class Feed:
    def __init__(self) -> None:
        self.size = 0
        """In bytes."""
        self._frames: list[bytes] = []
        self._times: list[float] = []
        self._latest: dict[str, int] = {}
        self._is_closed = False
        self._news = asyncio.Event()

    def __len__(self) -> int:
        return len(self._frames)

    def add(self, fields: object) -> None:
        self._frames.append(b"id: %d\ndata: %b\n\n" % (len(self._frames) + 1, encode(fields)))
        self._times.append(time.monotonic())
        self.size += len(self._frames[-1])
        self._news.set()

    def replace(self, series: str, fields: object) -> None:
        """Add an event that outdates the last one of its series. That one is freed, and its number is skipped."""
        if (place := self._latest.get(series)) is not None:
            self.size -= len(self._frames[place])
            self._frames[place] = b""
        self._latest[series] = len(self._frames)
        self.add(fields)

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    def drop(self) -> None:
        """Free the events, even if a follower is stuck among them."""
        self._frames.clear()

    async def follow(self, after: int, *, ages: bool = False) -> AsyncIterator[bytes]:
        """Server-sent events. With `ages`, a comment before each says how many seconds ago it happened."""
        while after < len(self._frames) or not self._is_closed:
            if frames := self._frames[after : after + _FRAMES_AT_ONCE]:
                if ages:
                    now, timed = time.monotonic(), zip(frames, self._times[after : after + len(frames)], strict=True)
                    frames = [frame and b": age %.1f\n%b" % (now - at, frame) for frame, at in timed]
                after += len(frames)
                yield b"".join(frames)
                continue
            self._news.clear()
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    await self._news.wait()
            except TimeoutError:  # proxies close a silent connection
                yield b": waiting\n\n"
