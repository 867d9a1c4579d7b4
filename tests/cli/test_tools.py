import json

import pytest

from ferrule import Toolset, __version__
from ferrule.cli.tools import origin
from ferrule.support.home import home
from tests.helpers import ROOT, ferrule, save

INI_TOOLS = ROOT / "examples/ini_tools.py"


def test_version():
    assert ferrule("--version").stdout == f"ferrule {__version__}\n"


def test_the_list_has_every_tool_and_every_failure(tmp_path):
    (tmp_path / "broken.py").write_text("import absent_package\n")

    done = ferrule("tools", "--json", "-t", INI_TOOLS, "-t", tmp_path / "broken.py")

    assert done.returncode == 2
    rows = json.loads(done.stdout)
    own, *built_in, broken = [(row["name"], row["toolset"], row["available"]) for row in rows]
    assert (own, broken) == (("read_section", "ini_tools", True), ("broken", "broken", False))
    assert {("calculate", "calculate", True), ("save_memory", "memory", True)} <= set(built_in)
    assert (rows[0]["source"], rows[0]["reason"]) == (str(INI_TOOLS), None)
    assert all(words in rows[-1]["reason"] for words in ("line 1", "pip install", " absent-package"))


def test_a_call_prints_its_whole_result():
    arguments = '{"path": "examples/app.ini", "section": "server"}'

    done = ferrule(
        "tools", "call", "read_section", "-t", INI_TOOLS, arguments, "--limit", "max_result_chars=9", cwd=ROOT
    )

    assert (done.returncode, done.stdout, done.stderr) == (0, "host = example.org, port = 8080\n", "")


def test_a_called_tool_can_call_the_default_tools():
    assert ferrule("tools", "call", "run_script", """{"code": "await calculate(text='1+1')"}""").stdout == "2\n"


def test_a_failed_call_exits_with_1():
    done = ferrule("tools", "call", "calculate")

    assert (done.returncode, done.stdout) == (1, "")
    assert "text: missing" in done.stderr


def test_a_typed_call_counts_as_approved_but_obeys_the_mode(tmp_path):
    (tmp_path / "wipe.py").write_text("import ferrule\n@ferrule.tool(needs_approval=True)\ndef wipe(): return 'gone'")
    command = ["tools", "call", "wipe", "-t", tmp_path / "wipe.py"]

    assert ferrule(*command).stdout == "gone\n"
    assert "read_only mode" in ferrule(*command, "--mode", "read_only").stderr


def test_arguments_that_are_no_json_object_get_an_example():
    said = ferrule("tools", "call", "calculate", "text=1").stderr
    assert "as one JSON object" in said
    assert "Send the call again" not in said
    assert "as one JSON object" not in ferrule("tools", "call", "calculate", '{"text": "1/0"}').stderr


def test_a_named_tool_that_is_unavailable_is_listed_with_its_reason():
    assert ferrule("tools", "-t", "wolfram").stdout.startswith("wolfram  [unavailable]\n    WolframAlpha needs")


def test_a_tool_of_a_misconfigured_toolset_is_not_called_unknown():
    save(home() / "config.yaml", "tools: {sql: {url: 'foo://x'}}")

    cause, outcome = ferrule("tools", "call", "sql_schema").stderr.splitlines()

    assert "tools.sql.url" in cause
    assert outcome == "sql_schema did not run, because sql is unavailable."


def test_a_call_stops_at_a_source_that_does_not_load(tmp_path):
    (tmp_path / "shop.yaml").write_text("openapi: [")

    done = ferrule("tools", "call", "get_item", "-t", tmp_path / "shop.yaml")

    assert done.returncode == 2 and "shop.yaml" in done.stderr and "There is no tool" not in done.stderr


SHOP = """from ferrule import Tool, tool
def is_open():
    "Serves a tool."
    return True
@tool(available=is_open)
def get_stock_items_get(): ...
def _count(): ...
def wrapped():
    "Is a tool under another name."
other = Tool("other", function=wrapped)
def restock():
    "Was meant to be a tool."
"""


@pytest.mark.parametrize(
    ("source", "status", "headings"),
    [(SHOP, 0, ["get_stock_items_get()", "other()", "restock()"]), ("def f(:", 2, ["shop"])],
    ids=["sound", "broken"],
)
def test_a_named_file_is_listed_alone(tmp_path, source, status, headings):
    (tmp_path / "shop.py").write_text(source)

    done = ferrule("tools", "-t", tmp_path / "shop.py")

    assert (done.returncode, [line.split()[0] for line in done.stdout.splitlines() if line[0] != " "]) == (
        status,
        headings,
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("otehr -t shop.py", "Did you mean other?"),
        ("get_stock -t shop.py", "Did you mean get_stock_items_get?"),
        ("zzz -t shop.py", "Those that -t gives are get_stock_items_get, other."),
        ("restock -t shop.py", "line 11: restock has no @tool."),
        ("other", "add -t FILE"),
        ("other -t shop", "write shop.py"),
        ("other -t kb", "write knowledge"),
    ],
)
def test_a_call_of_an_unknown_tool_has_a_remedy(tmp_path, words, said):
    (tmp_path / "shop.py").write_text(SHOP)

    done = ferrule("tools", "call", *words.split(), cwd=tmp_path)

    assert done.returncode and said in done.stderr and "Call one of" not in done.stderr


def test_servers_that_share_a_launcher_are_told_apart():
    server = Toolset("time")
    server.source, server.renames_on_clash = "uvx", True

    assert origin(server) == "time (uvx)"


@pytest.mark.parametrize("command", [["add"], ["tools", "call", "sql_schema", "{}", "-t"]])
@pytest.mark.parametrize("database", ["shop.db", "postgresql://reader:pw@127.0.0.1:1/shop"])
def test_a_database_given_as_a_tool_is_pointed_to_its_setting(tmp_path, command, database):
    (tmp_path / "shop.db").touch()

    done = ferrule(*command, database, cwd=tmp_path)

    assert done.returncode == 2 and "set tools.sql.url" in done.stderr and ":pw@" not in done.stderr
