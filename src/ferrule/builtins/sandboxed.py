"""What `shell` and `python_interpreter` share. The sandbox is neither imported nor tried before the first call."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ferrule.builtins import Surroundings
from ferrule.builtins.options import read_options
from ferrule.errors import ConfigError, ToolError
from ferrule.sandbox.options import Options
from ferrule.support.home import expand_user
from ferrule.support.threads import in_thread
from ferrule.tools import Context
from ferrule.tools.concern import Concern

if TYPE_CHECKING:
    from ferrule.sandbox.runner import Runner

T = TypeVar("T")


class Sandboxed:
    def __init__(self, toolset: str, surroundings: Surroundings) -> None:
        self._toolset, self._surroundings = toolset, surroundings
        self._options = options = read_options(Options, toolset, surroundings.settings)
        if not all(expand_user(path).is_absolute() and "\0" not in path for path in options.readable):
            raise ConfigError(f"tools.{toolset}.readable: Give paths that start with / or ~.")
        if not all(name.isidentifier() for name in options.variables):
            raise ConfigError(f"tools.{toolset}.variables: Give names of environment variables, without values.")

    @cached_property
    def runner(self) -> Runner:
        if sys.platform == "win32":
            raise ToolError("Nothing ran: commands and code do not run on Windows. Run ferrule in WSL 2.")
        from ferrule.sandbox.runner import Runner

        return Runner(self._toolset, self._options, self._surroundings.code_paths, self._surroundings.skill_folders)

    def review(self, context: Context, access: str = "") -> Concern | None:
        return self.runner.concern(context, access)

    async def run(
        self, context: Context, work: Callable[[float, threading.Event], T], timeout: float | None = None
    ) -> T:
        """Do blocking work in a thread. It is given its seconds, and an event that tells it to clean up and stop."""
        seconds = timeout or self._options.timeout or context.limits.tool_timeout
        context.set_timer(False)  # the run's own timer would throw away what has been printed
        cancelled = threading.Event()
        working = asyncio.ensure_future(in_thread(lambda: work(seconds, cancelled)))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            cancelled.set()
            await asyncio.gather(working, return_exceptions=True)
            raise
