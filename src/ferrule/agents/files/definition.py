"""What an agent file says. Reading one loads no tool and contacts nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ferrule.agents.files.front_matter import one_line, read_markdown
from ferrule.catalog.settings.layer import read_layer
from ferrule.limits import Limits
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.support.yaml_file import Entry, closest, fold

_LISTS = ("toolsets", "tools", "skills", "team")
_MODEL = ("model", "temperature", "max_tokens", "reasoning_effort")
_AS_IN_SETTINGS = (*_MODEL, "mode", "ask", "deny", "tool_search", "limits", *(limit.name for limit in fields(Limits)))
_KEYS = ("id", "name", "description", "task_queue", *_LISTS, *_AS_IN_SETTINGS)
_FOR_LISTINGS = ("summary", "use_when", "example_prompts", "icon", "category", "category_order")
_ONLY_THE_USER_SETS = ("allow", "baseurl", "apikey")
# Other programs' keys that restrict an agent, so ignoring one in silence would grant more than was meant.
_RESTRICTIONS = {"disallowedtools": "deny", "permissionmode": "mode", "permission": "deny", "permissions": "deny"}
_RESTRICTIONS |= {"readonly": "mode", "allowedtools": "tools", "maxturns": "max_steps"}


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentFile:
    name: str
    """The handle: `id`, or else the file's stem."""
    path: Path
    title: str = ""
    description: str = ""
    instructions: str = ""
    toolsets: tuple[Entry, ...] = ()
    tools: tuple[Entry, ...] = ()
    skills: tuple[Entry, ...] = ()
    team: tuple[Entry, ...] = ()
    model: str | None = None
    rules: Rules = NO_RULES
    tool_search: int | None = None
    task_queue: str | None = None
    """Which of a cluster's workers run it."""
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, Any] = field(default_factory=dict)
    listing: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def read_agent(path: Path) -> AgentFile:
    """A mistake raises `ConfigError`, which names the file, the line and the key."""
    header, body = read_markdown(path)
    keys, others = header.sort((*_KEYS, *_FOR_LISTINGS), {"team_members": "team"})
    for written, entry in others.items():
        _remark_on(written, entry)
    layer = read_layer({key: entry for key, entry in keys.items() if key in _AS_IN_SETTINGS}, {})
    model = layer.values.get("model", "inherit")
    lists = {key: _names(keys.get(key)) for key in _LISTS}
    return AgentFile(
        name=one_line(keys.get("id")) or path.stem,
        path=path,
        title=one_line(keys.get("name")),
        description=one_line(keys.get("description") or keys.get("summary")),
        instructions=body,
        toolsets=lists["toolsets"],
        tools=lists["tools"],
        skills=lists["skills"],
        team=lists["team"],
        model=None if model.lower() == "inherit" else model,
        rules=layer.rules(),
        tool_search=layer.values.get("tool_search"),
        task_queue=one_line(keys.get("task_queue")) or None,
        model_settings=layer.model_settings,
        limits=layer.limits,
        listing={key: keys[key].plain() for key in _FOR_LISTINGS if key in keys},
        warnings=tuple(header.source.warnings),
    )


def _names(listing: Entry | None) -> tuple[Entry, ...]:
    """A list, or a line of names. Spaces part them too, except in a path."""
    if listing and isinstance(listing.value, dict):
        raise listing.fault("Give a list of names, as in [one, another], and leave out what the agent may not use.")
    names: list[Entry] = []
    for item in listing.split() if listing else ():
        is_path = re.search(r"[/\\]|\.(?:py|md|json|ya?ml)$", text := item.text())
        names += map(item.literal, [text] if is_path else re.findall(r"[^\s,，;]+", text))
    return tuple(name for name in names if name.value != "-")


def _remark_on(written: str, entry: Entry) -> None:
    """OmicOS's files have keys of all kinds, so only one that looks like a slip is pointed out."""
    if fold(written) in _ONLY_THE_USER_SETS:
        entry.warn("An agent file cannot set this, so it has no effect. Put it in config.yaml.")
    elif meant := _RESTRICTIONS.get(fold(written)) or closest(written, _KEYS, 0.8):
        entry.warn(f"There is no such key, so it has no effect. Did you mean {meant}?")
