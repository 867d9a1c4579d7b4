"""Keep what plugins print out of standard output, where the answer goes. Each task or thread has its own listener."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

PRIVATE_PREFIX = "_ferrule_folder_"
"""How the names of plugins' modules begin."""


class _Lines:
    def __init__(self, listener: Callable[[str], object]) -> None:
        self._listener = listener
        self._open: list[str] = []

    def write(self, text: str) -> None:
        *ended, rest = text.replace("\r", "\n").split("\n")
        for line in ended:
            self._open.append(line)
            self.end_line()
        self._open.append(rest)

    def end_line(self) -> None:
        line, self._open = "".join(self._open), []
        if line.strip():
            self._listener(line)


_lines: ContextVar[_Lines | None] = ContextVar("printed lines", default=None)


class _Stdout:
    """Stands in for `sys.stdout`, which all threads share."""

    def __init__(self, real: TextIO) -> None:
        self._real = real

    def write(self, text: str) -> int:
        if (lines := _lines.get()) is None:
            return (sys.stderr if _is_plugins_thread() else self._real).write(text)
        lines.write(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _is_plugins_thread() -> bool:
    """A thread that a plugin starts inherits no listener."""
    if threading.current_thread() is threading.main_thread():
        return False
    stack = traceback.walk_stack(sys._getframe())  # noqa: SLF001
    return any(str(frame.f_globals.get("__name__")).startswith(PRIVATE_PREFIX) for frame, _ in stack)


@contextmanager
def redirected(listener: Callable[[str], object]) -> Iterator[None]:
    """Give each line that this task or thread prints to `listener`."""
    if not isinstance(sys.stdout, _Stdout):
        sys.stdout = _Stdout(sys.stdout)
    outer, lines = _lines.get(), _Lines(listener)
    _lines.set(lines)
    try:
        yield
    finally:
        _lines.set(outer)
        lines.end_line()
