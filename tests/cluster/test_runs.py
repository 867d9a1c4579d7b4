"""Runs on real workers, through a real Temporal server and PostgreSQL."""

import asyncio
import os
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import pytest

from ferrule import Agent, ApprovalPending, ConfigError, FerruleError, File, LimitError, ModelError
from ferrule.agents.hosting import NotOffered
from ferrule.cluster import Cluster
from ferrule.cluster.ledger import Ledger
from ferrule.sessions.store import SessionInUse
from tests import asking
from tests.cluster.support import act, effects, handle_of, pid_in, script, states, until
from tests.helpers import assert_every_call_is_answered, events_of, save

pytestmark = pytest.mark.real_program


PAY = ["pay", {"amount": 5}]


def comparable(events):
    changes = {"tool_result": {"seconds": 0}, "done": {"session": None}}
    return [replace(event, **changes.get(event.type, {})) for event in events]


async def test_a_run_gives_what_a_local_one_does(start, cluster):
    start()
    prompt, files = script(act("a"), ["nothing", {}], "Été \0 完成 \ud83d"), [File(b"\xff\0", "image/png", "a.png")]

    async with Agent("obedient", tools=["./work.py"]) as agent:
        local = await events_of(agent, prompt, attachments=files)
    remote = await events_of(cluster, prompt, attachments=files)
    result = await cluster.run(prompt, attachments=files, id="once")
    again = await cluster.run(prompt, attachments=files, id="once")

    assert comparable(remote) == comparable(local)
    assert (result.text, result.usage) == (local[-1].text, local[-1].usage)
    assert [one.ok for one in result.tool_results] == [True, False]
    assert result.messages[0] == local[-1].session.messages[0]
    assert again.messages == result.messages
    assert (await cluster.run(None, session=result.session.name)).text == result.text
    assert effects() == ["a"] * 3


async def test_a_wait_for_approval_holds_no_worker(start, cluster):
    start("--slots", 1)
    with pytest.raises(ApprovalPending) as pending:
        await cluster.run(script(act("a"), PAY), id="asks")

    assert (await cluster.run(script("Meanwhile."))).text == "Meanwhile. "
    waiting = await handle_of(cluster, "asks").describe()
    assert (waiting.status.name, list(waiting.raw_description.pending_activities)) == ("RUNNING", [])

    session = pending.value.session
    session.answer(pending.value.questions[0].id, True)
    result = await cluster.run(None, session=session)

    assert (effects(), result.usage.requests) == (["a", "paid 5"], 3)
    assert await handle_of(cluster, "asks").result() == "done"

    events = await events_of(cluster, script(PAY, "No."), approve=lambda question: "Too much.")
    assert [one.type for one in events] == ["tool_call", "approval", "tool_result", "text", "done"]
    assert "Too much." in events[2].text

    with pytest.raises(ApprovalPending):
        await cluster.run(script(PAY), session="overruled")
    result = await cluster.run(script("Never mind."), session="overruled")
    assert "did not run" in result.messages[2].text
    assert (effects(), states(cluster)[-2:]) == (["a", "paid 5"], ["cancelled", "done"])


@pytest.mark.parametrize("limit", ["max_steps=3", "token_budget=45"])
async def test_an_approval_does_not_renew_a_limit(start, cluster, limit):
    start("--limit", limit)
    prompt = script(*(["pay", {"amount": amount}] for amount in range(8)))

    for given, paid in ((prompt, 3), (None, 6)):
        with pytest.raises(LimitError, match=r"after 3 steps|used 45 tokens"):
            await cluster.run(given, session="s", approve=lambda question: True)
        assert len(effects()) == paid


async def test_two_stores_share_a_namespace_a_queue_and_an_id(start, cluster, postgres_process):
    with postgres_process.database() as url:
        own, foreign = start(), start(env={"FERRULE_STORE": url})
        with pytest.raises(ApprovalPending):
            await cluster.run(script(PAY), session="same", id="same")

        async with Cluster(store=url) as other, asyncio.timeout(20):
            await other.run(script(act("a")), session="same", id="same")
            await cluster.run(script(act("b")))

        assert (await pid_in("pid-a"), await pid_in("pid-b")) == (foreign.pid, own.pid)
        assert "Attempt" not in own.log.read_text() + foreign.log.read_text()
        assert states(cluster) == ["waiting", "done"]


async def test_full_workers_are_not_said_to_be_missing(start, cluster, caplog, monkeypatch):
    start("--slots", 1)
    first = asyncio.create_task(cluster.run(script(act("a", "go"))))
    await pid_in("pid-a")
    monkeypatch.setattr("ferrule.cluster.dispatch._NOTE_SECONDS", 2)
    second = asyncio.create_task(cluster.run(script(act("b"))))

    await until(lambda: "the run" in caplog.text)
    Path("go").touch()
    await asyncio.gather(first, second)

    assert ("are full" in caplog.text, "No worker" in caplog.text) == (True, False)


async def test_closing_the_stream_cancels_the_tool(start, cluster):
    start("--heartbeat", 2)
    async with aclosing(cluster.stream(script(act("a", "never")), session="s")) as events:
        await anext(events)
        await pid_in("pid-a")
        with pytest.raises(SessionInUse):
            await cluster.run(script(), session="s")

    assert Path("cancelled-a").exists()
    assert "cancelled" in cluster.store.session("s").messages[-1].text
    assert (await cluster.run(None, session="s")).text == "All done. "
    assert effects() == ["a"]


async def test_errors_keep_their_type_and_history_holds_only_references(start, cluster):
    key = "sk-" + os.urandom(12).hex()
    start(env={"SOME_API_KEY": key})
    with pytest.raises(ModelError) as failure:
        await cluster.run(script(["read", {"variable": "SOME_API_KEY"}], act("zebra"), ["fail", "key"]), id="fails")

    assert (failure.value.kind, failure.value.status, str(failure.value)) == ("key", 401, "Refused for [hidden]")
    assert_every_call_is_answered(failure.value.session.messages)
    assert effects() == ["zebra", "key"]
    with pytest.raises(Exception, match="Workflow execution failed"):
        await handle_of(cluster, "fails").result()
    history = b"".join(one.SerializeToString() for one in (await handle_of(cluster, "fails").fetch_history()).events)
    assert b"fails" in history
    assert not [word for word in (key, "zebra", "Refused", "SOME_API") if word.encode() in history]
    with cluster.store.connection() as connection:
        stored = b"".join(body for (body,) in connection.execute("SELECT body FROM ferrule_job_events"))
    assert b"did zebra" in stored
    assert key.encode() not in stored

    with pytest.raises(NotOffered, match="no agent 'nobody'"):
        await cluster.run("Hi.", agent="nobody")
    with pytest.raises(ModelError):
        await cluster.run(script(["fail", "outage"]))
    assert effects().count("outage") == 3


async def test_a_key_that_is_streamed_in_pieces_is_hidden(start, cluster):
    start(env={"SOME_API_KEY": "sk-" + os.urandom(12).hex()})

    *pieces, done = await events_of(cluster, script(["spell", "SOME_API_KEY"]))

    assert "".join(one.text for one in pieces) == done.text == "It is [hidden], yes"


async def test_a_client_can_only_restrict(start, cluster):
    start()
    async with Cluster(mode="full") as loose, Cluster(deny=["act"]) as strict:
        with pytest.raises(ConfigError, match="cannot loosen"):
            await loose.run(script(PAY))
        with pytest.raises(ApprovalPending) as pending:
            await strict.run(script(PAY, act("a")))

    result = await cluster.run(None, session=pending.value.session, approve=lambda question: True)

    assert "deny rule" in result.tool_results[1].text
    assert effects() == ["paid 5"]


async def test_an_agent_runs_on_its_own_task_queue(start, workers, caplog, monkeypatch):
    monkeypatch.setattr("ferrule.cluster.dispatch._NOTE_SECONDS", 0.2)
    queue = f"gpu-{os.urandom(4).hex()}"
    save(Path(os.environ["FERRULE_HOME"], "agents", "painter.md"), f"---\ntask_queue: {queue}\n---\nPaint.")
    plain = start()
    async with Cluster() as cluster:
        routed = asyncio.create_task(cluster.run(script(act("routed")), agent="painter"))
        await until(lambda: f"ferrule worker --task-queue {queue}" in caplog.text)
        await cluster.run(script(act("plain")))
        assert not routed.done()
        special = start("-a", "painter")
        await routed

    assert (await pid_in("pid-plain"), await pid_in("pid-routed")) == (plain.pid, special.pid)


async def test_a_terminated_job_frees_its_session_and_is_swept_in_time(cluster, caplog, monkeypatch):
    monkeypatch.setattr("ferrule.cluster.dispatch._NOTE_SECONDS", 0.2)
    run = asyncio.create_task(cluster.run("Hi.", id="ended", session="s"))
    await until(lambda: "No worker" in caplog.text)
    await handle_of(cluster, "ended").terminate()
    with pytest.raises(FerruleError, match="terminated"):
        await run

    ledger = Ledger(cluster.store)
    assert ledger.add("next", "s", b"")
    assert ledger.sweep() == 0
    with cluster.store.connection() as connection:
        connection.execute("UPDATE ferrule_jobs SET updated = now() - interval '25 hours'")
    assert (ledger.sweep(), states(cluster), ledger.batches([("ended", 0)])) == (1, ["queued"], {})


async def test_300_steps_with_megabyte_results(start, cluster):
    start("--max-steps", 400, "--limit", "max_result_chars=2000", "--context-size", 10**7)

    result = await cluster.run(script(*(["big", {"number": number}] for number in range(300))), id="long")

    assert [len(one.full_text) for one in result.tool_results] == [10**6] * 300
    await handle_of(cluster, "long").result()
    assert len((await handle_of(cluster, "long").fetch_history()).to_json()) < 20_000


async def test_a_tools_question_is_declined_with_a_notice(start, cluster):
    start("-t", asking.__file__)

    _, notice, result, *_ = await events_of(cluster, script(["book", {}]))

    assert ("a worker cannot ask" in notice.text, result.text) == (True, "null")
