"""Settings, folders, plugins and servers, from the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ferrule.models.providers import PROVIDERS
from ferrule.support.home import home
from tests.helpers import ROOT, Reply, calls, ferrule, refuses, save, says, unavailable

PLUGINS = ROOT / "tests/compat/plugins"
WORD = 'def word():\n    "Say it."\n    return "%s"\n'
FILE_TOOLS = ["read_file", "write_file", "edit_file", "list_files", "find_files", "search_files"]
DEFAULT_TOOLS = ["calculate", *FILE_TOOLS, "shell", "shell_job", "web_search", "web_fetch"]


def offered(body):
    return [tool["function"]["name"] for tool in body["tools"]]


def test_a_new_tool_works_and_is_never_overwritten():
    path = ferrule("tools", "new", "my-tool").stdout.strip()

    assert path == str(home() / "tools/my_tool.py")
    assert ferrule("tools", "call", "my_tool", '{"text": "a", "times": 2}').stdout == "a a\n"
    assert [ferrule("tools", "new", name).returncode for name in ("my_tool", "../x")] == [2, 2]


def test_a_projects_files_load_only_after_trust(tmp_path):
    save(home() / "tools/mine.py", WORD % "home")
    save(tmp_path / ".ferrule/tools/theirs.py", WORD % "project")

    before = ferrule("tools", "call", "word", cwd=tmp_path)
    ferrule("trust", cwd=tmp_path)
    after = ferrule("tools", "call", "word", cwd=tmp_path)

    assert (before.stdout, after.stdout) == ("home\n", "project\n")
    assert "ferrule trust" in before.stderr
    assert "same name" in after.stderr


def test_a_run_takes_the_settings_and_flags_beat_them(server):
    save(home() / "tools/mine.py", WORD % "hi")
    save(home() / "tools/broken.py", "1 / 0")
    settings = {
        "model": "openai:set",
        "temperature": 0.5,
        "max_tokens": 7,
        "deny": ["calc*"],
        "use_when": {"word": "X"},
    }
    save(home() / "config.yaml", json.dumps(settings))
    server.replies += [calls("word"), says("ok")]

    done = ferrule("run", "Go.", "--temperature", "0")

    body = server.bodies[0]
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("set", 0, 7)
    assert offered(body) == ["word", *(name for name in DEFAULT_TOOLS if name != "calculate")]
    assert body["tools"][0]["function"]["description"] == "Say it.\nUse when: X"
    assert (done.stdout, "broken is unavailable" in done.stderr) == ("ok\n", True)


def test_a_jarvis_home_works_as_it_is():
    shutil.copytree(PLUGINS / "jarvis", Path.home() / ".jarvis")

    done = ferrule("run", "Count the words.")
    models = json.loads(ferrule("models", "--json").stdout)
    rows = json.loads(ferrule("tools", "--json").stdout)
    tools = {row["name"]: row["available"] for row in rows if row["source"] != "built-in"}

    assert done.stdout.startswith("Result: [scripted-1] ")
    assert "6 words: to=2 be=2" in done.stdout
    assert [row["name"] for row in models if row["available"]] == [*PROVIDERS, "local", "scripted"]
    assert [name for name, available in tools.items() if available] == ["shopping_list", "word_stats"]
    assert "plot_chart" in tools


def test_chatchats_tools_read_their_settings():
    command = ["tools", "call", "split_bill", '"30"', "-t", PLUGINS / "chatchat/tools"]

    plain, configured = ferrule(*command), ferrule(*command, env={"CHATCHAT_ROOT": str(PLUGINS / "chatchat")})

    assert [json.loads(done.stdout)["currency"] for done in (plain, configured)] == ["USD", "元"]


def test_servers_join_a_run_clashing_names_are_qualified_and_a_dead_one_costs_only_itself(server):
    time = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}
    save(
        home() / "mcp.json", json.dumps({"mcpServers": {"a": time, "b": time, "dead": {"command": "no-such-program"}}})
    )
    server.replies += [calls("b__get_current_time", timezone="UTC"), says("ok")]

    done = ferrule("run", "Go.", "-m", "openai:m", "--deny", "convert_time")

    assert offered(server.bodies[0]) == [*DEFAULT_TOOLS, "get_current_time", "b__get_current_time"]
    assert "UTC" in server.bodies[1]["messages"][-1]["content"]
    assert (done.stdout, "dead is unavailable" in done.stderr) == ("ok\n", True)


def test_a_git_url_is_cloned_at_first_use_and_synced_on_request(tmp_path):
    if not shutil.which("git"):
        unavailable("the program git is not installed")

    def publish(word):
        save(tmp_path / "word.py", WORD % word)
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-mx"],
        ):
            subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True, env=os.environ)

    save(home() / "config.yaml", json.dumps({"tool_dirs": [{"url": tmp_path.as_uri()}], "sync": False}))
    publish("one")
    first = ferrule("tools", "call", "word")
    publish("two")
    synced = ferrule("tools", "sync")

    assert (first.stdout, synced.returncode, ferrule("tools", "call", "word").stdout) == ("one\n", 0, "two\n")


MODELS = Reply([b'{"data": [{"id": "m"}, {"id": "n"}]}'])


def test_doctor_reports_the_dialect_of_a_real_call(server):
    server.replies += [MODELS, says("[TOOL_CALLS]get_code[ARGS]{'city': 'Oslo'}")]

    done = ferrule("doctor", "-m", "openai:m", "--call")

    assert done.returncode == 0
    assert "✓ tool call: it came back as text, in the dialect mistral" in done.stdout


@pytest.mark.parametrize(
    ("file", "text", "reply", "remedy"),
    [
        ("config.yaml", "\nmodle: x", MODELS, "line 2"),
        ("tools/x.py", "import absent_thing", MODELS, " absent-thing"),
        ("mcp.json", '{"mcpServers": {"dead": {"command": "no-such-program"}}}', MODELS, "no-such-program"),
        ("config.yaml", "", refuses(401, "bad key"), "Check the API key in OPENAI_API_KEY"),
        ("config.yaml", "", Reply([b'{"data": [{"id": "a"}, {"id": "b"}]}']), "does not list m. It lists a, b."),
    ],
)
def test_doctor_gives_a_remedy_for_each_fault(server, file, text, reply, remedy):
    save(home() / file, text)
    server.replies.append(reply)

    done = ferrule("doctor", "-m", "openai:m")

    assert (done.returncode, done.stdout.count("✗")) == (1, 1)
    assert remedy in done.stdout
