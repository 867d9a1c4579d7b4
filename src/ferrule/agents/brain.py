"""agent-brain's `Brain`: an `Agent` with one `Session`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any

from ferrule.agents.agent import Agent
from ferrule.catalog.tools import ToolEntry
from ferrule.errors import ConfigError
from ferrule.sessions import Session


class Brain:
    """`tools`, and any further keyword such as `model`, are those of `Agent`."""

    def __init__(
        self, net: str = "ReAct", memory: str = "Messages", tools: Iterable[ToolEntry] = (), **options: Any
    ) -> None:
        for what, given, only in (("net", net, "ReAct"), ("memory", memory, "Messages")):
            if given != only:
                raise ConfigError(f"There is no {what} {given!r}. Use {what}={only!r}.")
        self.agent = Agent(tools=tools, **options)
        self.session = Session()

    async def answer(self, task: str) -> AsyncGenerator[str, None]:
        """Yield pieces of text that end with the answer. Earlier tasks are remembered."""
        line_open = False
        async with aclosing(self.agent.stream(task, session=self.session)) as events:
            async for event in events:
                if event.agent:
                    continue
                if event.type == "text":
                    line_open = not event.text.endswith("\n")
                    yield event.text
                elif event.type in ("tool_call", "retract") and line_open:
                    line_open = False
                    yield "\n"

    async def reset(self) -> None:
        """Does nothing: agent-brain resets only its state machine, and keeps the messages too."""
