"""Check what `McpServer` is given. The options are those of `mcp.json`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ferrule.errors import ConfigError
from ferrule.sources.options import check_keys, texts
from ferrule.sources.specs import OAUTH_KEYS, TRANSPORTS
from ferrule.support.home import expand_user

_EXAMPLE = 'as in command=["uvx", "mcp-server-time"]'


def check_kind(url: object, command: object, for_url: Mapping[str, object], for_command: Mapping[str, object]) -> None:
    """A server has a URL or a command, and no option that only the other kind could use."""
    if url is not None and command is not None:
        raise ConfigError("McpServer has both a url and a command. Keep one.")
    if command is None and not isinstance(url, str):
        raise ConfigError(f'McpServer needs a url, such as "https://example.com/mcp", or a command, {_EXAMPLE}.')
    strays, owner, other = (for_command, "command", "headers") if command is None else (for_url, "url", "env")
    for option, value in strays.items():
        if value is not None:
            raise ConfigError(f"{option} is for a server with a {owner}. Remove it; this one takes keys in {other}.")


def command_line(command: object, args: object) -> tuple[str, ...]:
    """A string is taken only as `mcp.json` has it, for a program that comes with `args`. No shell ever splits it."""
    if isinstance(command, str) and (args is None or (" " in command and not os.path.lexists(command))):
        raise ConfigError(f"command must be a list of the program and its arguments, {_EXAMPLE}.")
    words = texts("command", [command] if isinstance(command, str | os.PathLike) else command)
    if not (words and words[0]):
        raise ConfigError(f"command names no program. Give one, {_EXAMPLE}.")
    program = str(expand_user(words[0])) if words[0].startswith("~") else words[0]
    return program, *words[1:], *texts("args", () if args is None else args)


def transport_of(kind: str | None, alias: str | None, has_command: bool) -> Literal["sse", "http"] | None:
    if kind and alias:
        raise ConfigError("type and transport mean the same. Keep one.")
    word = "".join(filter(str.isalpha, str(kind or alias or "").lower()))
    if word not in (("", "stdio") if has_command else TRANSPORTS):
        raise ConfigError('type must be "stdio" for a command, and "http" or "sse" for a url. It may be left out.')
    return TRANSPORTS.get(word)


def folder(cwd: str | os.PathLike[str] | None) -> Path | None:
    return None if cwd is None else expand_user(os.fspath(cwd)).absolute()


def oauth_settings(oauth: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if oauth is None:
        return None
    check_keys("oauth", oauth, OAUTH_KEYS)
    return dict(oauth)


def seconds(option: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ConfigError(f"{option} must be a number of seconds above 0.")
    return value
