"""Real clients, each through every protocol that it speaks. `.ci/clients` installs them, and sets FERRULE_TEST_CLIENTS.

Those that `ferrule launch` knows are run by it. For their other protocols, and for libraries, `ferrule serve` runs.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from ferrule.cli.launch.clients import CLIENTS
from ferrule.cli.launch.pointing import pointers
from tests.clients import models
from tests.helpers import ScriptedServer, refuses, save, unavailable

pytestmark = pytest.mark.real_program

PROGRAMS, KEY, WORD = Path(__file__).parent / "programs", "the-gateways-key", "word-4711"
FERRULE, MODEL = (sys.executable, "-m", "ferrule"), ("-m", "openai:m", "--context-size", "131072")
ALL = ("chat", "responses", "messages")
# The first protocol is the one that `ferrule launch` uses.
IN_CI = {"codex": ("responses",), "pi": ALL, "pydantic-ai": ALL, "openai-agents": ALL[:2]}
BY_SCRIPT = {"opencode": ALL, "qwen": ("chat", "messages"), "aider": ("chat",), "ai-sdk": ALL}
PROTOCOLS = IN_CI | (BY_SCRIPT if os.environ.get("FERRULE_TEST_ALL_CLIENTS") else {})
HEADLESS = {
    "codex": ("exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"),  # its sandbox needs namespaces
    "pi": ("-p",),
    "opencode": ("run", "--pure"),
    "qwen": ("--approval-mode", "auto-edit"),
    "aider": ("--no-git", "--no-analytics", "--no-check-update", "--yes-always", "note.txt", "--message"),
}
# What to replace in a client's settings for another protocol.
CHANGES = {
    ("pi", "responses"): {"openai-completions": "openai-responses"},
    ("pi", "messages"): {"openai-completions": "anthropic-messages", "/v1": ""},
    ("opencode", "responses"): {"openai-compatible": "openai"},
    ("opencode", "messages"): {"openai-compatible": "anthropic"},
    ("qwen", "messages"): {'"openai"': '"anthropic"', "OPENAI_": "ANTHROPIC_", "/v1": ""},
}
OFFLINE = {
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    **{f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
}

each_client = pytest.mark.parametrize(
    ("client", "protocol"), [(client, one) for client, protocols in PROTOCOLS.items() for one in protocols]
)


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "work/note.txt", WORD).parent


@pytest.fixture
def run(server, folder, tmp_path):
    """With an empty home and a clean environment. Its proxy refuses all, so what it sends abroad stays here."""
    if not (installed := os.environ.get("FERRULE_TEST_CLIENTS")):
        unavailable("the clients are not installed: run scripts/test-clients")
    installed = Path(installed)

    def run(client, protocol):
        if client in CLIENTS and protocol == PROTOCOLS[client][0]:
            command = [*FERRULE, "launch", client, *MODEL, "--base-url", server.url, "--"]
            return finished([*command, *HEADLESS[client], models.PROMPT], folder, variables)
        with gateway(server.url, variables) as url:
            if client in CLIENTS:
                command, more = with_another_protocol(client, protocol, url, tmp_path)
            else:
                command, more = library(client, protocol, url, installed, tmp_path)
            return finished([*command, models.PROMPT], folder, variables | more)

    with ScriptedServer() as proxy:
        variables = OFFLINE | {"HOME": os.environ["HOME"], "PATH": f"{installed / 'bin'}{os.pathsep}{os.defpath}"}
        variables |= {"http_proxy": proxy.root, "https_proxy": proxy.root, "no_proxy": "127.0.0.1", "LANG": "C.UTF-8"}
        yield run
        proxy.shutdown()


@contextmanager
def gateway(upstream, variables):
    command = [*FERRULE, "serve", "--port", "0", *MODEL, "--base-url", upstream]
    keys = {"FERRULE_GATEWAY_KEY": KEY, "FERRULE_TOKEN": "nobody-gets-this"}
    with subprocess.Popen(command, env=variables | keys, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().removesuffix("/")
        finally:
            process.kill()


def with_another_protocol(client, protocol, url, scratch):
    pointed = pointers(CLIENTS[client], scratch, url=url, key=KEY, model="openai:m", context=131_072, output=4096)
    for path, text in pointed.files.items():
        save(path, text)
    settings = json.dumps([pointed.arguments, pointed.variables])
    for old, new in CHANGES[client, protocol].items():
        assert old in settings
        settings = settings.replace(old, new)
    arguments, variables = json.loads(settings)
    return [client, *arguments, *HEADLESS[client]], variables


def library(client, protocol, url, installed, scratch):
    variables = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
    variables |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    if client == "ai-sdk":  # Node looks for packages beside the program
        (scratch / "node_modules").symlink_to(installed / "ai-sdk/node_modules")
        return ["node", shutil.copy(PROGRAMS / "with_ai_sdk.mjs", scratch), protocol], variables
    return [installed / "python/bin/python", PROGRAMS / f"with_{client.replace('-', '_')}.py", protocol], variables


def finished(command, folder, variables):
    """Its two outputs. The exit status tells little: these clients give 0 after a failure, and 1 after a recovery."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True, **pipes) as process:
        try:
            return process.communicate(timeout=300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def script(server, model):
    server.fallback = lambda path: model(server.bodies[-1]) if "/chat/" in path else refuses(404, "no such route")


@each_client
def test_the_client_finishes_the_task_though_the_model_writes_broken_text(run, server, folder, client, protocol):
    script(server, lambda body: models.sloppy(body, folder))

    out, err = run(client, protocol)

    assert f"The word is {WORD}." in out, out + err
    assert (folder / "out.txt").read_text().strip() == WORD
    if client != "aider":
        assert sum(map(models.is_the_task, server.bodies)) == 3
    if client in CLIENTS and protocol == PROTOCOLS[client][0]:
        assert err.endswith(f"ferrule repaired {0 if client == 'aider' else 2} tool calls.\n")


@each_client
def test_a_hopeless_model_sets_off_no_retries(run, server, client, protocol):
    script(server, lambda body: models.hopeless(body, len(server.bodies)))

    out, err = run(client, protocol)

    times = Counter(json.dumps(body["messages"]) for body in server.bodies)
    print(f"The model was asked {len(server.bodies)} times.", out, err)
    assert set(times.values()) == {1}
    assert len(server.bodies) <= 12
    assert client in ("pydantic-ai", "openai-agents") or "<tool_call>" in out  # those two end with an error
    assert client == "aider" or "did not run" in json.dumps(server.bodies)
