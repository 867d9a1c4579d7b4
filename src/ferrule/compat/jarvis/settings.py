"""Jarvis's `config.yaml` and variables. A mistake there is a warning, and costs only the setting that it is in."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ferrule.compat.jarvis.servers import Servers, read_servers
from ferrule.support.home import expand_user
from ferrule.support.yaml_file import Entry, Source, closest, fold, parse, read, suggestion, variable

_CHOICE = ("platform", "model", "llm_group")
_KEYS = (*_CHOICE, "llm_groups", "data_path", "tool_load_dirs", "mcp", "execute_tool_confirm", "env")
# Later releases dropped the prefix.
_PREFIXED = {f"JARVIS_{key.upper()}": key for key in _KEYS if key != "env"}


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


def get_data_dir() -> str:
    """What plugins import from `jarvis_utils.config`."""
    return str(JarvisSettings(os.environ, Path.cwd(), []).data_dir())


def _known(content: Entry) -> dict[str, Entry]:
    """Jarvis has many keys that mean nothing here, so only what is nearly a known key is pointed out."""
    found, unknown = content.sort(_KEYS, _PREFIXED)
    for name, entry in unknown.items():
        if key := closest(fold(name).removeprefix("jarvis"), _KEYS, 0.8):
            entry.warn(f"This key is ignored. Did you mean {'ENV' if key == 'env' else f'JARVIS_{key.upper()}'}?")
    return found
