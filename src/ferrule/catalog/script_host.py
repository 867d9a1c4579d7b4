"""Serve a tool file from inside its own process. It is loaded as any other file is, and then answers requests."""

from __future__ import annotations

import asyncio
import os
import threading
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import ferrule.support.packages as packages
import ferrule.support.threads as threads
from ferrule.catalog.tool_files import load_file
from ferrule.errors import ConfigError, ToolError
from ferrule.sources.python_file import failure_in, neighbours_of
from ferrule.sources.scripts.channel import LOADING, OPTIONS, Message, encode, messages
from ferrule.sources.scripts.lent_context import LentContext, open_questions
from ferrule.sources.scripts.state import uses_state
from ferrule.support.redaction import describe, redact
from ferrule.tools import Concern, Context, Tool, Toolset
from ferrule.tools.faults import ArgumentError
from ferrule.tools.output import render
from ferrule.tools.toolset import Group, forwards, listing


def serve(path: Path, reading: IO[bytes], writing: IO[bytes]) -> None:
    packages.own_file = path
    host, folder = _Host(reading, writing), Path.cwd()
    try:
        toolsets = load_file(path, host.section)
        os.chdir(folder)
        said = {"toolsets": [_described(one) for one in toolsets], "neighbours": list(map(str, neighbours_of(path)))}
        said["is_lasting"] = all(map(_is_lasting, toolsets))
        host.send(LOADING, {"kind": "done", "value": said})
    except BaseException as error:  # the user's code
        failure = error if isinstance(error, ConfigError) and str(path) in str(error) else failure_in(path, error)
        host.send(LOADING, {"kind": "failed", "text": str(failure)})
    else:
        asyncio.run(host.serve(toolsets))


class _Host:
    def __init__(self, reading: IO[bytes], writing: IO[bytes]) -> None:
        self._messages, self._writing, self._sending = messages(reading), writing, threading.Lock()
        self._toolsets: Sequence[Toolset] = ()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._stoppable: set[int] = set()

    def send(self, id: int, message: Message) -> None:
        data = encode({"id": id, **message})
        with self._sending, suppress(OSError):  # ferrule has gone, which the reader sees too
            self._writing.write(data)
            self._writing.flush()

    def section(self, name: str) -> Mapping[str, Any]:
        """Asked for by name, since other toolsets' sections hold keys that are none of this file's business."""
        self.send(LOADING, {"kind": "settings", "name": name})
        if "error" in (answer := next(self._messages)):
            raise ConfigError(answer["error"])
        return dict(answer["value"])

    async def serve(self, toolsets: Sequence[Toolset]) -> None:
        self._toolsets = toolsets
        await threads.in_thread(partial(self._read, asyncio.get_running_loop()))
        await asyncio.wait([asyncio.create_task(Group(toolsets).aclose())], timeout=threads.CLEANUP_SECONDS)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        for message in self._messages:
            if message["kind"] != "answer":
                loop.call_soon_threadsafe(self._begin, message)
            elif future := open_questions.get(message["id"]):
                future.set_result(message)

    def _begin(self, message: Message) -> None:
        id = message["id"]
        if message["kind"] != "cancel":
            self._tasks[id] = asyncio.create_task(self._answer(message))
        elif id in self._stoppable:
            self._tasks[id].cancel()
        elif id in self._tasks:
            self.send(id, {"kind": "stuck"})

    async def _answer(self, message: Message) -> None:
        id = message["id"]
        context, changes = LentContext.unpack(message["context"], partial(self.send, id)), {}
        try:
            try:
                value = await self._perform(message, context)
            finally:
                changes = context.changes()
            self.send(id, {"kind": "done", "value": value, **changes})
        except BaseException as error:  # the user's code; sys.exit too
            self.send(id, {"kind": "failed", **_failure(message["tool"], error), **changes})
        finally:
            del self._tasks[id]
            self._stoppable.discard(id)

    async def _perform(self, message: Message, context: Context) -> Any:
        toolset, name, kind = self._toolsets[message["toolset"]], message["tool"], message["kind"]
        tools = await listing(toolset)
        if kind == "list":
            return _described(toolset, tools)
        if not (tool := next((one for one in tools if one.name == name), None)):
            raise ToolError(f"{name} did not run: it is no longer offered.")
        arguments = message["arguments"]
        if kind == "call":
            if tool.is_async:
                self._stoppable.add(message["id"])
            if forwards(toolset):
                return render(await threads.call(toolset.call_tool, name, arguments, context))
            return render(await tool.run(arguments, context))
        if kind == "available":
            return bool(await threads.call(tool.ask_availability, context))
        if kind == "preview":
            return str((tool.preview and await threads.call(tool.preview, arguments, context)) or "")
        found = tool.review and await threads.call(tool.review, arguments, context)
        if not isinstance(found, Concern):
            return str(found) if found else None
        if kind == "yes" and found.on_yes:
            await threads.call(found.on_yes)
        return {"reason": found.reason, "every_time": found.every_time, "on_yes": bool(found.on_yes)}


def _failure(name: str, error: BaseException) -> Message:
    if isinstance(error, ArgumentError):
        return {"faults": [(fault.path, fault.text) for fault in error.faults]}
    if isinstance(error, ToolError):
        return {"text": redact(str(error))}
    lines = [f"{name} ran and failed with {describe(error)}", packages.install_remedy(error)]
    return {"text": "\n".join(filter(None, lines)), "traceback": redact("".join(traceback.format_exception(error)))}


def _is_lasting(toolset: Toolset) -> bool:
    """Whether its description may be kept. What turns a tool off may lie outside the file."""
    # Of what is off on purpose, only a tool whose own check said no has a source.
    is_off = any(one.source or not one.expected for one in toolset.unavailable)
    return not is_off and all(tool.available for tool in toolset.defined_tools.values())


def _described(toolset: Toolset, listed: Sequence[Tool] | None = None) -> Message:
    changes = type(toolset).list_tools is not Toolset.list_tools
    tools = listed or (() if changes else list(toolset.defined_tools.values()))
    problems = [(one.name, one.reason, one.expected) for one in toolset.unavailable]
    if isinstance(toolset, Group) or type(toolset).for_run is not Toolset.for_run:
        reason = f"{toolset.source}: a toolset that differs from run to run needs a file without a script block."
        changes, tools, problems = False, (), [(toolset.name, reason, False)]
    return {
        "name": toolset.name,
        "attributes": {key: getattr(toolset, key) for key in ("description", "instructions", "is_searchable")},
        "changes": changes,
        "tools": [_described_tool(tool, forwards(toolset)) for tool in tools],
        "unavailable": problems,
    }


def _described_tool(tool: Tool, is_forwarded: bool) -> Message:
    return {
        **{key: getattr(tool, key) for key in ("name", "description", "parameters")},
        "attributes": {key: getattr(tool, key) for key in ("bare_parameter", "returns_text", "may_write")},
        "options": {key: getattr(tool, key) for key in OPTIONS}
        | {"needs_approval": bool(tool.needs_approval), "available": bool(tool.available)},
        "functions": [key for key in ("review", "preview", "available") if callable(getattr(tool, key))],
        "uses_state": uses_state(tool.function),
        "takes_context": bool(tool.binding.contexts or is_forwarded or type(tool).run is not Tool.run),
    }
