"""The command itself, in a process of its own."""

import asyncio
import io
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from ferrule import ConfigError
from ferrule.cli.serve import _announce
from ferrule.cli.terminal import Terminal
from ferrule.server.listening import listen
from tests.helpers import calls, ferrule, save, says
from tests.server.test_mcp import over_http

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")

TOOLS = '''
import asyncio, subprocess

async def nap(seconds: float) -> str:
    """Sleep."""
    await asyncio.sleep(seconds)
    return "awake"

def environment() -> str:
    """Name a child's variables."""
    return " ".join(line.partition("=")[0] for line in subprocess.check_output(["env"], text=True).splitlines())
'''


@pytest.fixture
def started(server, tmp_path):
    tools = save(tmp_path / "mine.py", TOOLS)

    @contextmanager
    def start(*flags, token="", key="", agent=("-m", "openai:m", "-t", tools)):
        command = [sys.executable, "-m", "ferrule", "serve", "--port", "0", *agent, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        keys = {"FERRULE_TOKEN": token, "FERRULE_GATEWAY_KEY": key}
        with subprocess.Popen(command, env=os.environ | keys, cwd=tmp_path, **pipes) as process:
            try:
                url, _, made = process.stdout.readline().strip().partition("#token=")
                assert bool(made) != bool(token)
                headers = {"authorization": f"Bearer {token or made}"}
                with httpx2.Client(base_url=url, headers=headers, timeout=30, verify=False) as client:
                    yield process, client
            finally:
                process.kill()

    return start


def follow(client, **body):
    run = client.post("/api/runs", json=body).json()
    with client.stream("GET", f"/api/runs/{run['id']}/events") as reply:
        yield from (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))


def until(events, kind):
    return next(one for one in events if kind in (one["type"], one.get("status")))


def test_sigterm_drains_and_what_it_cuts_off_is_resumed_either_way(started, server):
    server.replies += [calls("nap", seconds=60), calls("environment"), calls("nap", seconds=0.3), says("Rested.")]
    with started("--drain", "1", "--ask", "environment") as (process, client):
        long = follow(client, prompt="Sleep.", session="long", tools=["nap"], model="openai:other")
        until(long, "tool_call")
        asking = follow(client, prompt="Look.", session="asking")
        question = until(asking, "waiting")["questions"][0]
        short = follow(client, prompt="Nap.")
        until(short, "tool_call")

        process.send_signal(signal.SIGTERM)

        assert list(short)[-1]["status"] == "done"
        assert client.post("/api/runs", json={"prompt": "More."}).status_code == 503
        assert [list(one)[-1]["error"]["code"] for one in (long, asking)] == ["interrupted"] * 2
        assert (process.wait(10), "Traceback" in process.stderr.read()) == (0, False)

    server.replies += [says("Woken."), says("Seen.")]
    assert ferrule("sessions", "resume", "long").stdout == "Woken.\n"
    sent = server.bodies[-1]
    assert (sent["model"], [one["function"]["name"] for one in sent["tools"]]) == ("other", ["nap"])

    with started("--debug", "--ask", "environment", token="the-operators-token", key="the-operators-key") as (
        process,
        client,
    ):
        resumed = follow(client, session="asking")
        run = until(resumed, "waiting")
        client.post(f"/api/runs/{run['id']}/approvals", json={"id": question["id"], "answer": "yes"})
        variables = until(resumed, "tool_result")["text"].split()
        assert list(resumed)[-1]["status"] == "done"
        process.send_signal(signal.SIGINT)

        assert "PATH" in variables and not {"FERRULE_TOKEN", "FERRULE_GATEWAY_KEY"} & set(variables)
        assert "the-operators" not in process.stdout.read() + process.stderr.read()


def test_a_gateway_key_is_made_and_printed_after_the_link(started):
    with started() as (process, client):
        name, _, key = process.stdout.readline().strip().partition("=")
        listed = client.get("/v1/models", headers={"authorization": f"Bearer {key}"}).json()["data"]

    assert (name, [one["id"] for one in listed]) == ("FERRULE_GATEWAY_KEY", ["openai:m"])


@pytest.mark.parametrize(("key", "problem"), [("the-operators-token", "equals FERRULE_TOKEN"), ("short", "needs 8")])
def test_a_bad_gateway_key_in_the_settings_is_refused(key, problem):
    save(Path(os.environ["FERRULE_HOME"], "config.yaml"), f"env: {{FERRULE_GATEWAY_KEY: {key}}}")

    done = ferrule("serve", "--port", "0", "-m", "openai:m", env={"FERRULE_TOKEN": "the-operators-token"})

    assert f"FERRULE_GATEWAY_KEY {problem}" in done.stderr
    assert (done.stdout, key in done.stderr) == ("", False)


@pytest.mark.real_model
def test_mcp_clients_get_the_tools_that_a_guided_model_does_not(started, smol_gguf):
    async def listed(client):
        async with over_http(SimpleNamespace(url=str(client.base_url).rstrip("/"), client=client)) as peer:
            return {one.name for one in (await peer.list_tools()).tools}

    with started(agent=("-m", f"local:{smol_gguf}")) as (_, client):
        assert [one["name"] for one in client.get("/api/tools").json()["tools"]] == ["calculate"]
        assert {"calculate", "read_file"} <= asyncio.run(listed(client))


def test_it_says_why_it_waits_before_it_gets_the_embedded_model(tmp_path):
    done = ferrule("serve", "--port", "0", env={"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"})

    assert done.stderr.startswith("ferrule starts only when the embedded model is ready")
    assert (done.stdout, bool(done.returncode)) == ("", True)


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(ConfigError, match="Choose another with --port"):
        listen(*taken.getsockname())


@pytest.mark.parametrize(("host", "warns"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_it_warns_unless_it_is_on_loopback(host, warns):
    out, err = io.StringIO(), io.StringIO()
    with socket.socket() as bound:  # it never listens
        bound.bind((host, 0))

        _announce(bound, {"FERRULE_TOKEN": "made"}, Terminal(out, err))

        assert out.getvalue() == f"http://127.0.0.1:{bound.getsockname()[1]}/#token=made\n"
    assert ("unencrypted" in err.getvalue()) == warns
