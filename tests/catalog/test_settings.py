import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from ferrule import ConfigError, ModelSettings
from ferrule.catalog.settings import load_settings
from ferrule.catalog.settings.layer import KEYS
from ferrule.sources.specs import McpSource, OpenApiSource
from ferrule.support.home import home, trust
from tests.helpers import ROOT, save

pytestmark = pytest.mark.usefixtures("workspace")


def load(own="", project=None):
    save(home() / "config.yaml", own)
    if project is not None:
        save(Path(".ferrule/config.yaml"), project)
        trust(Path.cwd())
    return load_settings()


def test_without_files_nothing_heavy_is_imported_and_nothing_is_made():
    code = (
        "import sys; from ferrule.catalog.settings import load_settings; settings = load_settings();"
        "print(settings.files, settings.model, {'yaml', 'pydantic', 'filelock'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    assert done.stdout == "() None set()\n"
    assert not home().exists()


def test_the_environment_beats_the_project_which_beats_the_home(monkeypatch):
    for name, value in {"MODE": "Read-Only", "MAX_STEPS": "3", "SYNC": "0", "DENY": "c, a", "TEMPERATURE": ""}.items():
        monkeypatch.setenv(f"FERRULE_{name}", value)

    settings = load(
        "mode: full\ntemperature: 1\ninstructions: Be brief.\nlimits: {max_steps: 1, retries: 0}\n"
        "deny: a\nask: [x]\nallow: [p]\ntools: {sql: {url: one, top_k: 5}}\nuse_when: {a: 'Sums, mostly'}",
        "mode: auto\ntemperature: 0\nlimits: {max_steps: 2}\ndeny: [b]\nask: []\nallow: []\ntools: {sql: {url: two}}",
    )

    assert (settings.rules.mode, settings.sync, settings.instructions) == ("read_only", False, "Be brief.")
    assert (settings.model_settings, settings.limits) == ({"temperature": 0}, {"max_steps": 3, "retries": 0})
    assert (settings.rules.deny, settings.rules.ask, settings.rules.allow) == (("a", "b", "c"), ("x",), ())
    assert settings.tools == {"sql": {"url": "two", "top_k": 5}}
    assert settings.use_when == {"a": ("Sums, mostly",)}


def test_an_untrusted_project_is_named_and_not_even_parsed(workspace):
    save(workspace / ".ferrule/config.yaml", "[broken")
    save(workspace / ".ferrule/mcp.json", '{"mcpServers": {"a": {"command": "a"}}}')

    settings = load_settings()

    assert (settings.untrusted, settings.files, settings.mcp_servers) == ((workspace / ".ferrule",), (), ())
    folders = [*settings.model_folders, *(folder.path for folder in settings.tool_folders)]
    assert not any(folder.is_relative_to(workspace) for folder in folders)


def test_the_home_is_not_also_a_project():
    path = save(home() / "config.yaml", "mode: full")

    settings = load_settings(home().parent)

    assert (settings.files, settings.untrusted) == ((path,), ())


@pytest.mark.parametrize(
    ("project", "chosen"),
    [
        ("", ("low", "http://low", "low-key")),
        ("model: ${UNSET:-}", ("low", "http://low", "low-key")),
        ("model: high", ("high", None, None)),
        ("base_url: http://high", ("low", "http://high", None)),
        ("api_key: 007", ("low", "http://low", "007")),
    ],
)
def test_a_key_reaches_only_the_server_that_it_was_written_for(project, chosen):
    settings = load("model: low\nbase_url: http://low\napi_key: low-key", project)

    assert (settings.model, settings.base_url, settings.api_key) == chosen


def test_keys_and_lists_may_be_written_in_several_ways():
    settings = load(
        "Max-Tokens: '200'\nDENY: a, b; c d，e\nLimits:\n  toolTimeout: 1.5\nGUIDED: No\nstop: 'a, '\nmodel:"
    )

    assert settings.model_settings == {"max_tokens": 200, "guided": False, "stop": ("a, ",)}
    assert (settings.rules.deny, settings.limits, settings.model) == (tuple("abcde"), {"tool_timeout": 1.5}, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle: a", "line 2, modle: There is no such key. Did you mean model?"),
        ("fallback_model: a", "line 2, fallback_model: There is no such key. To fall back to another model, give"),
        ("permissions: {deny: [a]}", "line 2, permissions: There is no such key. Write mode, allow, ask and deny at"),
        ("max_steps: 3", "Did you mean limits.max_steps?"),
        ("mcp: []", "Did you mean mcpServers?"),
        ("colour: red", "Use one of: model, "),
        ("limits:\n  max_step: 3", "line 3, limits.max_step: There is no such key. Did you mean max_steps?"),
        ("limits:\n  max_steps: 0", "line 3, limits.max_steps: max_steps must be a whole number"),
        ("temperature: 0,5", "line 2, temperature: Give a number"),
        ("max_tokens: 1.5", "line 2, max_tokens: max_tokens must be a whole number"),
        ("dialect: hermez", "line 2, dialect: There is no dialect"),
        ("mode: safe", "line 2, mode: There is no mode 'safe'"),
        ("sync: maybe", "line 2, sync: Give true or false."),
        ("mode: auto\nMODE: full", "line 3, MODE: Line 2 sets this too"),
        ("api_key: [hunter2]", "line 2, api_key: Give one value"),
        ("api_key: ${UNSET}", "line 2, api_key: The variable UNSET is not set"),
        ("{api_key:hunter2}", "line 2, api_key:…: There is no such key. Did you mean api_key?"),
        ("env: {TOKEN=hunter2}", "line 2, env.TOKEN=…: Write this as `NAME: value`"),
        ("tools:\n  sql: hunter2", "line 3, tools.sql: Give `key: value` lines"),
        ("- a", "line 2: Give `key: value` lines"),
        ("novelty: 1\nversion: 2", "line 3, version: This file is for a newer ferrule"),
        ("prompt_template: gone.txt", "line 2, prompt_template: There is no such file"),
        ("prompt_template: '{tols}'", "line 2, prompt_template: The prompt template has {tols}"),
        ("tool_dirs:\n- a\n- {url: a, rev: b}", "line 4, tool_dirs[1].rev: There is no such key."),
        ("tool_dirs: [{ref: b}]", "Give either a url or a path."),
        ("tool_dirs: [{url: a, ref: --all}]", "tool_dirs[0].ref: git would take this for an option"),
        ("tool_dirs: [{url: a, subfolder: b/../..}]", "Give a folder inside the repository"),
        (
            "mcpServers:\n  a:\n    comand: b",
            "line 4, mcpServers.a.comand: There is no such key. Did you mean command?",
        ),
        ("mcpServers: {a: hunter2}", "mcpServers.a: Give a URL"),
        ("mcpServers: {a: {command: b, url: 'http://c'}}", "both a command and a url"),
        ("mcpServers: {a: {type: ws, url: 'http://c'}}", "mcpServers.a.type: ferrule does not speak this transport."),
        ("mcpServers: {a: {command: b, timeout: 0}}", "mcpServers.a.timeout: Give a number of seconds"),
        ("mcpServers: {a: {url: 'http://c', headers: {K: \"hunter2\\nb\"}}}", "headers.K: A header cannot hold"),
        ("JARVIS_MCP: [{type: stdio}]", "JARVIS_MCP[0]: This server has no command"),
        ("openapi: {a: {document: b, auth: {tokn: hunter2}}}", "Did you mean token?"),
        ("openapi: {a: {base_url: b}}", "This API has no document"),
    ],
)
def test_a_mistake_names_file_line_and_key(text, message):
    with pytest.raises(ConfigError) as caught:
        load(f"# mine\n{text}")

    said = str(caught.value)
    assert said.startswith(f"{home() / 'config.yaml'}, line ")
    assert message in said
    assert "hunter2" not in said and "\n" not in said


def test_a_mistake_in_the_environment_names_the_variable(monkeypatch):
    monkeypatch.setenv("FERRULE_RETRIES", "many")

    with pytest.raises(ConfigError, match="FERRULE_RETRIES: Give a number"):
        load_settings()


def test_a_misnamed_file_is_pointed_out():
    save(home() / "config.yml", "mode: full")

    assert "Rename it to config.yaml" in load_settings().warnings[0]


def test_env_feeds_variables_and_is_exported_only_on_request(monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, "SET": "outer"})
    save(Path.home() / ".jarvis/config.yaml", "ENV: {FIRST: hunter2, NOTHING: null}")

    settings = load("env:\n  SET: inner\n  SECOND: ${FIRST}!\napi_key: ${SECOND} ${SET}")

    assert settings.api_key == "hunter2! outer"
    assert "FIRST" not in os.environ and "hunter2" not in repr(settings)
    settings.export_env()
    assert [os.environ.get(name) for name in ("SET", "SECOND", "NOTHING")] == ["outer", "hunter2!", None]


def test_variables_that_double_each_other_are_refused():
    with pytest.raises(ConfigError, match="come to over"):
        load("env:\n  V0: x\n" + "".join(f"  V{n + 1}: ${{V{n}}}${{V{n}}}\n" for n in range(60)))


def test_a_prompt_template_is_text_or_a_file_beside_the_settings():
    save(home() / "my prompt.txt", "From a file: {tools}")

    for written, text in [("my prompt.txt", "From a file: {tools}"), ("Use {tools}", "Use {tools}")]:
        assert load(f"prompt_template: {written}").model_settings == {"prompt_template": text}


def test_folders_come_lowest_precedence_first(workspace, monkeypatch):
    jarvis, project = Path.home() / ".jarvis", workspace / ".ferrule"
    save(jarvis / "config.yaml", "JARVIS_TOOL_LOAD_DIRS: ~/team, ~/twice")
    monkeypatch.setenv("FERRULE_TOOL_DIRS", f"a{os.pathsep}b, git@host:team/c.git")

    settings = load("tool_dirs: [mine, ~/twice]", "tool_dirs: [{path: ours, ref: 1.10}]")

    *local, clone = settings.tool_folders
    assert [(folder.path, folder.listed) for folder in local] == [
        (jarvis / "tools", False),
        (Path.home() / "team", True),
        (home() / "tools", False),
        (home() / "mine", True),
        (Path.home() / "twice", True),
        (project / "tools", False),
        (project / "ours", True),
        (workspace / "a", True),
        (workspace / "b", True),
    ]
    assert (local[6].ref, clone.url) == ("1.10", "git@host:team/c.git")
    assert settings.model_folders == (jarvis / "platforms", jarvis / "models", home() / "models", project / "models")


def test_each_url_and_ref_has_its_own_clone_whose_name_holds_no_secret():
    url = "https://me:hunter2@example.com/team/tools.git"

    settings = load(f"tool_dirs:\n- {url}\n- {{url: '{url}', ref: v1}}\n- {{url: '{url}', ref: v1, subfolder: b}}")

    latest, pinned, part = (folder.path for folder in settings.tool_folders[-3:])
    assert latest != pinned == part
    assert latest.parent == home() / "repos" and re.fullmatch(r"tools-\w+", latest.name)
    assert "hunter2" not in repr(settings)


def test_mcp_servers_in_the_common_form():
    save(
        home() / "mcp.json",
        """{"theme": "dark", "mcpServers": {
            "a": {"command": "run", "args": ["-p", 80, ""], "env": {"N": 1}, "cwd": "in", "autoApprove": ["x"]},
            "b": {"type": "streamable-http", "url": "http://b", "headers": {"K": "v"}, "disabledTools": ["x"]},
            "off": {"command": "${UNSET}", "disabled": true}, "hidden": "http://hidden"}}""",
    )

    settings = load(
        "mcpServers:\n  c: http://c\n"
        "  d: {url: 'http://d', transport: SSE, legacy: true, timeout: 5, oauth: {clientId: 1, scopes: a b}}\n"
        "JARVIS_MCP: [{name: e, command: run 'a b'}]",
        "mcpServers: {hidden: {disabled: true}}",
    )

    oauth = {"client_id": "1", "scopes": ["a", "b"]}
    assert settings.mcp_servers == (
        McpSource(name="a", command="run", args=("-p", "80", ""), env={"N": "1"}, cwd=home() / "in"),
        McpSource(name="b", url="http://b", transport="http", headers={"K": "v"}, exclude=("x",)),
        McpSource(name="c", url="http://c"),
        McpSource(name="d", url="http://d", transport="sse", legacy=True, timeout=5, oauth=oauth),
        McpSource(name="e", command="run", args=("a b",)),
    )
    assert not settings.warnings


def test_a_program_whose_path_holds_a_space_is_not_split(workspace):
    program = save(workspace / "My Tools" / "server", "")

    assert load(f"mcpServers: {{a: {{command: '{program}'}}}}").mcp_servers[0].command == str(program)


def test_an_unset_variable_costs_only_its_server_or_api(monkeypatch):
    monkeypatch.setenv("SHOP", "hunter2")

    settings = load(
        "mcpServers: {a: 'http://a/${UNSET}', b: 'http://b'}\n"
        "openapi:\n  c: {document: c.json, auth: {token: '${UNSET}'}}\n"
        "  d: {document: d.json, auth: {token: '${SHOP}'}, exclude: 'x*, y'}\n  e: http://e/openapi.json"
    )

    assert [server.name for server in settings.mcp_servers] == ["b"]
    assert settings.openapi == (
        OpenApiSource(name="d", document=str(home() / "d.json"), auth={"token": "hunter2"}, exclude=("x*", "y")),
        OpenApiSource(name="e", document="http://e/openapi.json"),
    )
    assert [missing.name for missing in settings.unavailable] == ["a", "c"]
    assert "line 3, openapi.c.auth.token: The variable UNSET is not set" in settings.unavailable[1].reason


def test_the_manual_has_every_key_and_its_examples_load(monkeypatch):
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    for name in re.findall(r"\$\{(\w+)\}", page):
        monkeypatch.setenv(name, "value")

    assert {field.name for field in fields(ModelSettings)} <= set(KEYS)
    assert [key for key in KEYS if f"`{key}`" not in page] == []
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    for settings in map(load, examples):
        assert settings.warnings == settings.unavailable == ()


def test_a_budget_and_output_retries_are_limits():
    assert load("limits: {token_budget: 5000, output_retries: 0}").limits == {"token_budget": 5000, "output_retries": 0}
