"""`run_script`: the model writes one script that calls many tools, in place of one request for each call."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec

from ferrule.builtins import Surroundings
from ferrule.builtins.options import option, read_options
from ferrule.errors import ConfigError, ToolError
from ferrule.support.packages import how_to_install
from ferrule.tools import Context, Tool, Toolset

_DESCRIPTION = """\
Run a Python script that calls your other tools. Use it for many calls, or to filter long results before you see them.
Each tool is an async function with keyword arguments, as in `await tool_name(argument=1)`. A JSON result arrives as \
data, and other results as text. A call that fails or is refused raises ToolError. `asyncio.gather` runs calls side \
by side. `await call_tool("name", {"argument": 1})` calls a tool of any name.
You get what the script prints and its last expression. No variable is kept for the next script.
It reaches files and the network only through tools. It can import json, re, math, datetime, collections, itertools, \
functools, statistics, csv, decimal, base64, hashlib and random, and no third-party package. `yield` and `del` do not \
work, and the clock stands still."""


@dataclass(frozen=True, slots=True)
class Options:
    timeout: float = option(600.0, least=0.01)
    compute_seconds: float = option(10.0, least=0.01)
    memory_mb: int = option(256, least=1)
    max_calls: int = option(200, least=1)


class CodeMode(Toolset):
    """Scripts that call the run's other tools."""

    name = "code_mode"

    def __init__(self, surroundings: Surroundings) -> None:
        self._options = read_options(Options, self.name, surroundings.settings)
        if not find_spec("pydantic_monty"):
            raise ConfigError(f"Its interpreter is missing. {how_to_install('ferrule[code-mode]')}")
        # Each of a script's calls is judged by itself, so the script is safe in any mode, and safe to start again.
        run_script = Tool(
            description=_DESCRIPTION,
            function=self.run_script,
            read_only=True,
            exclusive=True,
            timeout=self._options.timeout,
            parameter_aliases={"script": "code"},
        )
        run_script.delegates = run_script.is_always_listed = True
        super().__init__(tools=[run_script])

    async def run_script(self, context: Context, code: str) -> object:
        from ferrule.builtins.code_mode.calls import ScriptCalls
        from ferrule.builtins.code_mode.script import Script

        if not ((run := context._run) and context.session):  # noqa: SLF001 - a script needs more than a tool does
            raise ToolError("run_script can be called only from an agent's run.")
        inner, options = await run.inner_calls(context.call_id), self._options
        calls = ScriptCalls(inner, options.max_calls, self.run_script)
        seed = f"{context.session.id}/{context.call_id}"
        script = Script(calls, options.compute_seconds, options.memory_mb, now=inner.began, seed=seed)
        text = await script.run(code)
        files = {str(file): file for file in calls.files if str(file) in text}
        return [text, *files.values()] if files else text
