"""What the recording and the tests share."""

import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.cluster.support import wait_until
from tests.helpers import ferrule

HERE = Path(__file__).parent
RECORDED_IN = "/tmp/ferrule-released"
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
SERVER = ("-m", "openai:shop", "-t", "counter.py", "--ask", "pay")
WORKER = ("-m", "openai:shop", "-t", "counter.py", "--instructions", "You work the till.", "--deny", "wrap")


def every_flag(model):
    return [
        *("-m", "openai:shop", "--base-url", f"{model.root}/shop/v1", "-t", "counter.py", "-t", "calculate"),
        *("--mode", "auto", "--allow", "wrap", "--ask", "pay", "--deny", "refund"),
        *("--limit", "max_result_chars=300", "--limit", "tool_timeout=7.5", "--max-steps", "6"),
        *("--instructions", "You serve 顾客.", "--use-when", "price=a cost is asked for", "--schema", "receipt.json"),
        *("--temperature", "0", "--max-tokens", "256", "--context-size", "32000", "--reasoning-effort", "low"),
        *("--tool-choice", "auto", "--stop", "END", "--no-guided", "--no-repair", "--no-reasoning-prefilled"),
    ]


@contextmanager
def serve(*flags):
    """A client of `ferrule serve`, which is killed at the end."""
    token = "a-token-for-the-tests"
    command = [sys.executable, "-m", "ferrule", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, env=os.environ | {"FERRULE_TOKEN": token}, stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().decode().strip()
            with httpx2.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=30) as api:
                try:
                    yield api
                finally:
                    process.kill()  # first, or it would cancel the work of a client that has left
                    process.wait()
        finally:
            process.kill()


def reach(api, run, status):
    return wait_until(lambda: (shown := api.get(f"/api/runs/{run}").json())["status"] == status and shown)


def answer(api, run, word):
    [question] = reach(api, run, "waiting")["questions"]
    api.post(f"/api/runs/{run}/approvals", json={"id": question["id"], "answer": word}).raise_for_status()


def output_of(*arguments, status=0, **options):
    done = ferrule(*arguments, **options)
    assert done.returncode == status, done.stderr
    return done.stdout.strip()


def notes_of(session):
    return json.loads(output_of("sessions", "export", session, "--format", "jsonl").splitlines()[0])["notes"]


def effects():
    """What the tools in `shop` have done since the recording."""
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


def tools_in(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def settings_in(request):
    return {
        key: value for key, value in request.items() if key not in ("messages", "tools", "stream", "stream_options")
    }


def instructions_in(request):
    """The first paragraph of the system prompt. What ferrule adds after it may change between releases."""
    assert request["messages"][0]["role"] == "system"
    return request["messages"][0]["content"].split("\n\n")[0]


def history_in(request):
    """Each message after the system prompt as its content, or as its one call's name and arguments."""

    def told(message):
        if not message.get("tool_calls"):
            return message["content"]
        [call] = message["tool_calls"]
        return call["function"]["name"], json.loads(call["function"]["arguments"])

    return [told(message) for message in request["messages"] if message["role"] != "system"]
