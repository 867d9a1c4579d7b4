"""`shell`: one bash command, in the sandbox. `shell_job` reads and stops those that run in the background."""

from __future__ import annotations

import os
import re
import shutil
import threading
import time
import weakref
from collections.abc import Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from ferrule.builtins import Surroundings, versions
from ferrule.builtins.jobs import Jobs
from ferrule.builtins.sandboxed import Sandboxed
from ferrule.errors import ToolError
from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.concern import Concern
from ferrule.tools.output import NO_OUTPUT, as_lines
from ferrule.tools.schema import object_schema

if TYPE_CHECKING:
    from ferrule.sandbox.background import Job
    from ferrule.sandbox.enclosure import Enclosure
    from ferrule.sandbox.network import Loopback
    from ferrule.sandbox.process import Process

MAX_COMMAND_BYTES = 100_000
"""Linux takes 128 KiB in one argument."""
MAX_SECONDS = 3600
"""The longest that a call can ask to wait, and what a job gets unless it asks for more."""
START_SECONDS = 1
"""How long a new job is watched, so that one that fails at once says so."""

_SHELL = {
    "command": {"type": "string", "minLength": 1, "description": "The command, such as: ls -l"},
    "timeout": {"type": "number", "description": "Seconds."},
    "background": {"type": "boolean"},
    "access": {"type": "string", "enum": ["network", "outside"], "description": "Only if the sandbox blocked it."},
    "reason": {"type": "string", "description": "Why it needs access."},
}
_JOB = {"job": {"type": "integer"}, "wait": {"type": "number", "description": "Seconds."}, "stop": {"type": "boolean"}}
_SPELLINGS = dict.fromkeys(("query", "cmd", "script"), "command") | {"run_in_background": "background"}
_FLEETING = re.compile(r"(?<![\w./-])(/tmp(?![\w.-]|/ferrule-)|~(?=[/\s;]|$)|\$\{?HOME\b|mktemp\b)")


class Shell(Toolset):
    """Run commands in a sandbox."""

    name = "shell"

    def __init__(self, surroundings: Surroundings) -> None:
        self._sandboxed, self._jobs = Sandboxed(self.name, surroundings), Jobs()
        weakref.finalize(self, self._jobs.close)
        shell = Tool(
            "shell",
            "Run a bash command in the workspace and get its output. Each call is a new shell, with an empty /tmp.",
            object_schema(_SHELL, "command"),
            self._shell,
            exclusive=True,  # it could swap a path that another call has just checked
            parameter_aliases=_SPELLINGS,
            review=self._review,
            preview=_preview,
        )
        job = Tool("shell_job", "Read or stop a background command.", object_schema(_JOB, "job"), self._shell_job)
        shell.is_always_listed = job.is_always_listed = True
        super().__init__(tools=[shell, job])

    async def aclose(self) -> None:
        if self._jobs:
            await in_thread(self._jobs.close)

    def _review(self, arguments: Mapping[str, Any], context: Context) -> Concern | None:
        _check(arguments["command"], arguments.get("timeout", 0), arguments.get("background", False))
        return self._sandboxed.review(context, _asked_for(arguments.get("access", ""), arguments.get("reason", "")))

    async def _shell(
        self,
        context: Context,
        command: str,
        timeout: float = 0,
        background: bool = False,
        access: str = "",
        reason: str = "",
    ) -> str:
        _check(command, timeout, background)
        access = _asked_for(access, reason)
        if background:
            work = partial(self._start_job, command, access, context)
            return await self._sandboxed.run(context, work, timeout or MAX_SECONDS)
        return await self._sandboxed.run(context, partial(self._run, command, access, context), timeout)

    async def _shell_job(self, context: Context, job: int, wait: float = 0, stop: bool = False) -> str:
        found = self._jobs.find(context, job)

        def look(_: float, cancelled: threading.Event) -> str:
            with self._sandboxed.runner.watching(context) if wait or stop else nullcontext():
                _wait_for(found, min(wait, MAX_SECONDS), cancelled)
                if stop:
                    found.stop("It was stopped.")
            return "" if cancelled.is_set() else _report(job, found)

        return await self._sandboxed.run(context, look)

    def _run(self, command: str, access: str, context: Context, seconds: float, cancelled: threading.Event) -> str:
        with self._sandboxed.runner.enclose(context, access) as enclosure:
            if cancelled.is_set():
                return ""
            loopback = self._jobs.loopback(context)
            with versions.following(context, command), closing(_start(command, loopback, enclosure)) as process:
                in_time = process.wait(seconds=seconds, cancelled=cancelled, progress=context.progress)
        output, is_ok = str(process.output), in_time and process.status == 0
        lines = [output, *process.notes, *enclosure.notes, enclosure.hint(output, failed=not is_ok)]
        if not is_ok:
            raise ToolError(as_lines(*lines, _ending(process, None if in_time else seconds)))
        if enclosure.layout and _FLEETING.search(command.replace(str(enclosure.layout.top), ".")):
            lines.append("[What a command puts in /tmp or ~ is gone when it ends. Only the workspace lasts.]")
        return as_lines(*lines) or NO_OUTPUT

    def _start_job(
        self, command: str, access: str, context: Context, seconds: float, cancelled: threading.Event
    ) -> str:
        runner = self._sandboxed.runner
        from ferrule.sandbox.background import Job

        number, job = self._jobs.start(
            context, lambda loopback: Job(runner.enclose(context, access), partial(_start, command, loopback), seconds)
        )
        _wait_for(job, START_SECONDS, cancelled)
        if cancelled.is_set():  # nobody would learn its number
            job.stop("It was stopped.")
        if not job.ended.is_set():
            job.enclosure.leave()
        return _report(number, job)


def _check(command: str, timeout: float, background: bool) -> None:
    if "\0" in command:
        raise ToolError(r"A command cannot hold a NUL character. Use printf '\0' to write one.")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Save it as a script first.")
    if timeout < 0 or (timeout > MAX_SECONDS and not background):
        raise ToolError(f"Give timeout in seconds, up to {MAX_SECONDS}. For longer, run it in the background.")


def _asked_for(access: str, reason: str) -> str:
    """Small models fill in `access` without need. With no reason it is no request, and the sandbox is tried first."""
    return access if reason.strip() else ""


def _preview(arguments: Mapping[str, Any], context: Context) -> str:
    why = " ".join(arguments.get("reason", "").split())
    lasting = "# It goes on in the background." if arguments.get("background") else ""
    return as_lines(why and f"# The model's reason: {why}", lasting, arguments["command"])


def _start(command: str, loopback: Loopback | None, enclosure: Enclosure) -> Process:
    bash = shutil.which("bash", path=os.defpath) or ("bash" if enclosure.layout else shutil.which("bash") or "/bin/sh")
    return enclosure.start([bash, "-c", "--", command], loopback=loopback.descriptor if loopback else None)


def _wait_for(job: Job, seconds: float, cancelled: threading.Event) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not cancelled.is_set() and not job.ended.wait(0.05):
        pass


def _report(number: int, job: Job) -> str:
    has_ended = job.ended.is_set()  # first, or the last of the output could be missed
    output, notes = job.take()
    has_failed = has_ended and not job.stopped and job.process.status != 0
    lines = [output, *notes, job.enclosure.hint(output, failed=has_failed)]
    if not has_ended:
        return as_lines(*lines, f"Job {number} is running. Read or stop it with shell_job.")
    ending = job.stopped or _ending(job.process, job.seconds if job.is_late else None)
    text = as_lines(*lines, f"Job {number} has ended. {ending}")
    if has_failed:
        raise ToolError(text)
    return text


def _ending(process: Process, late: float | None) -> str:
    if late:
        return f"The command timed out after {late:g} s, and was ended."
    return "" if process.status is None else f"Exit status {process.status}."
