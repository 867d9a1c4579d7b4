"""A project that is set up for Claude Code."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import ConfigError, load_agent
from ferrule.agents.building import Builder
from ferrule.agents.files.claude import of_servers
from ferrule.agents.files.commands import is_listed
from ferrule.agents.files.definition import read_agent
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import load_settings
from ferrule.limits import Limits
from ferrule.support.home import home, trust
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of, ferrule, save

pytestmark = pytest.mark.usefixtures("workspace")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs bash")

READS = {"read_file", "find_files", "list_files", "search_files"}
ALL = READS | {"write_file", "edit_file", "shell", "shell_job", "web_search", "web_fetch", "calculate", "update_plan"}
SKILLS = {"skill", "skill_resource"}


def project(keys, trusted=True):
    save(Path(".claude/skills/notes/SKILL.md"), "# Take notes\nBe brief.")
    if trusted:
        trust(Path.cwd())
    return save(Path(".claude/agents/team/file.md"), f"---\nname: a\ndescription: Helps.\n{keys}\n---\nHelp.")


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ("", ALL | SKILLS),
        ("tools: *", ALL | SKILLS),
        ("tools: Read, Grep, glob, NotebookEdit, Task", READS),
        ("tools: [Read, Skill]", {"read_file"} | SKILLS),
        ("tools: [Edit(docs/**), Agent(coder, reviewer)]", {"call_agent", "list_agents"}),
        ("allowed-tools: Read", {"read_file"}),
        ("tools: []", set()),
        ("tools:", set()),
        ("tool: Read", set()),
        ("disallowedTools: Write, Bash(rm -rf:*), Skill", ALL - {"write_file", "shell", "shell_job"}),
        ("tools: Read, Write\npermissionMode: plan", {"read_file"}),
    ],
)
async def test_an_agent_gets_the_tools_that_its_file_means_and_no_more(keys, names):
    project(keys)

    async with load_agent("a") as agent:
        assert {tool.name for tool in await agent.list_tools()} == names


def test_tools_that_a_hook_would_check_ask_first():
    file = read_agent(project("maxTurns: 4\nhooks:\n  PreToolUse:\n  - matcher: Edit|Write\n    hooks: []"))

    assert (file.rules.ask, file.limits) == (("edit_file", "write_file"), {"max_steps": 4})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("mcp__git", ["mcp__git__*"]),
        ("mcp__my_docs__find", ["mcp__my.docs__find"]),
        ("mcp__*", ["mcp__git__*", "mcp__my.docs__*"]),
    ],
)
def test_a_servers_tools(written, meant):
    assert of_servers(written, ["git", "my.docs"]) == meant


@pytest.mark.parametrize(
    ("line", "runs"),
    [
        *((line, True) for line in ("git log", "git log -3 2>&1 | git log", "git log --grep 'a; $b'", "npm test")),
        *((line, False) for line in ("git logs", "npm test x", "git log; ls", "git log & ls", "git log\nls")),
        *((line, False) for line in ("git log > a", 'git log "$(ls)"', "git log `ls`", "git log 'a", "A=1 git log")),
    ],
)
def test_only_listed_commands_fit(line, runs):
    assert is_listed(line, ["git log:*", "npm test"]) is runs


@posix_only
@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"'\"\\#;&|\n $`(){}<", "true ", "other", "2>&1"]), max_size=6))
def test_bash_finds_no_other_command_in_a_line_that_fits(pieces):
    if is_listed(line := "true " + "".join(pieces), ["true *"]):
        assert (
            "not found" not in subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=False).stderr
        )


@posix_only
async def test_a_limited_shell_holds_in_full_mode_too():
    project("tools: Bash(echo:*)")
    script = [call("shell", command="echo hi"), call("shell", command="echo hi && touch made"), "done"]

    async with load_agent("a", model=ScriptedModel(script), mode="full") as agent:
        ran, refused = [event for event in await events_of(agent) if event.type == "tool_result"]

    assert ran.ok and ran.text.startswith("hi")
    assert "Only these commands may run: echo:*" in refused.text and not Path("made").exists()


@pytest.mark.parametrize(
    ("written", "configured", "used"),
    [
        ("haiku", "ollama:qwen3", "ollama:qwen3"),
        ("claude-opus-4-1", "ollama:qwen3", "ollama:qwen3"),
        ("haiku", "", "anthropic:claude-haiku-4-5"),
        ("claude-opus-4-1", "anthropic:x", "anthropic:claude-opus-4-1"),
        ("inherit", "anthropic:x", "anthropic:x"),
        ("Claude Sonnet 4", "anthropic:x", "anthropic:x"),
        ("ollama:own", "anthropic:x", "ollama:own"),
    ],
)
def test_a_claude_model_is_used_only_by_those_who_use_anthropic(monkeypatch, written, configured, used):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    save(home() / "config.yaml", f"model: {configured}")
    project(f"model: {written}")

    assert Builder(load_settings(), Limits()).model(RunSpec(agent="a")).name == used


async def test_a_member_stays_with_its_leads_model_although_there_is_a_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    project("model: opus\ntools: []")
    script = [call("call_agent", agent_name="a", instruction="Go."), "From a.", "done"]

    async with load_agent("reviewer", model=ScriptedModel(script), team=["a"]) as agent:
        assert "From a." in [event.text for event in await events_of(agent) if event.type == "tool_result"][-1]


@pytest.mark.parametrize("path", [".claude/agents/b.md", ".agents/skills/b/SKILL.md", ".vscode/mcp.json"])
async def test_a_model_cannot_write_these_places_unasked(path):
    project("tools: Write")

    async with load_agent("a", model=ScriptedModel([call("write_file", path=path, content="x"), "done"])) as agent:
        (result,) = [event for event in await events_of(agent) if event.type == "tool_result"]

    assert "can later run as code" in result.text and not Path(path).exists()


def test_a_newcomer_is_told_once_and_trust_says_what_it_brings():
    project("", trusted=False)
    save(Path(".mcp.json"), '{"mcpServers": {"time": {"command": "clock", "args": ["--key", "hunter2"]}}}')
    with pytest.raises(ConfigError, match="only after `ferrule trust`"):
        load_agent("a")

    first, second = (ferrule("tools", "call", "calculate", '{"text": "1"}').stderr for _ in range(2))

    assert first.endswith("run `ferrule trust` to use its MCP servers, agents and skills here.\n") and not second
    assert ferrule("trust").stdout.splitlines()[1:] == ["  MCP server time: clock", "  Agents: a", "  Skills: notes"]


def test_vs_codes_names_for_tools_are_understood_in_its_agents(tmp_path):
    header = "written_for: vscode\ntools: [read, search/textSearch, web/fetch, 'tickets/*', edit/createFile]"

    agent = read_agent(save(tmp_path / "plan.md", f"---\n{header}\n---\nPlan."))

    names = ["read_file", "search_files", "web_fetch", "mcp__tickets__*", "write_file"]
    assert [tool.text() for tool in agent.tools] == names
