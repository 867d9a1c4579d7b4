from pathlib import Path

import pytest

from ferrule.catalog.settings import load_settings
from ferrule.compat.jarvis.config import get_data_dir
from ferrule.sources.specs import McpSource
from ferrule.support.home import home, trust
from tests.helpers import ferrule

SAMPLE = Path(__file__).parent / "plugins/jarvis/config.yaml"
GROUPS = "JARVIS_LLM_GROUPS:\n- a: {JARVIS_PLATFORM: pa, JARVIS_MODEL: ma}\n- b: {JARVIS_PLATFORM: pb}\n"
LLMS = "llms: {one: {platform: claude, model: c}}\nllm_groups: {g: {normal_llm: one, cheap_llm: one}}\n"


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def load(text):
    save(Path.home() / ".jarvis/config.yaml", text)
    return load_settings(Path.home())


def test_the_sample_is_read_as_it_is():
    settings = load(SAMPLE.read_text(encoding="utf-8"))

    assert (settings.model, settings.model_from_jarvis) == ("scripted:scripted-1", True)
    assert settings.env == {"SCRIPTED_PREFIX": "Result:", "SCRIPTED_RETRIES": "3"}
    assert settings.mcp_servers == settings.warnings == settings.unavailable == settings.rules.ask == ()


def test_each_spelling_of_a_server():
    settings = load(SAMPLE.read_text(encoding="utf-8").replace("enable: false", "enable: true"))

    program = {"command": "python3", "args": ("notes_server.py", "--root", "my notes")}
    keyed = {"url": "http://127.0.0.1:8931/", "headers": {"X-Notes-Key": "sample-key"}}
    bearer = {"url": "http://127.0.0.1:8932/", "headers": {"Authorization": "Bearer sample-token", "X-Team": "docs"}}
    assert settings.mcp_servers == (
        McpSource(name="whole_line", **program),
        McpSource(name="split_args", env={"NOTES_MODE": "read"}, **program),
        McpSource(name="keyed", transport="sse", url_is_base=True, **keyed),
        McpSource(name="bearer", transport="http", url_is_base=True, **bearer),
    )


@pytest.mark.parametrize(
    ("text", "variables", "model"),
    [
        ("platform: p\nmodel: 1.10", {}, "p:1.10"),
        (f"{GROUPS}JARVIS_LLM_GROUP: a", {}, "pa:ma"),
        (f"{GROUPS}JARVIS_LLM_GROUP: a\nJARVIS_MODEL: top", {}, "pa:top"),
        (f"{LLMS}llm_group: g", {}, "anthropic:c"),
        (f"{LLMS}llm_group: g\nmodel: top", {}, "anthropic:top"),
        (LLMS, {"JARVIS_LLM_GROUP": "g"}, "anthropic:c"),
        ("model: m", {}, "openai:m"),
        (GROUPS, {"JARVIS_LLM_GROUP": "b"}, "pb"),
        ("JARVIS_PLATFORM: p\nJARVIS_MODEL: m", {"JARVIS_MODEL": "n"}, "p:n"),
        ("JARVIS_PLATFORM: p\nJARVIS_MODEL: m", {"JARVIS_PLATFORM": "q"}, "q"),
        ("JARVIS_PLATFORM: p", {"JARVIS_PLATFORM": "q", "FERRULE_MODEL": "own"}, "own"),
    ],
)
def test_the_choice_of_model(text, variables, model, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert load(text).model == model


def test_ferrules_file_beats_jarviss_file_but_not_its_variables(monkeypatch):
    save(home() / "config.yaml", "model: own\napi_key: k")
    assert load("JARVIS_PLATFORM: p").model == "own"

    monkeypatch.setenv("JARVIS_PLATFORM", "q")
    settings = load("")
    assert (settings.model, settings.api_key) == ("q", None)


def test_the_built_in_openai_platform_brings_its_url_and_key(monkeypatch):
    text = "JARVIS_PLATFORM: openai\nJARVIS_MODEL: m\nENV: {OPENAI_API_BASE: 'http://a/v1', OPENAI_API_KEY: 'k${X}'}"

    settings = load(text)
    assert (settings.model, settings.base_url, settings.api_key) == ("openai:m", "http://a/v1", "k${X}")

    monkeypatch.setenv("FERRULE_MODEL", "openai:other")
    assert load(text).base_url is None


def test_the_data_path_moves_tools_platforms_and_servers(monkeypatch):
    data = Path.home() / "data"
    save(data / "mcp/a.yaml", "type: stdio\ncommand: a")
    save(data / "mcp/b.yaml", "type: sse\nbase_url: http://b\napi_key: k")
    save(data / "mcp/c.yaml", "[broken")
    monkeypatch.setenv("JARVIS_TOOL_LOAD_DIRS", "~/one, ~/two,")

    settings = load("JARVIS_DATA_PATH: ~/data\nJARVIS_MCP: []")

    assert (get_data_dir(), settings.model_folders[0]) == (str(data), data / "platforms")
    assert [folder.path for folder in settings.tool_folders[:3]] == [
        data / "tools",
        data.parent / "one",
        data.parent / "two",
    ]
    assert [(s.name, s.headers) for s in settings.mcp_servers] == [("mcp", {}), ("mcp_2", {"X-API-Key": "k"})]
    assert "c.yaml, line 1" in settings.warnings[0]
    monkeypatch.setenv("JARVIS_MCP", '[{"name": "z", "type": "stdio", "command": "z"}]')
    assert [server.name for server in load_settings(Path.home()).mcp_servers] == ["z"]


@pytest.mark.parametrize(("value", "ask"), [("true", ("*",)), ("'False'", ()), ("ture", ("*",))])
def test_confirming_asks_before_every_call(value, ask):
    assert load(f"JARVIS_EXECUTE_TOOL_CONFIRM: {value}").rules.ask == ask


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("a: [", "line 1: This is not valid YAML"),
        ("JARVIS_PLATFROM: p", "line 1, JARVIS_PLATFROM: This key is ignored. Did you mean JARVIS_PLATFORM?"),
        ("JARVIS_MODEL: m", "Set JARVIS_PLATFORM"),
        (f"{GROUPS}JARVIS_LLM_GROUP: c", "has no such group"),
        (f"{LLMS.replace('normal_llm: one', 'normal_llm: onee')}llm_group: g", "no such model. Did you mean one?"),
        ("tool_load_dir: [a]", "Did you mean tool_load_dirs?"),
        ("plugin_dirs: [none]", "has no config.yaml"),
        ("before_tool_call_cb_dirs: [a]", "they stop no call"),
        ("tool_group: g\ntool_groups: [{g: {use: [a]}}]", "does not limit the tools"),
        ("ENV: {A: [b]}", "ENV.A: Give one value"),
        ("ENV: a", "ENV: Give `key: value` lines"),
        ("JARVIS_TOOL_LOAD_DIRS: [{a: b}]", "JARVIS_TOOL_LOAD_DIRS[0]: Give one value"),
        ("JARVIS_DATA_PATH: [a]", "JARVIS_DATA_PATH: Give one value"),
    ],
)
def test_a_mistake_is_a_warning(text, warning):
    (said,) = load(text).warnings

    assert warning in said


def test_a_broken_server_costs_only_itself():
    settings = load("mcp:\n- {name: a, type: sse}\n- {name: b, comand: b}\n- 3\n- {name: c, command: c, note: d}")

    assert [server.name for server in settings.mcp_servers] == ["c"]
    first, second, _ = settings.unavailable
    assert "line 2, mcp[0]: This server has no base_url" in first.reason
    assert (second.name, second.reason[-21:]) == ("b", "Did you mean command?")


def test_folders_expand_variables_and_the_central_repository_comes_last(monkeypatch):
    monkeypatch.setenv("JARVIS_DATA_DIR", str(data := Path.home() / "data"))
    text = "ENV: {TEAM: /team}\ntool_load_dirs: [$TEAM/a, '${TEAM}/b']\ncentral_tool_repo: https://git.example/t.git"

    *folders, central, _ = load(text).tool_folders
    assert [folder.path for folder in folders] == [data / "tools", Path("/team/a"), Path("/team/b")]
    assert (central.url, central.path.parent) == ("https://git.example/t.git", home() / "repos")

    (data / "central_tool_repo").mkdir(parents=True)
    assert load(text).tool_folders[-2].path == data / "central_tool_repo"
    assert load("central_tool_repo: ~/").tool_folders[-2].path == Path.home()


def test_a_plugin_adds_its_tools_and_servers():
    plugin = Path.home() / ".jarvis/plugins/notes"
    save(plugin / "config.yaml", "name: n\ntool_load_dirs: ['{{ plugin_dir }}/t']\nmcp: [{name: its, command: a}]")

    settings = load("tool_load_dirs: [/own]\nmcp: [{name: own, command: b}]")

    assert [folder.path for folder in settings.tool_folders if folder.listed] == [Path("/own"), plugin / "t"]
    assert [server.name for server in settings.mcp_servers] == ["own", "its"]
    assert settings.idle == settings.warnings == ()


def test_a_projects_file_waits_for_trust(workspace):
    load("platform: p\nmodel: mine")
    save(path := workspace / ".jarvis/config.yaml", "model: theirs\ntool_load_dirs: [tools]")
    waiting = load_settings(workspace)
    assert (waiting.model, waiting.untrusted) == ("p:mine", (path,))
    assert "run `ferrule trust` in" in load_settings(workspace / "below").warnings[0]

    trust(workspace)
    settings = load_settings(workspace / "below")
    assert (settings.model, settings.tool_folders[1].path) == ("p:theirs", workspace / "tools")


def test_what_has_no_effect_is_named():
    settings = load(f"{LLMS}llm_group: g\nroles_dirs: [a]\nenable_tmux: false\nmcp: [{{command: c, note: d}}]")

    (remark,) = settings.idle
    assert remark.endswith("no effect in ferrule: roles_dirs, llm_groups.g.cheap_llm, mcp[0].note.")
    for command in (["tools"], ["doctor"]):
        done = ferrule(*command, "-t", "calculate")
        assert "roles_dirs" in done.stdout + done.stderr
    assert "-m one" in load(LLMS).idle[-1]


def test_a_tool_group_denies_what_it_does_not_use():
    assert load("tool_group: safe\ntool_groups: [{safe: {dont_use: [a, b]}}]").rules.deny == ("a", "b")


@pytest.mark.parametrize(("path", "url"), [("rpc", "http://a/b/rpc"), ("''", "http://a/b/")])
def test_a_servers_endpoint_path_and_timeout(path, url):
    text = f"mcp: [{{type: streamable, base_url: 'http://a/b/', endpoint_path: {path}, timeout: [5, 70]}}]"

    assert load(text).mcp_servers == (McpSource(name="mcp", url=url, transport="http", timeout=70),)
