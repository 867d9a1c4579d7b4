"""The routes that list, show and undo a session's changes."""

import asyncio
from pathlib import Path

import pytest

from ferrule import Agent
from ferrule.server.site import Workers
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from ferrule.undo.history import History
from ferrule.undo.store import opened
from ferrule.undo.watches import Watch
from tests.server.test_runs import Api, linger

UNDO, REDO = "POST /api/turns/{number}/undo", "POST /api/turns/{number}/redo"
DIFF, SESSION = "GET /api/turns/{number}/diff", "team/猫"


def write(path, content="new\n"):
    return call("write_file", path=path, content=content)


@pytest.fixture
def start(serve, workspace):
    async def start(*script, **options):
        return Api(await serve(Agent(ScriptedModel(script), tools=["file_manager", linger], **options)))

    return start


async def turns(client, session=SESSION):
    return (await client("GET /api/turns", params={"session": session}))["turns"]


async def test_turns_are_listed_shown_undone_and_redone(start):
    client = await start(write("a.txt"), "One.", "Nothing.", [write("b/c&d.txt"), write("e.txt")], "Two.")
    for prompt in ("One.", "Rest.", "Two."):
        await client.run(prompt=prompt, session=SESSION)

    first, second = await turns(client)

    assert [(one["number"], one["prompt"], one["undone"]) for one in (first, second)] == [(1, 0, False), (2, 6, False)]
    assert first["files"] == [{"name": "a.txt", "kind": "added", "moved_from": None}]
    whole = await client(DIFF, params={"session": SESSION}, number="2")
    part = await client(DIFF, params={"session": SESSION, "file": "b/c&d.txt"}, number="2")
    assert [one["name"] for one in whole["files"]] == ["b/c&d.txt", "e.txt"]
    assert part["files"] == whole["files"][:1] and part["files"][0]["diff"].endswith("@@\n+new\n")
    for _ in range(2):
        assert await client(UNDO, {"session": SESSION}, number="1") == first | {"undone": True}
    assert (Path("a.txt").exists(), Path("e.txt").exists()) == (False, True)
    assert await client(REDO, {"session": SESSION}, number="1") == first
    assert Path("a.txt").read_text() == "new\n"


async def test_later_work_is_left_and_stays_named_until_it_is_forced(start):
    client = await start([write("a.txt"), write("b/c.txt")], "Done.")
    await client.run(prompt="Go.", session=SESSION)
    Path("b/c.txt").write_text("mine")

    turn = await client(UNDO, {"session": SESSION}, number="1")

    assert turn["left"] == [{"name": "b/c.txt", "reason": "it was changed since", "yields_to_force": True}]
    assert await turns(client) == [turn]
    assert (Path("a.txt").exists(), Path("b/c.txt").read_text()) == (False, "mine")
    assert (await client(UNDO, {"session": SESSION, "force": True}, number="1"))["left"] == []
    assert not Path("b").exists()
    await client(REDO, {"session": SESSION}, number="1")
    assert Path("b/c.txt").read_text() == "mine"


async def test_a_diff_hides_the_keys_that_ferrule_knows(start):
    client = await start(call("edit_file", path="a.txt", old_text="old", new_text="new"), "Done.")
    Path("a.txt").write_text(f"{client.served.token}\nold\n")
    await client.run(prompt="Go.", session=SESSION)

    [file] = (await client(DIFF, params={"session": SESSION}, number="1"))["files"]

    assert "-old\n+new\n" in file["diff"] and client.served.token not in file["diff"]


async def test_a_caller_reaches_only_the_sessions_own_turns(start, workspace):
    client = await start(write("a.txt"), "Done.", write("b.txt"), "Done.")
    await client.run(prompt="Go.", session="other")
    await client.run(prompt="Go.", session=SESSION)

    assert [one["number"] for one in await turns(client)] == [2]
    for number, status in {"1": 404, "3": 404, "0": 400, "-1": 400, "last": 400}.items():
        await client(DIFF, status=status, params={"session": SESSION}, number=number)
        for route in (UNDO, REDO):
            await client(route, {"session": SESSION}, status, number=number)
    await client(DIFF, status=404, params={"session": SESSION, "file": "a.txt"}, number="2")
    await client(UNDO, {"session": SESSION, "workspace": str(workspace)}, 400, number="2")
    await client(UNDO, {"session": "nobody"}, 404, number="2")
    await client("GET /api/turns", status=400)
    assert Path("a.txt").exists() and Path("b.txt").exists()


async def test_nothing_is_undone_under_a_run(start, workspace):
    client = await start(write("a.txt"), "Done.", call("linger"))
    await client.run(prompt="Go.", session=SESSION)
    run, _ = await client.run("tool_call", prompt="Linger.", session=SESSION)

    assert len(await turns(client)) == 1
    await client(UNDO, {"session": SESSION}, 409, number="1")
    await client("POST /api/runs/{id}/cancel", id=run["id"])
    async with client.site.store.session(SESSION):
        await client(UNDO, {"session": SESSION}, 409, number="1")
    with opened(workspace.resolve()) as store:
        watch = Watch(store, 1)
    refusal = await client(UNDO, {"session": SESSION}, 409, number="1")
    watch.end()
    assert refusal["error"]["code"] == "workspace_in_use"
    assert Path("a.txt").exists()


async def test_a_session_that_changed_nothing_opens_no_store(start):
    client = await start(write("a.txt"), "Done.", "Hello.")
    await client.run(prompt="Go.", session="other")
    await client.run(prompt="Hi.", session=SESSION)
    [store] = home().glob("undo/*/store.db")
    store.write_text("no database at all")

    assert await turns(client) == []
    assert (await client("GET /api/turns", status=500, params={"session": "other"}))["error"]["code"] == "store_failed"


async def test_a_server_with_workers_shows_no_turns(start):
    client = await start(write("a.txt"), "Done.")
    await client.run(prompt="Go.", session=SESSION)
    client.site.workers = Workers(None, None, None)

    assert await turns(client) == []
    await client(UNDO, {"session": SESSION}, 404, number="1")


@pytest.mark.parametrize(("until", "ask"), [("tool_call", []), ("waiting", ["linger"])])
async def test_a_runs_events_follow_its_prompt_when_the_news_of_an_undo_precedes_it(start, workspace, until, ask):
    client = await start(write("a.txt"), "Done.", call("linger"), ask=ask)
    await client.run(prompt="Go.", session=SESSION)
    await asyncio.to_thread(History(workspace).restore)
    await client.run(until, prompt="Linger.", session=SESSION)

    shown = await client("GET /api/sessions/{name}", name=SESSION)

    news, prompt = shown["messages"][shown["run"]["messages_before"] : shown["run"]["first_message"]]
    assert (news["automatic"], prompt["text"]) == (True, "Linger.")
