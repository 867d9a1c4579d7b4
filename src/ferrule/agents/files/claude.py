"""What Claude Code's names for tools stand for. Where ferrule cannot hold an agent to a limit, the agent gets less."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from ferrule.support.yaml_file import Entry
from ferrule.tools.toolset import Unavailable

_TOOLS = {
    "Read": ("read_file",),
    "Write": ("write_file",),
    "Glob": ("find_files", "list_files"),
    "LS": ("list_files",),
    "Grep": ("search_files",),
    "Bash": ("shell", "shell_job"),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("web_search",),
    "Skill": ("skill", "skill_resource"),
    **dict.fromkeys(("Edit", "MultiEdit"), ("edit_file",)),
    **dict.fromkeys(("BashOutput", "KillBash", "KillShell", "TaskOutput", "TaskStop"), ("shell_job",)),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate"), ("update_plan",)),
    **dict.fromkeys(("Agent", "Task"), ("call_agent",)),
}
_WITHOUT_EQUAL = (
    *("NotebookRead", "NotebookEdit", "TodoRead", "TaskGet", "TaskList", "AskUserQuestion", "SlashCommand", "LSP"),
    *("EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "SendMessage", "TeamCreate", "TeamDelete"),
    *("ToolSearch", "Monitor", "PowerShell", "Workflow", "ListMcpResourcesTool", "ReadMcpResourceTool"),
)
_IN_VS_CODE = {
    "Read": "read readFile",
    "Grep Glob": "search codebase",
    "Grep": "textSearch",
    "Glob": "fileSearch",
    "LS": "listDirectory",
    "Edit Write": "edit editFiles",
    "Write": "createFile",
    "Bash": "execute runCommands runInTerminal",
    "WebFetch": "fetch",
    "TodoWrite": "todo todos",
}
_KNOWN = {name.lower(): name for name in (*_TOOLS, *_WITHOUT_EQUAL)}


@dataclass(slots=True)
class Granted:
    """A `tools` list in ferrule's terms."""

    tools: list[Entry] = field(default_factory=list)
    team: list[Entry] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """The patterns of the only commands that the shell may run."""
    left_out: list[Unavailable] = field(default_factory=list)


def is_claudes(path: Path, kind: str) -> bool:
    """Whether the path is, or lies in, a `.claude/agents` or `.claude/skills`."""
    return f"/.claude/{kind}/" in f"{path.absolute().as_posix()}/"


def granted(entries: Iterable[Entry], *, any_case: bool) -> Granted:
    found, has_whole_shell = Granted(), False
    for entry in entries:
        name, scope = _split(entry.text(), any_case=any_case)
        if name in ("Agent", "Task") and scope:
            found.team += map(entry.literal, re.findall(r"[^\s,]+", scope))
        elif name == "Bash" and scope:
            found.commands += [one.strip() for one in scope.split(",")]
            found.tools.append(entry.literal("shell_job"))
        elif name in (*_WITHOUT_EQUAL, "Agent", "Task"):
            advice = "To let it delegate, name the agents, as in Agent(reviewer)."
            reason = advice if name in _TOOLS else "ferrule has no such tool."
            found.left_out.append(Unavailable(name, reason, entry.source.name, expected=True))
        elif name and scope:
            reason = f"ferrule cannot limit {name} in this way, so it is left out. To give all of it, write {name}."
            found.left_out.append(Unavailable(entry.text(), str(entry.fault(reason)), entry.source.name))
        else:
            found.tools += map(entry.literal, _TOOLS[name]) if name else [entry]
            has_whole_shell |= name == "Bash" or entry.text() == "shell"
    if has_whole_shell:
        found.commands.clear()
    return found


def from_vs_code(entries: Iterable[Entry]) -> Iterator[Entry]:
    """VS Code's tools by Claude Code's names. It writes `search/codebase` for one of a set, and `SERVER/TOOL`."""
    equals = {name: ours.split() for ours, names in _IN_VS_CODE.items() for name in names.split()}
    for entry in entries:
        group, _, name = entry.text().rpartition("/")
        if group and group not in (*equals, "web"):
            yield entry.literal(f"mcp__{group}__{name}")
        else:
            yield from map(entry.literal, equals[name]) if name in equals else [entry]


def forbidden(entries: Iterable[Entry]) -> Iterator[str]:
    """Patterns for a deny rule."""
    for entry in entries:
        name, scope = _split(entry.text(), any_case=True)
        if scope:
            entry.warn(f"ferrule cannot forbid a part of {name}, so the agent gets none of it.")
        yield from _TOOLS.get(name, ()) if name else [entry.text().partition("(")[0]]


def guarded(hooks: Entry) -> Iterator[str]:
    """Patterns for the tools that a `PreToolUse` hook may stop. ferrule runs no such hook, so they must ask."""
    before = hooks.sort(["PreToolUse"])[0].get("PreToolUse")
    for hook in before.items() if before else ():
        hook.warn("ferrule does not run this hook, so the tools that it checks ask first.")
        matcher = hook.sort(["matcher"])[0].get("matcher")
        for name in re.split("[|,]", matcher.text() if matcher else ""):
            yield from () if name.strip() in _WITHOUT_EQUAL else _TOOLS.get(name.strip(), ("*",))


def of_servers(pattern: str, servers: Iterable[str]) -> list[str]:
    """`mcp__SERVER` means all of a server's tools. Its name may have wildcards, and `_` for unusual characters."""
    if not pattern.startswith("mcp__"):
        return [pattern]
    wanted, _, tool = pattern.removeprefix("mcp__").partition("__")
    fitting = [one for one in servers if fnmatchcase(re.sub(r"[^\w-]", "_", one).lower(), wanted.lower())]
    return [f"mcp__{server}__{tool or '*'}" for server in fitting or [wanted]]


def _split(written: str, *, any_case: bool) -> tuple[str, str]:
    """Claude Code's name, if it is one, and what the brackets after it limit it to."""
    name, _, scope = written.removesuffix(")").partition("(")
    known = _KNOWN.get(name.lower(), "")
    if not (known and (any_case or known == name)):
        return "", ""
    return known, "" if scope.strip() in ("*", "**") else scope.strip()
