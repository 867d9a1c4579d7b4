"""The client that the conformance suite runs. It gets a server's URL, and calls each tool with numbers."""

import asyncio
import sys

from ferrule import Context
from ferrule.sources.mcp import McpToolset
from ferrule.sources.specs import McpServer


async def main():
    async with McpToolset(McpServer(url=sys.argv[-1])) as toolset:
        for tool in await toolset.list_tools():
            print(await tool.run(dict.fromkeys(tool.parameters["properties"], 2), Context()))
        assert not toolset.unavailable, toolset.unavailable


asyncio.run(main())
