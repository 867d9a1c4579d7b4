"""A batch on three workers, while one is killed, one freezes and the Temporal server restarts.

Nothing depends on timing: before each fault, chosen runs are held in their second step, in the model or in the tool.
"""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from ferrule.sessions import PostgresStore
from tests.cluster.support import wait_until
from tests.helpers import ferrule, save

pytestmark = pytest.mark.real_program

RUNS, STEPS, AT_ONCE = 200, 3, 16

HOLD = """
import asyncio, json, os
from pathlib import Path

held = []


def note(name, *fields):
    with open(name, "a") as file:
        file.write(json.dumps(fields) + "\\n")


async def hold(place, run, step):
    for name in (f"hold-{os.getpid()}", "hold-all") if step == 1 else ():
        try:
            first, last, most = json.loads(Path(name).read_text())
        except FileNotFoundError:
            continue
        if first <= run < last and held.count((name, place)) < most and place == ("model", "tool")[run % 2]:
            held.append((name, place))
            note("held", name, run, place)
            try:
                while Path(name).exists():
                    await asyncio.sleep(0.05)
            finally:
                note("left", name, run)
"""

MODEL = f"""{HOLD}
from ferrule import Model
from ferrule.events import TextEvent
from ferrule.models import Finish, RawCall


class Stepping(Model):
    name = "stepping"

    async def stream(self, request):
        run, results = int(request.messages[0].text), [one.text for one in request.messages if one.role == "tool"]
        await hold("model", run, len(results))
        if len(results) < {STEPS}:
            yield RawCall("act", {{"run": run, "step": len(results)}})
        else:
            yield TextEvent(json.dumps(results))
        yield Finish()
"""

TOOLS = f"""{HOLD}
from ferrule import tool


@tool
async def act(run: int, step: int) -> str:
    "Have an effect."
    note("effects", run, step, os.getpid())
    await hold("tool", run, step)
    return f"did {{run}}.{{step}}"
"""


def rows(name):
    """The whole lines, of a file that others may be writing."""
    return [json.loads(line) for line in Path(name).read_text().split("\n")[:-1]] if Path(name).exists() else []


def hold(name, first, last, most):
    """Of these runs, a worker holds up to `most` in the model, and as many in the tool."""
    return save(Path(f"hold-{name}"), json.dumps([first, last, most]))


def held_by(file):
    return {run: place for name, run, place in rows("held") if name == file.name}


def answers():
    assert not [row for row in rows("out.jsonl") if "error" in row]
    return {row["id"]: json.loads(row["text"]) for row in rows("out.jsonl")}


@pytest.fixture
def command(temporal, workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path(os.environ["FERRULE_HOME"], "models", "stepping.py"), MODEL)
    save(tmp_path / "act.py", TOOLS)
    return "batch", "in.jsonl", "-o", "out.jsonl", "--temporal", temporal.address, "--concurrency", str(AT_ONCE)


def write_prompts(count):
    save(Path("in.jsonl"), "".join(json.dumps({"id": run, "prompt": str(run)}) + "\n" for run in range(count)))


@contextmanager
def running(command):
    with subprocess.Popen([sys.executable, "-m", "ferrule", *command]) as batch:
        try:
            yield batch
        finally:
            batch.kill()


def assert_each_call_ran_at_most_once_and_is_reported_truly(count):
    effects = Counter((run, step) for run, step, _ in rows("effects"))
    assert [effect for effect, times in effects.items() if times > 1] == []
    assert sorted(row["id"] for row in rows("out.jsonl")) == list(range(count))
    for run, results in answers().items():
        assert len(results) == STEPS
        for step, result in enumerate(results):
            assert (result == f"did {run}.{step}" and effects[run, step]) or "check before you call it again" in result
    with PostgresStore(os.environ["FERRULE_STORE"]) as store:
        assert store.sessions() == []


def test_a_batch_outlasts_a_killed_worker_a_frozen_one_and_a_server_restart(command, temporal, workers):
    write_prompts(RUNS)
    flags = "-m", "stepping", "-t", "act.py", "--heartbeat", 6, "--slots", 2 * AT_ONCE
    killed, frozen, _ = workers.start(*flags, count=3)
    for_kill, for_freeze = hold(killed.pid, 10, 80, most=2), hold(frozen.pid, 80, 150, most=2)
    for_restart = hold("all", 150, RUNS, most=RUNS)

    with running(command) as batch:
        wait_until(lambda: len(held_by(for_kill)) == 4, 60)
        killed.kill()

        wait_until(lambda: len(held_by(for_freeze)) == 4, 60)
        frozen.send_signal(signal.SIGSTOP)
        wait_until(lambda: held_by(for_freeze).keys() <= answers().keys(), 90)
        for_freeze.unlink()  # so it wakes with four runs that it believes to be its own
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: sum(name == for_freeze.name for name, _ in rows("left")) == 4)

        wait_until(lambda: len(held_by(for_restart)) == AT_ONCE, 60)
        temporal.stop()
        try:
            in_flight = held_by(for_restart).keys() - answers().keys()
            for_restart.unlink()
            wait_until(lambda: in_flight & answers().keys())  # so the next prompts meet a dead server too
            assert len(answers()) < RUNS
        finally:
            temporal.start()
        assert batch.wait(90) == 0

    assert_each_call_ran_at_most_once_and_is_reported_truly(RUNS)
    assert len(in_flight) == AT_ONCE
    assert frozen.poll() is None
    done_by, results = {(run, step): pid for run, step, pid in rows("effects")}, answers()
    for worker, file in ((killed, for_kill), (frozen, for_freeze)):
        for run, place in held_by(file).items():
            assert done_by[run, 2] != worker.pid
            if place == "tool":
                assert done_by[run, 1] == worker.pid
                assert "Its outcome is unknown" in results[run][1]
            else:
                assert done_by[run, 1] != worker.pid


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_restarted_batch_goes_on_with_its_runs(command, workers, stop):
    write_prompts(6)
    workers.start("-m", "stepping", "-t", "act.py", "--heartbeat", 4)
    file = hold("all", 2, 6, most=6)
    with running(command) as batch:
        wait_until(lambda: len(held_by(file)) == 4 and len(answers()) == 2)
        wait_until(lambda: len(json.loads(ferrule("sessions", "--json").stdout)) == 4)
        batch.send_signal(stop)
        batch.wait(30)
    wait_until(lambda: len(rows("left")) == (4 if stop == signal.SIGINT else 0))  # only Ctrl-C cancels them

    write_prompts(7)
    with running(command) as batch:
        wait_until(lambda: 6 in answers())
        file.unlink()
        assert batch.wait(30) == 0

    assert_each_call_ran_at_most_once_and_is_reported_truly(7)
    assert len(rows("effects")) == 7 * STEPS
