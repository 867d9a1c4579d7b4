"""The chat at a pseudo-terminal, seen as a person sees it: through a terminal emulator with a scrollback."""

import os
import sys
import time

import pytest

pexpect = pytest.importorskip("pexpect", exc_type=ImportError)
pyte = pytest.importorskip("pyte")

PROMPT = "> Ask anything, or /help"


class Emulator(pyte.Screen):
    def __init__(self, columns, lines, reply):
        super().__init__(columns, lines)
        self.scrollback, self.write_process_input = [], reply

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class ChatScreen:
    def __init__(self, *arguments, columns=80, lines=24, cwd=None, **env):
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        self.process = pexpect.spawn(
            sys.executable,
            ["-m", "ferrule", "-m", "openai:m", *map(str, arguments)],
            env=inherited | {"TERM": "xterm-256color"} | env,
            dimensions=(lines, columns),
            cwd=cwd,
            encoding="utf-8",
        )
        self.process.delaybeforesend = None
        self.emulator = Emulator(columns, lines, self.process.send)
        self.raw, self._stream = "", pyte.Stream(self.emulator)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.close(force=True)

    @property
    def text(self):
        rows = [*self.emulator.scrollback, *map(self.emulator.row, range(self.emulator.lines))]
        return "\n".join(rows).rstrip()

    def type(self, keys):
        self.process.send(keys)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition(self.text):
            assert time.monotonic() < deadline, self.text
            assert self._read(), self.text
        return self.text

    def see(self, text):
        return self.until(lambda shown: text in shown)

    def ready(self, after=""):
        """Wait for an empty prompt below that text."""
        return self.until(lambda shown: after in shown and shown.endswith(PROMPT))

    def enter(self, line, expected):
        self.type(line + "\r")
        return self.ready(expected)

    def leave(self):
        self.type("\x04")
        deadline = time.monotonic() + 30
        while self._read():
            assert time.monotonic() < deadline, self.text
        return self.process.wait()

    def _read(self):
        try:
            data = self.process.read_nonblocking(65536, 0.1)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.raw += data
        self._stream.feed(data)
        return True
