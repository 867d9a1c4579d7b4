"""Jarvis's retry loops and its interrupt flag. They end a plugin's work once nobody waits for the outcome."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ferrule.errors import LimitError
from ferrule.support.redaction import describe

T = TypeVar("T")

UNWATCHED_SECONDS = 60
"""How long to retry outside any call, as during an import, where nothing tells that the wait is over."""

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def awaited() -> Iterator[None]:
    """Threads started from here with `in_thread` stop retrying when the block ends."""
    over = threading.Event()
    token = _abandoned.set(over)
    try:
        yield
    finally:
        over.set()
        _abandoned.reset(token)


def get_interrupt() -> int:
    """Tools poll this to learn that their call timed out or was cancelled."""
    return int((over := _abandoned.get()) is not None and over.is_set())


def _unneeded(*_: object) -> None:
    """Jarvis keeps one flag and one process id for its Ctrl-C. Here each call has a flag, which stays set."""


set_interrupt = set_script_pid = clear_script_pid = _unneeded


def while_success(func: Callable[[], T], sleep_time: float = 0.1) -> T:
    cause = ""
    for _ in _attempts(sleep_time):
        try:
            return func()
        except Exception as error:
            if cause != (cause := describe(error)):
                print(f"Retrying after {cause}")
    raise LimitError(f"while_success gave up waiting. Its function keeps failing with {cause}")


def while_true(func: Callable[[], T], sleep_time: float = 0.1) -> T:
    for _ in _attempts(sleep_time):
        if value := func():
            return value
    raise LimitError("while_true gave up waiting. Its function never returned a true value.")


def _attempts(pause: float) -> Iterator[None]:
    over, deadline = _abandoned.get(), time.monotonic() + UNWATCHED_SECONDS
    while True:
        yield
        time.sleep(pause)
        if over.is_set() if over else time.monotonic() > deadline:
            return
