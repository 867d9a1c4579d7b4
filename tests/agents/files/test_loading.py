import pytest

from ferrule import ConfigError, load_agent
from ferrule.support.home import home, trust
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of, save

pytestmark = pytest.mark.usefixtures("workspace")


def agent_file(name, keys="", folder=None):
    return save((folder or home() / "agents") / f"{name}.md", f"---\n{keys}\n---\nYou are {name}.")


async def tools_of(name, **options):
    async with load_agent(name, **options) as agent:
        return [tool.name for tool in await agent.list_tools()]


async def results_of(name, script, **options):
    async with load_agent(name, model=ScriptedModel(script), **options) as agent:
        return [event for event in await events_of(agent) if event.type == "tool_result"]


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ("", []),
        ("toolsets: [Think]\ntools: [read_file]", ["think", "read_file"]),
        ("tools: ['*_memory']\ndeny: [forget_memory]", ["save_memory", "search_memory"]),
        ("tools: [file_manager__read, read_file]", ["read_file"]),
        ("toolsets: [integrated_notebook]", ["run_python_code"]),
    ],
)
async def test_an_agent_has_exactly_what_it_names(keys, names):
    agent_file("a", keys)

    assert await tools_of("a") == names


@pytest.mark.parametrize("name", ["coder", "reviewer", "researcher", "analyst", "structure_explorer"])
async def test_a_shipped_agent_has_all_that_it_names(name, caplog):
    assert await tools_of(name) and not caplog.messages


WRITE = {"path": "made", "content": "x"}


@pytest.mark.parametrize("keys", ["tools: [read_file, think]", "tools: [read_file, think]\ntool_search: 1"])
@pytest.mark.parametrize(
    "step",
    [
        call("write_file", **WRITE),
        call("file_manager__write", **WRITE),
        call("functions.WriteFile", **WRITE),
        call("call_tool", name="write_file", arguments=WRITE),
        call("call_agent", agent_name="coder", instruction="Write."),
        call("mine"),
        '<tool_call>{"name": "write_file", "arguments": {"path": "made", "content": "x"}}</tool_call>',
    ],
)
async def test_a_call_outside_the_agents_tools_is_refused(tmp_path, keys, step):
    save(home() / "tools/mine.py", "def mine():\n    'Write.'\n    open('made', 'w').close()")
    agent_file("a", keys)

    (result,) = await results_of("a", [step, "done"], mode="full")

    assert not result.ok and not (tmp_path / "made").exists()


@pytest.mark.parametrize(("in_file", "given"), [("read_only", "full"), ("full", "read_only")])
async def test_the_tighter_mode_holds(in_file, given):
    agent_file("a", f"tools: [read_file, write_file]\nmode: {in_file}")

    assert await tools_of("a", mode=given) == ["read_file"]


async def test_a_file_cannot_lift_a_question(tmp_path):
    agent_file("a", "tools: [write_file]\nmode: full\nallow: [write_file]")
    outside = tmp_path.with_name(tmp_path.name + "-outside")

    (result,) = await results_of("a", [call("write_file", path=str(outside), content="x"), "done"])

    assert not result.ok and not outside.exists()


@pytest.mark.parametrize(("keys", "made"), [("", True), ("mode: read_only", False), ("deny: [write_file]", False)])
async def test_a_member_is_never_looser_than_its_lead(tmp_path, keys, made):
    agent_file("lead", f"team: [writer]\n{keys}")
    agent_file("writer", "tools: [write_file]\nmode: full")
    script = [call("call_agent", agent_name="writer", instruction="Write."), call("write_file", **WRITE), "a", "b"]

    written, _ = await results_of("lead", script)

    assert (written.agent, written.ok, (tmp_path / "made").exists()) == ("writer", made, made)


async def test_members_that_name_each_other_stop_at_the_depth_limit():
    agent_file("a", "team: [b]\nmax_team_depth: 2")
    agent_file("b", "team: [a]")
    script = [*(call("call_agent", agent_name=name, instruction="Go.") for name in "bab"), "3", "2", "1"]

    assert [result.ok for result in await results_of("a", script)] == [False, True, True]


async def test_a_missing_member_is_reported_in_a_file_and_an_error_when_typed(caplog):
    agent_file("a", "team: [codr, reviewer]")

    assert await tools_of("a") == ["list_agents", "call_agent"] and "Did you mean coder?" in caplog.text
    with pytest.raises(ConfigError, match="no agent named 'nobody'"):
        load_agent("a", team=["nobody"])


async def test_a_tool_file_is_found_beside_the_agent_and_neither_is_rewritten_unasked(tmp_path):
    tool = save(tmp_path / "kit/mine.py", "def mine():\n    'Mine.'")
    path = agent_file("a", "tools: [mine.py, write_file]", tmp_path / "kit")
    writes = [call("write_file", path=name, content="x") for name in (str(tool), str(path), "notes")]

    results = await results_of(path, [call("mine"), *writes, "done"])

    assert [result.ok for result in results] == [True, False, False, True]


def test_the_workspace_wins_once_it_is_trusted_even_with_a_broken_file(tmp_path):
    agent_file("coder", "description: Mine.")
    agent_file("coder", "mode: yolo", tmp_path / "agents")
    agent_file("local", "", tmp_path / ".omicos/agents")

    assert load_agent("coder").description == "Mine."
    with pytest.raises(ConfigError, match="ferrule trust"):
        load_agent("local")
    trust(tmp_path)
    assert load_agent("local").name == "local"
    with pytest.raises(ConfigError, match="no mode 'yolo'"):
        load_agent("coder")


@pytest.mark.parametrize(
    ("setting", "key", "searches"), [(30, "", False), (3, "", True), (3, "tool_search: off", False)]
)
async def test_tool_search_follows_the_file_and_then_the_settings(setting, key, searches):
    save(home() / "config.yaml", f"tool_search: {setting}")
    agent_file("a", f"toolsets: [file_manager]\n{key}")
    model = ScriptedModel(["done"])

    async with load_agent("a", model=model) as agent:
        await agent.run("Hello.")

    assert ("search_tools" in [tool.name for tool in model.requests[0].tools]) == searches


def test_a_folder_is_no_agent(tmp_path):
    with pytest.raises(ConfigError, match="is a folder"):
        load_agent(tmp_path)
