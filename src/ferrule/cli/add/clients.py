"""Where other clients keep a user's servers, skills and agents."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.catalog.settings.other_clients import claudes_denials, denied_tools
from ferrule.cli.add.addition import Addition
from ferrule.cli.add.files import agent_at, skills_in
from ferrule.cli.add.snippets import in_codex, in_json_file, read_toml, servers_in, servers_of
from ferrule.errors import ConfigError
from ferrule.sources.default_names import as_name
from ferrule.support.home import expand_user
from ferrule.support.text import decode
from ferrule.support.yaml_file import Source, read, read_text

log = logging.getLogger("ferrule")

Reader = Callable[[Path], list[Addition]]


class Place(NamedTuple):
    path: Path
    read: Reader


def places_of(client: str, scratch: Path) -> list[Place]:
    """Where two have a thing of one name, the first wins."""
    home, shared_skills = expand_user("~"), Place(expand_user("~/.agents/skills"), skills_in)

    def moved(variable: str, default: Path) -> Path:
        return expand_user(os.environ.get(variable) or default)

    def beside(folder: Path) -> list[Place]:
        return [Place(folder / "skills", skills_in), Place(folder / "agents", _agents)]

    if client == "claude":
        state = moved("CLAUDE_CONFIG_DIR", home) / ".claude.json"
        desktop = _application_data() / "Claude" / "claude_desktop_config.json"
        folder = moved("CLAUDE_CONFIG_DIR", home / ".claude")
        return [Place(state, partial(_claude, settings=folder)), Place(desktop, in_json_file), *beside(folder)]
    if client == "cursor":
        return [Place(home / ".cursor" / "mcp.json", in_json_file), *beside(home / ".cursor"), shared_skills]
    if client == "codex":
        folder = moved("CODEX_HOME", home / ".codex")
        roles = [Place(path, partial(_codex_agent, scratch=scratch)) for path in sorted(folder.glob("agents/*.toml"))]
        skills = partial(_codex_skills, config=folder / "config.toml")
        skill_places = [Place(path, skills) for path in (shared_skills.path, folder / "skills")]
        return [Place(folder / "config.toml", _codex), *skill_places, *roles]
    users = [_application_data() / edition / "User" for edition in ("Code", "Code - Insiders")]
    users.append(home / ".vscode-server" / "data" / "User")
    places = [Place(user / "mcp.json", in_json_file) for user in users]
    places += [Place(user / "settings.json", _editor_settings) for user in users]
    places += [Place(user / "prompts", partial(_agents, pattern="*.agent.md")) for user in users]
    return [
        *places,
        Place(home / ".copilot" / "mcp-config.json", in_json_file),
        *beside(home / ".copilot"),
        shared_skills,
    ]


def _application_data() -> Path:
    if sys.platform == "win32":
        return expand_user(os.environ.get("APPDATA") or "~/AppData/Roaming")
    if sys.platform == "darwin":
        return expand_user("~/Library/Application Support")
    return expand_user(os.environ.get("XDG_CONFIG_HOME") or "~/.config")


def _editor_settings(path: Path) -> list[Addition]:
    """VS Code kept its servers among its other settings at first."""
    content = read(path, Source("", path.parent, foreign=True))
    section = content.mapping().get("mcp") if content else None
    return servers_of(section) if section else []


def _claude(path: Path, settings: Path) -> list[Addition]:
    """The servers for this folder and for all. The file also holds a history, so it may be larger than settings are."""
    try:
        state: Any = json.loads(decode(path.read_bytes()) or "{}")
        projects = {Path(folder): one for folder, one in state.get("projects", {}).items()}
        scopes = [*(projects.pop(one) for one in (Path.cwd(), *Path.cwd().parents) if one in projects), state]
        if others := ", ".join(str(folder) for folder, one in projects.items() if one.get("mcpServers")):
            log.warning("Claude Code has more servers for %s. To add them, run this command there.", others)
        rules = [*claudes_denials(settings), *claudes_denials(Path.cwd() / ".claude")]
        rules += [f"mcp__{name}" for scope in scopes for name in scope.get("disabledMcpServers", ())]
        servers = (server for scope in scopes for server in servers_in({"mcpServers": scope.get("mcpServers", {})}))
        return [_limited(server, denied_tools(server.name, rules)) for server in servers]
    except (ValueError, AttributeError, TypeError):
        raise ConfigError(f"{path} is not the JSON that Claude Code writes. Start claude to have it mended.") from None


def _limited(server: Addition, denied: list[str]) -> Addition:
    limit = {"disabled": True} if "*" in denied else {"exclude": denied} if denied else {}
    return replace(server, entry=server.entry | limit)


def _codex(path: Path) -> list[Addition]:
    return in_codex(read_toml(read_text(path) or "", str(path)))


def _codex_skills(folder: Path, config: Path) -> list[Addition]:
    """Without those that are switched off, by their name, their folder or their SKILL.md."""
    listed = read_toml(read_text(config) or "", str(config)).get("skills", {}).get("config", ())
    off = [
        expand_user(one.get("path") or folder / one.get("name", "")) for one in listed if one.get("enabled") is False
    ]
    folders = {(path.parent if path.is_file() else path).resolve() for path in off}
    return [skill for skill in skills_in(folder) if skill.path and skill.path.resolve() not in folders]


def _agents(folder: Path, pattern: str = "*.md") -> list[Addition]:
    return [agent_at(path) for path in sorted(folder.rglob(pattern)) if path.stem.lower() != "readme"]


def _codex_agent(path: Path, scratch: Path) -> list[Addition]:
    """As a Markdown file. Its model is left out, since that is reached through Codex's own login."""
    role = read_toml(read_text(path) or "", str(path))
    header = [f"description: {json.dumps(str(role.get('description', '')), ensure_ascii=False)}"]
    header += ["mode: read_only"] if role.get("sandbox_mode") == "read-only" else []
    lines = ["---", *header, "---", str(role.get("developer_instructions", "")).strip(), ""]
    converted = scratch / f"{as_name(str(role.get('name') or path.stem))}.md"
    converted.write_text("\n".join(lines), encoding="utf-8")
    return [agent_at(converted)]
