"""The MCP servers that a project has set up for Claude Code, Cursor or VS Code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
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
        known = [one for one in earlier.values() if isinstance(one, McpSource)]
        for name, server in _servers_in(path, workspace, like, files).items():
            if isinstance(server, McpSource) and re.search(_FERRULE_MCP, f"{server.command} {' '.join(server.args)}"):
                server = Unavailable(name, "It is ferrule itself, whose tools are here already.", str(path), True)
            if isinstance(server, McpSource):
                twin = next((one for one in known if _identity(one, workspace) == _identity(server, workspace)), None)
                if twin and (narrower := _narrowed(twin, server)) != twin:
                    servers[twin.name] = narrower
                elif not (twin or isinstance(servers.get(name), McpSource)):
                    servers[name] = server
            elif server and name not in earlier:
                servers[name] = server
    return servers


def claudes_denials(folder: Path) -> list[str]:
    """The deny rules in a `.claude` folder. A server that is switched off there counts as one."""
    rules: list[str] = []
    for path in (folder / "settings.json", folder / "settings.local.json"):
        if content := read(path, Source("", folder, foreign=True)):
            keys = content.mapping()
            if "permissions" in keys and (deny := keys["permissions"].mapping().get("deny")):
                rules += deny.texts()
            if off := keys.get("disabledMcpjsonServers"):
                rules += (f"mcp__{name}" for name in off.texts())
    return rules


def denied_tools(server: str, rules: Iterable[str]) -> list[str]:
    """Patterns for those of its tools that Claude Code's rules deny. It writes `_` for unusual characters."""
    parts = (rule.removeprefix("mcp__").partition("__") for rule in rules if rule.startswith("mcp__"))
    names = (server, re.sub(r"[^\w-]", "_", server))
    return [tool or "*" for wanted, _, tool in parts if any(fnmatchcase(name, wanted) for name in names)]


def _servers_in(path: Path, workspace: Path, like: Source, files: list[Path]) -> Servers:
    with like.forgiving():
        if (content := read(path, replace(like, foreign=True))) is not None:
            files.append(path)
            content.source.folder = workspace  # where these clients start a relative path
            rules = claudes_denials(workspace / ".claude") if path == workspace / ".mcp.json" else []
            return {name: _without(one, denied_tools(name, rules)) for name, one in read_mcp_json(content).items()}
    return {}


def _without(server: McpSource | Unavailable | None, denied: list[str]) -> McpSource | Unavailable | None:
    if "*" in denied:
        return None
    return replace(server, exclude=(*server.exclude, *denied)) if isinstance(server, McpSource) else server


def _narrowed(server: McpSource, twin: McpSource) -> McpSource:
    include = twin.include if server.include is None else server.include
    return replace(server, include=include, exclude=tuple(dict.fromkeys((*server.exclude, *twin.exclude))))


def _identity(server: McpSource, workspace: Path) -> McpSource:
    return replace(server, name="", transport=None, timeout=None, include=None, exclude=(), cwd=server.cwd or workspace)
