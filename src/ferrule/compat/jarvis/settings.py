"""Jarvis's `config.yaml` and variables. A mistake there is a warning, and costs only the setting that it is in."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal

from ferrule.errors import ConfigError
from ferrule.home import expand_user
from ferrule.sources.specs import McpServer
from ferrule.tools.toolset import Unavailable
from ferrule.yaml_file import Entry, Source, VariableError, closest, fold, parse, read, suggestion, variable

_CHOICE = ("platform", "model", "llm_group")
_KEYS = (*_CHOICE, "llm_groups", "data_path", "tool_load_dirs", "mcp", "execute_tool_confirm", "env")
# Later releases dropped the prefix.
_PREFIXED = {f"JARVIS_{key.upper()}": key for key in _KEYS if key != "env"}
_SERVER_KEYS = (
    *("type", "name", "enable", "command", "args", "env"),
    *("base_url", "api_key", "api_key_header", "auth_token", "headers"),
)
_TRANSPORTS: dict[str, Literal["sse", "http"] | None] = {
    "": None,
    "sse": "sse",
    "http": "http",
    "streamable": "http",
    "streamablehttp": "http",
}

Servers = dict[str, McpServer | Unavailable | None]
"""By name. None is one that is switched off."""


@dataclass(frozen=True)
class JarvisModel:
    name: str
    from_environment: bool


class JarvisSettings:
    """The file is read at once. `variables` are looked at only when asked, so they may still gain its `env`."""

    def __init__(self, variables: Mapping[str, str], workspace: Path, warnings: list[str]) -> None:
        self.files: list[Path] = []
        self.env: dict[str, str] = {}
        self._variables = variables
        self._source = Source("", workspace, warnings, foreign=True)
        self._folder = expand_user("~/.jarvis")
        self._file: dict[str, Entry] = {}
        with self._source.forgiving():
            if content := self._read(self._folder / "config.yaml"):
                self._file = _known(content)
        if env := self._file.get("env"):
            with self._source.forgiving():
                for name, entry in env.mapping().items():
                    with self._source.forgiving():
                        self.env |= replace(env, value={name: entry}).text_mapping()

    def data_dir(self) -> Path:
        with self._source.forgiving():
            if entry := self._get("data_path"):
                return entry.path()
        return self._folder

    def paths(self) -> list[Path]:
        """Where its settings would be read, existing or not."""
        return [self._folder / "config.yaml", self.data_dir() / "mcp"]

    def tool_dirs(self) -> Iterator[Path]:
        for listing in filter(None, [self._file.get("tool_load_dirs"), self._variable("tool_load_dirs")]):
            for entry in listing.split():
                with self._source.forgiving():
                    yield entry.path()

    def confirms(self) -> bool:
        """Whether to ask before every call. A value that cannot be read asks."""
        with self._source.forgiving():
            entry = self._get("execute_tool_confirm")
            return entry.flag() if entry else False
        return True

    def model(self) -> JarvisModel | None:
        with self._source.forgiving():
            given = {key: entry for key in _CHOICE if (entry := self._variable(key))}
            chosen = self._group() | {key: entry for key in _CHOICE if (entry := self._file.get(key))}
            if "platform" in given and "platform" in chosen and given["platform"].text() != chosen["platform"].text():
                chosen.pop("model", None)  # it is one of the other platform's
            chosen |= given
            if platform := chosen.get("platform"):
                model = chosen["model"].text() if "model" in chosen else ""
                return JarvisModel(f"{platform.text()}:{model}" if model else platform.text(), bool(given))
            if "model" in chosen:
                raise chosen["model"].fault("This model has no platform. Set JARVIS_PLATFORM.")
        return None

    def openai_server(self) -> tuple[str, str] | None:
        """The URL and the key in `ENV`, if it has both and the environment names no other URL."""
        url, key = (self.env.get(name, "").strip() for name in ("OPENAI_API_BASE", "OPENAI_API_KEY"))
        return (url, key) if url and key and self._variables.get("OPENAI_API_BASE", url).strip() == url else None

    def servers(self) -> Servers:
        entries: list[Entry] = []
        with self._source.forgiving():
            entries = self._structured("mcp").items()
        if not any(entries):
            for path in sorted((self.data_dir() / "mcp").glob("*.yaml")):
                with self._source.forgiving():
                    entries += content.items() if (content := self._read(path)) else []
        return read_servers(entries)

    def _group(self) -> dict[str, Entry]:
        if not (wanted := self._get("llm_group")):
            return {}
        groups = {
            name: group for item in self._structured("llm_groups").items() for name, group in item.mapping().items()
        }
        for name in sorted(groups, key=lambda name: name != wanted.text()):
            if fold(name) == fold(wanted.text()):
                return {key: entry for key, entry in _known(groups[name]).items() if entry}
        wanted.warn(f"JARVIS_LLM_GROUPS has no such group. {suggestion(wanted.text(), groups) or 'Add it there.'}")
        return {}

    def _structured(self, key: str) -> Entry:
        """A list or mapping, which a variable holds as JSON or YAML."""
        if entry := self._variable(key):
            return parse(entry.text(), replace(entry.source, name=f"The variable {entry.key}"))
        return self._file.get(key, Entry(self._source))

    def _get(self, key: str) -> Entry | None:
        return self._variable(key) or self._file.get(key)

    def _variable(self, key: str) -> Entry | None:
        name = f"JARVIS_{key.upper()}"
        return variable(name, text, self._source) if (text := self._variables.get(name, "").strip()) else None

    def _read(self, path: Path) -> Entry | None:
        if (content := read(path, self._source)) is not None:
            self.files.append(path)
        return content


def data_dir() -> Path:
    """What Jarvis's `get_data_dir` gives."""
    return JarvisSettings(os.environ, Path.cwd(), []).data_dir()


def read_servers(entries: list[Entry]) -> Servers:
    """Servers in the form of `JARVIS_MCP`. A name that is taken gets a number, since all may be called `mcp`."""
    servers: Servers = {}
    numbers = count(2)
    for entry in filter(None, entries):
        name = "mcp"
        server: McpServer | Unavailable | None = None
        try:
            fields, unknown = entry.sort(_SERVER_KEYS, {"enabled": "enable", "url": "base_url"})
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
        if isinstance(server, McpServer):
            server = replace(server, name=unique)
        servers[unique] = servers.get(unique) or server
    return servers


def read_server(entry: Entry, fields: Mapping[str, Entry], url_key: str) -> McpServer:
    """What Jarvis's form shares with the common one: a `type`, and a command or a URL."""
    given = {key: value for key, value in fields.items() if value}
    kind = fold(given["type"].text()) if "type" in given else ""
    if kind not in ("stdio", *_TRANSPORTS):
        raise given["type"].fault("Give stdio, sse or streamable.")
    if not kind and "command" in given and url_key in given:
        raise entry.fault(f"This has both a command and a {url_key}. Keep one.")
    if kind == "stdio" or (not kind and "command" in given):
        if not (words := _command(given["command"]) if "command" in given else []):
            raise entry.fault("This server has no command. Add `command: PROGRAM`.")
        args = (*words[1:], *(given["args"].words() if "args" in given else ()))
        program = str(expand_user(words[0])) if words[0].startswith("~") else words[0]
        return McpServer(command=program, args=args, env=given["env"].text_mapping() if "env" in given else {})
    if url_key not in given:
        raise entry.fault(f"This server has no {url_key}. Add one{'' if kind else ', or a command'}.")
    if not (url := given[url_key].text()).lower().startswith(("http://", "https://")):
        raise given[url_key].fault("Give a URL that begins with http:// or https://.")
    headers = given["headers"].headers() if "headers" in given else {}
    return McpServer(url=url, transport=_TRANSPORTS[kind], headers=headers)


def _command(entry: Entry) -> list[str]:
    """A whole command line, or a program, whose path may hold spaces."""
    if isinstance(entry.value, str) and os.path.isfile(expand_user(entry.text())):  # noqa: PTH113 - never raises
        return [entry.text()]
    return entry.words()


def _server(entry: Entry, fields: Mapping[str, Entry]) -> McpServer:
    server = read_server(entry, fields, "base_url")
    if server.command:
        return server
    texts = {key: fields[key].header() for key in ("api_key", "api_key_header", "auth_token") if key in fields}
    headers = {}
    if key := texts.get("api_key"):
        headers[texts.get("api_key_header") or "X-API-Key"] = key
    if token := texts.get("auth_token"):
        headers["Authorization"] = f"Bearer {token}"
    return replace(server, url_is_base=True, headers={**headers, **server.headers})


def _check_spelling(unknown: Mapping[str, Entry]) -> None:
    for name, entry in unknown.items():
        if meant := closest(name, _SERVER_KEYS, 0.8):
            raise entry.unknown(meant)


def _known(content: Entry) -> dict[str, Entry]:
    """Jarvis has many keys that mean nothing here, so only what is nearly a known key is pointed out."""
    found, unknown = content.sort(_KEYS, _PREFIXED)
    for name, entry in unknown.items():
        if key := closest(fold(name).removeprefix("jarvis"), _KEYS, 0.8):
            entry.warn(f"This key is ignored. Did you mean {'ENV' if key == 'env' else f'JARVIS_{key.upper()}'}?")
    return found
