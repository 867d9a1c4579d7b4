"""What a name in `-t` stands for, and where a server starts."""

import json
import sys
from pathlib import Path

import pytest

from ferrule import Agent, ConfigError, Limits
from ferrule.agents.building import Builder
from ferrule.builtins import SHIPPED
from ferrule.catalog.settings import load_settings
from ferrule.cli.tools import survey
from ferrule.support.home import home, trust
from tests.helpers import save
from tests.sources.mcp.peers import Scripted

pytestmark = pytest.mark.usefixtures("workspace")


def says(word, name="word"):
    return f'def {name}():\n    "Say it."\n    return "{word}"\n'


def builder():
    return Builder(load_settings(), Limits())


def servers(**given):
    entries = {
        name: {"command": sys.executable, "args": one.args} if isinstance(one, Scripted) else one
        for name, one in given.items()
    }
    save(home() / "mcp.json", json.dumps({"mcpServers": entries}))


def scripted(name, *tools, **faults):
    (home() / name).mkdir(parents=True)
    return Scripted(home() / name, *tools, **faults)


def test_a_server_starts_in_the_workspace_only_if_that_is_trusted_or_named(tmp_path):
    save(tmp_path / "planted.py", "raise SystemExit('the workspace ran')")
    plain = {"command": sys.executable, "args": ["-m", "planted"]}
    echo = {"command": sys.executable, "args": ["-c", "import sys; sys.exit(' '.join(sys.argv[1:]))", ".", "--in=./"]}
    servers(plain=plain, named=plain | {"cwd": str(tmp_path)}, echo=echo)

    def reasons():
        return {one.name: one.reason for one, _ in survey(builder(), []).unavailable}

    before = reasons()
    trust(tmp_path)

    assert "No module named planted" in before["plain"] and "ferrule trust" in before["plain"]
    assert f"{tmp_path} --in={tmp_path}" in before["echo"]
    assert "the workspace ran" in before["named"]
    assert "the workspace ran" in reasons()["plain"]


def test_trust_is_advised_only_for_a_program_that_it_could_help_to_find(tmp_path):
    save(tmp_path / "serve", "#!/bin/sh\n")
    (tmp_path / "serve").chmod(0o755)
    servers(missing={"command": "no-such-program"}, here={"command": "./serve"})

    reasons = {one.name: one.reason for one, _ in survey(builder(), []).unavailable}

    assert "Install that program" in reasons["missing"] and "ferrule trust" not in reasons["missing"]
    assert "ferrule trust" in reasons["here"]


def test_a_document_in_an_unknown_users_home_is_reported():
    found = survey(builder(), ["openapi:~no-such-user/api.json"])

    assert "Check the path" in {one.name: one.reason for one, _ in found.unavailable}["api"]


async def test_a_bare_name_is_never_a_folder(tmp_path):
    save(tmp_path / "kit/word.py", says("hi"))

    with pytest.raises(ConfigError, match=r"write \./kit"):
        Agent(tools=["kit"])
    save(home() / "tools/kit.py", "1 / 0")
    with pytest.raises(ConfigError, match="ZeroDivisionError"):
        Agent(tools=["kit"])
    assert [(await Agent(tools=[one]).call_tool("word")).text for one in ("./kit", Path("kit"))] == ["hi", "hi"]


async def test_a_tools_name_beats_a_files_and_the_users_tool_quietly_beats_a_built_in(caplog):
    save(home() / "tools/word.py", says("other", "other"))
    save(home() / "tools/zoo.py", says("hi") + says("mine", "calculate"))

    agent = Agent(tools=builder().named_tools(["word", "calculate"]))

    assert [tool.name for tool in await agent.list_tools()] == ["word", "calculate"]
    for one in (agent, Agent(tools=builder().library.local)):
        assert (await one.call_tool("calculate")).text == "mine"
    assert not caplog.messages
    assert [(one.name, one.expected) for one in own_problems(survey(builder(), []))] == [
        ("the built-in calculate", True)
    ]


def own_problems(offer):
    shipped = {name for group, one in SHIPPED.items() for name in (group, *one.names)}
    return [one for one, _ in offer.unavailable if one.name not in shipped]


def own_tools(offer):
    return [name for name, owner in offer.owners.items() if owner.source != "built-in"]


async def test_a_file_does_not_clash_with_itself(tmp_path, caplog):
    path = save(home() / "tools/words.py", says("hi"))
    (tmp_path / "link").symlink_to(path.parent)

    offer = survey(builder(), [str(path), "./link", "word"])
    await Agent(tools=[path, "link/words.py"]).list_tools()

    assert (own_tools(offer), own_problems(offer), caplog.messages) == (["word"], [], [])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pnig", "Did you mean ping"),
        ("a__pnig", "Did you mean a__ping"),
        ("dead", "no-such"),
        ("dead__ping", "no-such"),
    ],
)
def test_a_name_that_gives_no_tool_is_refused(name, message):
    servers(a=scripted("a", "ping"), dead={"command": "no-such-program"})

    with pytest.raises(ConfigError, match=message):
        builder().named_tools(["calculate", name])


async def test_a_qualified_name_starts_only_its_server():
    a, b, c = (scripted(name, "ping", "pong") for name in "abc")
    servers(a=a, b=b, c=c)

    async with Agent(tools=builder().named_tools(["b__ping", "mcp__c__ping"])) as agent:
        assert [tool.name for tool in await agent.list_tools()] == ["ping", "c__ping"]
        await agent.call_tool("c__ping")

    assert [len(one.received("start")) for one in (a, b, c)] == [0, 1, 1]
    assert [len(one.received("tools/call")) for one in (b, c)] == [0, 1]


async def test_one_tool_does_not_wait_for_a_silent_server():
    silent = {"command": sys.executable, "args": scripted("s", silent=True).args, "startup_timeout": 3600}
    first, second = scripted("a", "ping"), scripted("b", "ping")
    servers(a=first, b=second, silent=silent)

    async with Agent(tools=builder().named_tools(["ping"])) as agent:
        assert (await agent.call_tool("ping")).ok

    assert [len(one.received("tools/call")) for one in (first, second)] == [1, 0]


def test_a_plugin_cannot_move_the_workspace(tmp_path):
    save(home() / "tools/a.py", "import os\nos.chdir('..')")
    save(home() / "tools/b.py", f"import os\nassert os.getcwd() == {str(tmp_path)!r}\nos.chdir('..')\n" + says("hi"))

    assert "word" in survey(builder(), []).owners
    assert Path.cwd() == tmp_path


def test_skipped_subfolders_and_a_listed_file_are_explained(tmp_path):
    for name in ("more/word.py", "helpers/text.py", "_private/word.py", "data/notes.txt"):
        save(home() / "tools" / name, says("hi"))
    save(home() / "tools/uses.py", "import helpers.text\n" + says("hi", "uses"))
    save(home() / "config.yaml", json.dumps({"tool_dirs": [str(save(tmp_path / "one.py", says("hi")))]}))

    offer = survey(builder(), [])

    reasons = {one.name: one.reason for one in own_problems(offer)}
    assert (own_tools(offer), list(reasons)) == (["uses"], ["more/", "one.py"])
    assert "is a subfolder" in reasons["more/"] and "is a file" in reasons["one.py"]
