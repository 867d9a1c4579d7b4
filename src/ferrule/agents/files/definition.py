"""What an agent file says. Reading one loads no tool and contacts nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import ferrule.agents.files.claude as claude
from ferrule.agents.files.front_matter import one_line, read_markdown
from ferrule.catalog.settings.layer import read_layer
from ferrule.limits import Limits
from ferrule.runtime.rules import NO_RULES, Rules
from ferrule.support.yaml_file import Entry, closest, fold
from ferrule.tools.toolset import Unavailable

_LISTS = ("toolsets", "tools", "skills", "team")
_MODEL = ("model", "temperature", "max_tokens", "reasoning_effort")
_AS_IN_SETTINGS = (*_MODEL, "mode", "ask", "deny", "tool_search", "limits", *(limit.name for limit in fields(Limits)))
_FROM_OTHERS = ("disallowedTools", "permissionMode", "readonly", "hooks", "written_for")
_KEYS = ("id", "name", "description", "task_queue", *_LISTS, *_AS_IN_SETTINGS, *_FROM_OTHERS)
_ALIASES = {"team_members": "team", "maxTurns": "max_steps", "allowedTools": "tools"}
_FOR_LISTINGS = ("summary", "use_when", "example_prompts", "icon", "category", "category_order")
_ONLY_THE_USER_SETS = ("allow", "baseurl", "apikey")
# Other programs' keys that restrict an agent, so ignoring one in silence would grant more than was meant.
_RESTRICTIONS = {"permission": "deny", "permissions": "deny"}
_EXACT = (*_LISTS, *_AS_IN_SETTINGS, *_FROM_OTHERS, *_ALIASES, *_RESTRICTIONS)
DEFAULT_TOOLS = "default"
"""In a list of tools, those that a run has when none is named."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentFile:
    name: str
    """The handle: `id`, or the `name` in a file of Claude Code's, or else the file's stem."""
    path: Path
    title: str = ""
    description: str = ""
    instructions: str = ""
    toolsets: tuple[Entry, ...] = ()
    tools: tuple[Entry, ...] = ()
    skills: tuple[Entry, ...] = ()
    team: tuple[Entry, ...] = ()
    commands: tuple[str, ...] = ()
    """With any, the agent has a shell that runs only these."""
    left_out: tuple[Unavailable, ...] = ()
    has_skills: bool = True
    is_foreign: bool = False
    """Whether it was written for another client, whose names for models are not ours."""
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
    header, body = read_markdown(path, _EXACT)
    keys, others = header.sort((*_KEYS, *_FOR_LISTINGS), _ALIASES)
    doubts = [written for written, entry in others.items() if _remark_on(written, entry)]
    if is_claudes := claude.is_claudes(path, "agents") or "written_for" in keys:
        if one_line(keys.get("mode")) in ("agent", "subagent", "primary", "all"):  # other programs' kinds of agent
            del keys["mode"]
        if "mcpServers" in others:
            others["mcpServers"].warn("This has no effect. Put the server in .mcp.json, and mcp__NAME under tools.")
    layer = read_layer({key: entry for key, entry in keys.items() if key in _AS_IN_SETTINGS}, {})
    model, title = layer.values.get("model", "inherit"), one_line(keys.get("name"))
    lists = {key: _names(keys.get(key)) for key in _LISTS}
    names_none = {"tools", "toolsets", "allowedtools"}.isdisjoint(map(fold, header.mapping())) and not doubts
    if is_claudes and (names_none or one_line(next(iter(lists["tools"]), None)).lower() in ("*", "all", "inherit")):
        lists["tools"] = tuple(map(header.literal, (DEFAULT_TOOLS, "TodoWrite", "Skill")))
    if one_line(keys.get("written_for")) == "vscode":
        lists["tools"] = tuple(claude.from_vs_code(lists["tools"]))
    granted = claude.granted(lists["tools"], any_case=is_claudes)
    return AgentFile(
        name=one_line(keys.get("id")) or (title if is_claudes and re.fullmatch(r"[\w-]+", title) else path.stem),
        path=path,
        title=title,
        description=one_line(keys.get("description") or keys.get("summary")),
        instructions=body,
        toolsets=lists["toolsets"],
        tools=tuple(granted.tools),
        skills=lists["skills"],
        team=(*lists["team"], *granted.team),
        commands=tuple(granted.commands),
        left_out=tuple(granted.left_out),
        has_skills=not is_claudes or bool(lists["skills"]) or any(one.value == "skill" for one in granted.tools),
        is_foreign=is_claudes,
        model=None if model.lower() == "inherit" else model,
        rules=layer.rules().restricted_by(_others_rules(keys)),
        tool_search=layer.values.get("tool_search"),
        task_queue=one_line(keys.get("task_queue")) or None,
        model_settings=layer.model_settings,
        limits=layer.limits,
        listing={key: keys[key].plain() for key in _FOR_LISTINGS if key in keys},
        warnings=tuple(header.source.warnings),
    )


def _others_rules(keys: Mapping[str, Entry]) -> Rules:
    """What Claude Code's and Cursor's keys forbid."""
    is_read_only = one_line(keys.get("permissionMode")).lower() == "plan" or (
        "readonly" in keys and keys["readonly"].flag()
    )
    return Rules.read(
        "read_only" if is_read_only else None,
        ask=claude.guarded(keys["hooks"]) if "hooks" in keys and isinstance(keys["hooks"].value, dict) else (),
        deny=claude.forbidden(_names(keys.get("disallowedTools"))),
    )


def _names(listing: Entry | None) -> tuple[Entry, ...]:
    """A list, or a line of names. Spaces part them too, except in a path and in brackets, as in `Bash(git log:*)`."""
    if listing and isinstance(listing.value, dict):
        raise listing.fault("Give a list of names, as in [one, another], and leave out what the agent may not use.")
    names: list[Entry] = []
    # In `[Agent(a, b)]`, YAML has parted the brackets at the comma.
    line = ",".join(item.text() for item in listing.items()) if listing else ""
    if listing and re.search(r"(?:^|[\s,])\w+\(", line):
        return tuple(map(listing.literal, re.findall(r"[^\s,，;(]+(?:\((?:[^()]|\([^()]*\))*+\)?)?", line)))
    for item in listing.split() if listing else ():
        is_path = re.search(r"[/\\]|\.(?:py|md|json|ya?ml)$", text := item.text())
        names += map(item.literal, [text] if is_path else re.findall(r"[^\s,，;]+", text))
    return tuple(name for name in names if name.value != "-")


def _remark_on(written: str, entry: Entry) -> bool:
    """Files have keys of all kinds, so only a likely slip is pointed out. True if it may be meant to limit tools."""
    if fold(written) in _ONLY_THE_USER_SETS:
        entry.warn("An agent file cannot set this, so it has no effect. Put it in config.yaml.")
    elif fold(written) in _RESTRICTIONS and isinstance(entry.value, dict) and set(entry.value) == {"allow"}:
        entry.warn("An agent file cannot allow a tool, so this has no effect. Put allow in config.yaml.")
    elif meant := _RESTRICTIONS.get(fold(written)) or closest(written, _KEYS, 0.8):
        entry.warn(f"There is no such key, so it has no effect. Did you mean {meant}?")
        return meant in ("tools", "toolsets", "deny", "disallowedTools", "permissionMode")
    return False
