"""One process that has a tool file loaded. Threads serve its pipes, so that any event loop may use it."""

from __future__ import annotations

import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO

from ferrule.errors import ConfigError
from ferrule.sources.imported_files import may_import
from ferrule.sources.scripts import variables
from ferrule.sources.scripts.building import Environment, digest
from ferrule.sources.scripts.channel import LOADING, Message, encode, messages
from ferrule.support.redaction import redact
from ferrule.support.threads import CLEANUP_SECONDS
from ferrule.tools.toolset import Sections

Listener = Callable[[Message], object]

_KEPT_BYTES, _SHOWN_CHARS = 16_384, 600
_STATUS = re.compile(rb"\(exit status (-?\d+)\)\n")
"""The last line of guard.py."""


class Process:
    def __init__(self, path: Path, environment: Environment, sections: Sections) -> None:
        environment.require()
        self.listeners: dict[int, Listener] = {}
        """For each open request. They are called on the reading thread."""
        self.is_usable = True
        """False once it has ended, or holds a call that could not be stopped."""
        self.stopping = 0
        """How many cancelled calls have yet to show whether they stop. Until then no call may join them."""
        self.active_at = time.monotonic()
        """When it last became ready, or began or ended a request."""
        self.loaded: Future[Message] = Future()
        self.ending: Message | None = None
        self.sections_read: dict[str, str] = {}
        self._path, self._sections, self._stderr, self._cause = path, sections, b"", ""
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        here = Path(__file__).parent
        command = [str(environment.python), "-I", str(here / "start.py"), str(path), *environment.lenders]
        if sys.platform != "win32":  # ends it and its children with ferrule, even while native code is stuck
            command = [sys.executable, "-I", "-S", str(here.parent / "mcp" / "guard.py"), str(os.getpid()), *command]
        env = environment.activated(variables.for_tool([path, *may_import(path)]))
        pipe = subprocess.PIPE
        try:
            self._popen = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True
            )
        except OSError as error:
            raise ConfigError(f"The process of {path} cannot be started: {error.strerror}.") from None
        self._errors = _thread(self._read_errors, self._popen.stderr)
        self._reader = _thread(self._read, self._popen.stdout)
        _thread(self._write, self._popen.stdin)

    def send(self, message: Message) -> None:
        self._outbox.put(encode(message))

    def description(self, timeout: float) -> Message:
        """Blocks until the file is imported."""
        try:
            message = self.loaded.result(timeout)
        except TimeoutError:
            self.kill()
            remedy = "Move slow work into the tool's function, or raise the limit load_timeout."
            raise ConfigError(f"{self._path}: still loading after {timeout:g} s.\n{remedy}") from None
        if message["kind"] == "ended":
            raise ConfigError(f"{self._path}: its process ended while the file was loading. {message['text']}".strip())
        if message["kind"] == "failed":
            raise ConfigError(redact(message["text"]))
        return message

    def dismiss(self) -> None:
        """Let it close its toolsets and end."""
        self.is_usable = False
        self._outbox.put(b"")

    def close(self) -> None:
        """Blocks until it has ended."""
        self.dismiss()
        self._reader.join(2 * CLEANUP_SECONDS)
        self.kill()

    def kill(self) -> None:
        self.is_usable = False
        with suppress(OSError):
            if sys.platform == "win32":
                self._popen.kill()
            elif self._popen.returncode is None:
                os.killpg(self._popen.pid, signal.SIGKILL)

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while data := self._outbox.get():
                pipe.write(data)
                pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for message in messages(pipe):
                self._deliver(message)
        self.dismiss()
        self._errors.join(2 * CLEANUP_SECONDS)
        self.kill()
        self._popen.wait()
        lines = redact(self._stderr.decode(errors="replace")).splitlines()
        words = " | ".join(line.strip() for line in lines if line.strip())[-_SHOWN_CHARS:]
        last_words = words and f"Its last words: {words}"
        ended = self.ending = {"kind": "ended", "text": f"{self._cause} {last_words}".strip()}
        if not self.loaded.done():
            self.loaded.set_result(ended)
        for listener in list(self.listeners.values()):
            listener(ended)

    def _deliver(self, message: Message) -> None:
        if message["id"] == LOADING:
            self._while_loading(message)
        elif listener := self.listeners.get(message["id"]):
            listener(message)

    def _while_loading(self, message: Message) -> None:
        if message["kind"] != "settings":
            del self._sections  # it leads back to the agent, whose loss should end this process
            self.active_at = time.monotonic()
            self.is_usable &= message["kind"] == "done"
            self.loaded.set_result(message)
            return
        try:
            section = dict(self._sections(message["name"]))
        except ConfigError as error:
            self.send({"id": LOADING, "error": str(error)})
        else:
            self.sections_read[message["name"]] = digest(section)
            self.send({"id": LOADING, "value": section})

    def _read_errors(self, pipe: IO[bytes]) -> None:
        """Warnings and log lines are also shown, as those of any other tool file are."""
        with pipe:
            while line := pipe.readline(_KEPT_BYTES):
                if found := _STATUS.fullmatch(line):
                    status = int(found[1])
                    self._cause = f"Cause: {f'exit status {status}' if status > 0 else signal.strsignal(-status)}."
                elif line.strip():
                    self._stderr = (self._stderr + line)[-_KEPT_BYTES:]
                    with suppress(OSError, ValueError):  # ours is closed
                        print(redact(line.decode(errors="replace").rstrip()), file=sys.stderr)


def _thread(serve: Callable[[IO[bytes]], None], pipe: IO[bytes] | None) -> threading.Thread:
    thread = threading.Thread(target=serve, args=(pipe,), name="ferrule-script", daemon=True)
    thread.start()
    return thread
