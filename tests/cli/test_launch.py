"""`ferrule launch`, with a few lines of Python in the client's place. The real clients are in tests/clients."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ferrule.cli.launch.clients import CLIENTS
from tests.helpers import ferrule, ollama_says, refuses, save, says

pexpect = pytest.importorskip("pexpect", exc_type=ImportError)
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a client is a script")

STAND_IN = """
import json, os, signal, sys, urllib.error, urllib.request
from pathlib import Path

def post(path="/v1/chat/completions", **body):
    url, key = os.environ["OPENAI_BASE_URL"].removesuffix("/v1"), os.environ["OPENAI_API_KEY"]
    body = json.dumps({"model": "any", "messages": [{"role": "user", "content": "Go."}]} | body).encode()
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    try:
        return json.load(urllib.request.urlopen(urllib.request.Request(url + path, body, headers)))
    except urllib.error.HTTPError as error:
        return error.code

def show():
    words = [*sys.argv[1:-1], *os.environ.values()]
    paths = [Path(word.rpartition("=")[2]) for word in words if "ferrule-launch-" in word]
    files = {str(path): path.read_text() for path in paths}
    print(json.dumps({"arguments": sys.argv[1:-1], "variables": dict(os.environ), "files": files}))

exec(sys.argv[-1])
"""
ADD = {"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}}
ASK = f"print(json.dumps(post(tools=[{{'type': 'function', 'function': {ADD}}}])['choices'][0]['message']))"
MODEL = ("-m", "openai:m", "--context-size", "70000")


@pytest.fixture(autouse=True)
def stand_ins(tmp_path_factory, workspace, server, monkeypatch):
    folder = tmp_path_factory.mktemp("bin")
    for name in CLIENTS:
        save(folder / name, f"#!{sys.executable} -u\n{STAND_IN}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def launch(code, *flags, client="qwen", model=MODEL, **options):
    return ferrule("launch", client, *model, *flags, "--", code, **options)


def shown(client="qwen", **options):
    done = launch("show()", client=client, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"notes": done.stderr}


def command(code):
    return [sys.executable, "-m", "ferrule", "launch", "qwen", *MODEL, "--", code]


def test_a_broken_call_reaches_the_client_repaired_and_is_counted(server):
    server.replies = [says("<tool_call>{'name': 'add', 'arguments': {'a': '3'}}")]

    done = launch(ASK, "--temperature", "0.25")

    assert json.loads(json.loads(done.stdout)["tool_calls"][0]["function"]["arguments"]) == {"a": 3}
    assert done.stderr == "ferrule repaired 1 tool call.\n"
    assert server.bodies[0]["temperature"] == 0.25


def test_with_no_repair_a_broken_call_is_not_mended(server):
    server.fallback = lambda _: says("<tool_call>{'name': 'add', 'arguments': {'a': '3'}}")

    done = launch(ASK, "--no-repair")

    assert not json.loads(done.stdout).get("tool_calls")
    assert done.stderr.endswith("ferrule repaired 0 tool calls.\n")


def test_the_client_gets_the_pipes_and_its_own_arguments_and_gives_the_status():
    code = "print(sys.stdin.read(), sys.argv[-5:-1]); print('aside', file=sys.stderr); sys.exit(7)"

    done = ferrule("launch", "qwen", *MODEL, "--", "--print", "--", "-m", "$key", code, input="piped")

    assert (done.returncode, done.stdout) == (7, "piped ['--print', '--', '-m', '$key']\n")
    assert done.stderr.startswith("aside\n")


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_is_pointed_at_the_gateway_with_no_key_in_its_arguments(client):
    name = 'openai:org/"odd" $url\\模型'

    got = shown(client, model=("-m", name, "--context-size", "70000"))

    added = {name: value for name, value in got["variables"].items() if os.environ.get(name) != value}
    key = next(value for name, value in added.items() if name.endswith(("_KEY", "_TOKEN")) and value)
    everything = json.dumps([added, got["arguments"], got["files"]])
    assert len(key) >= 32
    assert key not in " ".join(got["arguments"])
    assert all(part in everything for part in ("http://127.0.0.1:", "70000", " $url"))
    assert all(json.loads(text) for path, text in got["files"].items() if path.endswith(".json"))
    assert not any(Path(path).parent.exists() for path in got["files"])
    assert got["variables"]["HOME"] == os.environ["HOME"]
    assert not list(Path.home().iterdir())


def test_codex_gets_its_provider_as_toml():
    provider = next(one for one in shown("codex")["arguments"] if one.startswith("model_providers"))

    assert tomllib.loads(provider)["model_providers"]["ferrule"]["env_key"] == "FERRULE_GATEWAY_KEY"


def test_the_client_gets_none_of_ferrules_keys_and_keeps_the_users_others():
    settings = "env: {FROM_SETTINGS: hidden-1}\nproviders: {mine: {base_url: 'http://127.0.0.1:1', key_variable: MINE}}"
    save(Path(os.environ["FERRULE_HOME"], "config.yaml"), settings)
    secrets = dict.fromkeys(("OPENAI_API_KEY", "A_COPY"), "sk-hidden-9f8e7d6c5b4a")
    secrets |= dict.fromkeys(("ANTHROPIC_API_KEY", "MINE", "FERRULE_TOKEN", "FERRULE_GATEWAY_KEY"), "hidden")
    secrets |= {"FERRULE_STORE": "postgresql://me:hidden-8h3k2j@127.0.0.1:1/db"}
    secrets |= {"ANTHROPIC_BASE_URL": "http://me:hidden-7g2j1h@127.0.0.1:1"}
    secrets |= {"HEADER": "Bearer sk-hidden-9f8e7d6c5b4a", "ANTHROPIC_AUTH_TOKEN": "hidden"}
    own = {"GITHUB_TOKEN": "for-the-clients-own-tools-51", "FERRULE_MODEL": "openai:m"}

    variables = shown("pi", env=secrets | own)["variables"]

    assert [name for name, value in variables.items() if "hidden" in value] == []
    assert own.items() <= variables.items()


@pytest.mark.parametrize(("own", "given"), [("", "127.0.0.1"), (".corp", ".corp,127.0.0.1"), ("*", "*")])
def test_the_gateway_is_not_reached_through_a_proxy(own, given):
    assert shown(env={"no_proxy": own, "NO_PROXY": ""})["variables"]["no_proxy"] == given


def test_the_gateway_serves_models_only(tmp_path):
    home, mark = Path(os.environ["FERRULE_HOME"]), tmp_path / "loaded"
    save(home / "tools/mine.py", f"open({str(mark)!r}, 'w')")
    save(home / "config.yaml", json.dumps({"mcp_servers": {"one": {"command": "touch", "args": [str(mark)]}}}))
    before = set(home.rglob("*"))

    done = launch("print(post(model='ferrule'), post('/api/runs'), post('/mcp'))")

    assert (done.stdout, done.stderr) == ("403 403 403\n", "ferrule repaired 0 tool calls.\n")
    assert not mark.exists()
    assert set(home.rglob("*")) == before


def test_the_users_own_layer_of_settings_is_kept(tmp_path):
    defaults = save(tmp_path / "own.json", '{\n// ours\n"model": {"maxSessionTurns": 9}, "tools": {"sandbox": true}}')
    own = {"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(defaults), "OPENCODE_CONFIG_CONTENT": '{"model": "a", "share": "x"}'}

    [qwen] = map(json.loads, shown("qwen", env=own)["files"].values())
    opencode = json.loads(shown("opencode", env=own)["variables"]["OPENCODE_CONFIG_CONTENT"])
    broken = launch("show()", client="opencode", env={"OPENCODE_CONFIG_CONTENT": "[1]"})

    assert qwen["model"] == {"maxSessionTurns": 9, "generationConfig": {"contextWindowSize": 70000}}
    assert qwen["tools"] == {"sandbox": True}
    assert (opencode["model"], opencode["share"]) == ("ferrule/openai:m", "x")
    assert (broken.returncode, broken.stdout) == (2, "")
    assert "OPENCODE_CONFIG_CONTENT must hold a JSON object" in broken.stderr


def test_a_context_that_is_unknown_or_too_small_gets_a_warning():
    unknown, small = shown(model=MODEL[:2]), shown(model=(*MODEL[:3], "8192"))

    assert "is unknown, so qwen is told 65,536 tokens. Give the real one with --context-size." in unknown["notes"]
    assert "A context of 8,192 tokens is too small for qwen" in small["notes"]
    assert small["variables"]["QWEN_CODE_MAX_OUTPUT_TOKENS"] == "2048"


@pytest.mark.parametrize(("flags", "size"), [((), 65_536), (("--context-size", "30000"), 30_000)])
def test_where_ferrule_sets_the_context_it_makes_room_for_the_client(server, flags, size):
    server.fallback = lambda path: ollama_says("ok") if path == "/api/chat" else refuses(404, "no")

    done = launch("post(); show()", *flags, model=("-m", "ollama:m"))

    assert server.bodies[-1]["options"]["num_ctx"] == size
    assert f'"contextWindowSize": {size}' in "".join(json.loads(done.stdout)["files"].values())


@pytest.mark.real_model
def test_an_embedded_model_is_given_no_more_context_than_it_has(smol_gguf):
    done = launch("show()", model=("-m", f"local:{smol_gguf}"))

    assert '"contextWindowSize": 8192' in "".join(json.loads(done.stdout)["files"].values())
    assert "A context of 8,192 tokens is too small for qwen" in done.stderr


def test_what_ferrule_logs_waits_until_the_client_has_ended(server):
    server.replies = [says("ok")]

    done = launch("print('first', file=sys.stderr); post(); print('last', file=sys.stderr)", "--debug")

    assert "first\nlast\n" in done.stderr
    assert "Request to" in done.stderr.partition("last\n")[2]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_gateway_outlasts_it(server, number):
    server.replies = [says("ok")]
    code = (
        f"signal.pthread_sigmask(signal.SIG_BLOCK, [{number}]); print('ready'); signal.sigwait([{number}]);"
        "print(post()['choices'][0]['message']['content']); os.kill(os.getpid(), signal.SIGKILL)"
    )
    with subprocess.Popen(command(code), stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)

        assert (process.stdout.read(), process.wait()) == ("ok\n", 128 + signal.SIGKILL)


def test_ctrl_c_reaches_the_client_once_and_not_the_gateway(server):
    server.replies = [says("ok")]
    code = (
        "signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', os.isatty(0), os.isatty(1), os.isatty(2));"
        "signal.sigwait([2]); print(post()['choices'][0]['message']['content'], signal.sigpending())"
    )
    program, *arguments = command(code)
    with pexpect.spawn(program, arguments, encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("ready True True True")
        terminal.sendintr()

        assert "ok set()" in terminal.read()
        assert terminal.wait() == 0


def test_a_client_that_suspends_itself_gives_the_shell_back():
    program, *arguments = command("os.kill(os.getpid(), signal.SIGTSTP); print('went', 'on')")
    script = ["-c", 'set -m; "$@"; echo "status $?"; fg >/dev/null; echo "status $?"', "bash", program, *arguments]
    with pexpect.spawn("bash", script, encoding="utf-8", timeout=60) as terminal:
        for text in (f"status {128 + signal.SIGTSTP}", "went on", "status 0"):
            terminal.expect_exact(text)


def test_print_shows_the_settings_and_needs_no_client():
    done = ferrule("launch", "pi", *MODEL, "--print", "--", "two words", env={"PATH": ""})

    assert '"contextWindow": 70000' in done.stdout
    assert done.stdout.endswith("--provider ferrule --model openai:m 'two words'\n")
    assert not list(Path.home().iterdir())


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["codex"], "codex is not on PATH. Install it with: npm install -g @openai/codex"),
        (["emacs"], "Use one of: codex, claude, opencode, qwen, pi, aider."),
        (["codex", "exec"], "go after --, as in: ferrule launch codex -- exec"),
    ],
)
def test_a_mistake_names_its_remedy(arguments, remedy):
    done = ferrule("launch", *arguments, env={"PATH": ""})

    assert done.returncode == 2
    assert remedy in done.stderr
