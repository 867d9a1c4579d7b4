"""ferrule's own keys, as one `config.yaml` or the environment gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from ferrule.catalog.settings.cluster import TEMPORAL_KEYS, read_store, read_temporal
from ferrule.catalog.settings.folders import read_folders
from ferrule.catalog.settings.groups import GroupSpec, read_groups
from ferrule.catalog.settings.meanings import MEANINGS
from ferrule.catalog.settings.providers import read_provider
from ferrule.catalog.settings.result import Settings
from ferrule.catalog.settings.servers import read_apis, read_each, read_mcp_servers
from ferrule.compat.jarvis.servers import Servers, read_servers
from ferrule.limits import Limits
from ferrule.models.base import SAMPLING_SETTINGS, ModelSettings
from ferrule.models.providers import Provider, canonical
from ferrule.runtime.rules import Rules, read_mode
from ferrule.sources.specs import OpenApiSource, ToolFolder
from ferrule.support.yaml_file import Entry, Source, closest, fold, read_text, suggestion, variable
from ferrule.tools.toolset import Unavailable

_VERSION = 1
_LIMITS = tuple(limit.name for limit in fields(Limits))
# Other programs write `Bash(git * main)`. Split at its spaces, that would leave a `*`, which matches every tool.
_RULE = re.compile(r"(?:\([^()]*\)|[^\s,;])+")
_COMMAND = re.compile(r"(?:^|[,;])\s*(?:shell|bash)\s+[^\s,;]", re.IGNORECASE)


def _mode(entry: Entry) -> str:
    text = entry.text()
    with entry.blamed():
        return read_mode(text)


def _models(entry: Entry) -> str:
    return ",".join(entry.texts()) if isinstance(entry.value, list) else entry.text()


def _providers(section: Entry) -> dict[str, Provider | Unavailable]:
    first: dict[str, Entry] = {}
    for name, entry in section.mapping().items():
        if (earlier := first.setdefault(canonical(name), entry)) is not entry:
            entry.repeats(earlier)
    return {canonical(name): provider for name, provider in read_each(section, read_provider).items()}


def _url(entry: Entry) -> str:
    if re.search(r"\s", url := entry.text()):
        raise entry.fault("A URL cannot hold a space. Remove it.")
    return url


def _rules(entry: Entry) -> tuple[str, ...]:
    """No tool's name holds a space or a semicolon, so a rule that did would quietly match nothing."""
    return tuple(rule for text in entry.texts() for rule in _RULE.findall(text))


def _allow_rules(entry: Entry) -> tuple[str, ...]:
    """`shell git *` stays whole and is reported. Its parts would allow the whole shell, and every other tool."""
    rules: list[str] = []
    for text in entry.texts():
        words = _RULE.findall(text)
        has_arguments = _COMMAND.search(text) or any(word == "*" or word.startswith("(") for word in words)
        rules += [text] if has_arguments else words
    return tuple(rules)


def _tool_search(entry: Entry) -> int:
    word = entry.text().lower()
    if word in ("off", "false", "no"):
        return 0
    if word in ("on", "true", "yes"):
        return Settings.tool_search
    if not re.fullmatch("[0-9]{1,9}", word):
        raise entry.fault("Give the most tools to offer whole, such as 30, or off.")
    return int(word)


def _each(entry: Entry) -> tuple[str, ...]:
    """For texts that may hold commas and line breaks of their own."""
    return tuple(item.verbatim() for item in entry.items() if item)


_Readers = Mapping[str, Callable[[Entry], Any]]
_VALUES: _Readers = {
    "model": _models,
    "base_url": _url,
    "api_key": Entry.text,
    "instructions": Entry.text,
    "mode": _mode,
    "allow": _allow_rules,
    "ask": _rules,
    "deny": _rules,
    "sync": Entry.flag,
    "tool_search": _tool_search,
    "store": read_store,
}
_MODEL_SETTINGS: _Readers = {
    **dict.fromkeys(SAMPLING_SETTINGS, Entry.number),
    "max_tokens": Entry.number,
    "context_size": Entry.number,
    "reasoning_effort": Entry.text,
    "tool_choice": Entry.text,
    "guided": Entry.flag,
    "second_look": Entry.flag,
    "repair": Entry.flag,
    "dialect": Entry.text,
    "prompt_template": Entry.verbatim,
    "reasoning_prefilled": Entry.flag,
    "stop": _each,
}
KEYS = (*MEANINGS, *_MODEL_SETTINGS)
# What other programs call a key, where that is not spelled alike.
_ELSEWHERE = {
    "groups": "toolsets",
    "mcp": "mcpServers",
    "servers": "mcpServers",
    "systemprompt": "instructions",
    "apibase": "base_url",
    "url": "base_url",
    "jarvistoolloaddirs": "tool_dirs",
}
# What other programs have a key for, and ferrule writes in another way.
_INSTEAD = {
    **dict.fromkeys(("permission", "permissions", "rules"), "Write mode, allow, ask and deny at the top level."),
    **dict.fromkeys(
        ("fallback", "fallbacks", "fallbackmodel", "fallbackmodels"),
        "To fall back to another model, give model a list, as in `model: [first, second]`.",
    ),
}
_TEMPORAL = {f"temporal_{key}": key for key in TEMPORAL_KEYS}
VARIABLES = {f"FERRULE_{key.upper()}": key for key in (*_VALUES, *_MODEL_SETTINGS, *_LIMITS, *_TEMPORAL, "tool_dirs")}


@dataclass
class Layer:
    values: dict[str, Any] = field(default_factory=dict, repr=False)
    model_settings: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    use_when: dict[str, tuple[str, ...]] = field(default_factory=dict)
    tools: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    toolsets: dict[str, GroupSpec] = field(default_factory=dict)
    temporal: dict[str, Any] = field(default_factory=dict, repr=False)
    folders: list[ToolFolder] = field(default_factory=list)
    providers: dict[str, Provider | Unavailable] = field(default_factory=dict)
    servers: Servers = field(default_factory=dict)
    apis: dict[str, OpenApiSource | Unavailable] = field(default_factory=dict)

    def rules(self) -> Rules:
        return Rules.read(**{key: self.values[key] for key in ("mode", "allow", "ask", "deny") if key in self.values})


def file_keys(content: Entry) -> dict[str, Entry]:
    """The keys of a `config.yaml`. Its version comes first, as it would explain keys that are unknown."""
    found, unknown = content.sort(KEYS)
    if (version := found.get("version")) and version.number() != _VERSION:
        newer = version.number() > _VERSION
        raise version.fault("This file is for a newer ferrule. Upgrade ferrule." if newer else f"Give {_VERSION}.")
    for name, entry in unknown.items():
        if instead := _INSTEAD.get(fold(name)):
            raise entry.fault(f"There is no such key. {instead}")
        meant = _ELSEWHERE.get(fold(name)) or closest(name, (*KEYS, *_LIMITS))
        raise entry.unknown(f"limits.{meant}" if meant in _LIMITS else meant, KEYS)
    return found


def environment_keys(variables: Mapping[str, str], source: Source) -> dict[str, Entry]:
    """The same keys from `FERRULE_…` variables. An empty one counts as unset."""
    given = {key: variable(name, variables[name], source) for name, key in VARIABLES.items() if name in variables}
    return {key: entry for key, entry in given.items() if entry.text()}


def read_layer(keys: Mapping[str, Entry], templates: Mapping[str, str]) -> Layer:
    layer = Layer()
    if "limits" in keys:
        keys = {**keys, **keys["limits"].fields(_LIMITS)}
    readers: _Readers = {**_MODEL_SETTINGS, "prompt_template": partial(_template, templates=templates)}
    for key, entry in keys.items():
        if isinstance(entry.value, str) and not entry.verbatim():
            continue  # such as `${MODEL:-}`, which leaves the choice to the layers below
        if key in _VALUES:
            layer.values[key] = _VALUES[key](entry)
        elif key in _MODEL_SETTINGS:
            layer.model_settings[key] = _checked(ModelSettings, key, readers[key](entry), entry)
        elif key in _LIMITS:
            layer.limits[key] = _checked(Limits, key, entry.number(), entry)
        elif key in _TEMPORAL:
            layer.temporal |= read_temporal({_TEMPORAL[key]: entry})
        elif key == "temporal":
            is_address = isinstance(entry.value, str)
            layer.temporal = read_temporal({"address": entry} if is_address else entry.fields(tuple(TEMPORAL_KEYS)))
        elif key == "providers":
            layer.providers = _providers(entry)
        elif key == "use_when":
            layer.use_when = {tool: _each(hints) for tool, hints in entry.mapping().items()}
        elif key == "tools":
            layer.tools = {name: _section(section) for name, section in entry.mapping().items()}
        elif key == "toolsets":
            layer.toolsets = read_groups(entry)
        elif key == "tool_dirs":
            layer.folders = read_folders(entry)
        elif key == "mcpServers":
            layer.servers |= read_mcp_servers(entry)
        elif key == "JARVIS_MCP":
            layer.servers |= read_servers(entry.items())
        elif key == "openapi":
            layer.apis = read_apis(entry)
    return layer


def read_env(section: Entry) -> Iterator[tuple[str, str]]:
    """One at a time, so that each may use those above it."""
    for name, entry in section.mapping().items():
        yield from replace(section, value={name: entry}).text_mapping().items()


def _section(section: Entry) -> dict[str, Any]:
    return {key: entry.plain() for key, entry in section.mapping().items()}


def _checked(owner: Callable[..., object], key: str, value: Any, entry: Entry) -> Any:
    with entry.blamed():
        return getattr(owner(**{key: value}), key)


def _template(entry: Entry, templates: Mapping[str, str]) -> str:
    """The name of one of Chatchat's, a file's path, or the text itself."""
    text, name = entry.verbatim(), entry.text()
    if found := templates.get(name) or next((templates[key] for key in templates if fold(key) == fold(name)), None):
        return found
    if "\n" in name or "{" in name:
        return text
    if os.path.lexists(entry.path()):
        with entry.blamed():
            return read_text(entry.path()) or ""
    if " " in name and not re.fullmatch(r"\.\w+", Path(name).suffix):
        return text
    remedy = suggestion(name, templates) or "Give the text, a file's path, or the name of a template."
    raise entry.fault(f"There is no such file, and no such template in Chatchat's action_model. {remedy}")
