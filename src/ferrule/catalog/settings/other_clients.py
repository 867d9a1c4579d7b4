"""The MCP servers that a project has set up for Claude Code, Cursor or VS Code."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from ferrule.catalog.settings.servers import read_mcp_json
from ferrule.compat.jarvis.servers import Servers
from ferrule.sources.specs import McpSource
from ferrule.support.places import CLIENTS_SERVERS, CLIENTS_SET_UPS
from ferrule.support.yaml_file import Source, read
from ferrule.tools.toolset import Unavailable

_FERRULE_MCP = r"(?:^|[\s/\\])ferrule(?:\.exe|[@\[=]\S*)? mcp(?: |$)"


def set_ups_in(workspace: Path) -> list[Path]:
    """Those that hold anything. Nothing is read."""
    paths = (workspace / name for name in CLIENTS_SET_UPS)
    return [path for path in paths if os.path.isfile(path) or any(path.glob("[!.]*"))]  # noqa: PTH113 - never raises


def read_project_servers(workspace: Path, like: Source, own: Servers, files: list[Path]) -> Servers:
    """Each server once. One that cannot be used never hides a namesake that can, there or among the `own`."""
    servers: Servers = {}
    for path in (workspace / name for name in CLIENTS_SERVERS):
        earlier = own | servers
        known = {name: _identity(one, workspace) for name, one in earlier.items() if isinstance(one, McpSource)}
        for name, server in _servers_in(path, workspace, like, files).items():
            if isinstance(server, McpSource) and re.search(_FERRULE_MCP, f"{server.command} {' '.join(server.args)}"):
                server = Unavailable(name, "It is ferrule itself, whose tools are here already.", str(path), True)
            if isinstance(server, McpSource):
                if not isinstance(servers.get(name), McpSource) and _identity(server, workspace) not in known.values():
                    servers[name] = server
            elif server and name not in earlier:
                servers[name] = server
    return servers


def _servers_in(path: Path, workspace: Path, like: Source, files: list[Path]) -> Servers:
    with like.forgiving():
        if (content := read(path, replace(like, foreign=True))) is not None:
            files.append(path)
            content.source.folder = workspace  # where these clients start a relative path
            return read_mcp_json(content)
    return {}


def _identity(server: McpSource, workspace: Path) -> McpSource:
    return replace(server, name="", transport=None, timeout=None, cwd=server.cwd or workspace)
