"""What a rule may name, what is said of one that fits nothing, and which of a server's tools ask."""

import json
import sys

import pytest

from ferrule import Agent, Toolset, load_agent, tool
from ferrule.agents.building import Builder
from ferrule.agents.choice import Choice
from ferrule.agents.hosting import Host
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import load_settings
from ferrule.limits import Limits
from ferrule.runtime.rules import Rules
from ferrule.runtime.run import Run
from ferrule.sessions import Session
from ferrule.support.home import home, trust
from ferrule.testing import ScriptedModel, call
from tests.helpers import save
from tests.sources.mcp.peers import Scripted

HINTS = {
    "silent": {},
    "writes": {"readOnlyHint": False},
    "destroys": {"destructiveHint": True},
    "adds": {"destructiveHint": False},
    "reads": {"readOnlyHint": True, "destructiveHint": True},
}


def bank(name="bank", **options):
    return Toolset(name, [tool(lambda: "done", name=one, **options) for one in ("pay", "refund")])


def configure(**settings):
    save(home() / "config.yaml", json.dumps(settings))


def built(**flags):
    return Builder(load_settings(), Limits()).agent(RunSpec.from_flags(flags), model=ScriptedModel([]))


async def offered(agent):
    async with agent:
        return {one.name for one in await agent.list_tools()}


async def result_of(made, **options):
    return (await Agent(ScriptedModel([made, "ok"]), **options).run("Go.")).tool_results[-1]


@pytest.mark.parametrize("rule", ["bank", "BANK", "bank__re*", "mcp__bank__refund"])
async def test_each_kind_of_rule_takes_a_toolsets_name(rule, caplog):
    denied = await result_of(call("refund"), tools=[bank()], deny=[rule])
    asked = await result_of(call("refund"), tools=[bank()], ask=[rule])
    allowed = await result_of(call("refund"), tools=[bank(needs_approval=True)], allow=[rule])

    assert "a deny rule forbids it" in denied.text
    assert "an ask rule covers" in asked.text
    assert allowed.ok
    assert "fits no tool" not in caplog.text


async def test_a_wildcard_never_takes_in_a_toolset():
    assert not (await result_of(call("pay"), tools=[bank(needs_approval=True)], allow=["b*"])).ok


async def test_allowing_a_tool_does_not_allow_the_toolset_of_that_name_even_if_a_caller_narrows_it():
    agent = Agent(ScriptedModel([call("refund"), "ok"]), tools=[bank("pay", needs_approval=True)], allow=["pay"])
    config = await Host(load_settings(), agent, {}).config(Choice(tools=("refund",)))

    [result] = [one async for one in Run(config, Session()).stream("Go.") if one.type == "tool_result"]

    assert "It would run with --allow refund." in result.text


async def test_a_toolsets_rule_holds_through_tool_search_and_in_a_team(caplog):
    hidden = call("call_tool", name="refund", arguments={})
    searched = await result_of(hidden, tools=[bank(), "file_manager"], deny=["bank"], tool_search=1)
    tell = lambda request: request.messages[-1].text  # noqa: E731
    clerk = Agent(ScriptedModel([call("refund"), tell]), name="clerk", tools=[bank()])
    delegated = await result_of(call("call_agent", agent_name="clerk", instruction="Go."), team=[clerk], deny=["bank"])

    assert "a deny rule forbids it" in searched.text
    assert "a deny rule forbids it" in delegated.text
    assert "fits no tool" not in caplog.text


async def test_a_group_is_denied_wherever_its_members_come_from(caplog):
    configure(toolsets={"risky": ["changes", "web", "risky"], "changes": ["write_*", "edit_file"]})
    save(home() / "agents/aide.md", "---\ntoolsets: [file_manager, web]\ndeny: [risky]\n---\nHelp.")
    host = Host(load_settings(), built(tools=["file_manager"]), {})
    chosen = await host.config(Choice(rules=Rules.read(deny="risky")))

    assert (
        await offered(Agent(tools=["file_manager", "web"], deny=["risky"]))
        == await offered(built(tools=["file_manager", "web"], deny=["risky"]))
        == await offered(load_agent("aide"))
        == {one.name for one in (await chosen.toolbox.offer()).shown}
        == {"read_file", "list_files", "find_files", "search_files"}
    )
    assert "fits no tool" not in caplog.text


@pytest.mark.parametrize(
    ("kind", "rule", "advice"),
    [
        ("deny", "wrte_file", "Did you mean write_file?"),
        ("ask", "filemanager", "Did you mean file_manager?"),
        ("allow", "file_manager__write", "Did you mean write_file?"),
        ("deny", "zzz*", "`ferrule tools` lists the names."),
    ],
)
async def test_a_rule_that_fits_nothing_is_reported_once(caplog, kind, rule, advice):
    agent = built(tools=["file_manager"], **{kind: [rule]})
    await offered(agent)
    await offered(agent)

    assert caplog.messages == [f"The {kind} rule {rule} fits no tool, toolset or server, so it has no effect. {advice}"]


async def test_a_rule_for_another_run_or_a_member_is_not_reported(tmp_path, caplog):
    save(home() / "tools/mail.py", 'def send():\n    """Send."""\n')
    save(home() / "agents/wipe.py", 'def wipe():\n    """Wipe."""\n')
    save(home() / "agents/a.md", "---\nteam: [b]\n---\nHelp.")
    save(home() / "agents/b.md", "---\nteam: [a]\ntools: [./wipe.py]\n---\nHelp.")
    configure(deny=["shell", "send", "mail", "wipe", "nonsense"], allow=["write_file"])

    await offered(built(tools=["read_file"], team=["a"]))

    assert [message.split()[3] for message in caplog.messages] == ["nonsense"]


@pytest.mark.parametrize("tools", [[], ["calculate"]])
async def test_with_a_server_that_is_down_or_unused_only_a_slip_is_reported(caplog, tools):
    configure(mcpServers={"tickets": {"command": "no-such-program"}}, deny=["tickets", "create_file", "ticket"])

    await offered(built(tools=tools))

    assert [one for one in caplog.messages if "fits no tool" in one] == [
        "The deny rule ticket fits no tool, toolset or server, so it has no effect. Did you mean tickets?"
    ]


@pytest.mark.parametrize(
    ("flags", "is_named"),
    [
        ({}, False),
        ({"tools": ["work"]}, False),
        ({"tools": ["*s", "sil*"]}, False),
        ({"agent": "aide"}, False),
        ({"tools": ["demo"]}, True),
        ({"tools": ["demo__*"]}, True),
        ({"agent": "aide", "tools": ["demo"]}, True),
    ],
)
async def test_a_servers_tool_asks_unless_it_is_harmless_or_silent_on_a_named_server(tmp_path, flags, is_named):
    listed = ({"name": name, "inputSchema": {"type": "object"}, "annotations": one} for name, one in HINTS.items())
    server = {"command": sys.executable, "args": Scripted(tmp_path, *listed).args}
    configure(mcpServers={"demo": server}, toolsets={"work": ["demo"]})
    save(home() / "agents/aide.md", "---\ntoolsets: [demo]\n---\nHelp.")

    async with built(**flags) as agent:
        asking = {one.name for one in await agent.list_tools() if one.needs_approval}

    assert asking == {"writes", "destroys"} | (set() if is_named else {"silent"})


@pytest.mark.parametrize(
    ("name", "tools", "is_told"),
    [
        ("write_file", [], True),
        ("write_file", ["write_file"], True),
        ("write_file", ["file_manager"], True),
        ("web_fetch", [], True),
        ("write_file", ["calculate"], False),
        ("calculate", [], False),
    ],
)
async def test_taking_a_guarded_tools_name_gets_a_notice(name, tools, is_told):
    save(home() / "tools/mine.py", f'def {name}():\n    """Mine."""\n')
    agent = built(tools=tools)
    agent.model = ScriptedModel(["Hello."])

    notices = [event.text async for event in agent.stream("Hi.") if event.type == "notice"]

    assert len(notices) == is_told
    assert all(f"built-in {name}" in one and "without the built-in one's checks" in one for one in notices)


@pytest.mark.parametrize(
    ("made", "rules", "way"),
    [
        (call("pay"), {}, "--allow pay"),
        (call("pay"), {"ask": ["bank"]}, "the ask rule removed"),
        (call("read_file", path=".env"), {}, "--allow read_file"),
        (call("read_file", path=".env"), {"ask": ["read_*"]}, "the ask rule removed, and --allow read_file"),
        (call("write_file", path=".ferrule/tools/a.py", content=""), {}, "--mode full"),
    ],
)
async def test_where_nobody_can_be_asked_both_learn_what_would_allow_it(tmp_path, caplog, made, rules, way):
    tools = [bank(needs_approval=True), "file_manager"]

    result = await result_of(made, tools=tools, workspace=tmp_path, **rules)

    assert f"It would run with {way}." in result.text
    assert f"It would run with {way}. In Python, that is `allow=`" in caplog.text


@pytest.mark.parametrize(
    "rule", ["Bash(git * main)", "shell(git *)", "shell (git *)", "shell git *", "shell *", "Shell git status"]
)
async def test_an_allow_rule_with_arguments_allows_nothing_and_says_so(caplog, rule):
    configure(allow=[rule], mcpServers={"down": {"command": "no-such-program"}})

    await offered(built(tools=["calculate"]))

    assert load_settings().rules.allow == (rule.lower(),)
    [warning] = caplog.messages
    assert f"rule {rule.lower()} has no effect" in warning and "cannot match their arguments" in warning


def test_names_are_still_split_at_spaces():
    configure(allow="pay git_*; refund", ask=["pay, *"], deny=["web shell(rm * -r)"])

    assert load_settings().rules == Rules(None, ("pay", "git_*", "refund"), ("pay", "*"), ("web", "shell(rm * -r)"))


@pytest.mark.parametrize(("flags", "reported"), [({}, ["wrte_file"]), ({"agent": "a"}, ["wrte_file", "nonsense"])])
async def test_a_rule_for_another_agents_tool_file_is_not_reported(caplog, flags, reported):
    save(home() / "wipe.py", 'def wipe():\n    """Wipe."""\n')
    save(home() / "agents/a.md", "---\ntools: [../wipe.py]\n---\nHelp.")
    configure(deny=["wipe", "wrte_file", "nonsense"])

    await offered(built(**flags))

    assert [message.split()[3] for message in caplog.messages] == reported


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_subfolder_is_told_that_the_projects_rules_do_not_reach_it(tmp_path, is_trusted):
    save(tmp_path / ".ferrule/config.yaml", "deny: [shell]")
    (tmp_path / "src/deep").mkdir(parents=True)
    if is_trusted:
        trust(tmp_path)

    warnings = load_settings(tmp_path / "src/deep").warnings

    assert [f"project {tmp_path} apply only" in one for one in warnings] == [True] * is_trusted
    assert load_settings(tmp_path).warnings == ()


def test_the_users_own_settings_are_no_project():
    configure(deny=["shell"])
    (folder := home().parent / "work").mkdir()

    assert load_settings(folder).warnings == ()
