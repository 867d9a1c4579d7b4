"""Share a file's calls among its processes, so that a crash costs one call and all calls see the same variables.

A call takes the first process, and waits its turn there. Only when the call before it proves slow does it take
another. A call that uses the file's variables joins the slow call instead.
"""

from __future__ import annotations

import asyncio
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial

from ferrule.errors import ConfigError
from ferrule.sources.scripts.process import Listener, Process
from ferrule.support.threads import in_thread

PATIENCE_SECONDS = 0.1
"""About what it takes to start another process."""
MOST_PROCESSES = 8
SPARE_SECONDS = 60


class Pool:
    def __init__(self, start: Callable[[], Process]) -> None:
        self._start = start
        self._processes: list[Process] = []
        self._change = threading.Condition()
        self._is_retired = False
        self._runs_once = False
        """Whether a second copy has failed to load, as when the file takes a port or a lock."""
        weakref.finalize(self, _dismiss, self._processes)

    async def take(self, id: int, listener: Listener, timeout: float, *, needs_first: bool) -> Process:
        """A process that has loaded the file, and passes the messages of this request to `listener`."""
        process = await self._reserve(id, listener, needs_first or self._runs_once)
        try:
            if not (process.loaded.done() and process.is_usable):
                await in_thread(partial(process.description, timeout))
        except BaseException as error:
            process.is_usable &= process.loaded.done()
            self.give_back(id, process)
            if self._runs_once or not (isinstance(error, ConfigError) and self._usable()):
                raise
            self._runs_once = True
            return await self.take(id, listener, timeout, needs_first=True)
        return process

    def give_back(self, id: int, process: Process) -> None:
        with self._change:
            del process.listeners[id]
            process.active_at = time.monotonic()
            if not (process.is_usable or process.listeners):
                process.kill()
            if self._is_retired:
                self._dismiss_idle()
            elif process in self._usable()[1:]:
                timer = threading.Timer(SPARE_SECONDS + 1, self._dismiss_idle)
                timer.daemon = True
                timer.start()
            self._change.notify_all()

    def retire(self) -> None:
        """Keep no process for later, since the file has changed. A step that has begun may still call it."""
        self._is_retired = True
        self._dismiss_idle()

    async def aclose(self) -> None:
        with self._change:
            closing, self._processes[:] = list(self._processes), []
        await asyncio.gather(*(in_thread(one.close) for one in closing))

    async def _reserve(self, id: int, listener: Listener, needs_first: bool) -> Process:
        while True:
            with self._change:
                self._processes[:] = [one for one in self._processes if one.is_usable or one.listeners]
                if process := self._choose(needs_first):
                    process.listeners[id] = listener
                    process.active_at = time.monotonic()
                    return process
            await in_thread(self._wait)

    def _usable(self) -> list[Process]:
        return [one for one in self._processes if one.is_usable]

    def _choose(self, needs_first: bool) -> Process | None:
        if usable := self._usable():
            first = usable[0]
            is_slow = first.loaded.done() and time.monotonic() > first.active_at + PATIENCE_SECONDS
            if first.stopping or (first.listeners and not is_slow):
                return None
            freest = first if needs_first else min(usable, key=lambda one: len(one.listeners))
            if needs_first or not freest.listeners or len(usable) >= MOST_PROCESSES:
                return freest
        self._processes.append(self._start())
        return self._processes[-1]

    def _wait(self) -> None:
        with self._change:
            if (usable := self._usable()) and usable[0].listeners:
                self._change.wait(PATIENCE_SECONDS / 4)

    def _dismiss_idle(self) -> None:
        with self._change:
            for place, one in enumerate(self._usable()):
                is_spare = place and time.monotonic() > one.active_at + SPARE_SECONDS
                if (self._is_retired or is_spare) and not one.listeners:
                    one.dismiss()


def _dismiss(processes: list[Process]) -> None:
    for one in processes:
        one.dismiss()
