"""`ferrule serve --temporal`."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import openai
import pytest

from tests.cluster.support import act, effects, script, states, wait_until
from tests.helpers import ferrule

pytestmark = pytest.mark.real_program

PAY = ["pay", {"amount": 5}]
TOKEN = "a-test-token"


@pytest.fixture
def server(start, temporal):
    """It lacks the workers' tools."""
    command = [sys.executable, "-m", "ferrule", "serve", "--port", "0", "--drain", "0", "-m", "obedient"]
    command += ["--temporal", temporal.address]
    with subprocess.Popen(command, env=os.environ | {"FERRULE_TOKEN": TOKEN}, stdout=subprocess.PIPE) as process:
        try:
            process.url = process.stdout.readline().decode().strip()
            yield process
        finally:
            process.kill()


@pytest.fixture
def api(server):
    with httpx2.Client(base_url=server.url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=30) as client:
        yield client


@pytest.fixture
def chat(server):
    with openai.OpenAI(base_url=f"{server.url}v1", api_key=TOKEN) as client:
        yield client.chat.completions


def begin(api, *steps, status):
    run = "/api/runs/" + api.post("/api/runs", json={"prompt": script(*steps), "session": "s"}).json()["id"]
    reach(api, run, status)
    return run


def reach(api, run, status):
    wait_until(lambda: api.get(run).json()["status"] == status, 15)


def approve(api, run):
    [question] = wait_until(lambda: api.get(run).json()["questions"])
    api.post(f"{run}/approvals", json={"id": question["id"], "answer": "yes"}).raise_for_status()


def events_in(api, run):
    return [json.loads(line[5:]) for line in api.get(f"{run}/events").text.splitlines() if line.startswith("data:")]


def says(*steps):
    return {"role": "user", "content": script(*steps)}


def test_it_submits_its_runs(start, server, api, cluster):
    worker = start()
    run = begin(api, act("a"), PAY, "Paid.", status="waiting")
    approve(api, run)
    events = events_in(api, run)
    api.post(begin(api, PAY, status="waiting") + "/cancel")
    assert states(cluster) == ["done", "cancelled"]
    begin(api, act("b", "go"), status="running")
    wait_until(Path("pid-b").exists)
    server.terminate()
    server.wait(20)

    kinds = [one["type"] for one in events if one["type"] != "status"]
    assert kinds == ["tool_call", "tool_result", "tool_call", "approval", "tool_result", "text", "done"]
    assert events[-2]["usage"]["requests"] == 3
    assert (effects(), Path("pid-a").read_text()) == (["a", "paid 5", "b"], str(worker.pid))
    Path("go").touch()
    wait_until(lambda: states(cluster) == ["done", "cancelled", "done"])


def test_a_run_that_is_approved_elsewhere_is_followed(start, api):
    start()
    run = begin(api, PAY, PAY, PAY, "Paid.", status="waiting")

    assert ferrule("sessions", "resume", "s", "--approve").returncode == 3
    wait_until(lambda: [one["id"] for one in api.get(run).json()["questions"]] == ["call_3"], 15)
    approve(api, run)
    wait_until(lambda: [one["id"] for one in api.get(run).json()["questions"]] == ["call_5"], 15)
    assert ferrule("sessions", "resume", "s", "--approve").returncode == 0
    reach(api, run, "done")

    step = ["tool_call", "approval", "waiting", "running", "tool_result"]
    kinds = [one.get("status", one["type"]) for one in events_in(api, run)]
    assert (kinds, effects()) == (["running", *step * 3, "text", "done", "done"], ["paid 5"] * 3)


def test_a_wait_that_is_ended_elsewhere_frees_the_session(start, api, temporal):
    start()
    run = begin(api, PAY, status="waiting")

    ferrule("run", "--temporal", temporal.address, "-s", "s", script("Never mind."))

    reach(api, run, "failed")
    assert "cancelled from elsewhere" in api.get(run).json()["error"]["message"]
    begin(api, "Hello.", status="done")


def test_an_agent_that_is_asked_as_a_model_runs_on_a_worker(start, chat, cluster):
    worker = start()
    earlier = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}]
    earlier.append({"role": "assistant", "content": "Hello."})

    chunks = list(chat.create(model="ferrule", messages=[says(act("a"), PAY, "Not paid.")], stream=True))
    recited = chat.create(
        model="ferrule",
        messages=[*earlier, says(["recite"])],
        temperature=0.5,
        stop="END",
        response_format={"type": "json_schema", "json_schema": {"name": "all", "schema": {"type": "array"}}},
    )

    assert "".join(one.choices[0].delta.content or "" for one in chunks) == "Not paid. "
    assert (effects(), Path("pid-a").read_text()) == (["a"], str(worker.pid))
    instructions, *rest = json.loads(recited.choices[0].message.content)
    assert ("Be brief." in instructions, '"type": "array"' in instructions) == (True, True)
    assert (rest, recited.usage.total_tokens) == ([["Hi.", "Hello."], 0.5, ["END"]], 15)
    with pytest.raises(openai.APIStatusError, match="502 - Refused for nobody"):
        chat.create(model="ferrule", messages=[says(["fail", "key"])])
    assert (states(cluster), cluster.store.sessions()) == (["done", "done", "failed"], [])


def test_a_completion_outlasts_its_worker_and_ends_with_its_client(start, api, cluster):
    leaving = start("--drain", 0)
    messages = [says(act("a", "never"), PAY, act("b", "never"))]
    body = json.dumps({"model": "ferrule", "messages": messages})
    with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as client:
        client.request("POST", "/v1/chat/completions", body, {"authorization": f"Bearer {TOKEN}"})
        wait_until(Path("pid-a").exists)
        leaving.terminate()
        start()
        wait_until(Path("pid-b").exists)

    wait_until(lambda: Path("cancelled-b").exists() and not cluster.store.sessions())
    assert (effects(), states(cluster)) == (["a", "b"], ["cancelled"])


def test_a_server_that_stops_cancels_its_completions_and_says_so(start, server, chat, cluster):
    start()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(chat.create, model="ferrule", messages=[says(act("a", "never"))])
        wait_until(Path("pid-a").exists)
        server.terminate()

        with pytest.raises(openai.APIStatusError, match="503 - The server stopped"):
            asking.result()

    assert (server.wait(20), Path("cancelled-a").exists()) == (0, True)
    assert (states(cluster), cluster.store.sessions()) == (["cancelled"], [])
