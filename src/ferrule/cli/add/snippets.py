"""Find the servers in a snippet as a README shows it, or in another client's file."""

from __future__ import annotations

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ferrule.catalog.settings.placeholders import as_variables, input_defaults
from ferrule.catalog.settings.servers import FILTERS
from ferrule.cli.add.addition import Addition
from ferrule.errors import ConfigError
from ferrule.sources import default_names
from ferrule.sources.default_names import as_name
from ferrule.support.yaml_file import Entry, Source, fold, parse, read
from ferrule.support.yaml_file.reading import parse_json

_WRAPPERS = ("mcpservers", "servers", "mcp", "contextservers", "mcp.servers")
_ADDRESSES = ("command", "url", "serverUrl", "httpUrl")
_CODEX_KEYS = {"http_headers": "headers", "startup_timeout_sec": "startup_timeout", "tool_timeout_sec": "timeout"}


def in_snippet(text: str, origin: str) -> list[Addition]:
    """JSON, perhaps in a code fence or without its outer braces, or YAML, or Codex's TOML."""
    if fenced := re.search(r"(?ms)^\s*```[^\n]*\n(.*?)^\s*```", text):
        text = fenced[1]
    text, source = text.replace("\xa0", " ").strip(), Source(origin, Path.cwd(), foreign=True)
    start = re.sub(r"(?s)\A(\s|//[^\n]*|/\*.*?\*/)*", "", text)
    if re.search(r"(?m)^\s*\[mcp_servers[.\]]", text):
        found = in_codex(read_toml(text, origin))
    elif start.startswith(("{", '"')):
        found = servers_of(parse_json(text if start[0] == "{" else f"{{{text}\n}}", source))
    else:
        found = servers_of(parse(text, source))
    if not found:
        raise ConfigError(f'{origin} holds no server. Give one as {{"mcpServers": {{"NAME": {{"command": …}}}}}}.')
    return found


def in_json_file(path: Path) -> list[Addition]:
    content = read(path, Source("", path.parent, foreign=True))
    return servers_of(content) if content else []


def servers_of(content: Entry) -> list[Addition]:
    """An editor's placeholders become variables here, while the `inputs` that give their defaults are at hand."""
    inputs = content.value.get("inputs") if isinstance(content.value, dict) else None
    return servers_in(as_variables(content, input_defaults(inputs)).plain())


def servers_in(content: object) -> list[Addition]:
    """Under any client's key, under their names alone, or one server that has no name."""
    if not isinstance(content, dict):
        return []
    if _is_server(content):
        return [_server(str(content.get("name") or _default_name(content)), content)]
    for key, section in content.items():
        if fold(key) in _WRAPPERS and isinstance(section, dict) and not _is_server(section):
            is_nested = any(fold(name) in _WRAPPERS and not _is_server(one) for name, one in section.items())
            named = (pair for pair in section.items() if not pair[0].startswith(("//", "#", "_", "$")))
            return servers_in(section) if is_nested else [_server(*pair) for pair in named]
    return [_server(name, one) for name, one in content.items() if _is_server(one)]


def in_codex(config: dict[str, Any]) -> list[Addition]:
    servers = config.get("mcp_servers")
    return [_from_codex(_server(*pair)) for pair in servers.items()] if isinstance(servers, dict) else []


def read_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{origin} is not valid TOML: {error}. Correct it.") from None


def _is_server(value: object) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in _ADDRESSES)


def _server(name: str, entry: object) -> Addition:
    """What is wrong with the entry is left for its trial to say, so that it costs no other server."""
    given = entry if isinstance(entry, dict) else {"url": entry}
    if isinstance(timeout := given.get("timeout"), int | float) and timeout >= 1000:  # most clients count milliseconds
        given = given | {"timeout": timeout / 1000}
    kept = {key: one for key, one in given.items() if one not in (None, {}, []) or (one == [] and _is_include(key))}
    return Addition("server", as_name(name), kept)


def _is_include(key: str) -> bool:
    return any(fold(key) == fold(name) for name, meaning in FILTERS.items() if meaning == "include")


def _default_name(entry: dict[str, Any]) -> str:
    address = next(entry[key] for key in _ADDRESSES if key in entry)
    parts = (one if isinstance(one, list) else str(one).split() for one in (address, entry.get("args") or []))
    return default_names.of_command([str(word) for part in parts for word in part])


def _from_codex(server: Addition) -> Addition:
    """Codex names the variables to use in keys of their own."""
    entry = {_CODEX_KEYS.get(key, key): value for key, value in server.entry.items()}
    headers = {name: f"${{{variable}}}" for name, variable in entry.pop("env_http_headers", {}).items()}
    if variable := entry.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    passed = [one.get("name") if isinstance(one, dict) else one for one in entry.pop("env_vars", [])]
    if milliseconds := entry.pop("startup_timeout_ms", None):
        entry.setdefault("startup_timeout", milliseconds / 1000)
    if scopes := entry.pop("scopes", None):
        entry["oauth"] = {"scopes": scopes, **entry.get("oauth", {})}
    env = {name: f"${{{name}:-}}" for name in passed}
    merged = {"headers": entry.get("headers", {}) | headers, "env": env | entry.get("env", {})}
    return replace(server, entry=entry | {key: value for key, value in merged.items() if value})
