import json

from ferrule import __version__
from tests.helpers import ROOT, ferrule

INI_TOOLS = ROOT / "examples/ini_tools.py"


def test_version():
    assert ferrule("--version").stdout == f"ferrule {__version__}\n"


def test_the_list_has_every_tool_and_every_failure(tmp_path):
    (tmp_path / "broken.py").write_text("import absent_package\n")

    rows = json.loads(ferrule("tools", "--json", "-t", INI_TOOLS, "-t", tmp_path / "broken.py").stdout)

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
    assert "as one JSON object" in ferrule("tools", "call", "calculate", "{text").stderr
    assert "as one JSON object" not in ferrule("tools", "call", "calculate", '{"text": "1/0"}').stderr


def test_a_call_stops_at_a_source_that_does_not_load(tmp_path):
    (tmp_path / "shop.yaml").write_text("openapi: [")

    done = ferrule("tools", "call", "get_item", "-t", tmp_path / "shop.yaml")

    assert done.returncode == 2 and "shop.yaml" in done.stderr and "There is no tool" not in done.stderr
