"""The client that the conformance suite runs. It gets a server's URL, and calls each tool with numbers."""

import asyncio
import sys

from ferrule import Context
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource


async def main():
    async with McpServer.from_source(McpSource(url=sys.argv[-1])) as toolset:
        for tool in await toolset.list_tools():
            print(await tool.run(dict.fromkeys(tool.parameters["properties"], 2), Context()))
        assert not toolset.unavailable, toolset.unavailable


asyncio.run(main())
