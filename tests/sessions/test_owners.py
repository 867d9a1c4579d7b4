import json
import sqlite3
from contextlib import closing

import pytest

from ferrule import Agent, ConfigError, StoreError
from ferrule.cluster import Cluster
from ferrule.sessions import SqliteStore, sqlite
from ferrule.sessions.keys import prefix_of, range_of
from ferrule.sessions.postgres import store as postgres
from ferrule.testing import ScriptedModel
from tests.helpers import ferrule
from tests.sessions.test_snapshot import finish, wait_in

OWNERS = ["ada", "Ada", "ada ", "ada/x", "ad", "%", "_da", "o'; -- %s {}", "می\u200cخ", "😀" * 255]


async def say(store, name, text, **owner):
    return (await Agent(ScriptedModel("Noted.")).run(text, session=store.session(name, **owner))).session


async def test_each_owner_has_a_default_of_their_own(store):
    await say(store, "default", "note of nobody")
    for number, owner in enumerate(OWNERS):
        await say(store, "default", f"note {number}", owner=owner)

    assert (store.owners(), [one.title for one in store.sessions()]) == (sorted(OWNERS), ["note of nobody"])
    assert [hit.excerpt for hit in store.search("note")] == ["note of nobody"]
    for number, owner in enumerate(OWNERS):
        [info], session = store.sessions(owner=owner), store.session("default", owner=owner)
        assert (info.name, info.owner, session.name, session.owner) == ("default", owner) * 2
        assert [hit.excerpt for hit in store.search("note", owner=owner)] == [session.messages[0].text]
        assert (info.title, store.delete("default", owner=owner)) == (f"note {number}", True)
    assert (store.owners(), len(store.sessions())) == ([], 1)


async def test_no_name_reaches_the_session_of_another(store):
    own = await say(store, None, "private", owner="ada")

    async with own:  # not even its lock shows
        for other in ({"owner": "bob"}, {}):
            for name in (own.id, own.id[:6]):
                assert (store.session(name, **other).messages, store.delete(name, **other)) == ((), False)
            assert not store.delete(f"ada\x1e{own.id}", **other)
            with pytest.raises(ConfigError):
                store.session(f"ada\x1e{own.id}", **other)
            await say(store, own.id, "mine", **other)
        with pytest.raises(StoreError, match=f"The session {own.id} is in use"):
            store.delete(own.id, owner="ada")

    assert store.session(own.id, owner="ada").messages == own.messages


def test_what_is_no_owner_is_refused(tmp_path):
    store = SqliteStore(tmp_path / "sessions.db")
    for owner in (None, "", " ", 0, 7, b"ada", ["ada"], "a\x1eb", "a\x1f", "a\0", "\ud800", "a" * 256):
        for use, first in ((store.session, "a"), (store.sessions, 1), (store.search, ""), (store.delete, "a")):
            with pytest.raises(ConfigError, match="An owner is a string"):
                use(first, owner=owner)


async def test_members_belong_to_the_owner_of_their_lead(store):
    paid = []
    await wait_in(store.session("bill", owner="ada"), [])
    member = (await wait_in(store.session("bill", owner="bob"), paid)).log.children.popitem()[1].journal.key
    store.delete("bill", owner="ada")

    await finish(store.session("bill", owner="bob").to_json(), paid)

    assert (paid, len(store.sessions(owner="bob")), store.sessions()) == (["reserved", 7], 1, [])
    assert (store.delete("bill", owner="bob"), store.read(member, 0), store.owners()) == (True, None, [])


async def test_an_owners_list_uses_an_index(store):
    await say(store, "a", "Hello.", owner="ada")
    values = [*range_of(prefix_of("ada")), 5]
    if isinstance(store, SqliteStore):
        with closing(sqlite3.connect(store.path)) as connection:
            plan = connection.execute(f"EXPLAIN QUERY PLAN {sqlite._OWNED}", values).fetchall()
    else:
        with store.connection() as connection:
            many = "SELECT n || chr(30) || 'a', '', 0 FROM generate_series(1, 5000) n"
            connection.execute(f"INSERT INTO ferrule_sessions (name, id, entries) {many}; ANALYZE ferrule_sessions")
            plan = connection.execute(f"EXPLAIN {postgres._OWNED}", values).fetchall()

    assert "USING INDEX" in str(plan) or "Index Cond" in str(plan)


async def test_workers_do_not_take_it_for_the_session_of_that_name_without_an_owner():
    cluster = Cluster("127.0.0.1:1", store="postgresql://127.0.0.1:1/unused")

    with pytest.raises(ConfigError, match="has an owner"):
        await cluster.run("Hello.", session=cluster.store.session(owner="ada"))


async def test_the_commands_keep_to_the_owner(tmp_path):
    with SqliteStore(tmp_path / "sessions.db") as store:
        await say(store, "default", "of ada", owner="ada")
        await say(store, "diary", "of bob", owner="bob")

    def run(*words):
        return ferrule("sessions", *words, env={"FERRULE_STORE": str(store.path)})

    listed, refused = run(), run("delete", "diar", "diary", "--owner", "ada")
    assert (listed.stdout, "--owner with one of: ada, bob" in listed.stderr) == ("", True)
    assert (refused.returncode, "diary" in refused.stderr, run("--owner", "").returncode) == (2, False, 2)
    assert [hit["owner"] for hit in json.loads(run("--owner", "ada", "search", "of", "--json").stdout)] == ["ada"]
    assert "of ada" in run("export", "--owner", "ada", "--format", "jsonl").stdout
    assert "default had finished" in run("resume", "--owner", "ada").stderr
