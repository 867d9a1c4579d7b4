"""Where tools come from, as plain data. The settings make these without importing the code that uses them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ferrule.support.redaction import remember_named

MCP_PARENTS = "FERRULE_MCP_PARENTS"
"""The variable by which a `ferrule mcp` knows that a copy of itself started it."""
AUTH_KEYS = ("token", "api_key", "username", "password")
"""What an OpenAPI source's `auth` may hold."""
OAUTH_KEYS = ("client_id", "client_secret", "scopes", "issuer", "redirect_uri")
TRANSPORTS: dict[str, Literal["sse", "http"] | None] = {
    "": None,
    "sse": "sse",
    "http": "http",
    "streamable": "http",
    "streamablehttp": "http",
}
"""By the letters of a URL's `type`."""


@dataclass(frozen=True, kw_only=True)
class ToolFolder:
    """A folder of tool files. With `url`, it is ferrule's own clone of that repository, which may not exist yet."""

    path: Path
    url: str | None = field(default=None, repr=False)
    ref: str | None = None
    subfolder: str = ""
    listed: bool = False
    """Whether the user listed it. Only such a folder is synced, and missed if it is not there."""


@dataclass(frozen=True, kw_only=True)
class McpSource:
    """An MCP server: a `command` to start, or a `url`."""

    name: str = ""
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    kept_away: bool = False
    """Whether `cwd` is a folder of ferrule's, made when needed, which stands in for an untrusted workspace."""
    url: str | None = field(default=None, repr=False)
    transport: Literal["sse", "http"] | None = None
    """None finds out."""
    url_is_base: bool = False
    """Jarvis's `base_url` may lack the last `/sse` or `/mcp`."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: Mapping[str, Any] | None = field(default=None, repr=False)
    legacy: bool = False
    """Always use the `initialize` handshake."""
    startup_timeout: float = 30
    timeout: float | None = None
    include: tuple[str, ...] | None = None
    """Patterns for the only tools to offer. Other clients mean none by an empty list."""
    exclude: tuple[str, ...] = ()
    in_code: bool = False
    """A program may make one for each request, so its toolset keeps its keys known, and only while it lives."""

    def __post_init__(self) -> None:
        if not self.in_code:
            remember_named(self.may_hold_keys())

    def may_hold_keys(self) -> dict[str, object]:
        return {"url": self.url or "", **self.env, **self.headers, **(self.oauth or {})}


@dataclass(frozen=True, kw_only=True)
class OpenApiSource:
    """An OpenAPI document, in a file or at a URL."""

    document: str = field(repr=False)
    name: str = ""
    base_url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    auth: Mapping[str, str] = field(default_factory=dict, repr=False)
    """`token`, `api_key`, or `username` and `password`. The document's security schemes say where they go."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    in_code: bool = False
    """As for an `McpSource`."""

    def __post_init__(self) -> None:
        if not self.in_code:
            remember_named(self.may_hold_keys())

    def may_hold_keys(self) -> dict[str, object]:
        return {"document": self.document, "url": self.base_url or "", **self.headers, **self.auth}
