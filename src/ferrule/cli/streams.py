"""The three standard streams, whatever the shell made of them: a file, a pipe, a full disk, or nothing at all."""

from __future__ import annotations

import io
import os
import sys
from typing import Any, TextIO


class OutputLost(Exception):
    """Standard output takes no more, so the command has no reason to go on."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"Cannot write to standard output: {cause.strerror}.")
        self.reader_left = isinstance(cause, BrokenPipeError)

    @classmethod
    def within(cls, error: BaseException) -> OutputLost | None:
        """The MCP server writes from a task group, which wraps what is raised."""
        if isinstance(error, BaseExceptionGroup):
            return next(filter(None, map(cls.within, error.exceptions)), None)
        return error if isinstance(error, cls) else None


class _Answers(io.FileIO):
    """Fails once. What is left in a buffer then goes nowhere, or Python would complain of it as it exits."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _point_at_nothing(self.fileno(), os.O_WRONLY)
            raise OutputLost(error) from None


class _Remarks(io.FileIO):
    """Never fails: work is not given up halfway because nobody reads what is said about it."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def take_standard_output() -> TextIO:
    """The real one. From now on, what anything else writes there, child processes too, goes to standard error."""
    _fill_closed()
    out = _text_stream(os.dup(1), _Answers, "utf-8", "replace")
    os.dup2(2, 1)
    # Python's own object for descriptor 1 remembers what that was, and would seek in a pipe as if it were the file.
    encoding = getattr(sys.stderr, "encoding", "utf-8")
    for name, number in (("stdout", 1), ("stderr", 2)):
        stream = _text_stream(number, _Remarks, encoding, "backslashreplace")
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    return out


def _fill_closed() -> None:
    """Or the next file to be opened, such as the store, would get the free number and all that is meant for it."""
    try:
        if not os.isatty(0):
            os.read(0, 0)
    except OSError:  # `nohup` leaves it open, but only for writing
        _point_at_nothing(0, os.O_RDONLY)
        sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    # A closed standard output stays unwritable, so that a lost answer is still a failure.
    for number, flags in ((1, os.O_RDONLY), (2, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            _point_at_nothing(number, flags)


def _point_at_nothing(number: int, flags: int) -> None:
    if (nothing := os.open(os.devnull, flags)) == number:
        os.set_inheritable(number, True)
    else:
        os.dup2(nothing, number, inheritable=number <= 2)
        os.close(nothing)


def _text_stream(number: int, raw: type[io.FileIO], encoding: str, errors: str) -> TextIO:
    if os.isatty(number):  # a Windows console needs the class that Python chooses
        return os.fdopen(number, "w", encoding=encoding, errors=errors, closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw(number, "w", closefd=False)), encoding, errors, line_buffering=True)
