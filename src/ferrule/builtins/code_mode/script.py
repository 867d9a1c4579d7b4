"""Run one script in Monty, a Python interpreter in a process of its own that can reach nothing but its host.

A resumed script is run again from its start, and must make the same calls. So its clock stands still, its random
numbers have a seed, and its calls' results reach it in the order of the calls.

Monty's blocking interface is used from a thread, since the async one can abort a program that is ending.
"""

from __future__ import annotations

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import pydantic_monty as monty

from ferrule.builtins.code_mode.calls import UNAWAITED, ScriptCalls, Stopped, Work
from ferrule.builtins.code_mode.source import PRELUDE, runnable
from ferrule.errors import ToolError
from ferrule.support.threads import in_thread
from ferrule.tools.output import as_lines, render

T = TypeVar("T")

_PAUSES_PER_CALL, _OTHER_PAUSES = 10, 10_000


class Script:
    def __init__(self, calls: ScriptCalls, seconds: float, megabytes: int, *, now: datetime, seed: str) -> None:
        self._calls = calls
        self._limits = monty.ResourceLimits(
            max_feed_duration_secs=seconds,
            max_memory=megabytes * 1024 * 1024,
            max_suspensions=_PAUSES_PER_CALL * calls.most + _OTHER_PAUSES,
        )
        self._policy = monty.OSPolicy(datetime=now, random_start={"seed": seed})
        self._printed = monty.CollectString()
        self._unawaited: dict[int, tuple[str, Work]] = {}
        self._started: dict[int, asyncio.Future[object]] = {}
        self._closing, self._busy = ExitStack(), threading.Lock()
        self._worker: int | None = None

    async def run(self, code: str) -> str:
        """What it printed, and its last expression."""
        try:
            shown = fault = ""
            try:
                value = await self._drive(code)
                shown = "" if value is None else render(_plain(value))[0]
            except RecursionError:
                fault = "The last expression is nested too deeply to show."
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                fault = error.display().replace('"<python-input-1>"', '"script"')
            except (monty.MontyError, Stopped) as error:
                fault, self._unawaited = str(error), {}
            await asyncio.gather(*self._started.values(), return_exceptions=True)  # none is cut off in its work
        finally:
            await self._close()
        printed = self._printed.output.removesuffix("\n")
        if fault := as_lines(fault, self._forgotten(shown)):
            raise ToolError(as_lines(printed, fault, self._calls.summary()))
        return as_lines(printed, shown) or f"The script printed and returned nothing. {self._calls.summary()}"

    async def _drive(self, code: str) -> object:
        pause = await self._in_turn(partial(self._start, code))
        while not isinstance(pause, monty.MontyComplete):
            if isinstance(pause, monty.FutureSnapshot):
                pause = await self._in_turn(partial(pause.resume, await self._oldest_result(pause.pending_call_ids)))
            elif isinstance(pause, monty.NameLookupSnapshot):
                is_tool = self._calls.knows(name := pause.variable_name)
                pause = await self._in_turn(partial(pause.resume, value=_function(name)) if is_tool else pause.resume)
            elif (answer := await self._answer(pause)) is None:
                pause = await self._in_turn(pause.resume_auto)  # which refuses the environment and imports
            else:
                pause = await self._in_turn(partial(pause.resume, answer))
        return pause.output

    def _start(self, code: str) -> monty.SyncSnapshot:
        pool = self._closing.enter_context(monty.Monty(min_processes=0, max_processes=1))
        session = self._closing.enter_context(pool.checkout(limits=self._limits, os_policy=self._policy))
        self._worker = session.worker_pid
        session.feed_run(PRELUDE)
        return session.feed_start(runnable(code), print_callback=self._printed)

    async def _answer(self, call: monty.FunctionSnapshot) -> monty.ExternalResult | None:
        name: str = call.function_name
        if not call.is_os_function:
            if not self._calls.knows(name):
                return {"exception": NameError(f"name {name!r} is not defined, and no tool has that name")}
            try:
                self._unawaited[call.call_id] = name, self._calls.prepare(name, call.args, call.kwargs)
            except (TypeError, ValueError) as error:
                return {"exception": TypeError(str(error))}
        elif name == "system.async_sleep":
            self._unawaited[call.call_id] = "asyncio.sleep", partial(asyncio.sleep, *call.args)
        elif name == "system.sleep":
            await asyncio.sleep(call.args[0])
            return {"return_value": None}
        elif name == "open" or name.startswith("Path."):  # Monty's own words make a model blame the file's mode
            return {"exception": PermissionError("A script cannot reach files. Await a tool instead.")}
        else:
            return None
        return {"future": ...}

    async def _oldest_result(self, pending: list[int]) -> dict[int, monty.ExternalSettledResult]:
        """The calls start only now and together, so that the user gets all their questions at once."""
        self._started |= {id: asyncio.ensure_future(work()) for id, (_, work) in self._unawaited.items()}
        self._unawaited.clear()
        try:
            return {min(pending): {"return_value": await self._started.pop(min(pending))}}
        except ToolError as error:
            return {min(pending): {"exception": RuntimeError(str(error))}}

    def _forgotten(self, shown: str) -> str:
        if names := dict.fromkeys(name for name, _ in self._unawaited.values()):
            return f"These calls were not awaited, so they did not run: {', '.join(names)}."
        return "The last expression needs `await`." if UNAWAITED.search(shown) else ""

    async def _in_turn(self, function: Callable[[], T]) -> T:
        def locked() -> T:
            with self._busy:
                return function()

        return await in_thread(locked)

    async def _close(self) -> None:
        for call in self._started.values():
            call.cancel()
        if self._busy.locked() and self._worker:  # cancelled in the middle of a computation
            with suppress(OSError):
                os.kill(self._worker, signal.SIGTERM)
        await self._in_turn(self._closing.close)


def _plain(value: Any) -> object:
    """The instances of a script's own classes become dicts."""
    if isinstance(value, monty.MontyClassProxy):
        value = value.attributes
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if type(value) in (list, tuple) else value


def _function(name: str) -> Callable[[], None]:
    """For a script that hands a tool on as a value. Monty reports a call to it under its name, and never runs it."""

    def function() -> None: ...

    function.__name__ = name
    return function
