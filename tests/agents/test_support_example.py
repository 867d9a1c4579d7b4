"""examples/support.py, as a process of its own, on a model behind a loopback server."""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest
from aiohttp import web

from tests.helpers import ROOT, calls, free_port, says

USERS = 200
STAFF = {"authorization": "Bearer staff-only"}


class DeskModel:
    """Does as the prompt says, and then tells all that it was sent. The first `crowd` requests wait for each other."""

    def __init__(self):
        self.crowd, self._arrived, self._all_here = 1, 0, asyncio.Event()

    async def answer(self, request):
        body = await request.json()
        self._arrived += 1
        if self._arrived >= self.crowd:
            self._all_here.set()
        await self._all_here.wait()
        if (last := body["messages"][-1])["role"] == "user":
            name, _, arguments = last["content"].partition(" ")
            reply = calls(name, **json.loads(arguments or "{}"))
        else:
            tools = [tool["function"]["name"] for tool in body["tools"]]
            reply = says(f"{body['messages'][0]['content']} ", f"Tools: {', '.join(tools)}. ", last["content"])
        return web.Response(body=b"".join(reply.pieces), content_type="text/event-stream")


@pytest.fixture
async def model(monkeypatch):
    model, app, port = DeskModel(), web.Application(), free_port()
    app.router.add_post("/v1/chat/completions", model.answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=USERS).start()
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    monkeypatch.setenv("FERRULE_MODEL", "openai:m")
    yield model
    await runner.cleanup()


@asynccontextmanager
async def desk(folder):
    """It is killed at the end, so nothing survives that is not in its table."""
    port = free_port()
    environment = os.environ | {"PORT": str(port), "STAFF_TOKEN": "staff-only"}
    command, pipes = [sys.executable, ROOT / "examples/support.py"], {"stdout": subprocess.DEVNULL}
    process = await asyncio.create_subprocess_exec(
        *command, cwd=folder, env=environment, stderr=subprocess.PIPE, **pipes
    )
    try:
        while b"Uvicorn running" not in (line := await process.stderr.readline()):
            assert line, "the application ended"
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=aiohttp.TCPConnector(limit=0)) as http:
            yield http
    finally:
        process.kill()
        await process.communicate()


async def chat(http, token, prompt):
    async with http.post("/chat", json={"prompt": prompt}, headers={"authorization": f"Bearer {token}"}) as response:
        return [json.loads(line) for line in re.findall("^data: (.*)", await response.text(), re.MULTILINE)]


def sql(folder, statement, rows=None):
    with closing(sqlite3.connect(folder / "support.db")) as db, db:
        return (db.executemany(statement, rows) if rows else db.execute(statement)).fetchall()


async def test_a_refund_waits_across_a_restart_and_runs_once(model, tmp_path):
    async with desk(tmp_path) as http:
        events = await chat(http, "token-of-ann", 'refund {"number": 7}')

    assert [event["type"] for event in events] == ["tool_call", "approval", "waiting"]
    assert sql(tmp_path, "SELECT refunds FROM orders") == [(0,)]

    async with desk(tmp_path) as http:
        assert await chat(http, "token-of-ann", "list_orders") == [{"type": "waiting"}]
        async with http.get("/approvals", headers={"authorization": "Bearer token-of-ann"}) as refused:
            assert refused.status == 403
        (question,) = await (await http.get("/approvals", headers=STAFF)).json()
        clicks = [http.post(f"/approvals/Ann/{question['id']}", json={"approved": True}, headers=STAFF) for _ in "12"]
        done, again = sorted(await asyncio.gather(*clicks), key=lambda response: response.status)
        await again.read()

        assert (question["customer"], question["arguments"], again.status) == ("Ann", {"number": 7}, 404)
        assert (await done.json())["text"].endswith("Order 7 is refunded.")
    assert sql(tmp_path, "SELECT refunds FROM orders") == [(1,)]


async def test_nothing_crosses_over_between_concurrent_customers(model, tmp_path):
    plans, model.crowd = {f"user{number}": "gold" if number % 2 else "free" for number in range(USERS)}, USERS
    async with desk(tmp_path) as http:
        sql(tmp_path, "INSERT INTO customers VALUES (?1, 'of-' || ?1, ?2)", list(plans.items()))
        sql(tmp_path, "INSERT INTO orders (customer, item) VALUES (?1, 'hat of ' || ?1)", [[one] for one in plans])
        listed = await asyncio.gather(*(chat(http, f"of-{name}", "list_orders") for name in plans))
        booked = await asyncio.gather(*(chat(http, f"of-{name}", 'book_call {"day": "Monday"}') for name in plans))

    chats = dict(sql(tmp_path, "SELECT customer, session FROM chats"))
    for (name, plan), first, second in zip(plans.items(), listed, booked, strict=True):
        assert set(re.findall(r"user\d+", json.dumps([first, second, chats[name]]))) == {name}
        assert "".join(event["text"] for event in first if event["type"] == "text") == first[-1]["text"]
        assert f"The customer is {name}." in first[-1]["text"]
        assert f"hat of {name}" in first[-1]["text"]
        assert ("book_call" in first[-1]["text"]) == second[1]["ok"] == (plan == "gold")
