"""Carry one request to a file's process, and do for it what only the run can do."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from typing import Any

from ferrule.errors import FerruleError, ToolError
from ferrule.sources.scripts.channel import Message, portable
from ferrule.sources.scripts.pool import Pool
from ferrule.sources.scripts.process import Process
from ferrule.support.threads import CLEANUP_SECONDS
from ferrule.tools import Context
from ferrule.tools.faults import ArgumentError, Fault

log = logging.getLogger("ferrule")

_ids = count(1)


async def request(pool: Pool, message: Message, context: Context | None = None, *, with_context: bool = True) -> Any:
    """`message` has a `kind`, names a `toolset` and a `tool`, and says if it `uses_state`. Raises `ToolError`."""
    return await _Request(message, context or Context(), with_context and context is not None).send(pool)


class _Request:
    def __init__(self, message: Message, context: Context, with_context: bool) -> None:
        self._id, self._message, self._context, self._with_context = next(_ids), message, context, with_context
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[Message] = asyncio.Queue()
        self._answering: list[asyncio.Task[None]] = []

    async def send(self, pool: Pool) -> Any:
        context, process = self._context, None
        set_timer = context.set_timer if self._message["kind"] == "call" else lambda ticking: None
        set_timer(False)  # queueing and importing are not the tool's own time
        try:
            seconds = max(context.limits.load_timeout, context.limits.tool_timeout)
            process = await pool.take(self._id, self._hear, seconds, needs_first=self._message["uses_state"])
            if process.ending:  # in the very moment in which it was taken
                self._hear(process.ending)
            set_timer(True)
            process.send({"id": self._id, **self._message, "context": _packed(context) if self._with_context else {}})
            try:
                return self._outcome(await self._follow(process))
            except asyncio.CancelledError:
                await self._cancel(process)
                raise
        except ToolError:
            raise
        except FerruleError as error:
            raise ToolError(f"{self._message['tool']} did not run. {error}") from None
        finally:
            for task in self._answering:
                task.cancel()
            if process:
                pool.give_back(self._id, process)

    def _hear(self, message: Message) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    async def _follow(self, process: Process) -> Message:
        while True:
            match message := await self._inbox.get():
                case {"kind": "progress", "text": text, "fraction": fraction}:
                    self._context.progress(text, fraction)
                case {"kind": "timer", "ticking": ticking}:
                    self._context.set_timer(ticking)
                case {"kind": "question"}:
                    self._answering.append(asyncio.create_task(self._answer(process, message)))
                case _:
                    return message

    async def _cancel(self, process: Process) -> None:
        """Async code gets a moment to clean up. Anything else stops only with its process."""
        has_stopped = False
        process.stopping += 1
        process.send({"id": self._id, "kind": "cancel"})
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(CLEANUP_SECONDS / 2):
                    has_stopped = (await self._follow(process))["kind"] != "stuck"
        finally:
            process.is_usable &= has_stopped
            process.stopping -= 1

    def _outcome(self, message: Message) -> Any:
        name, state = self._message["tool"], self._context.state
        state.update(message.get("state", {}))
        for key in message.get("removed", ()):
            state.pop(key, None)
        if message["kind"] == "done":
            return message["value"]
        if message["kind"] == "ended":
            advice = "It may have done part of its work, so check before you call it again."
            raise ToolError(f"{name} crashed: its process ended. {advice} {message['text']}".strip())
        if "faults" in message:
            raise ArgumentError([Fault(*one) for one in message["faults"]])
        if "traceback" in message:
            log.error("%s failed\n%s", name, message["traceback"], extra={"call": self._context.call_id})
        raise ToolError(message["text"])

    async def _answer(self, process: Process, question: Message) -> None:
        answer: Message = {"id": question["number"], "kind": "answer"}
        try:
            value = await getattr(self._context, question["method"])(**question["arguments"])
            if question["method"] == "call_tool":
                value = {key: getattr(value, key) for key in ("id", "name", "ok", "text", "files", "full_text")}
            process.send(answer | {"value": value})
        except Exception as error:  # a model, a callback or another tool; the call must not wait for ever
            process.send(answer | {"error": str(error)})


def _packed(context: Context) -> Message:
    session = context.session
    return {
        "plain": {key: getattr(context, key) for key in ("agent", "mode", "approved", "call_id")},
        "workspace": str(context.workspace),
        "attachments": context.attachments,
        "conversation": session.log.conversation.memo.setdefault(_packed, next(_ids)) if session else next(_ids),
        "limits": asdict(context.limits),
        "state": portable(context.state),
        **portable({"deps": context.deps}),
    }
