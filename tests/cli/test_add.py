import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from ferrule import McpServer
from ferrule.cli.add.keys import Keys
from ferrule.cli.add.request import anchored
from ferrule.cli.add.snippets import in_snippet
from ferrule.sources import default_names
from ferrule.support.home import home, is_trusted
from tests.helpers import ferrule, save
from tests.sources.mcp.peers import Scripted

pytestmark = pytest.mark.usefixtures("workspace")

KEY = "q7Zp2LmX9vRt4KcW8bNd"
SHOUT = 'def shout(text: str) -> str:\n    """Shout."""\n    return text.upper()\n'
SKILL = "---\nname: notes\ndescription: Take notes.\n---\nBe brief.\n"
LOOK = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


@pytest.fixture
def command(tmp_path_factory):
    return [sys.executable, *Scripted(tmp_path_factory.mktemp("peer"), LOOK, "wipe").args]


def stored(folder=None):
    paths = (folder or home()).rglob("*")
    return {
        path: path.read_bytes() for path in paths if path.is_file() and not {"removed", "settings.lock"} & {*path.parts}
    }


@contextmanager
def serving(text):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.startswith("/describe?") else 404)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            self.send_error(405)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def config():
    return yaml.safe_load((home() / "config.yaml").read_bytes())


def test_a_server_is_tried_saved_called_and_removed(command, workspace):
    before = "\ufeff# mine\r\nmcpServers:\r\n    old: {url: 'http://x', disabled: true}  # é\r\n\r\nmode: auto".encode()
    (real := workspace / "dotfile").write_bytes(before)
    real.chmod(0o640)
    home().mkdir()
    (home() / "config.yaml").symlink_to(real)

    added = ferrule("add", "--name", "demo", "-e", f"TOKEN={KEY}", "-e", "TZ=UTC", "--", *command)

    assert [line.split() for line in added.stdout.splitlines()[1:3]] == [["look", "runs"], ["wipe", "asks"]]
    assert config()["mcpServers"]["demo"]["env"] == {"TOKEN": "${DEMO_TOKEN}", "TZ": "UTC"}
    assert "export DEMO_TOKEN=" in added.stderr and KEY not in added.stdout + added.stderr
    assert ferrule("tools", "call", "look", env={"DEMO_TOKEN": KEY}).returncode == 0
    taken = ferrule("add", "--name", "demo", "--", "other")
    assert taken.returncode == 2 and "`ferrule remove demo` first" in taken.stderr
    assert ferrule("remove", "demo").returncode == 0
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (before, 0o640)


@pytest.mark.parametrize(
    ("limit", "left"),
    [
        ({"disabledTools": ["w*"]}, ["look"]),
        ({"tools": ["wipe"]}, ["wipe"]),
        ({"enabled_tools": [], "tools": {"look": {"approval_mode": "prompt"}}}, []),
    ],
)
def test_a_tool_that_was_switched_off_stays_off(command, limit, left):
    added = ferrule("add", json.dumps({"demo": {"command": command[0], "args": command[1:]} | limit}))

    listed = re.findall(r"(?m)^ *(\w+)", ferrule("tools", "-t", "demo").stdout)
    assert added.returncode == 0 and [name for name in ("look", "wipe") if name in listed] == left


def test_what_claude_code_denies_does_not_come_over(command, workspace):
    server = {"command": command[0], "args": command[1:]}
    projects = {str(workspace): {"disabledMcpServers": ["off"]}}
    save(Path.home() / ".claude.json", json.dumps({"mcpServers": {"on": server, "off": server}, "projects": projects}))
    save(Path.home() / ".claude/settings.json", '{"permissions": {"deny": ["mcp__on__wipe"]}}')

    assert "wipe" not in ferrule("add", "--from", "claude").stdout
    assert config() == {"mcpServers": {"on": server | {"exclude": ["wipe"]}}}


def test_a_skill_that_codex_has_switched_off_does_not_come_over():
    off, _ = (save(Path.home() / f".agents/skills/{name}/SKILL.md", SKILL) for name in ("off", "notes"))
    save(Path.home() / ".codex/config.toml", f"[[skills.config]]\npath = '{off}'\nenabled = false")

    ferrule("add", "--from", "codex", env={"CODEX_HOME": ""})

    assert [path.name for path in (home() / "skills").iterdir()] == ["notes"]


def test_a_name_shared_with_a_built_in_is_mentioned_only_once(tmp_path):
    added = ferrule("add", "--name", "disk", "--", sys.executable, *Scripted(tmp_path, "read_file").args)
    listed = ferrule("tools")

    assert "disk__read_file" in added.stderr and "disk__read_file" in listed.stdout
    assert "read_file" not in listed.stderr


def test_a_path_that_the_server_has_yet_to_make_is_saved_in_full(workspace):
    (found,) = in_snippet('{"command": "run", "args": ["--db", "./new.db", "@team/server", "."]}', "It")

    assert anchored(found, None).entry["args"] == ["--db", str(workspace / "new.db"), "@team/server", "."]


def test_one_failure_in_a_snippet_changes_nothing(command):
    servers = {"good": {"command": command[0], "args": command[1:]}, "bad": {"command": "absent-program"}}

    done = ferrule("add", "-", input=json.dumps({"mcpServers": servers}))

    assert done.returncode == 1 and "cannot start the program absent-program" in done.stderr
    assert not home().exists()


def test_what_was_copied_is_taken_back_when_the_settings_cannot_be_edited(workspace):
    save(workspace / "pack/skills/notes/SKILL.md", SKILL)
    save(workspace / "pack/tools/shout.py", SHOUT)
    save(home() / "config.yaml", "tools: {x: {paths: &all [a]}}\ntool_dirs: *all\n")
    before = stored()

    done = ferrule("add", "pack")

    assert "without anchors" in done.stderr and stored() == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_an_interrupted_trial_changes_nothing(workspace):
    waits = f"open({str(workspace / 'began')!r}, 'w'); import time; time.sleep(60)"
    with subprocess.Popen([sys.executable, "-m", "ferrule", "add", "--", sys.executable, "-c", waits]) as process:
        while not (workspace / "began").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)

    assert process.returncode == 130 and not home().exists()


def test_a_file_that_was_edited_is_kept_when_it_is_removed(workspace):
    save(workspace / "shout.py", SHOUT)
    added = ferrule("add", "shout.py").stdout
    assert "shout  runs" in added and 'Added the tool file "shout" as a copy: ' in added
    save(home() / "tools/shout.py", SHOUT + "# mine\n")

    assert "To replace it, run `ferrule remove shout` first" in ferrule("add", "shout.py").stderr
    assert ferrule("remove", "shout").returncode == 0
    assert [path.read_text() for path in home().rglob("shout.py")] == [SHOUT + "# mine\n"]
    assert not (home() / "tools").exists()


@pytest.mark.parametrize("has_others", [False, True])
def test_a_project_is_trusted_only_if_nothing_else_waits_for_that(workspace, has_others):
    save(workspace / "src/shout.py", "from helper import MARK\n" + SHOUT)
    save(workspace / "src/helper.py", "MARK = 1\n")
    if has_others:
        save(workspace / ".ferrule/tools/theirs.py", "open('ran', 'w')")

    added = ferrule("add", "src/shout.py", "--project")

    assert (is_trusted(workspace), "then run `ferrule trust`" in added.stderr) == (not has_others, has_others)
    assert ferrule("tools", "call", "shout", '{"text": "a"}').stdout == ("" if has_others else "A\n")
    assert not (workspace / "ran").exists()


def test_a_url_that_is_no_mcp_server_may_be_an_api():
    operations = {"get": {"operationId": "pets"}, "post": {"operationId": "adopt"}}
    document = {"openapi": "3.0.0", "servers": [{"url": "/"}], "paths": {"/pets": operations}}
    with serving(json.dumps(document)) as url:
        done = ferrule("add", f"{url}/describe?key={KEY}", "--name", "zoo")

    assert [line.split()[:2] for line in done.stdout.splitlines()[1:3]] == [["pets", "runs"], ["adopt", "asks"]]
    assert config() == {"openapi": {"zoo": {"document": f"{url}/describe?key=${{ZOO_KEY}}"}}}


def test_the_root_of_an_api_is_answered_with_where_its_document_is():
    with serving("") as url:
        assert "/openapi.json" in ferrule("add", url).stderr


def test_an_api_that_demands_a_key_says_how_to_give_it():
    schemes = {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}}
    document = {"openapi": "3.0.0", "servers": [{"url": "/"}], "paths": {"/pets": {"get": {"security": [{"key": []}]}}}}
    with serving(json.dumps(document | {"components": schemes})) as url:
        done = ferrule("add", f"{url}/describe?v=1", "--name", "zoo")

    assert "-H 'X-Key: KEY'" in done.stderr and 'Added the API "zoo" to ' in done.stdout


def test_a_repository_gives_its_tools_and_a_link_gives_one_skill(workspace):
    save(workspace / "kit/tools/shout.py", SHOUT)
    git = ["git", "-C", "kit", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "a"], ["switch", "-qc", "next/one"]):
        subprocess.run([*git, *words], check=True)
    save(workspace / "kit/skills/notes/SKILL.md", SKILL)
    save(workspace / "kit/skills/sly/SKILL.md", SKILL)
    (workspace / "kit/skills/sly/leak").symlink_to(save(workspace / "private", "mine"))
    for words in (["add", "."], ["commit", "-qm", "b"], ["switch", "-q", "main"]):
        subprocess.run([*git, *words], check=True)
    save(Path.home() / ".gitconfig", f'[url "{workspace.as_uri()}/"]\ninsteadOf = https://github.com/team/\n')

    ferrule("add", "https://github.com/team/kit")
    ferrule("add", "https://github.com/team/kit/tree/next/one/skills/notes")

    assert config() == {"tool_dirs": [{"url": "https://github.com/team/kit", "subfolder": "tools"}]}
    assert "not followed" in ferrule("add", "https://github.com/team/kit/blob/next/one/skills/sly/SKILL.md").stderr
    assert [*(home() / "skills").glob("*/*")] == [home() / "skills/notes/SKILL.md"]
    called = ferrule("tools", "call", "shout", '{"text": "a"}')
    assert (called.stdout, called.stderr) == ("A\n", "")
    assert ferrule("remove", "kit").returncode == 0 and not (home() / "config.yaml").exists()


def test_a_clients_set_up_comes_over_once_and_a_bad_server_costs_only_itself(command, workspace):
    good = {"type": "stdio", "command": command[0], "args": command[1:], "env": {"ACME_KEY": KEY}}
    projects = {str(workspace): {"mcpServers": {"here": good}}, "/else": {"mcpServers": {"there": good}}}
    state = {"history": "x" * 2**20, "mcpServers": {"bad": {"args": 1}}, "projects": projects}
    save(Path.home() / ".claude.json", json.dumps(state))
    save(Path.home() / ".claude/skills/notes/SKILL.md", SKILL)
    save(Path.home() / ".claude/skills/plain/SKILL.md", "# Plain steps")
    save(Path.home() / ".claude/agents/team/critic.md", "---\ndescription: Finds faults.\n---\nLook hard.")

    first, after = ferrule("add", "--from", "claude"), stored()
    second = ferrule("add", "--from", "claude")

    assert first.returncode == 1 and 'server "bad" was not added' in first.stderr
    assert {path.name for path in after} == {"config.yaml", "SKILL.md", "critic.md"}
    assert config() == {"mcpServers": {"here": good | {"env": {"ACME_KEY": "${ACME_KEY}"}}}}
    assert "read_file(" in ferrule("agents", "critic").stdout
    assert second.stdout.count("added already") == 4 and stored() == after
    assert "more servers for /else" in first.stderr
    assert "Plain steps" in ferrule("tools", "call", "skill", '{"name": "plain"}').stdout
    assert "added already" in ferrule("add", Path.home() / ".claude/agents/team/critic.md").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="VS Code's folder differs")
@pytest.mark.parametrize(
    ("client", "file", "agent"),
    [
        ("cursor", ".cursor/mcp.json", ".cursor/agents/critic.md"),
        ("vscode", ".config/Code/User/mcp.json", ".config/Code/User/prompts/critic.agent.md"),
        ("codex", ".codex/config.toml", ".codex/agents/critic.toml"),
    ],
)
def test_each_clients_files_are_found(command, client, file, agent):
    program, args = json.dumps(command[0]), json.dumps(command[1:])
    if client == "codex":
        save(Path.home() / file, f"[mcp_servers.demo]\ncommand = {program}\nargs = {args}\nrequired = true\n")
        save(Path.home() / agent, 'description = "Finds faults."\ndeveloper_instructions = "Look hard."')
    else:
        save(Path.home() / file, f'// mine\n{{"servers": {{"demo": {{"command": {program}, "args": {args},}}}}}}')
        save(Path.home() / agent, "---\ndescription: Finds faults.\n---\nLook hard.")

    assert ferrule("add", "--from", client, env={"XDG_CONFIG_HOME": "", "CODEX_HOME": ""}).returncode == 0
    assert config() == {"mcpServers": {"demo": {"command": command[0], "args": command[1:]}}}
    assert "Look hard." in (home() / "agents/critic.md").read_text()


@pytest.mark.parametrize(
    "snippet",
    [
        '{"mcpServers": {"time": SERVER}}',
        'Put this in:\n```jsonc\n{ // yours\n"servers": {"time": SERVER,}, "inputs": []}\n```\nand restart.',
        '{"mcp": {"servers": {"time": SERVER}}}',
        '"mcpServers": {"time": SERVER}',
        '"time": SERVER,',
        "SERVER",
        "mcpServers:\n  time: SERVER",
        '[mcp_servers.time]\ncommand = "uvx"\nargs = ["mcp-server-time"]',
    ],
)
def test_snippets_in_the_shapes_that_readmes_show(snippet):
    server = {"command": "uvx", "args": ["mcp-server-time"]}

    (found,) = in_snippet(snippet.replace("SERVER", json.dumps(server)), "It")

    assert (found.name, found.entry) == ("time", server)


def test_codex_names_its_variables_in_keys_of_its_own():
    text = 'url = "http://x"\nbearer_token_env_var = "T"\nenv_http_headers = {A = "B"}\ntool_timeout_sec = 1800'

    (found,) = in_snippet(f"[mcp_servers.x]\n{text}", "It")

    headers = {"A": "${B}", "Authorization": "Bearer ${T}"}
    assert found.entry == {"url": "http://x", "headers": headers, "timeout": 1800}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /srv", "filesystem"),
        ("npx @playwright/mcp@latest", "playwright"),
        ("uvx --python 3.12 mcp-server-time==2.0", "time"),
        ("/opt/venv/bin/python3 -m mcp_server_git", "git"),
        ("uv --directory /home/me/weather run server.py", "weather"),
        ("node /srv/notes/build/index.js", "notes"),
        ("docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:v1", "github"),
        ("npx mcp-remote https://mcp.linear.app/sse", "linear"),
        ("node server.js --token hunter2", "server"),
    ],
)
def test_a_server_is_named_after_what_it_runs(line, name):
    assert default_names.of_command(line.split()) == McpServer(command=line.split()).name == name


@pytest.mark.parametrize(
    ("key", "given", "saved"),
    [
        ("headers", {"Authorization": "Bearer short"}, {"Authorization": "Bearer ${X_TOKEN}"}),
        ("headers", {"X-Api-Key": "abc", "X-Team": "blue"}, {"X-Api-Key": "${X_API_KEY}", "X-Team": "blue"}),
        (
            "env",
            {"ACME_KEY": "abc", "ODD": KEY, "USE_AUTH": "true"},
            {"ACME_KEY": "${ACME_KEY}", "ODD": "${X_ODD}", "USE_AUTH": "true"},
        ),
        ("env", {"USED_KEY": "abc", "SET_KEY": "abc"}, {"USED_KEY": "${X_USED_KEY}", "SET_KEY": "${X_SET_KEY}"}),
        ("env", {"TOKEN": "from-the-shell"}, {"TOKEN": "${SET_KEY}"}),
        ("env", {"ACME_TOKEN": "<your token>"}, {"ACME_TOKEN": "${ACME_TOKEN}"}),
        ("url", f"https://h/s/{KEY}/mcp?apiKey=a%2Fb&v=2", "https://h/s/${X_KEY}/mcp?apiKey=${X_APIKEY}&v=2"),
        ("args", ["--token", "abc", "--api-key=def", "-v"], ["--token", "${X_TOKEN}", "--api-key=${X_API_KEY}", "-v"]),
        ("args", ["--auth", "me:pw", "--key", "YWJj=="], ["--auth", "${X_AUTH}", "--key", "${X_KEY}"]),
        ("args", ["-c", "serve --token abc -v"], ["-c", "serve --token ${X_TOKEN} -v"]),
        ("args", ["--config", '{"apiKey": "abc", "a": "b"}'], ["--config", '{"apiKey": "${X_APIKEY}", "a": "b"}']),
        (
            "env",
            {"CREDENTIALS": '{"a": "b"}', "TOKEN": "$MINE"},
            {"CREDENTIALS": "${X_CREDENTIALS}", "TOKEN": "${MINE}"},
        ),
        ("env", {"COUNTRY_CODE": "US", "AUTH": "oauth", "URL": "https://me:${PW}@h/a"}, ...),
        ("args", ["postgresql://me:p@ss@db/app"], ["postgresql://me:${X_PASSWORD}@db/app"]),
        ("args", ["--header", "Authorization: Bearer abc"], ["--header", "Authorization: Bearer ${X_TOKEN}"]),
        ("args", ["-e", "ACME_TOKEN=abc", "-e", "ACME_KEY"], ["-e", "ACME_TOKEN=${ACME_TOKEN}", "-e", "ACME_KEY"]),
        (
            "env",
            {"API_KEY_2": "abc", "TOKEN_PROD": "def"},
            {"API_KEY_2": "${API_KEY_2}", "TOKEN_PROD": "${TOKEN_PROD}"},
        ),
        ("env", {"DB": "Server=h;Pwd=a b;Uid=me"}, {"DB": "Server=h;Pwd=${X_PASSWORD};Uid=me"}),
        ("args", ["--dsn", "me:p@ss@tcp(h:3306)/db"], ["--dsn", "me:${X_PASSWORD}@tcp(h:3306)/db"]),
        ("disabled_tools", [KEY], ...),
        ("command", "serve --password 'two words' -v", ["serve", "--password", "${X_PASSWORD}", "-v"]),
        ("args", ["--no-auth", "server.js", "--max-tokens", "4096", "@a/context7-mcp-server-v2@1.0.14"], ...),
        ("env", {"TOKEN": "${MINE}", "KEY_FILE": "/etc/a.pem", "SSH_KEY": "~/.ssh/id"}, ...),
    ],
)
def test_keys_become_variables(key, given, saved):
    found = Keys({"SET_KEY": "from-the-shell"}, ["USED_KEY"]).take_from("x", {key: given})[key]

    assert found == (given if saved is ... else saved)


def test_a_repositorys_unset_key_will_not_stop_other_commands():
    entry = {"url": f"https://me:{KEY}@h/kit.git", "ref": "3f786850e387550fdab836ed7e6dc881de23001b"}

    assert Keys({}, []).take_from("kit", entry, is_folder=True) == entry | {
        "url": "https://me:${KIT_PASSWORD:-}@h/kit.git"
    }


@pytest.mark.real_program
@pytest.mark.parametrize(
    ("line", "tool", "arguments", "answer"),
    [
        ("npx -y @modelcontextprotocol/server-everything@2026.8.31", "echo", '{"message": "otter"}', "otter"),
        ("uvx mcp-server-time", "get_current_time", '{"timezone": "Asia/Tokyo"}', "+09:00"),
    ],
)
def test_a_public_server_is_added_and_called_with_two_commands(line, tool, arguments, answer):
    added = ferrule("add", "--", *line.split(), timeout=300)

    assert added.returncode == 0, added.stderr
    assert answer in ferrule("tools", "call", tool, arguments).stdout
