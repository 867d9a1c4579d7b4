"""Runs on real workers, through a real Temporal server and PostgreSQL."""

import asyncio
import json
import os
import signal
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import pytest

from ferrule import Agent, ApprovalPending, ConfigError, File, ModelError
from ferrule.cluster import Cluster
from ferrule.cluster.ledger import Ledger
from ferrule.hosting import NotOffered
from ferrule.sessions.store import SessionInUse
from tests.cluster.support import wait_until
from tests.support import assert_every_call_is_answered, events_of, save

pytestmark = pytest.mark.real_program


def act(name, until=""):
    return ["act", {"name": name, "until": until}]


def script(*steps):
    return json.dumps(steps)


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


async def pid_in(name):
    return int(await until(lambda: Path(name).exists() and Path(name).read_text()))


def handle_of(cluster, id):
    return cluster._dispatch._client.get_workflow_handle(f"ferrule-{id}")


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
