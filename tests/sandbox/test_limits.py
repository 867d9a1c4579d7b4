"""Limits on time, memory, processes and output, and that nothing is left running."""

import asyncio
import subprocess
import sys
import time

import pytest

from ferrule import Limits

pytestmark = [pytest.mark.real_program, pytest.mark.usefixtures("bubblewrap")]

DAEMON = "setsid nohup sleep 60 > /dev/null 2>&1 &"


async def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


async def test_a_failure_gives_both_streams_in_order_and_its_status(bench):
    result = await bench().shell(r"echo one; echo two >&2; cat; printf 'three\377'; exit 3")

    assert (result.ok, result.text) == (False, "one\ntwo\nthree\ufffd\nExit status 3.")


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_an_endless_loop_is_ended_and_its_output_kept(bench, running, mode):
    command = f"trap '' TERM INT; {DAEMON} echo started; while :; do :; done"
    result = await bench().shell(command, mode=mode, limits=Limits(tool_timeout=1))

    assert result.text == "started\nThe command timed out after 1 s, and was ended."
    assert running() == []


async def test_the_timeout_setting_outlasts_the_runs_limit(bench):
    result = await bench(timeout=30).shell("sleep 0.4; echo done", limits=Limits(tool_timeout=0.2))

    assert result.text == "done"


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_a_daemon_ends_with_its_command(bench, running, mode):
    result = await bench().shell(f"{DAEMON} sleep 0.1; kill -0 $! && echo alive", mode=mode)

    assert (result.text, running()) == ("alive", [])


async def test_cancelling_ends_everything(bench, running):
    task = asyncio.create_task(bench().shell(f"{DAEMON} sleep 60"))
    await until(lambda: running().count("sleep") == 2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task

    await until(lambda: not running())


@pytest.mark.parametrize("mode", ["auto", "full"])
async def test_killing_ferrule_ends_everything(work, running, mode):
    program = f"""
import asyncio
from ferrule import Agent
from ferrule.builtins import Surroundings, python, shell
from ferrule.testing import ScriptedModel, call
job = call("shell", command="sleep 60; true", background=True)
model = ScriptedModel([call("python", code="x = 1"), job, call("shell", command={f"{DAEMON} sleep 60"!r})])
tools = [python.PythonInterpreter(Surroundings()), shell.Shell(Surroundings())]
asyncio.run(Agent(model, tools=tools, mode={mode!r}).run("Go."))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=work) as ferrule:
        try:
            await until(lambda: running().count("sleep") == 3)
        finally:
            ferrule.kill()

    await until(lambda: not running())
    assert list(work.iterdir()) == []


async def test_runaway_children_are_stopped(bench, running):
    result = await bench(processes=16, timeout=20).shell("for i in {1..100}; do sleep 60 & done; wait")

    assert "stopped at the sandbox's limit of 16 processes" in result.text
    assert running() == []


async def test_memory_is_limited_for_one_process_and_for_all_together(bench):
    box, take = bench(memory_mb=128, timeout=20), "python -c 'import time; x = b\"x\" * {} * 2**20; time.sleep(60)'"

    assert "MemoryError" in (await box.shell(take.format(200))).text
    assert "limit of 128 MB of memory" in (await box.shell(f"{take.format(70)} & {take.format(70)}")).text


async def test_long_output_keeps_its_head_and_tail(bench):
    text = (await bench(output_bytes=1000).shell("seq 1000000")).text

    assert text.startswith("1\n2\n")
    assert "\n[6,887,896 bytes of output are left out here]\n" in text
    assert text.endswith("999999\n1000000")
    assert len(text) < 1100
