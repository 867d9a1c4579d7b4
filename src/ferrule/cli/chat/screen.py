"""The scrollback, which is only ever added to, and below it a few live rows that are drawn over.

The cursor rests on the first live row, so neither a resize nor a wrong guess at a character's width can make
a redraw reach into the scrollback.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.text import Text

from ferrule.cli.chat.rows import styled, wrap
from ferrule.cli.terminal import CYAN, DIM, GREEN, RED, YELLOW, Terminal

_STYLES = {DIM: "dim", RED: "red", GREEN: "green", YELLOW: "yellow", CYAN: "cyan"}
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_ERASE_ROW, _UP = "\x1b[2K", "\x1b[A"
_ERASE_BELOW = "\x1b[2K\x1b[C\x1b[J\r"  # from the top left corner, some terminals would save the screen first
_DRAINED = b"\0drained\n"


class Screen:
    def __init__(self, terminal: Terminal) -> None:
        self.lock = threading.RLock()
        self._terminal = terminal
        self._console = Console(file=terminal.out, force_terminal=True, color_system="standard")
        self._live: list[str] = []
        self._is_after_gap = True
        self._taken: ExitStack | None = None
        self._held: deque[str] = deque(maxlen=200)
        self._drained = threading.Event()
        reader, self._strays = os.pipe()
        threading.Thread(target=self._read_strays, args=(reader,), name="ferrule-strays", daemon=True).start()

    @property
    def size(self) -> os.terminal_size:
        columns, lines = os.get_terminal_size(self._terminal.out.fileno())
        return os.terminal_size((columns or 80, lines or 24))

    @property
    def width(self) -> int:
        return self.size.columns

    def draw(self, final: Sequence[Text] = (), live: Sequence[Text] | None = None) -> None:
        """Add to the scrollback and replace the live rows, in one write."""
        with self.lock:
            if live is not None:
                room = max(self.size.lines // 2, 1)  # a window that narrows needs the rest to wrap them
                self._live = [self._codes(row) for row in live[-room:]] if self._taken else []
            width = self.width  # the terminal wraps a longer row, over more than one old live row
            frame = [f"{_ERASE_BELOW if row.cell_len > width else _ERASE_ROW}{self._codes(row)}\r\n" for row in final]
            if self._live:
                rows = "\r\n".join(_ERASE_ROW + row for row in self._live)
                frame += [_NO_WRAP, rows, _WRAP, "\r\n", _ERASE_BELOW, _UP * len(self._live)]
            else:
                frame.append(_ERASE_BELOW)
            if final:
                self._is_after_gap = not final[-1]
            self._write(f"{_BEGIN_FRAME}\r{''.join(frame)}{_END_FRAME}")

    def gap(self) -> list[Text]:
        """An empty row, unless the scrollback ends with one."""
        return [] if self._is_after_gap else [Text()]

    def note(self, text: str, colour: str = DIM) -> None:
        self.draw(wrap(styled(text, _STYLES[colour]), self.width))

    def was_written_on(self) -> None:
        self._is_after_gap = False

    def take(self) -> None:
        """Until `release`, nothing else writes to the terminal: not the keyboard, a notice or a tool's `print`."""
        with self.lock:
            self._taken = taken = ExitStack()
            taken.enter_context(_unechoed())
            for number in (1, 2):
                taken.enter_context(_pointed_at(self._strays, number))
            taken.callback(self._write, _SHOW_CURSOR)
            self._write(_HIDE_CURSOR)
            self._terminal.divert = self.note
            while self._held:
                self.note(self._held.popleft())

    def release(self) -> None:
        if not (taken := self._taken):
            return
        try:
            self._drained.clear()
            os.write(self._strays, _DRAINED)
            self._drained.wait(1)
        finally:
            with self.lock, taken:
                self._taken = self._terminal.divert = None
                self.draw(live=())

    def _read_strays(self, reader: int) -> None:
        """A process that a tool started may go on writing between turns, while the user types."""
        with os.fdopen(reader, "rb") as pipe:
            while line := pipe.readline(65536):
                if text := line.removesuffix(_DRAINED).decode(errors="replace").rstrip().rpartition("\r")[2]:
                    with self.lock:
                        (self.note if self._taken else self._held.append)(text)
                if line.endswith(_DRAINED):
                    self._drained.set()

    def _codes(self, row: Text) -> str:
        with self._console.capture() as captured:
            self._console.print(row, end="", soft_wrap=True)
        return captured.get()

    def _write(self, codes: str) -> None:
        self._terminal.out.write(codes)
        self._terminal.out.flush()


@contextmanager
def _pointed_at(target: int, number: int) -> Iterator[None]:
    original = os.dup(number)
    os.dup2(target, number)
    try:
        yield
    finally:
        os.dup2(original, number)
        os.close(original)


@contextmanager
def _unechoed() -> Iterator[None]:
    """What is typed meanwhile waits, unchanged, for the next prompt."""
    if sys.platform == "win32":  # its console echoes only while a program reads
        yield
        return
    import termios

    before, quiet = termios.tcgetattr(0), termios.tcgetattr(0)
    quiet[0] &= ~termios.ICRNL
    quiet[3] &= ~(termios.ECHO | termios.ICANON)
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)
