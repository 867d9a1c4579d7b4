"""The command's two outputs: the answer on standard output, and everything else on standard error."""

from __future__ import annotations

import logging
import os
import re
import select
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import TextIO

from ferrule.support.redaction import redact

DIM, RED, GREEN, YELLOW, CYAN = "2", "31", "32", "33", "36"
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Text from a model or a tool, with what would steer the terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


class Terminal:
    def __init__(self, out: TextIO, err: TextIO) -> None:
        self.streams = out.isatty()
        """Whether someone watches the answer arrive."""
        self.watched = err.isatty()
        self._out, self._err = out, err
        self.divert: Callable[[str, str], None] | None = None
        """Takes each note and its colour, while something else draws on the screen."""
        self._cleans = self.streams
        self._colour = self.watched and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._open_line: TextIO | None = None
        self._status_width = 0
        self.logged: deque[str] = deque(maxlen=64)
        """The last lines of the log, so that a notice with the same words is not shown as well."""

    def show_logs(self, *, debug: bool, is_server: bool) -> None:
        """Tracebacks are for --debug, and for a server, whose log is all that its operator sees of a crash."""
        log = logging.getLogger("ferrule")
        log.addHandler(_Notices(self, has_tracebacks=debug or is_server))
        log.setLevel(logging.DEBUG if debug else logging.INFO if self.watched else logging.WARNING)
        log.propagate = False
        for noisy in () if debug else ("mcp", "client"):  # the MCP SDK logs a traceback for each stray line
            logging.getLogger(noisy).addHandler(logging.NullHandler())

    @property
    def out(self) -> TextIO:
        """The real standard output."""
        return self._out

    @property
    def can_draw(self) -> bool:
        """Whether the keyboard and both outputs are a terminal that welcomes escape codes."""
        return self._colour and self.streams and os.isatty(0)

    def make_plain(self) -> None:
        """No escape codes from now on: neither ours, nor a model's in a pipe."""
        self._colour, self._cleans = False, True

    def answer(self, text: str, end: str = "\n", colour: str = "") -> None:
        """A pipe gets the text as it is."""
        self._write(
            self._out, (harmless(text) if self._cleans else text) + end, colour if self._colour and self.streams else ""
        )

    def note(self, text: str, colour: str = DIM, end: str = "\n") -> None:
        if divert := self.divert:
            divert(text, colour)
            return
        if end:
            self.end_line()
        self._write(self._err, harmless(text) + end, colour if self._colour else "")

    def status(self, text: str) -> None:
        """One line on a watched terminal, which the next status or any other output replaces."""
        if self._status_width:
            self._err.write(f"\r{' ' * self._status_width}\r")
            self._status_width = 0
        if text:
            self.end_line()
            room = (os.get_terminal_size(self._err.fileno()).columns or 80) - 1
            line = " ".join(harmless(text).split())[: room if text.isascii() else room // 2]
            self._status_width = len(line) * (1 if text.isascii() else 2)
            self._err.write(line)
        self._err.flush()

    def error(self, text: str) -> None:
        self.note(f"ferrule: {text}", RED)

    def end_line(self) -> None:
        if self._open_line:
            self._write(self._open_line, "\n")

    def ask(self, question: str, withdrawn: threading.Event | None = None) -> str | None:
        """A line typed at the terminal, even when standard input is a pipe. None if nobody is there, or at Ctrl-D.

        Set `withdrawn` when nobody waits for the answer any more, or this would take the next line that is typed.
        """
        if not self.watched:
            return None
        try:
            keyboard = os.dup(0) if os.isatty(0) else os.open("CON" if os.name == "nt" else "/dev/tty", os.O_RDONLY)
        except OSError:
            return None
        if sys.platform != "win32":
            import termios

            termios.tcflush(keyboard, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        self.end_line()
        self.note(question, YELLOW, end="")
        try:
            while withdrawn and sys.platform != "win32":  # on Windows, Ctrl-C itself ends the read
                is_typed = select.select([keyboard], [], [], 0.05)[0]
                if withdrawn.is_set():
                    return None
                if is_typed:
                    break
            if not (typed := os.read(keyboard, 4096)):
                self.end_line()
            return typed.decode(errors="replace").strip() if typed else None
        finally:
            os.close(keyboard)
            if not (withdrawn and withdrawn.is_set()):
                self._open_line = None

    def _write(self, stream: TextIO, text: str, colour: str = "") -> None:
        if not text:
            return
        if self._status_width:
            self.status("")
        if self._open_line is not stream:
            self.end_line()
        stream.write(f"\x1b[{colour}m{text}\x1b[0m" if colour else text)
        stream.flush()
        self._open_line = None if text.endswith("\n") else stream


class _Notices(logging.Handler):
    def __init__(self, terminal: Terminal, *, has_tracebacks: bool) -> None:
        super().__init__()
        self._terminal, self._has_tracebacks = terminal, has_tracebacks

    def emit(self, record: logging.LogRecord) -> None:
        if not self._has_tracebacks:
            if hasattr(record, "call"):  # a tool's crash is shown as its result
                return
            record = logging.makeLogRecord({**vars(record), "exc_info": None, "exc_text": None})
        self._terminal.logged.append(line := redact(self.format(record)))
        self._terminal.note(line, YELLOW if record.levelno >= logging.WARNING else DIM)
