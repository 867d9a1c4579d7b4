"""MCP servers as toolsets. The SDK takes a second to import, so that waits until a server is first asked."""

from ferrule.sources.mcp.toolset import McpServer as McpServer
