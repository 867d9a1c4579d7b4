"""Arguments: the protocol and the prompt."""

import asyncio
import sys
from pathlib import Path

from pydantic_ai import Agent

protocol, prompt = sys.argv[1:]
agent = Agent({"chat": "openai-chat:m", "responses": "openai:m", "messages": "anthropic:m"}[protocol])


@agent.tool_plain
def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


@agent.tool_plain
def write_file(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "Written."


async def drain(_, events):
    async for _event in events:
        pass


print(asyncio.run(agent.run(prompt, event_stream_handler=drain)).output)
