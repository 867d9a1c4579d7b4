"""A script's calls: from a function and its keywords to a tool, and from the tool's result back to a value."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.tools import Tool
from ferrule.tools.context import ToolCalls
from ferrule.tools.output import NO_OUTPUT

BY_NAME = "call_tool"
Work = Callable[[], Awaitable[object]]
UNAWAITED = re.compile(r"<(coroutine (external_future\(\d+\)|object \w+)|gather\(\d+\))>")
"""Monty hands such an object to its host as this text."""


class Stopped(Exception):
    """Ends a script, which cannot catch it."""


class ScriptCalls:
    def __init__(self, inner: ToolCalls, most: int, own_function: object) -> None:
        self.most, self.summary = most, inner.summary
        self.files: list[File] = []
        self._inner, self._own_function, self._count = inner, own_function, 0
        self._tools: Mapping[str, Tool] = inner.tools
        self._names = {re.sub(r"\W", "_", name): name for name in inner.tools} | {name: name for name in inner.tools}

    def knows(self, function: str) -> bool:
        return function in self._names or function == BY_NAME

    def prepare(self, function: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Work:
        """Raises what Python would for such a call, and `Stopped` at the limit."""
        if function not in self._names:
            (function, keywords), args = _by_name(*args, **keywords), ()
        tool = self._tools.get(name := self._names.get(function, function))
        if tool and args:
            raise TypeError(f"{function} takes only keyword arguments: {tool.signature()}")
        if tool and tool.function == self._own_function:
            raise TypeError("A script cannot start another script. Define a function instead.")
        arguments = json.dumps(keywords, ensure_ascii=False, default=_as_json)
        if UNAWAITED.search(arguments):
            raise TypeError(f"An argument of {function} holds a call in place of its result. Put `await` before it.")
        if self._count == self.most:
            raise Stopped(f"A script may make {self.most:,} calls (tools.code_mode.max_calls). Do less in one.")
        self._count += 1
        return partial(self._call, name, arguments)

    async def _call(self, name: str, arguments: str) -> object:
        try:
            result = await self._inner.call(name, arguments, strict=True)
        except ToolError as error:
            raise Stopped(str(error)) from None
        if not result.ok:
            raise ToolError(result.text)
        self.files += result.files
        if result.text == NO_OUTPUT:
            return None
        return result.text if (tool := self._tools.get(result.name)) and tool.returns_text else _as_data(result.text)


def _by_name(name: object = None, arguments: object = None, **more: Any) -> tuple[str, dict[str, Any]]:
    if not (isinstance(name, str) and isinstance(arguments, dict | None)):
        raise TypeError(f"{BY_NAME} takes a tool's name and a dict of arguments.")
    return name, (arguments or {}) | more


def _as_json(value: Any) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # the same in every process, or a resumed script would repeat the call
    if isinstance(value, bytes):
        return value.decode()
    return getattr(value, "attributes", None) or (value.isoformat() if hasattr(value, "isoformat") else str(value))


def _as_data(text: str) -> object:
    """A lone value counts only if it is spelled as JSON would spell it, so the version 1.10 stays text."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    is_data = isinstance(value, dict | list) or (not isinstance(value, str) and json.dumps(value) == text)
    return value if is_data else text
