"""One session's Python process, and what the model is told when its variables are lost."""

from __future__ import annotations

import base64
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.sandbox.enclosure import Enclosure
from ferrule.sandbox.layout import Layout
from ferrule.sandbox.process import Process
from ferrule.sandbox.runner import Runner
from ferrule.support.packages import install_remedy
from ferrule.tools import Context
from ferrule.tools.output import as_lines

GRACE_SECONDS = 2
"""How long interrupted code has to stop before its process is ended."""
_GONE = "All variables and imports from earlier calls are gone."


class Result(NamedTuple):
    ok: bool
    text: str
    figures: list[File]


class Interpreter:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._lock = runner, threading.Lock()
        self._process: Process | None = None
        self._layout: Layout | None = None
        self._workspace = Path()
        self._guarded: dict[Path, tuple[int, int]] = {}
        self._loss = ""
        """Why the variables are gone, until the model has been told."""
        self.id = os.urandom(6).hex()

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    def run(self, code: str, context: Context, seconds: float, cancelled: threading.Event, stale: bool) -> Result:
        """`stale` says that the session's last code ran somewhere else."""
        with self._lock:
            if stale:
                self._end("This session's earlier code ran in another Python process.")
            if context.lead_session:
                with suppress(OSError):  # an attachment will then say why it has no path
                    context.lead_session.log.copies.keep_folder(context.workspace)
            with self._runner.enclose(context) as enclosure:
                process = self._ready(enclosure)
                if cancelled.is_set():
                    process.pause()
                    return Result(False, "", [])
                lines, self._loss = [f"{self._loss} {_GONE}"] if self._loss else [], ""
                result = self._converse(process, code, seconds, cancelled, context.progress)
            if cancelled.is_set() and (lines or not self._process):  # nobody reads this result
                self._loss = "Python was restarted after a call was stopped."
            hint = enclosure.hint(result.text, failed=not result.ok)
            return result._replace(text=as_lines(*lines, result.text, *enclosure.notes, hint))

    def close(self) -> None:
        if process := self._process:
            process.stop()
        with self._lock:
            if self._process:
                self._end("Python was restarted.")

    def _end(self, why: str) -> None:
        if self._process:
            self._process.close()
        self._process, self._loss = None, why

    def _ready(self, enclosure: Enclosure) -> Process:
        layout, workspace = enclosure.layout, enclosure.workspace
        if self._process:
            now = layout.guarded() if layout else {}
            changed = [path for path in now if now[path] != self._guarded.get(path)]
            if not self._process.is_alive():
                self._end("Python ended after the last call.")
            elif (workspace, bool(layout)) != (self._workspace, bool(self._layout)):
                self._end("Python was restarted, since the workspace or the mode changed.")
            elif changed:
                self._end(f"Python was restarted, so that the sandbox covers {changed[0]}, which is new or replaced.")
        if not self._process:
            source = Path(__file__).with_name("kernel.py").read_text(encoding="utf-8")
            command = [sys.executable, "-P", "-u", "-X", "utf8", "-X", "faulthandler", "-c", source]
            self._process = enclosure.start(command, talks=True)
            self._layout, self._workspace = layout, workspace
            self._guarded = layout.guarded() if layout else {}
        return self._process

    def _converse(
        self,
        process: Process,
        code: str,
        seconds: float,
        cancelled: threading.Event,
        progress: Callable[[str], object],
    ) -> Result:
        process.ask(json.dumps(code).encode())
        in_time = process.wait(lambda: process.reply is not None, seconds, cancelled, progress)
        if not in_time:
            process.interrupt()
            process.wait(lambda: process.reply is not None, GRACE_SECONDS)
        late = "" if in_time else f"The code timed out after {seconds:g} s. "
        try:
            ok, figures, remedy = _read(process.reply)
        except ToolError:
            self._end("")
            ended = "Python had to be ended." if late else f"Python ended with exit status {process.status}."
            return Result(False, as_lines(str(process.output), *process.notes, f"{late}{ended} {_GONE}"), [])
        process.pause()
        kept = late and f"{late}It was interrupted, and the variables are kept."
        return Result(ok and in_time, as_lines(str(process.output), *process.notes, remedy, kept), figures)


def _read(line: bytes | None) -> tuple[bool, list[File], str]:
    """The kernel's reply. The model's code could have written it, so nothing in it is taken on trust."""
    try:
        reply = json.loads(line or b"")
        images = [base64.b64decode(figure) for figure in reply["figures"]]
        ok, missing = bool(reply["ok"]), str(reply["missing"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ToolError("Python gave no answer.") from None
    figures = [File(image, "image/png", f"figure-{number}.png") for number, image in enumerate(images, 1)]
    remedy = missing.isidentifier() and install_remedy(ModuleNotFoundError(name=missing))
    return ok, figures, f"If that is a package, the user can add it. {remedy}" if remedy else ""
