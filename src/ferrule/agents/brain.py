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
    """The agent class of the agent-brain library, so that programs written for it keep working. New code uses `Agent`.

    Args:
        net: It must be `"ReAct"`.
        memory: It must be `"Messages"`.
        tools: The tools, as for `Agent`.
        **options: Any other keyword of `Agent`, such as `model`.
    """

    def __init__(
        self, net: str = "ReAct", memory: str = "Messages", tools: Iterable[ToolEntry] = (), **options: Any
    ) -> None:
        for what, given, only in (("net", net, "ReAct"), ("memory", memory, "Messages")):
            if given != only:
                raise ConfigError(f"There is no {what} {given!r}. Use {what}={only!r}.")
        self.agent = Agent(tools=tools, **options)
        self.session = Session()

    async def answer(self, task: str) -> AsyncGenerator[str, None]:
        """Work on a task, and yield pieces of text that end with the answer. Earlier tasks are remembered."""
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
        """Do nothing. In agent-brain too, a reset keeps the messages."""
