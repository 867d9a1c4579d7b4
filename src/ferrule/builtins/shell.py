"""`shell`: one bash command, in the sandbox."""

from __future__ import annotations

import os
import shutil
import threading
from contextlib import closing
from functools import partial

from ferrule.builtins import Surroundings, versions
from ferrule.builtins.sandboxed import Sandboxed
from ferrule.errors import ToolError
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.output import NO_OUTPUT
from ferrule.tools.schema import object_schema

MAX_COMMAND_BYTES = 100_000
"""Linux takes 128 KiB in one argument."""

_COMMAND = {"type": "string", "minLength": 1, "description": "The command, such as: ls -l"}


class Shell(Toolset):
    """Run commands in a sandbox."""

    name = "shell"

    def __init__(self, surroundings: Surroundings) -> None:
        self._sandboxed = Sandboxed(self.name, surroundings)
        shell = Tool(
            "shell",
            "Run a bash command in the workspace and get its output. "
            "Each call is a new shell, and background jobs end with it.",
            object_schema({"command": _COMMAND}, "command"),
            self._shell,
            exclusive=True,  # it could swap a path that another call has just checked
            parameter_aliases=dict.fromkeys(("query", "cmd", "script"), "command"),
            review=self._sandboxed.review,
            preview=lambda arguments, context: arguments["command"],
        )
        shell.is_always_listed = True
        super().__init__(tools=[shell])

    async def _shell(self, context: Context, command: str) -> str:
        if "\0" in command:
            raise ToolError(r"Nothing ran: a command cannot hold a NUL character. Use printf '\0' to write one.")
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"Nothing ran: the command is over {MAX_COMMAND_BYTES:,} bytes. Save it as a script first.")
        return await self._sandboxed.run(context, partial(self._run, command, context))

    def _run(self, command: str, context: Context, seconds: float, cancelled: threading.Event) -> str:
        runner = self._sandboxed.runner
        layout = runner.layout_for(context)
        if cancelled.is_set():
            return ""
        bash = shutil.which("bash", path=os.defpath) or ("bash" if layout else shutil.which("bash") or "/bin/sh")
        arguments = [bash, "-c", "--", command]
        with versions.following(context, command), closing(runner.start(arguments, context, layout)) as process:
            in_time = process.wait(seconds=seconds, cancelled=cancelled, progress=context.progress)
        lines = [str(process.output), *process.notes]
        if in_time and process.status == 0:
            return "\n".join(filter(None, lines)) or NO_OUTPUT
        lines.append(runner.hint(lines[0], layout))
        if not in_time:
            lines.append(f"The command timed out after {seconds:g} s, and was ended.")
        elif process.status is not None:
            lines.append(f"Exit status {process.status}.")
        raise ToolError("\n".join(filter(None, lines)))
