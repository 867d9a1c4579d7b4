"""Find Jarvis's settings files, and lay them over each other as it does: plugins', the user's, then projects'."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ferrule.support.home import expand_user, is_trusted
from ferrule.support.yaml_file import Entry, Source, closest, fold, parse, read, read_text

CONFIG = Path(".jarvis/config.yaml")
_KEYS = (
    *("platform", "model", "llm_config", "max_input_token_count", "llms", "llm_groups", "llm_group"),
    *("data_path", "tool_load_dirs", "central_tool_repo", "plugin_dirs", "mcp", "env"),
    *("execute_tool_confirm", "tool_groups", "tool_group", "before_tool_call_cb_dirs"),
)
# The first releases had a prefix.
_PREFIXED = {f"JARVIS_{key.upper()}": key for key in _KEYS if key != "env"}
_ABOUT_A_PLUGIN = ("id", "name", "description", "version", "author", "license", "logo", "capabilities")


class Files:
    def __init__(self, source: Source) -> None:
        """The folder of `source` is the workspace."""
        self.keys: dict[str, Entry] = {}
        self.written: dict[str, Entry] = {}
        """All top-level keys of the user's and the projects' files, as they are spelled there."""
        self.found: list[Path] = []
        self.untrusted: list[Path] = []
        self._idle: dict[str, dict[str, None]] = {}
        self._source = source
        for path, folder in [(expand_user("~") / CONFIG, None), *self._projects()]:
            with source.forgiving():
                if content := self.read(path):
                    content.source.folder = folder or path.parent
                    self.keys |= self.known(content)
                    self.written |= content.mapping()

    def read(self, path: Path) -> Entry | None:
        if (content := read(path, self._source)) is not None:
            self.found.append(path)
        return content

    def add_plugins(self, installed: Path) -> None:
        folders = []
        for entry in self.keys.get("plugin_dirs", Entry(self._source)).split():
            with self._source.forgiving():
                folders.append(folder := Path(entry.source.name).parent / expand_user(entry.text()))
                if not os.path.lexists(folder / CONFIG.name):
                    entry.warn("This folder has no config.yaml, so it is no plugin. Check the path.")
        folders += [path.parent for path in sorted(installed.glob(f"*/{CONFIG.name}"))]
        for folder in reversed(dict.fromkeys(folders)):
            with self._source.forgiving():
                self.keys = _merged(self._plugin(folder), self.keys)

    def known(self, content: Entry, keys: Collection[str] = _KEYS, quiet: Collection[str] = ()) -> dict[str, Entry]:
        """The keys that have an effect here. Any other is a slip of the pen, or is noted as idle."""
        found, unknown = content.sort(keys, {old: key for old, key in _PREFIXED.items() if key in keys})
        for name, entry in unknown.items():
            is_old = name.startswith("JARVIS_")
            if key := closest(fold(name).removeprefix("jarvis"), keys, 0.85):
                meant = "ENV" if key == "env" else f"JARVIS_{key.upper()}" if is_old else key
                entry.warn(f"This key is ignored. Did you mean {meant}?")
            elif name not in quiet:
                self.note_idle(entry)
        return found

    def note_idle(self, entry: Entry) -> None:
        """One that is empty or off asks for nothing."""
        if entry and str(entry.value).lower() != "false":
            self._idle.setdefault(entry.source.name, {})[entry.key] = None

    def idle(self) -> list[str]:
        return [f"In {file}, these have no effect in ferrule: {', '.join(keys)}." for file, keys in self._idle.items()]

    def _projects(self) -> Iterator[tuple[Path, Path]]:
        workspace, own = self._source.folder, os.path.realpath(expand_user("~") / CONFIG)
        for folder in reversed((workspace, *workspace.parents)):
            if not os.path.lexists(path := folder / CONFIG) or os.path.realpath(path) == own:
                continue
            if is_trusted(folder):
                yield path, folder
            elif folder == workspace:
                self.untrusted.append(path)
            else:
                self._source.warnings.append(f"{path} is not read. If you trust it, run `ferrule trust` in {folder}.")

    def _plugin(self, folder: Path) -> dict[str, Entry]:
        if (text := read_text(path := folder / CONFIG.name)) is None:
            return {}
        self.found.append(path)
        text = re.sub(r"\{\{\s*plugin_dir\s*\}\}", lambda _: folder.as_posix(), text)
        return self.known(parse(text, replace(self._source, name=str(path), folder=folder)), quiet=_ABOUT_A_PLUGIN)


def _merged(lower: Mapping[str, Entry], upper: Mapping[str, Entry]) -> dict[str, Entry]:
    merged = {**lower, **upper}
    for key in lower.keys() & upper.keys():
        match lower[key].value, upper[key].value:
            case dict(below), dict(above):  # not deeper, so that one file's key never meets another's URL
                merged[key] = replace(upper[key], value=below | above)
            case list(below), list(above):
                merged[key] = replace(upper[key], value=above + below)
    return merged
