"""The `Context` of a tool that runs in its file's own process. What needs the run is asked of ferrule."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from ferrule.errors import ToolError
from ferrule.limits import Limits
from ferrule.messages import File, ToolResult
from ferrule.sources.scripts.channel import Message, portable
from ferrule.tools import Context

open_questions: dict[int, Future[Message]] = {}
_numbers = count(1)
_OUT_OF_REACH = "cannot be used in a file with a script block, since that runs in a process of its own."


@lru_cache(maxsize=1024)  # nobody says when a conversation has ended
def _memo_of(conversation: int) -> dict[object, Any]:
    return {}


class LentContext(Context):
    _send: Callable[[Message], None]
    _given: Message

    @classmethod
    def unpack(cls, given: Message, send: Callable[[Message], None]) -> LentContext:
        context = cls(
            workspace=Path(given.get("workspace", "")),
            deps=given.get("deps"),
            state=portable(given.get("state", {})),
            attachments=tuple(given.get("attachments", ())),
            **given.get("plain", {}),
        )
        vars(context).update(_send=send, _given=given)
        return context

    def __getattribute__(self, name: str) -> Any:
        if name in ("model", "session", "lead_session"):
            raise ToolError(f"context.{name} {_OUT_OF_REACH} Do without it, or remove the block.")
        if name == "deps" and "deps" not in self._given:
            raise ToolError(f"context.deps {_OUT_OF_REACH} Only deps that are plain JSON data reach it.")
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return f"<Context of {self.call_id}>"

    @property
    def memo(self) -> dict[object, Any]:
        """What this process keeps for the call's conversation."""
        return _memo_of(self._given.get("conversation"))

    def changes(self) -> Message:
        """What the tool has done to the session's state."""
        before, after = self._given.get("state", {}), portable(self.state)
        for key in self.state.keys() - after.keys():
            raise ToolError(f"The tool ran, but context.state[{key!r}] {_OUT_OF_REACH} Keep plain JSON data there.")
        changed = {key: value for key, value in after.items() if key not in before or before[key] != value}
        return {"state": changed, "removed": list(before.keys() - after.keys())}

    @property
    def limits(self) -> Limits:
        return Limits(**self._given.get("limits", {}))

    def set_timer(self, ticking: bool) -> None:
        self._send({"kind": "timer", "ticking": bool(ticking)})

    def progress(self, text: str, fraction: float | None = None) -> None:
        fraction = fraction if isinstance(fraction, int | float) else None
        self._send({"kind": "progress", "text": str(text), "fraction": fraction})

    async def ask(self, prompt: str, *, instructions: str = "", files: Iterable[File] = (), model: Any = None) -> str:
        return str(await self._ask("ask", prompt=prompt, instructions=instructions, files=list(files), model=model))

    async def elicit(
        self, message: str, schema: Mapping[str, Any] | None = None, *, url: str | None = None, source: str = ""
    ) -> dict[str, Any] | None:
        answer = await self._ask("elicit", message=message, schema=schema and dict(schema), url=url, source=source)
        return None if answer is None else dict(answer)

    async def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> ToolResult:
        result = await self._ask("call_tool", name=name, arguments=dict(arguments or {}))
        return ToolResult(**result | {"files": tuple(result["files"])})

    async def _ask(self, method: str, /, **arguments: Any) -> Any:
        number = next(_numbers)
        future = open_questions[number] = Future()
        future.set_running_or_notify_cancel()  # so that a late answer finds it still open
        try:
            self._send({"kind": "question", "number": number, "method": method, "arguments": arguments})
            answer = await asyncio.wrap_future(future)
        finally:
            del open_questions[number]
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["value"]
