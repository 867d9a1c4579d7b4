"""`mcpServers` and `openapi`. One whose variable is unset is unavailable, and costs only itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ferrule.compat.jarvis.servers import Servers, read_server
from ferrule.sources.specs import AUTH_KEYS, OAUTH_KEYS, McpSource, OpenApiSource
from ferrule.support.yaml_file import Entry, VariableError, closest, suggestion
from ferrule.tools.toolset import Unavailable

T = TypeVar("T")

_SERVER_KEYS = (
    *("command", "args", "env", "cwd", "url", "type", "headers", "oauth"),
    *("legacy", "timeout", "startup_timeout", "disabled", "enabled"),
)
_ALIASES = {"transport": "type", "transportType": "type", "enable": "enabled", "serverUrl": "url", "httpUrl": "url"}
# Other clients' keys that lose nothing by being ignored. Any other, such as a filter of tools, earns a warning.
_HARMLESS = ("autoApprove", "alwaysAllow", "name", "description", "trust", "icon", "source", "gallery", "version")
_API_KEYS = ("document", "base_url", "headers", "auth", "include", "exclude")


def read_mcp_json(content: Entry) -> Servers:
    """The file may have been copied from another client, with that client's settings beside the servers."""
    found, unknown = content.sort(("mcpServers",), {"servers": "mcpServers"})
    if not found:
        for name, entry in unknown.items():
            if name not in ("$schema", "inputs"):
                remedy = suggestion(name, ["mcpServers"]) or 'Put the servers inside {"mcpServers": {…}}.'
                raise entry.fault(f"There is no such key. {remedy}")
    return read_mcp_servers(found["mcpServers"]) if found else {}


def read_mcp_servers(section: Entry) -> Servers:
    return read_each(section, _server)


def read_apis(section: Entry) -> dict[str, OpenApiSource | Unavailable]:
    return read_each(section, _api)


def read_each(section: Entry, read: Callable[[str, Entry], T]) -> dict[str, T | Unavailable]:
    found: dict[str, T | Unavailable] = {}
    for name, entry in section.mapping().items():
        try:
            found[name] = read(name, entry)
        except VariableError as error:
            found[name] = Unavailable(name, str(error), entry.source.name)
    return found


def _server(name: str, entry: Entry) -> McpSource | None:
    fields = {"url": entry} if isinstance(entry.value, str) else _tolerant(entry, _SERVER_KEYS, _ALIASES)
    if ("disabled" in fields and fields["disabled"].flag()) or ("enabled" in fields and not fields["enabled"].flag()):
        return None
    readers: Mapping[str, Callable[[Entry], Any]] = {
        "cwd": Entry.path,
        "oauth": _oauth,
        "legacy": Entry.flag,
        "timeout": _seconds,
        "startup_timeout": _seconds,
    }
    options = {key: read(fields[key]) for key, read in readers.items() if key in fields}
    return replace(read_server(entry, fields, "url"), name=name, **options)


def _tolerant(entry: Entry, known: tuple[str, ...], aliases: Mapping[str, str]) -> dict[str, Entry]:
    """A misspelt key is a mistake. Any other is taken for another client's."""
    fields, unknown = entry.sort((*known, *_HARMLESS), aliases)
    for key, other in unknown.items():
        if meant := closest(key, [*known, *aliases], 0.8):
            raise other.unknown(meant)
        other.warn(f"This key has no effect in ferrule. {suggestion(key, known, 0.65) or 'Remove it.'}")
    return {key: value for key, value in fields.items() if key in known}


def _seconds(entry: Entry) -> float:
    if (seconds := entry.number()) <= 0:
        raise entry.fault("Give a number of seconds above 0.")
    return seconds


def _oauth(entry: Entry) -> dict[str, Any] | None:
    if isinstance(entry.value, str):
        return {} if entry.flag() else None
    fields = _tolerant(entry, (*OAUTH_KEYS, "enabled"), {"scope": "scopes"})
    if "enabled" in fields and not fields.pop("enabled").flag():
        return None
    options: dict[str, Any] = {key: value.text() for key, value in fields.items() if key != "scopes"}
    if "scopes" in fields:
        options["scopes"] = " ".join(fields["scopes"].texts()).split()
    return options


def _api(name: str, entry: Entry) -> OpenApiSource:
    fields = {"document": entry} if isinstance(entry.value, str) else entry.fields(_API_KEYS)
    if not (document := fields["document"].text() if "document" in fields else ""):
        raise entry.fault("This API has no document. Add `document:` with a file's path or a URL.")
    empty = Entry(entry.source)
    return OpenApiSource(
        name=name,
        document=document if document.lower().startswith(("http://", "https://")) else str(fields["document"].path()),
        base_url=fields.get("base_url", empty).text() or None,
        headers=fields.get("headers", empty).headers(),
        auth={key: value.header() for key, value in fields.get("auth", empty).fields(AUTH_KEYS).items()},
        include=fields.get("include", empty).texts(),
        exclude=fields.get("exclude", empty).texts(),
    )
