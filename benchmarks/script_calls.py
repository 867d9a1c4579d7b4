"""Compare a warm call to a tool file in its own process with the same call to an MCP stdio server."""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from ferrule import Agent, McpServer
from ferrule.sources.scripts.environment import sync

CALLS, ROUNDS = 200, 7
TOOL = '''
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
'''
SERVER = f"from mcp.server import MCPServer\n{TOOL}\nserver = MCPServer('sums')\nserver.tool()(add)\nserver.run()"


async def seconds_per_call(agent: Agent) -> float:
    started = time.perf_counter()
    for number in range(CALLS):
        assert (await agent.call_tool("add", {"a": number, "b": 1})).text == str(number + 1)
    return (time.perf_counter() - started) / CALLS


async def main(folder: Path) -> bool:
    os.environ["FERRULE_HOME"] = str(folder)
    (plain := folder / "plain.py").write_text(TOOL)
    (script := folder / "script.py").write_text(f"# /// script\n# ///\n{TOOL}")
    sync(script)
    sources = {"in process": plain, "script block": script, "MCP": McpServer(command=[sys.executable, "-c", SERVER])}
    async with AsyncExitStack() as stack:
        agents = [await stack.enter_async_context(Agent(tools=[one])) for one in sources.values()]
        rounds = [[await seconds_per_call(agent) for agent in agents] for _ in range(ROUNDS)]
    inside, own, mcp = lowest = [min(times) for times in zip(*rounds, strict=True)]
    print("; ".join(f"{name}: {seconds * 1000:.2f} ms" for name, seconds in zip(sources, lowest, strict=True)))
    print(f"A script block adds {(own - inside) / (mcp - inside):.2f} times what MCP adds.")
    return own > mcp


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(int(asyncio.run(main(Path(name)))))
