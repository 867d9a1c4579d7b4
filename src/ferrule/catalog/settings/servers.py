"""`mcpServers` and `openapi`. One whose variable is unset is unavailable, and costs only itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from io import StringIO
from typing import Any, TypeVar

from ferrule.catalog.settings.placeholders import as_variables, input_defaults
from ferrule.compat.jarvis.servers import Servers, read_server
from ferrule.errors import ConfigError
from ferrule.sources.specs import AUTH_KEYS, OAUTH_KEYS, TRANSPORTS, McpSource, OpenApiSource
from ferrule.support.yaml_file import Entry, VariableError, closest, fold, read_text, suggestion
from ferrule.tools.toolset import Unavailable

T = TypeVar("T")

_SERVER_KEYS = (
    *("command", "args", "env", "env_file", "cwd", "url", "type", "headers", "oauth"),
    *("legacy", "timeout", "startup_timeout", "disabled", "enabled", "include", "exclude"),
)
_ALIASES = {"transport": "type", "transportType": "type", "enable": "enabled", "serverUrl": "url", "httpUrl": "url"}
FILTERS = dict.fromkeys(("include", "tools", "includeTools", "enabledTools", "allowedTools"), "include")
FILTERS |= dict.fromkeys(("exclude", "excludeTools", "disabledTools", "blockedTools"), "exclude")
_ALIASES |= {"environment": "env"} | FILTERS
# Other clients' keys that lose nothing by being ignored. Any other earns a warning.
_HARMLESS = ("autoApprove", "alwaysAllow", "name", "description", "trust", "icon", "source", "gallery", "version")
_API_KEYS = ("document", "base_url", "headers", "auth", "include", "exclude")


def read_mcp_json(content: Entry) -> Servers:
    """The file may be another client's, so a mistake in a server costs only that server."""
    sections, others = [], {}
    for name, entry in content.mapping().items():
        if fold(name) in ("mcpservers", "servers"):
            sections.append(entry)
        elif name not in ("$schema", "inputs") and not _is_comment(name, entry):
            others[name] = entry
    if not sections and "mcp" in others and not _is_server(others["mcp"]):  # as in VS Code's settings.json
        return read_mcp_json(others["mcp"])
    if not sections:  # a Claude Code plugin lists its servers at the top
        for name, entry in others.items():
            if not _is_server(entry):
                remedy = suggestion(name, ["mcpServers"]) or 'Put the servers inside {"mcpServers": {…}}.'
                raise entry.fault(f"There is no such key. {remedy}")
        sections.append(replace(content, value=others))
    read = partial(_server, defaults=input_defaults(content.mapping().get("inputs")))
    return {name: one for section in sections for name, one in read_each(section, read, ConfigError).items()}


def read_mcp_servers(section: Entry) -> Servers:
    return read_each(section, partial(_server, defaults={}))


def read_apis(section: Entry) -> dict[str, OpenApiSource | Unavailable]:
    return read_each(section, _api)


def read_each(
    section: Entry, read: Callable[[str, Entry], T], forgiven: type[ConfigError] = VariableError
) -> dict[str, T | Unavailable]:
    found: dict[str, T | Unavailable] = {}
    for name, entry in section.mapping().items():
        try:
            if not _is_comment(name, entry):
                found[name] = read(name, entry)
        except forgiven as error:
            found[name] = Unavailable(name, str(error), entry.source.name)
    return found


def _is_comment(name: str, entry: Entry) -> bool:
    """Strict JSON has no comments, so people write them as keys."""
    return name.startswith(("//", "#")) or (bool(re.match(r"[_$]+(comment|note)", name)) and not _is_server(entry))


def _is_server(entry: Entry) -> bool:
    return isinstance(entry.value, dict) and any(_ALIASES.get(key, key) in ("command", "url") for key in entry.value)


def _server(name: str, entry: Entry, defaults: Mapping[str, str]) -> McpSource | None:
    is_url = isinstance(entry.value, str)
    fields = {"url": entry} if is_url else _tolerant(_without_tool_settings(entry), _SERVER_KEYS, _ALIASES)
    if ("disabled" in fields and fields["disabled"].flag()) or ("enabled" in fields and not fields["enabled"].flag()):
        return None
    fields = {key: as_variables(value, defaults) for key, value in fields.items()}
    # Clients have many words for the type, such as `local` and `remote`. A command leaves no doubt.
    if "type" in fields and fold(fields["type"].text()) not in ("stdio", *TRANSPORTS):
        if fold(fields["type"].text()) not in ("remote", "url") and not fields.get("command"):
            raise fields["type"].fault("ferrule does not speak this transport. Give stdio, http or sse.")
        del fields["type"]
    readers: Mapping[str, Callable[[Entry], Any]] = {
        "cwd": Entry.path,
        "oauth": _oauth,
        "legacy": Entry.flag,
        "timeout": _seconds,
        "startup_timeout": _seconds,
        "include": lambda names: None if "*" in names.texts() else names.texts(),
        "exclude": Entry.texts,
    }
    options = {key: read(fields[key]) for key, read in readers.items() if key in fields}
    server = read_server(entry, fields, "url")
    if server.command and fields.get("env_file"):
        options["env"] = _env_file(fields["env_file"]) | dict(server.env)
    return replace(server, name=name, **options)


def _without_tool_settings(entry: Entry) -> Entry:
    """Under `tools`, some clients keep no filter but settings for each tool, or a copy of the server's list."""
    keys = entry.mapping()
    if "tools" in keys and any(isinstance(one.value, dict) for one in keys["tools"].items()):
        keys["tools"].warn("This key has no effect in ferrule.")
        return replace(entry, value={key: one for key, one in keys.items() if key != "tools"})
    return entry


def _tolerant(entry: Entry, known: tuple[str, ...], aliases: Mapping[str, str]) -> dict[str, Entry]:
    """A misspelt key is a mistake. Any other is taken for another client's."""
    fields, unknown = entry.sort((*known, *_HARMLESS), aliases)
    for key, other in unknown.items():
        if _is_comment(key, other):
            continue
        if entry.source.foreign:  # the key is not ours to correct, and only some are missed
            if other and re.search("tool|auth|header|sandbox", key, re.IGNORECASE):
                other.warn("This key has no effect in ferrule.")
        elif meant := closest(key, [*known, *aliases], 0.8):
            raise other.unknown(meant)
        else:
            other.warn(f"This key has no effect in ferrule. {suggestion(key, known, 0.65) or 'Remove it.'}")
    return {key: value for key, value in fields.items() if key in known}


def _env_file(entry: Entry) -> dict[str, str]:
    from dotenv import dotenv_values

    with entry.blamed():
        if (text := read_text(entry.path())) is None:
            raise ConfigError(f"There is no file {entry.path()}. Make it, with the variables that the server needs.")
    values = dotenv_values(stream=StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _seconds(entry: Entry) -> float:
    if (seconds := entry.number()) <= 0:
        raise entry.fault("Give a number of seconds above 0.")
    return seconds / 1000 if entry.source.foreign and seconds >= 1000 else seconds  # most clients count milliseconds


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
