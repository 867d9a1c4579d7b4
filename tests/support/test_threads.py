"""Blocking use, and what a program does when it ends."""

import asyncio
import subprocess
import sys

import pytest

from ferrule import Agent
from ferrule.testing import ScriptedModel, call
from tests.helpers import calls, says


def python(program):
    return subprocess.run([sys.executable, "-W", "always", "-c", program], capture_output=True, text=True, timeout=60)


async def test_run_sync_works_inside_a_running_loop_and_inside_tools():
    def inner():
        return Agent(ScriptedModel(["inner"])).run_sync("Go.").text

    async def careless():
        return inner()

    run = Agent(ScriptedModel([[call("inner"), call("careless")], "outer"]), tools=[inner, careless]).run_sync("Go.")

    assert [result.text for result in run.tool_results] == ["inner", "inner"]


def test_an_exit_in_a_tools_own_task_does_not_end_the_shared_loop():
    async def leave():
        sys.exit(3)

    async def gathers():
        await asyncio.gather(leave())

    run = Agent(ScriptedModel([call("gathers"), "ok"]), tools=[gathers]).run_sync("Go.")

    assert run.tool_results[0].text == "gathers ran and failed with SystemExit: 3"


def test_run_sync_reuses_its_connection(server):
    server.replies += [says("one"), says("two")]

    assert [Agent("openai:m").run_sync("Go.").text for _ in range(2)] == ["one", "two"]
    assert len({request["client"] for request in server.requests}) == 1


@pytest.mark.parametrize(
    "how",
    [
        "agent.run_sync('Go.')",
        "asyncio.run(agent.run('Go.'))",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.run('Go.'))",
    ],
)
def test_exit_is_silent_and_never_waits_for_an_abandoned_call(server, how):
    server.replies += [calls("stuck"), says("ok")]

    done = python(
        "import asyncio, time, ferrule, warnings\n"
        "warnings.filterwarnings('ignore', 'unclosed event loop')\n"
        "stuck = ferrule.Tool('stuck', function=lambda: time.sleep(600), timeout=0.05)\n"
        f"agent = ferrule.Agent('openai:m', tools=[stuck])\n{how}"
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert "may still be running" in server.bodies[1]["messages"][-1]["content"]


def test_a_first_answer_loads_nothing_heavy(server):
    server.replies += [calls("add", a=1, b=2), says("3")]

    done = python(
        "import sys, ferrule\n"
        "assert 'aiohttp' not in sys.modules\n"
        "def add(a: int, b: int): return a + b\n"
        "ferrule.Agent('openai:m', tools=[add]).run_sync('Go.')\n"
        "print(*sys.modules)"
    )

    heavy = {"pydantic", "numpy", "xllamacpp", "huggingface_hub", "rich", "sqlite3", "mcp", "ferrule.cli"}
    assert "jsonschema_rs" in done.stdout.split()
    assert not heavy & set(done.stdout.split())
