import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.catalog.settings import load_settings
from ferrule.sources.specs import McpSource
from ferrule.support.home import home, trust
from ferrule.support.yaml_file import Source, read
from tests.helpers import save

pytestmark = pytest.mark.usefixtures("workspace")

RUN = {"command": "run"}


def load(content):
    save(home() / "mcp.json", content if isinstance(content, str) else json.dumps(content))
    return load_settings()


@pytest.mark.parametrize(
    "content",
    [
        '{\n// mine\n"servers": {"a": {"command": "run", /* "args": ["x"], */},},\n}',
        {"a": RUN},
        {"mcp": {"servers": {"a": RUN}}},
        {"mcpServers": {"a": RUN}, "servers": {}, "inputs": []},
        {"mcpServers": {"_comment": "Ours.", "a": RUN | {"//": "Why.", "tools": ["*"]}}},
        {"mcpServers": {"a": {"type": "local", "command": ["run"], "environment": {}}}},
    ],
)
def test_each_clients_form_means_the_same(content):
    found = load(content)

    assert (found.mcp_servers, found.unavailable, found.warnings) == ((McpSource(name="a", command="run"),), (), ())


def test_what_a_client_has_switched_off_stays_off_in_place(workspace):
    servers = {"a.b": RUN, "off": {"command": "other"}, "twin": {"command": "mine", "tools": ["look", "wipe"]}}
    save(workspace / ".mcp.json", json.dumps({"mcpServers": servers}))
    save(workspace / ".claude/settings.json", '{"permissions": {"deny": ["Bash(rm:*)", "mcp__a_b__wipe"]}}')
    save(workspace / ".claude/settings.local.json", '{"disabledMcpjsonServers": ["off"]}')
    trust(workspace)

    found = load({"mine": {"command": "mine", "excludeTools": ["wipe"]}})

    filters = {server.name: (server.include, server.exclude) for server in found.mcp_servers}
    assert filters == {"a.b": (None, ("wipe",)), "mine": (("look", "wipe"), ("wipe",))}


@settings(max_examples=60)
@given(st.lists(st.text('a/*,]}"\\ ', max_size=6), max_size=4))
def test_comments_and_last_commas_change_no_text(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "commented.json"
    path.write_text("[" + "".join(f'/* " */ {json.dumps(text)}, // ] "\n' for text in texts) + "]")

    assert read(path, Source("", path.parent)).plain() == texts


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"type": "ws", "url": "ws://b"}, "does not speak this transport"),
        ({"comand": "run"}, "Did you mean command?"),
        (["run"], "key: value"),
        (RUN | {"envFile": "gone.env"}, "There is no file"),
        (RUN | {"args": ["${input:api-key}"]}, "MCP_INPUT_API_KEY is not set"),
        ({"command": "${workspaceFolder}/run"}, "waits for `ferrule trust`"),
        (RUN | {"args": ["${workspaceFolder}/server.js"]}, "waits for `ferrule trust`"),
        (RUN | {"env": {"PYTHONPATH": "${workspaceRoot}"}}, "waits for `ferrule trust`"),
    ],
)
def test_a_bad_server_costs_only_itself(bad, cause):
    found = load({"servers": {"bad": bad, "good": RUN}})

    assert [server.name for server in found.mcp_servers] == ["good"]
    assert cause in found.unavailable[0].reason


def test_an_untrusted_workspace_may_be_worked_on():
    server = RUN | {"args": ["--root=${workspaceFolder}"], "env": {"NOTES_PATH": "${workspaceFolder}/notes"}}

    (found,) = load({"servers": {"a": server}}).mcp_servers

    assert (found.args, found.env) == ((f"--root={Path.cwd()}",), {"NOTES_PATH": f"{Path.cwd()}/notes"})


def test_a_projects_servers_for_other_clients_wait_for_a_trust_that_covers_them():
    path = save(Path.cwd() / ".cursor/mcp.json", json.dumps({"mcpServers": {"a": RUN | {"cwd": "in"}}}))
    before = load_settings()
    save(home() / "trusted.json", json.dumps({"version": 1, "workspaces": [str(Path.cwd())]}))
    under_the_first_release = load_settings()
    trust(Path.cwd())

    assert [(one.mcp_servers, one.untrusted) for one in (before, under_the_first_release)] == [((), (path,))] * 2
    assert load_settings().mcp_servers == (McpSource(name="a", command="run", cwd=Path.cwd() / "in"),)


def test_a_server_in_several_files_is_one_and_ferrule_is_none():
    broken, itself = {"command": "${UNSET}"}, {"command": "uvx", "args": ["ferrule[all]", "mcp"]}
    save(
        Path(".mcp.json"), json.dumps({"a": RUN, "b": broken, "mine": broken, "me": itself, "off": {"url": "http://o"}})
    )
    save(Path(".cursor/mcp.json"), json.dumps({"a": {"command": "other"}, "a2": RUN, "b": {"command": "b", "dev": 1}}))
    save(Path(".vscode/mcp.json"), "{nonsense")
    save(Path(".ferrule/config.yaml"), "mcpServers: {'off': {disabled: true}}")
    trust(Path.cwd())

    found = load({"mine": {"command": "mine"}})

    assert {one.name: one.command for one in found.mcp_servers} == {"mine": "mine", "a": "run", "b": "b"}
    assert [(one.name, one.expected) for one in found.unavailable] == [("me", True)]
    (warning,) = found.warnings
    assert "mcp.json, line 1: This is not valid JSON" in warning


def test_an_editors_placeholders_and_env_file(monkeypatch):
    monkeypatch.setenv("MCP_INPUT_API_KEY", "typed")
    save(Path(".env"), '\ufeffexport A="one two"\r\n# note\r\nB=lost\r\n')
    trust(here := Path.cwd())
    args = ["${workspaceFolder}${/}x", "${workspaceFolderBasename}", "${userHome}", "${input:port}", "$${input:port}"]
    server = RUN | {"args": args, "envFile": "${workspaceFolder}/.env", "env": {"B": "${input:api-key}"}}

    (found,) = load({"inputs": [{"id": "port", "default": "80"}], "servers": {"a": server}}).mcp_servers

    assert found.args == (f"{here}{os.sep}x", here.name, str(Path.home()), "80", "${input:port}")
    assert found.env == {"A": "one two", "B": "typed"}
