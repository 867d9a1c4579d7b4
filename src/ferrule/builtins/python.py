"""`run_python_code`: CPython in the sandbox, with one process for each session."""

from __future__ import annotations

import re
import threading
import weakref
from functools import partial
from typing import TYPE_CHECKING

from ferrule.builtins import Surroundings
from ferrule.builtins.sandboxed import Sandboxed
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.support.threads import in_thread
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.output import NO_OUTPUT
from ferrule.tools.schema import object_schema

if TYPE_CHECKING:
    from ferrule.sandbox.interpreter import Interpreter, Result

MAX_INTERPRETERS = 8
"""Past this many sessions, the one that has been idle longest loses its variables."""

_FENCED = re.compile(r"```(?:python3?|py)?[ \t\r]*\n(.*)```", re.DOTALL | re.IGNORECASE)
_CODE = {"type": "string", "minLength": 1, "description": "The Python code."}


class PythonInterpreter(Toolset):
    """Run Python in a sandbox, with variables that last through a session."""

    name = "python_interpreter"

    def __init__(self, surroundings: Surroundings) -> None:
        self._sandboxed = Sandboxed(self.name, surroundings)
        self._interpreters: dict[str, Interpreter] = {}
        """By session, the last used last."""
        self._lock = threading.Lock()
        weakref.finalize(self, _close, self._interpreters)
        run = Tool(
            "run_python_code",
            "Run Python in the workspace. You get what it prints, the value of its last expression, "
            "and its matplotlib figures. Variables and imports are kept between calls.",
            object_schema({"code": _CODE}, "code"),
            self._run_python_code,
            exclusive=True,
            aliases=["python"],
            parameter_aliases=dict.fromkeys(("query", "script", "source", "python_code"), "code"),
            review=lambda _, context: self._sandboxed.review(context),
            preview=lambda arguments, context: arguments["code"],
        )
        super().__init__(tools=[run])

    async def aclose(self) -> None:
        if self._interpreters:
            await in_thread(partial(_close, self._interpreters))

    async def _run_python_code(self, context: Context, code: str) -> str | list[str | File]:
        if fenced := _FENCED.fullmatch(code.strip()):  # small models write their calls as they write their answers
            code = fenced[1]
        ok, text, figures = await self._sandboxed.run(context, partial(self._run, code, context))
        if not ok:
            raise ToolError(f"{text}\nIts figures were discarded." if figures else text)
        return [*filter(None, [text]), *figures] if figures else text or NO_OUTPUT

    def _run(self, code: str, context: Context, seconds: float, cancelled: threading.Event) -> Result:
        interpreter = self._interpreter_for(context)
        # The state is stored with the session, so it tells when earlier code ran elsewhere.
        is_stale = context.state.get(self.name, interpreter.id) != interpreter.id
        result = interpreter.run(code, context, seconds, cancelled, is_stale)
        if not cancelled.is_set():
            context.state[self.name] = interpreter.id
        return result

    def _interpreter_for(self, context: Context) -> Interpreter:
        runner, session, known = self._sandboxed.runner, context.session, self._interpreters
        from ferrule.sandbox.interpreter import Interpreter

        key = session.id if session else ""
        if session and not session.log.journal:
            key += f":{id(session.log)}"  # copies from one JSON text have the same id, and may serve different users
        with self._lock:
            if not (interpreter := known.pop(key, None)):
                interpreter = Interpreter(runner)
                if session and not session.log.journal:  # a stored one may be opened again
                    weakref.finalize(session, _close, known, key)
            idle = [other for other, one in known.copy().items() if not one.is_busy]
            known[key] = interpreter
            for other in idle[: max(0, len(known) - MAX_INTERPRETERS)]:
                _close(known, other)
        return interpreter


def _close(interpreters: dict[str, Interpreter], *keys: str) -> None:
    """With no keys, all of them."""
    for key in keys or list(interpreters):
        if interpreter := interpreters.pop(key, None):
            interpreter.close()
