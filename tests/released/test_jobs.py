"""Jobs that format 1's release left in PostgreSQL are finished by today's workers and clients.

Temporal's own database is not kept: `tests/cluster/test_replay.py` holds its histories.
"""

import base64
import json

import psycopg
import pytest
from temporalio.client import Client

from ferrule import ApprovalPending
from ferrule.cluster import Cluster
from tests.cluster.support import Temporal, Workers
from tests.helpers import calls, says
from tests.released.support import (
    PICTURE,
    WORKER,
    effects,
    history_in,
    instructions_in,
    notes_of,
    output_of,
    settings_in,
    tools_in,
)

pytestmark = pytest.mark.real_program

COMPLETION = "ad112218980b46ec244ce05b"
TAG = "@80b3bf23"


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    server = Temporal(tmp_path_factory.mktemp("temporal")).start()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def worker(temporal, load_postgres, shop):
    load_postgres(temporal.address)
    workers = Workers(temporal.address, shop)
    try:
        yield workers.start(*WORKER)
    finally:
        workers.stop()
        print(workers.all[0].log.read_text())


@pytest.fixture
async def cluster(temporal):
    """A client with no rules of its own."""
    async with Cluster(temporal.address) as cluster:
        yield cluster


async def start_as_the_release_did(temporal, job):
    client = await Client.connect(temporal.address)
    where = {"id": f"ferrule-{job}{TAG}", "task_queue": f"ferrule{TAG}"}
    return await client.start_workflow(
        "ferrule.job", {"job": job, "turn": 1}, start_signal="go", start_signal_args=[1], **where
    )


def stored(url, job):
    with psycopg.connect(url) as connection:
        state, order = connection.execute("SELECT state, request FROM ferrule_jobs WHERE id = %s", [job]).fetchone()
    return state, json.loads(order)


async def test_a_queued_order_keeps_its_choice_its_files_and_its_clients_rules(temporal, cluster, server):
    server.replies += [calls("refund", amount=4), calls("pay", amount=4), says("Paid.")]
    workflow = await start_as_the_release_did(temporal, "job-queued")

    with pytest.raises(ApprovalPending) as pending:
        await cluster.run("Pay 4.", id="job-queued")
    assert ([(one.name, one.arguments) for one in pending.value.questions], effects()) == ([("pay", {"amount": 4})], [])
    run = await cluster.run(None, session="job-queued", approve=lambda _: True)

    assert (run.text, await workflow.result(), effects()) == ("Paid.", "done", ["paid 4"])
    for sent in server.bodies:
        assert (settings_in(sent), tools_in(sent)) == ({"model": "chosen"}, ["price", "pay"])
    [[text, picture]] = history_in(server.bodies[0])
    assert (instructions_in(server.bodies[0]), text["text"].splitlines()[0]) == ("You work the till.", "Pay 4.")
    assert picture["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"


async def test_a_queued_completion_keeps_its_terms(temporal, cluster, server):
    server.replies += [says("Twelve."), says('{"sum": 12}')]

    assert await (await start_as_the_release_did(temporal, COMPLETION)).result() == "done"

    first, _ = server.bodies
    assert (await cluster.run("The total?", id=COMPLETION)).output == {"sum": 12}
    assert settings_in(first) == {"model": "shop", "temperature": 0.5, "max_tokens": 64, "stop": ["END"]}
    assert first["messages"][0]["content"].startswith("You work the till.\n\nAnswer as a till.\n\n")
    assert history_in(first) == ["Hello.", "Welcome.", "The total?"]
    assert tools_in(first) == ["price", "catalogue", "pick", "pay", "refund", "ship"]


def test_a_waiting_job_is_approved_at_the_command_line(server, postgres_url, shop):
    server.replies += [calls("refund", amount=3), calls("pay", amount=30), says("Paid once.")]
    (_, order), command = stored(postgres_url, "job-waiting"), notes_of("job-waiting")["ferrule:command"]

    output_of("sessions", "resume", "job-waiting", "--approve", "--ask-later", cwd=shop.parent, status=3)
    assert output_of("sessions", "resume", "job-waiting", "--reject", "Too much.", cwd=shop.parent) == "Paid once."

    first = server.bodies[0]
    assert effects() == ["paid 3"]
    assert (settings_in(first), instructions_in(first)) == ({"model": "chosen"}, "You work the till.")
    assert tools_in(first) == ["price", "catalogue", "pick", "pay", "ship"]
    assert history_in(first) == ["Pay 3.", ("pay", {"amount": 3}), "paid 3"]
    # Today's client has written the order again, and today's worker the note.
    assert stored(postgres_url, "job-waiting") == ("done", order)
    assert notes_of("job-waiting")["ferrule:command"] == command


async def test_a_job_whose_worker_died_in_a_call_is_taken_over(temporal, cluster, server):
    server.replies += [says("I cannot tell.")]
    assert await (await start_as_the_release_did(temporal, "job-running")).result() == "done"

    events = [event async for event in cluster.stream("Ship it.", id="job-running")]

    [sent] = server.bodies
    prompt, call, result = history_in(sent)
    assert (prompt, call, "outcome is unknown" in result) == ("Ship it.", ("ship", {"item": "tea"}), True)
    assert (tools_in(sent), effects()) == (["price", "catalogue", "pick", "pay", "ship"], [])
    assert [event.type for event in events] == ["tool_call", "retract", "tool_result", "text", "done"]
    assert (events[0].arguments, events[-1].text) == ({"item": "tea"}, "I cannot tell.")
