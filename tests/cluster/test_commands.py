"""`--temporal` on the commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from ferrule import ConfigError
from ferrule.cli.parser import parse
from ferrule.cli.remote import choice_for
from ferrule.cluster import Cluster
from tests.cluster.support import act, effects, script, states, wait_until
from tests.support import ferrule, free_port

PAY = ["pay", {"amount": 5}]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-t", "tools/mine.py"], "-t names a file"),
        (["-a", "mine.md"], "-a names a file"),
        (["--allow", "pay"], "Give --allow to `ferrule worker`"),
        (["--temperature", "0"], "Give --temperature to `ferrule worker`"),
        (["--no-record"], "needs the session in the store"),
    ],
)
def test_flags_that_a_worker_cannot_honour_are_refused(flags, reason):
    with pytest.raises(ConfigError, match=reason):
        choice_for(parse(["run", "--temporal", "127.0.0.1:1", *flags, "Hi."]))


def test_what_is_missing_is_named():
    with pytest.raises(ConfigError, match="--temporal"):
        Cluster()
    with pytest.raises(ConfigError, match="FERRULE_STORE"):
        Cluster("127.0.0.1:1")


@pytest.mark.real_program
def test_the_server_and_the_namespace_are_checked(workers, temporal):
    down = ferrule("run", "--temporal", f"127.0.0.1:{free_port()}", "Hi.")
    unknown = ferrule("run", "--temporal", temporal.address, "Hi.", env={"FERRULE_TEMPORAL_NAMESPACE": "other"})

    assert (down.returncode, "cannot be reached" in down.stderr) == (1, True)
    assert (unknown.returncode, "Namespace other is not found" in unknown.stderr) == (2, True)


@pytest.mark.real_program
def test_run_asks_at_the_terminal_or_later(start, temporal):
    pexpect = pytest.importorskip("pexpect")
    start()
    command = ["run", "--temporal", temporal.address, script(PAY)]

    waiting = ferrule(*command, "--ask-later", "-s", "bill")
    assert (waiting.returncode, effects()) == (3, [])
    assert "ferrule sessions resume bill --approve" in waiting.stderr
    resumed = ferrule("sessions", "resume", "bill", "--approve")
    assert (resumed.stdout.strip(), effects()) == ("All done.", ["paid 5"])

    with pexpect.spawn(sys.executable, ["-m", "ferrule", *command], encoding="utf-8") as terminal:
        terminal.expect_exact("Run pay?")
        terminal.sendline("y")
        terminal.expect_exact("done.")
        terminal.expect(pexpect.EOF)
    assert effects() == ["paid 5"] * 2


@pytest.mark.real_program
def test_the_server_submits_its_runs(start, temporal, cluster):
    worker = start()
    command = [sys.executable, "-m", "ferrule", "serve", "--port", "0", "--drain", "0", "-m", "obedient"]
    command += ["--temporal", temporal.address]
    environment, headers = os.environ | {"FERRULE_TOKEN": "a-test-token"}, {"authorization": "Bearer a-test-token"}

    def begin(*steps, status):
        path = "/api/runs/" + client.post("/api/runs", json={"prompt": script(*steps), "session": "s"}).json()["id"]
        wait_until(lambda: client.get(path).json()["status"] == status)
        return path

    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            with httpx2.Client(base_url=server.stdout.readline().strip(), headers=headers, timeout=30) as client:
                run = begin(act("a"), PAY, "Paid.", status="waiting")
                [question] = client.get(run).json()["questions"]
                client.post(f"{run}/approvals", json={"id": question["id"], "answer": "yes"})
                lines = client.get(f"{run}/events").text.splitlines()
                client.post(begin(PAY, status="waiting") + "/cancel")
                assert states(cluster) == ["done", "cancelled"]
                begin(act("b", "go"), status="running")
                wait_until(Path("pid-b").exists)
            server.terminate()
            server.wait(20)
        finally:
            server.kill()

    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    kinds = [one["type"] for one in events if one["type"] != "status"]
    assert kinds == ["tool_call", "tool_result", "tool_call", "approval", "tool_result", "text", "done"]
    assert events[-2]["usage"]["requests"] == 3
    assert (effects(), Path("pid-a").read_text()) == (["a", "paid 5", "b"], str(worker.pid))
    Path("go").touch()
    wait_until(lambda: states(cluster) == ["done", "cancelled", "done"])
