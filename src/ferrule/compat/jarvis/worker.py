"""Run a platform's blocking code off the event loop. However it fails, that is a `ModelError`."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TypeVar

from ferrule.compat.jarvis.retries import awaited
from ferrule.errors import ModelError
from ferrule.support.packages import install_remedy
from ferrule.support.printing import redirected
from ferrule.support.redaction import describe, redact
from ferrule.support.threads import in_thread

T = TypeVar("T")

_READ_AHEAD = 256


class Worker:
    """Does one job. What the platform prints goes to standard error, and the last line of it into any error."""

    def __init__(self, name: str, silence: float) -> None:
        self._name, self._silence = name, silence
        self._printed = ""

    async def run(self, function: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(self._silence):
                return await self._off_loop(function)
        except TimeoutError:
            raise self._silent("") from None

    async def read(self, pieces: Generator[str, None, None]) -> AsyncGenerator[str, None]:
        """Read a generator on a single thread, since it may hold things that are tied to one."""
        loop, room, over = asyncio.get_running_loop(), threading.Semaphore(_READ_AHEAD), threading.Event()
        queue: asyncio.Queue[str | None] = asyncio.Queue()

        def pump() -> None:
            for piece in pieces:
                if piece and room.acquire() and not over.is_set():
                    loop.call_soon_threadsafe(queue.put_nowait, piece)
                if over.is_set():
                    pieces.close()  # here, where its cleanup cannot block the loop

        pumping = loop.create_task(self._off_loop(pump))
        pumping.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while True:
                async with asyncio.timeout(self._silence):
                    piece = await queue.get()
                if piece is None:
                    break
                room.release()
                yield piece
            pumping.result()
        except TimeoutError:
            raise self._silent(", or raise model_timeout") from None
        finally:
            over.set()
            room.release()
            pumping.cancel()
            await asyncio.gather(pumping, return_exceptions=True)

    async def _off_loop(self, function: Callable[[], T]) -> T:
        def guarded() -> T:
            try:
                with redirected(self._show):
                    return function()
            except ModelError as error:
                raise ModelError(f"{error}{self._printed}", error.kind) from error
            except BaseException as error:  # sys.exit too, as when a key is missing
                remedy = install_remedy(error) or "Check the platform's key and settings."
                cause = describe(error).rstrip(".")
                raise ModelError(f"{self._name} failed with {cause}.{self._printed} {remedy}") from error

        with awaited():
            return await in_thread(guarded)

    def _show(self, line: str) -> None:
        line = redact(line)
        self._printed = f' It last printed "{line[:300]}".'
        print(line, file=sys.stderr)

    def _silent(self, other_remedy: str) -> ModelError:
        cause = f"{self._name} was silent for {self._silence:g} s.{self._printed}"
        return ModelError(f"{cause} Check its server{other_remedy}.", "outage")
