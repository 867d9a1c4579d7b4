"""MCP servers as `JARVIS_MCP` lists them, and what that form shares with `mcpServers`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from urllib.parse import urljoin

from ferrule.errors import ConfigError
from ferrule.sources.specs import TRANSPORTS, McpSource
from ferrule.support.home import expand_user
from ferrule.support.yaml_file import Entry, VariableError, closest, fold
from ferrule.tools.toolset import Unavailable

SERVER_KEYS = (
    *("type", "name", "enable", "command", "args", "env"),
    *("base_url", "api_key", "api_key_header", "auth_token", "headers", "endpoint_path", "timeout"),
)
SERVER_ALIASES = {"enabled": "enable", "url": "base_url"}

Servers = dict[str, McpSource | Unavailable | None]
"""By name. None is one that is switched off."""


def read_servers(entries: list[Entry]) -> Servers:
    """Servers in the form of `JARVIS_MCP`. A name that is taken gets a number, since all may be called `mcp`."""
    servers: Servers = {}
    numbers = count(2)
    for entry in filter(None, entries):
        name = "mcp"
        server: McpSource | Unavailable | None = None
        try:
            fields, unknown = entry.sort(SERVER_KEYS, SERVER_ALIASES)
            name = fields["name"].text() if fields.get("name") else name
            if "enable" not in fields or fields["enable"].flag():
                _check_spelling(unknown)
                server = _server(entry, fields)
        except ConfigError as error:
            if not (entry.source.foreign or isinstance(error, VariableError)):
                raise
            server = Unavailable(name, str(error), entry.source.name)
        unique = name
        while server and servers.get(unique):
            unique = f"{name}_{next(numbers)}"
        if isinstance(server, McpSource):
            server = replace(server, name=unique)
        servers[unique] = servers.get(unique) or server
    return servers


def read_server(entry: Entry, fields: Mapping[str, Entry], url_key: str) -> McpSource:
    """What both forms have: a `type`, and a command or a URL."""
    given = {key: value for key, value in fields.items() if value}
    kind = fold(given["type"].text()) if "type" in given else ""
    if kind not in ("stdio", *TRANSPORTS):
        raise given["type"].fault("Give stdio, sse or streamable.")
    if not kind and "command" in given and url_key in given:
        raise entry.fault(f"This has both a command and a {url_key}. Keep one.")
    if kind == "stdio" or (not kind and "command" in given):
        if not (words := _command(given["command"]) if "command" in given else []):
            raise entry.fault("This server has no command. Add `command: PROGRAM`.")
        args = (*words[1:], *(given["args"].words() if "args" in given else ()))
        program = str(expand_user(words[0])) if words[0].startswith("~") else words[0]
        return McpSource(command=program, args=args, env=given["env"].text_mapping() if "env" in given else {})
    if url_key not in given:
        raise entry.fault(f"This server has no {url_key}. Add one{'' if kind else ', or a command'}.")
    if not (url := given[url_key].text()).lower().startswith(("http://", "https://")):
        raise given[url_key].fault("Give a URL that begins with http:// or https://.")
    headers = given["headers"].headers() if "headers" in given else {}
    return McpSource(url=url, transport=TRANSPORTS[kind], headers=headers)


def _command(entry: Entry) -> list[str]:
    """A whole command line, or a program, whose path may hold spaces."""
    if isinstance(entry.value, str) and os.path.isfile(expand_user(entry.text())):  # noqa: PTH113 - never raises
        return [entry.text()]
    return entry.words()


def _server(entry: Entry, fields: Mapping[str, Entry]) -> McpSource:
    server = read_server(entry, fields, "base_url")
    if limits := fields.get("timeout"):  # to connect, and to answer
        server = replace(server, timeout=limits.items()[-1].number())
    if server.command:
        return server
    texts = {key: fields[key].header() for key in ("api_key", "api_key_header", "auth_token") if key in fields}
    headers = {}
    if key := texts.get("api_key"):
        headers[texts.get("api_key_header") or "X-API-Key"] = key
    if token := texts.get("auth_token"):
        headers["Authorization"] = f"Bearer {token}"
    if has_path := "endpoint_path" in fields:
        server = replace(server, url=urljoin(server.url or "", fields["endpoint_path"].text()))
    return replace(server, url_is_base=not has_path, headers={**headers, **server.headers})


def _check_spelling(unknown: Mapping[str, Entry]) -> None:
    for name, entry in unknown.items():
        if meant := closest(name, SERVER_KEYS, 0.8):
            raise entry.unknown(meant)
