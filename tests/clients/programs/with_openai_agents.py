"""Arguments: the protocol and the prompt."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool, set_default_openai_api

protocol, prompt = sys.argv[1:]
if protocol == "chat":
    set_default_openai_api("chat_completions")


@function_tool
def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


@function_tool
def write_file(path: str, content: str) -> str:
    """Write a file."""
    Path(path).write_text(content)
    return "Written."


async def main():
    run = Runner.run_streamed(Agent(name="copier", model="m", tools=[read_file, write_file]), prompt)
    async for _event in run.stream_events():
        pass
    print(run.final_output)


asyncio.run(main())
