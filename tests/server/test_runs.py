import asyncio
import base64
import gc
import json
import socket
from contextlib import suppress
from urllib.parse import quote

import jsonschema_rs
import pytest

import ferrule.server.runs as runs
from ferrule import Agent, FerruleError, File, ModelError, Usage, tool
from ferrule.agents.hosting import Host, Listed
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import load_settings
from ferrule.events import Answer
from ferrule.models import Finish
from ferrule.runtime.rules import Rules
from ferrule.server import api
from ferrule.server.feed import Feed
from ferrule.server.openapi import DOCUMENT
from ferrule.testing import ScriptedModel, call
from tests.asking import FILLED, book
from tests.helpers import add


class Api:
    """Holds each reply and each event against the OpenAPI document."""

    def __init__(self, served):
        self.served, self.site, self.client = served, served.site, served.client

    async def __call__(self, route, body=None, status=None, params=None, **names):
        method, path = route.split()
        url = path.format(**{key: quote(value, safe="") for key, value in names.items()})
        reply = await self.client.request(method, url, json=body, params=params)
        assert reply.status_code == status if status else reply.is_success, reply.text
        described = DOCUMENT["paths"][path][method.lower()]["responses"]
        content = described[str(reply.status_code) if reply.is_success else "default"].get("content")
        assert bool(content) == bool(reply.content)
        return content and fitting(content["application/json"]["schema"], reply.json())

    async def events(self, run, until=None, **options):
        found = []
        async with self.client.stream("GET", f"/api/runs/{run['id']}/events", **options) as reply:
            async for line in reply.aiter_lines():
                if line.startswith("data: "):
                    found.append(fitting({"$ref": "#/components/schemas/Event"}, json.loads(line[6:])))
                    if until and until in (found[-1]["type"], found[-1].get("status")):
                        break
        return found

    async def run(self, until=None, **body):
        run = await self("POST /api/runs", body, 201)
        return run, await self.events(run, until)

    async def answer(self, run, question, answer, status=None, **more):
        body = {"id": question["id"], "answer": answer, **more}
        return await self("POST /api/runs/{id}/approvals", body, status, id=run["id"])


def fitting(schema, value):
    jsonschema_rs.validate(schema | {"components": DOCUMENT["components"]}, value)
    return value


def kinds(events):
    return [event.get("status", event["type"]) for event in events]


async def linger() -> str:
    """Take for ever."""
    await asyncio.Event().wait()


def draw() -> File:
    """Make a picture."""
    return File(b"\x89PNG", "image/png", "a.png")


@pytest.fixture
def start(serve):
    async def start(*script, tools=(add, linger, draw), **options):
        agent = Agent(ScriptedModel(script), tools=tools, **options)
        others = {"adder": Listed("Adds.", lambda: Agent(agent.model, tools=[add]))}
        client = Api(await serve(Host(load_settings(), agent, others)))
        client.requests = agent.model.requests
        return client

    return start


async def test_the_document_has_exactly_the_routes(start):
    client = await start()
    real = {(one.path.replace(":path", ""), m.lower()) for one in api.routes(client.site) for m in one.methods}
    paths = (await client.client.get("/openapi.json")).json()["paths"]

    described = {(path, method) for path in paths for method in paths[path] if method != "parameters"}
    assert described ^ {one for one in real if one[1] != "head"} == {("/health", "get"), ("/openapi.json", "get")}
    assert await client("GET /health") == {"status": "ok"}
    assert [one["name"] for one in (await client("GET /api/agents"))["agents"]] == ["ferrule", "adder"]


async def test_a_run_is_followed_stored_found_and_deleted(start):
    client = await start(call("draw"), "Cat.")
    note = {"name": "note.txt", "data": base64.encodebytes(b"meow " * 30).decode()}

    run, events = await client.run(prompt="Draw it.", session="team/猫", files=[note])

    assert kinds(events) == ["running", "tool_call", "tool_result", "text", "done", "done"]
    assert events[2]["files"] == [{"name": "a.png", "media_type": "image/png", "data": "iVBORw=="}]
    assert (await client("GET /api/runs/{id}", id=run["id"]))["status"] == "done"
    assert client.requests[0].messages[0].files == (File(b"meow " * 30, "text/plain", "note.txt"),)
    shown = await client("GET /api/sessions/{name}", name="team/猫")
    assert [one["role"] for one in shown["messages"]] == ["user", "assistant", "tool", "assistant"]
    for words, names in (("", ["team/猫"]), ("CAT", ["team/猫"]), ("dog", [])):
        assert [one["name"] for one in (await client("GET /api/sessions", params={"q": words}))["sessions"]] == names
    await client("DELETE /api/sessions/{name}", status=204, name="team/猫")
    await client("DELETE /api/sessions/{name}", status=404, name="team/猫")
    await client("GET /api/sessions/{name}", status=404, name="team/猫")


async def test_reconnecting_at_any_place_loses_and_repeats_nothing(start):
    client = await start("one two \ud83d three")
    run, events = await client.run(prompt="Count.")

    for place in range(len(events) + 1):
        assert await client.events(run, params={"after": place}) == events[place:]
    assert await client.events(run, params={"after": 1}, headers={"last-event-id": "3"}) == events[3:]
    for wrong in ("-1", "x", "99"):
        await client("GET /api/runs/{id}/events", status=400, params={"after": wrong}, id=run["id"])


async def test_a_run_waits_without_a_slot_and_goes_on_at_the_last_answer(start):
    client = await start([call("add", a=1, b=2), call("add", a=3, b=4)], "Done.", ask=["add"])
    run, events = await client.run("waiting", prompt="Add.")
    first, second = events[-1]["questions"]
    follower = asyncio.create_task(client.events(run))

    assert client.site.running == 0
    await client("POST /api/runs", {"prompt": "More.", "session": run["session"]}, 409)
    assert (await client.answer(run, first, "yes"))["questions"] == [second]
    assert f"Give one of: {second['id']}." in (await client.answer(run, first, "no", 409))["error"]["message"]
    assert "Give one of: yes, always, no." in (await client.answer(run, second, True, 400))["error"]["message"]
    await client.answer(run, second, "no", reason="Too big.")

    events = await follower
    assert kinds(events)[1:8] == ["tool_call", "tool_call", "approval", "approval", "waiting", "waiting", "running"]
    assert kinds(events)[8:] == ["tool_result", "tool_result", "text", "done", "done"]
    assert (events[8]["text"], events[9]["text"]) == ("3", "add did not run: the user said no. Too big.")


async def test_always_holds_for_the_session(start):
    client = await start(call("add", a=1, b=2), call("add", a=3, b=4), "Done.", ask=["add"])
    run, events = await client.run("waiting", prompt="Add.")

    await client.answer(run, events[-1]["questions"][0], "always")

    assert [one["text"] for one in await client.events(run, "done") if one["type"] == "tool_result"] == ["3", "7"]


async def test_a_question_stays_open_when_there_is_no_slot(start):
    client = await start(call("add", a=1, b=2), call("linger"), "Done.", ask=["add"])
    client.site.max_runs = 1
    run, events = await client.run("waiting", prompt="Add.")
    other, _ = await client.run("tool_call", prompt="Linger.")

    await client("POST /api/runs", {"prompt": "More."}, 429)
    await client("POST /api/tools/{name}/call", {}, 429, name="draw")
    await client.answer(run, events[-1]["questions"][0], "yes", 429)
    await client("POST /api/runs/{id}/cancel", id=other["id"])
    await client.answer(run, events[-1]["questions"][0], "yes")

    assert kinds(await client.events(run))[-1] == "done"


@pytest.mark.parametrize(("ask", "until"), [([], "tool_call"), (["linger"], "waiting")])
async def test_a_cancelled_run_frees_its_session(start, ask, until):
    client = await start(call("linger"), "Hello.", ask=ask)
    run, _ = await client.run(until, prompt="Linger.", session="s")
    shown = await client("GET /api/sessions/{name}", name="s")
    await client("DELETE /api/sessions/{name}", status=409, name="s")

    for _ in range(2):
        assert (await client("POST /api/runs/{id}/cancel", id=run["id"]))["status"] == "cancelled"

    assert (shown["run"]["id"], shown["run"]["first_message"], client.site.running) == (run["id"], 1, 0)
    assert (await client("GET /api/sessions/{name}", name="s"))["questions"] == []
    assert kinds((await client.run(prompt="Hi.", session="s"))[1])[-1] == "done"


async def test_a_question_that_was_stopped_does_not_hold_up_a_new_prompt(serve):
    model = ScriptedModel([call("add", a=1, b=2), "Hello."])
    client = Api(await serve(Agent(model, tools=[tool(add, read_only=True)], ask=["add"])))
    run, _ = await client.run("waiting", prompt="Add.", session="s")
    await client("POST /api/runs/{id}/cancel", id=run["id"])

    assert kinds((await client.run("waiting", prompt="Hi.", session="s"))[1])[-1] == "done"
    assert "the user has spoken since" in model.requests[-1].messages[2].text
    assert (await client("GET /api/sessions/{name}", name="s"))["questions"] == []


async def test_a_session_that_someone_else_holds_is_refused(start):
    client = await start("Hello.")
    await client.run(prompt="Hi.", session="s")

    async with client.site.store.session("s"):
        await client("POST /api/runs", {"prompt": "More.", "session": "s"}, 409)


async def test_a_session_keeps_its_choice_unless_the_request_changes_it(start):
    client = await start(*["Yes."] * 6)
    changes = [{"tools": ["draw"]}, {}, {"agent": "ferrule"}, {"tools": None}, {"agent": "adder"}, {}]

    for change in changes:
        await client.run(prompt="Go.", session="s", **change)

    offered = [" ".join(tool.name for tool in request.tools) for request in client.requests]
    assert offered == ["draw", "draw", "draw", "add linger draw", "add", "add"]


async def test_a_session_that_had_stricter_flags_goes_on_only_with_a_named_agent(start):
    client = await start("Yes.", "Yes.")
    client.site.host.spec = RunSpec(rules=Rules("read_only"))
    await client.run(prompt="Go.", session="s")
    client.site.host.spec = RunSpec()

    refusal = await client("POST /api/runs", {"prompt": "Go.", "session": "s"}, 409)

    assert "(mode)" in refusal["error"]["message"]
    await client.run(prompt="Go.", session="s", agent="ferrule")


async def test_bad_requests_start_nothing(start):
    client = await start()
    go = {"prompt": "Go."}
    wrong = [{}, {"prompt": " "}, {"prompt": 1}, go | {"mode": "full"}, go | {"tools": "add"}, go | {"session": ""}]
    wrong += [go | {"files": [one]} for one in ("notes.txt", {"path": "notes.txt"}, {"data": "?"})]
    missing = [{"session": "none"}, go | {"agent": "./a.md"}, go | {"tools": ["shell"]}, go | {"model": "local:"}]

    for status, bodies in ((400, wrong), (404, missing)):
        for body in bodies:
            await client("POST /api/runs", body, status)
    for raw in (b"", b"[]", b"\xff", b"[" * 100_000, b'{"prompt": NaN}', rb'{"\ud83d": 1}'):
        assert (await client.client.post("/api/runs", content=raw)).status_code == 400

    assert (client.requests, client.site.running, client.site.store.sessions()) == ([], 0, [])


async def test_a_failure_is_reported_without_its_key(start, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-very-secret")
    client = await start(ModelError("Bad key sk-very-secret.", "key"), RuntimeError("sk-very-secret"))

    errors = [(await client.run(prompt="Go."))[1][-1]["error"] for _ in range(2)]

    assert [one["code"] for one in errors] == ["provider_key", "server_error"]
    assert "sk-very-secret" not in str(errors)


async def test_tools_are_listed_and_called_under_the_rules(start):
    client = await start(deny=["draw"], ask=["add"])

    listed = {one["name"]: one["available"] for one in (await client("GET /api/tools"))["tools"]}
    added = await client("POST /api/tools/{name}/call", {"arguments": {"a": 2**70, "b": 1}}, name="add")

    assert (listed, added["text"]) == ({"add": True, "linger": True, "draw": False}, str(2**70 + 1))
    assert not (await client("POST /api/tools/{name}/call", {}, name="draw"))["ok"]


@pytest.mark.parametrize("bound", ["MOST_KEPT", "MOST_BYTES_KEPT"])
async def test_old_runs_are_forgotten(start, monkeypatch, bound):
    monkeypatch.setattr(runs, bound, 1)
    client = await start(*["Yes."] * 3)

    ids = [(await client.run(prompt="Go."))[0]["id"] for _ in range(3)]

    await client("GET /api/runs/{id}", status=404, id=ids[1])
    gc.collect()
    assert [one.id for one in gc.get_objects() if type(one) is runs.ServedRun and one.id in ids] == ids[2:]


async def test_a_question_that_nobody_answers_is_left_to_its_session(start, monkeypatch):
    monkeypatch.setattr(runs, "WAITING_SECONDS", 0.01)
    client = await start(call("add", a=1, b=2), ask=["add"])

    run, events = await client.run(prompt="Add.")

    assert events[-1]["error"]["code"] == "interrupted"
    assert len((await client("GET /api/sessions/{name}", name=run["session"]))["questions"]) == 1


async def test_a_follower_that_is_stuck_or_gone_holds_nothing_up(start):
    def large() -> File:
        """Make more than a socket holds, in twelve calls."""
        return File(bytes(500_000))

    asks = call("add", a=1, b=2)
    client = await start(asks, [call("large")] * 12, "Done.", asks, tools=[add, large], ask=["add"])
    run, events = await client.run("waiting", prompt="Add.")
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", client.client.base_url.port))
        head = f"Host: localhost\r\nAuthorization: Bearer {client.served.token}"
        stuck.sendall(f"GET /api/runs/{run['id']}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())

        await client.answer(run, events[-1]["questions"][0], "yes")

        assert kinds(await client.events(run))[-1] == "done"
    await client.run("waiting", prompt="Add.")
    async with asyncio.timeout(5):
        while client.served.server.server_state.tasks:
            await asyncio.sleep(0.01)


async def test_usage_counts_what_came_before_each_approval(start):
    def costing(tokens, step):
        return [step, Finish(usage=Usage(tokens, 1, requests=1))]

    script = costing(100, call("add", a=1, b=2)), costing(20, call("add", a=3, b=4)), costing(3, "Done.")
    client = await start(*script, ask=["add"])
    run, _ = await client.run("waiting", prompt="Add.")
    while (now := await client("GET /api/runs/{id}", id=run["id"]))["status"] not in ("done", "failed"):
        for question in now["questions"]:
            await client.answer(run, question, "yes")

    usage = (await client.events(run))[-2]["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["requests"]) == (123, 3, 3)


async def test_an_approval_does_not_renew_the_limit_on_steps(start):
    client = await start(*[call("add", a=number, b=1) for number in range(5)], "Done.", ask=["add"], max_steps=2)

    for body, asked in (({"prompt": "Add."}, 2), ({}, 4), ({"prompt": "Again."}, 6)):
        run, _ = await client.run("waiting", session="s", **body)
        while (now := await client("GET /api/runs/{id}", id=run["id"]))["status"] not in ("done", "failed"):
            for question in now["questions"]:
                await client.answer(run, question, "yes")

        assert len(client.requests) == asked
        assert now["status"] == "done" if asked == 6 else now["error"]["code"] == "limit_reached"


async def test_a_prompt_of_ferrules_own_is_marked(start):
    client = await start("Five.", '{"n": 5}', output={"type": "object", "required": ["n"]})
    run, _ = await client.run(prompt="Count.")

    shown = await client("GET /api/sessions/{name}", name=run["session"])

    assert [one["automatic"] for one in shown["messages"] if one["role"] == "user"] == [False, True]


async def test_a_tools_question_takes_one_answer_that_fits(start):
    client = await start(call("book"), "Booked.", tools=[book])
    run, (*_, question) = await client.run("elicitation", prompt="Book.")

    async def answer(values, status):
        body = {"key": question["key"], "answer": values}
        return await client("POST /api/runs/{id}/elicitations", body, status, id=run["id"])

    assert "guests" in (await answer(FILLED | {"guests": 9}, 400))["error"]["message"]
    assert "email" in (await answer(FILLED | {"email": "ada"}, 400))["error"]["message"]
    assert (await client("GET /api/runs/{id}", id=run["id"]))["elicitations"] == [question]
    assert (await answer(FILLED, 200))["elicitations"] == []
    await answer(None, 409)
    assert [json.loads(one["text"]) for one in await client.events(run) if one["type"] == "tool_result"] == [FILLED]


async def test_a_question_that_nobody_answers_is_declined(start, monkeypatch):
    monkeypatch.setattr(runs, "ASKING_SECONDS", 0)
    client = await start(call("book"), "No table.", tools=[book])

    _, events = await client.run(prompt="Book.")
    lone = await client("POST /api/tools/{name}/call", {}, name="book")

    assert [one["text"] for one in events if one["type"] in ("notice", "tool_result")] == [
        "Nobody answered the question of book in time, so it was declined.",
        "null",
    ]
    assert lone["text"].startswith("null\nA question of book was declined")


async def test_a_feed_keeps_only_the_latest_partial_output():
    feed = Feed()
    for value in ("a", "ab", "abc"):
        feed.replace("", value)
        feed.add(0)
    feed.close()

    sent = b"".join([frames async for frames in feed.follow(0)])
    assert sent == b'id: 2\ndata: 0\n\nid: 4\ndata: 0\n\nid: 5\ndata: "abc"\n\nid: 6\ndata: 0\n\n'
    assert feed.size == len(sent)


async def test_a_run_is_accepted_only_once_it_is_stored(start):
    async def slowly(_):
        await asyncio.sleep(0.1)

    client = await start(call("linger"), instructions=slowly)
    body = {"prompt": "Wait.", "session": "s", "tools": ["linger"], "files": [{"name": "a.txt", "data": "aGk="}]}

    await client("POST /api/runs", body, 201)

    session = client.site.store.session("s")
    assert (session.messages[0].files[0].data, RunSpec.kept_in(session).choice.tools) == (b"hi", ("linger",))


@pytest.mark.parametrize(
    ("script", "prompt", "told"),
    [
        (["Three."], None, ["tool_result", "text", "done", "done"]),
        ([call("add", a=3, b=4)], None, ["tool_result", "tool_call", "approval", "waiting"]),
        ([ModelError("down")], None, ["tool_result", "failed"]),
        (["Hello."], "Never mind.", ["tool_result", "cancelled"]),
    ],
)
async def test_a_waiting_run_shows_what_became_of_it_elsewhere(start, script, prompt, told):
    client = await start(call("add", a=1, b=2), "Next.", ask=["add"])
    run, events = await client.run("waiting", prompt="Add.", session="s")
    session = client.site.store.session("s")
    session.answer(session.questions[0].id, True)
    elsewhere = Agent(ScriptedModel(script), tools=[add], ask=["add"], approve=lambda _: Answer.LATER)

    with suppress(FerruleError):
        await elsewhere.run(prompt, session=session)

    assert (await client("GET /api/runs/{id}", id=run["id"]))["status"] == told[-1]
    assert kinds(await client.events(run, "waiting", params={"after": len(events)})) == told
    await client("POST /api/runs", {"prompt": "More.", "session": "s"}, 409 if "waiting" in told else 201)


async def test_a_follower_sees_a_run_go_on_elsewhere_and_its_session_go(start, monkeypatch):
    monkeypatch.setattr(runs, "_WATCHING_SECONDS", 0.01)
    client = await start(call("add", a=1, b=2), ask=["add"])
    run, events = await client.run("waiting", prompt="Add.", session="s")

    async with client.site.store.session("s") as session:
        session.answer(session.questions[0].id, True)
        await session.log.commit()
        assert kinds(await client.events(run, "running", params={"after": len(events)})) == ["running"]
        await client("POST /api/runs/{id}/cancel", status=409, id=run["id"])
        monkeypatch.setattr(runs, "_WATCHING_SECONDS", 60)
        await asyncio.sleep(0.05)
    client.site.store.delete("s")

    assert (await client("GET /api/runs/{id}", id=run["id"]))["status"] == "cancelled"
