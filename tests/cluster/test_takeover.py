"""A run goes on when its worker is killed, frozen or stopped."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

import ferrule.cluster.codec as codec
from ferrule import AssistantMessage, LimitError, ToolCall, ToolResult, UserMessage
from ferrule.agents.choice import Choice
from ferrule.agents.jobs import Job
from ferrule.cluster.order import Order
from tests.cluster.support import act, effects, pid_in, script, until
from tests.helpers import events_of, save

pytestmark = pytest.mark.real_program


def outline(events):
    return [one.text.strip() if one.type == "text" else one.type for one in events]


async def test_a_killed_worker_is_replaced_in_a_call_and_in_a_reply(start, cluster):
    start("--heartbeat", 1, count=3)
    events = []

    async def read():
        async for event in cluster.stream(script(act("a"), act("b", "never"), "I hang on")):
            events.append(event)

    reading = asyncio.create_task(read())
    await until(lambda: len(events) == 3)
    os.kill(await pid_in("pid-b"), signal.SIGKILL)
    await until(lambda: "hang" in outline(events))
    os.kill(await pid_in("hung"), signal.SIGKILL)
    await reading

    assert outline(events) == [
        *("tool_call", "tool_result", "tool_call", "retract", "tool_result"),
        *("I", "hang", "retract", "I", "hang", "on", "done"),
    ]
    assert "outcome is unknown" in events[4].text
    assert effects() == ["a", "b"]
    assert [one.role for one in events[-1].session.messages].count("user") == 1
    assert events[-1].usage.requests == 3


async def test_a_team_member_is_taken_over_with_its_lead(start, cluster, tmp_path):
    save(Path(os.environ["FERRULE_HOME"], "agents", "helper.md"), f"---\ntools: [{tmp_path}/work.py]\n---\nHelp.")
    start("--heartbeat", 1, "--team", "helper", count=2)
    task = {"agent_name": "helper", "instruction": script(act("a"), act("b", "never"), act("c"))}
    run = asyncio.create_task(events_of(cluster, script(["call_agent", task])))
    os.kill(await pid_in("pid-b"), signal.SIGKILL)

    calls = [(one.agent, one.type) for one in await run if one.type.startswith("tool_")]

    assert calls == [("", "tool_call"), *[("helper", "tool_call"), ("helper", "tool_result")] * 3, ("", "tool_result")]
    assert effects() == ["a", "b", "c"]


@pytest.mark.parametrize("limit", ["max_steps=3", "token_budget=45"])
async def test_a_takeover_does_not_renew_a_limit(start, cluster, limit):
    start("--heartbeat", 1, "--limit", limit, count=2)
    run = asyncio.create_task(cluster.run(script(act("a"), act("b", "never"), act("c"), act("d")), id=limit))
    os.kill(await pid_in("pid-b"), signal.SIGKILL)

    with pytest.raises(LimitError, match=r"after 3 steps|used 45 tokens"):
        await run
    assert effects() == ["a", "b", "c"]
    assert (await cluster.run("The same job.", id=limit)).text == "All done. "


async def test_a_takeover_does_not_renew_what_a_team_member_spent(start, cluster, tmp_path):
    save(Path(os.environ["FERRULE_HOME"], "agents", "helper.md"), f"---\ntools: [{tmp_path}/work.py]\n---\nHelp.")
    start("--heartbeat", 1, "--team", "helper", "--limit", "token_budget=60", count=2)
    task = {"agent_name": "helper", "instruction": script(act("a"), act("b", "never"), act("c"), act("d"))}
    run = asyncio.create_task(cluster.run(script(["call_agent", task])))
    os.kill(await pid_in("pid-b"), signal.SIGKILL)

    with pytest.raises(LimitError, match="used 60 tokens"):
        await run
    assert effects() == ["a", "b", "c"]


async def test_a_run_outlasts_a_restart_of_the_database(start, cluster, postgres_process):
    start("--heartbeat", 2)
    run = asyncio.create_task(events_of(cluster, script(act("a", "go"), act("b"), "Done.")))
    await pid_in("pid-a")
    await asyncio.to_thread(postgres_process.stop)
    Path("go").touch()
    await asyncio.sleep(1)
    await asyncio.to_thread(postgres_process.start)

    assert outline(await run) == [*["tool_call", "tool_result"] * 2, "Done.", "done"]
    assert effects() == ["a", "b"]


async def test_a_frozen_worker_can_do_nothing_when_it_wakes(start, cluster):
    workers = start("--heartbeat", 1, count=2)
    run = asyncio.create_task(events_of(cluster, script(act("a", "thaw"), act("b", "end"), act("c"))))
    pid = await pid_in("pid-a")
    [frozen] = [one for one in workers if one.pid == pid]
    frozen.send_signal(signal.SIGSTOP)
    await pid_in("pid-b")
    Path("thaw").touch()
    frozen.send_signal(signal.SIGCONT)
    await until(lambda: "Attempt 1 at the job" in frozen.log.read_text())
    Path("end").touch()
    events = await run

    assert effects() == ["a", "b", "c"]
    assert [one.ok for one in events if one.type == "tool_result"] == [False, True, True]


@pytest.mark.parametrize(("drain", "first_result"), [(20, "did a"), (0, "act was interrupted")])
async def test_a_stopped_worker_hands_over(start, cluster, drain, first_result):
    leaving = start("--drain", drain)
    run = asyncio.create_task(cluster.run(script(act("a", "go"), act("b"))))
    await pid_in("pid-a")
    leaving.terminate()
    staying = start()
    if drain:
        Path("go").touch()
    result = await run

    assert result.tool_results[0].text.startswith(first_result)
    assert (effects(), await pid_in("pid-b")) == (["a", "b"], staying.pid)
    assert leaving.wait(20) == 0


async def test_whatever_a_dead_attempt_stored_is_told_once(start, cluster):
    """Each case is the store as a worker leaves it that dies before it has sent any event."""
    start()
    prompt = script(act("a"), "Done.")
    call = AssistantMessage(calls=(ToolCall("call_1", *act("a")),))
    whole = [UserMessage(prompt), call, ToolResult("call_1", "act", True, "did a"), AssistantMessage("Done. ")]
    earlier, ledger = [UserMessage(prompt), AssistantMessage("Earlier.")], cluster._dispatch.ledger

    for stored in range(len(whole) + 1):
        name = f"died-after-{stored}"
        order = Order(Job(Choice(), name, prompt), cluster.address, cluster._queue_for(""))
        ledger.add(name, name, codec.pack_order(order))
        ledger.mark(ledger.claim(name, 1, 1), len(earlier))
        async with cluster.store.session(name) as session:
            for message in earlier + whole[:stored]:
                session.append(message)

        events = await events_of(cluster, prompt, session=name, id=name)

        assert outline(events) == [*["retract"][:stored], "tool_call", "tool_result", "Done.", "done"]
        assert [one.role for one in events[-1].session.messages] == [one.role for one in earlier + whole]
    assert effects() == ["a", "a"]
