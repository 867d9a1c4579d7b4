"""One guarded process, as ferrule sees it. Everything here blocks, so that it belongs to no event loop."""

from __future__ import annotations

import json
import logging
import os
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ferrule.errors import ToolError
from ferrule.sandbox.guard.main import CHECK, INTERRUPT, KILL_SECONDS, PAUSE, RESUME
from ferrule.sandbox.options import MB, Options
from ferrule.sandbox.output import Output

log = logging.getLogger("ferrule")

MAX_REPLY = 32 * MB
PROGRESS_SECONDS = 0.5
_TICK_SECONDS = 0.05
_START = "import sys; sys.path.append(sys.argv[1]); from guard.main import run; run(*map(int, sys.argv[2:]))"


class Process:
    """With `talks`, the command's last argument is a socket's descriptor, on which it takes and answers lines."""

    def __init__(self, job: dict[str, Any], folder: Path, options: Options, *, talks: bool = False) -> None:
        self.output = Output(options.output_bytes)
        self.notes: list[str] = []
        self.status: int | None = None
        self.reply: bytes | None = None
        self.has_ended = False
        self._options, self._answers = options, 0
        self._reports, self._heard, self._unsent = bytearray(), bytearray(), memoryview(b"")
        (self._control, control), (self._channel, channel) = socket.socketpair(), socket.socketpair()
        passed = [channel.fileno()] if talks else []
        with control, channel:
            arguments = [Path(__file__).parent, control.fileno(), os.getpid()]
            try:
                self._guard = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, *map(str, arguments)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=folder,
                    env={},
                    pass_fds=[control.fileno(), *passed, *filter(None, [job["loopback"]])],
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                self._channel.close()
                raise ToolError(f"Nothing ran, since no process could start in {folder}: {error.strerror}.") from None
        assert self._guard.stdout
        self._pipe = self._guard.stdout
        os.set_blocking(self._pipe.fileno(), False)
        self._channel.setblocking(False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._pipe, selectors.EVENT_READ, self._read_output)
        self._selector.register(self._control, selectors.EVENT_READ, self._read_report)
        self._selector.register(self._channel, selectors.EVENT_READ, self._read_reply)
        job = job | {"command": [*job["command"], *map(str, passed)], "passed": passed}
        self._order(json.dumps(job).encode() + b"\n")
        self.wait(lambda: self._answers > 0, 60)

    def wait(
        self,
        until: Callable[[], bool] = bool,
        seconds: float | None = None,
        cancelled: threading.Event | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> bool:
        """Read until the process ends or `until` holds. False means that time ran out or the call was cancelled."""
        started = shown_at = time.monotonic()
        shown = ""
        while not (self.has_ended or until()):
            now = time.monotonic()
            if (seconds is not None and now - started >= seconds) or (cancelled and cancelled.is_set()):
                return False
            self._write()
            for key, _ in self._selector.select(0.001 if self._unsent else _TICK_SECONDS):
                key.data()
            if progress and now - shown_at >= PROGRESS_SECONDS:
                if (line := self.output.last_line()) != shown:
                    progress(line)
                shown, shown_at = line, now
        return True

    def ask(self, line: bytes) -> None:
        self.take()
        self.reply, self._unsent = None, memoryview(line + b"\n")
        self.resume()

    def take(self) -> tuple[str, list[str]]:
        """The output and the notes so far. Both start afresh."""
        taken = str(self.output), self.notes
        self.output, self.notes = Output(self._options.output_bytes), []
        return taken

    def check(self) -> None:
        """Have the watched names put right now, and not only at the end."""
        self._demand(CHECK)

    def resume(self) -> None:
        self._order(RESUME)

    def interrupt(self) -> None:
        self._order(INTERRUPT)

    def pause(self) -> None:
        """Nothing of it runs until the next `ask` or `resume`."""
        self._demand(PAUSE)
        self._drain()

    def is_alive(self) -> bool:
        return not self.has_ended and self._guard.poll() is None

    def stop(self) -> None:
        """Have it ended, from any thread and without waiting."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """When this returns, all that the command started is gone."""
        if self._pipe.closed:
            return
        self.stop()
        if not self.wait(seconds=2 * KILL_SECONDS):
            self._guard.kill()
        self._guard.wait()
        self._drain()
        self.has_ended = True
        for held in (self._selector, self._pipe, self._control, self._channel):
            held.close()

    def _demand(self, order: bytes) -> None:
        answers = self._answers
        self._order(order)
        self.wait(lambda: self._answers > answers, KILL_SECONDS)

    def _order(self, data: bytes) -> None:
        with suppress(OSError):  # it has ended, as `wait` will find
            self._control.sendall(data)

    def _write(self) -> None:
        if self._unsent:
            with suppress(OSError):
                self._unsent = self._unsent[self._channel.send(self._unsent) :]

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(16):  # more than a pipe holds
                self.output.add(os.read(self._pipe.fileno(), 65536))

    def _read_output(self) -> None:
        if data := os.read(self._pipe.fileno(), 65536):
            self.output.add(data)
        else:
            self._selector.unregister(self._pipe)

    def _read_reply(self) -> None:
        if not (data := _receive(self._channel)) or len(self._heard) > MAX_REPLY:
            self._selector.unregister(self._channel)
            if data:
                self.stop()
        self._heard += data
        if data.endswith(b"\n"):
            self.reply, self._heard = bytes(self._heard), bytearray()

    def _read_report(self) -> None:
        data = _receive(self._control)
        self.has_ended = not data
        *lines, self._reports = (self._reports + data).split(b"\n")
        for report in map(json.loads, lines):
            self._answers += 1
            self.status = report.get("status")
            for note in report.get("notes", ()):
                log.warning("%s", note)
                self.notes.append(note)
            if failure := report.get("failure"):
                self.notes.append(f"The process could not be run: {failure}.")
            if excess := report.get("excess"):
                memory, processes = f"{self._options.memory_mb:,} MB", f"{self._options.processes} processes"
                limit = f"{memory} of memory" if excess == "memory" else f"{processes} and threads"
                self.notes.append(f"It was stopped at the sandbox's limit of {limit}.")
            self.has_ended |= "status" in report or "failure" in report


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(MB)
    except ConnectionError:
        return b""
