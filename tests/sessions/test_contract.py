"""What every kind of store does."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from types import MappingProxyType

import pytest

from ferrule import Agent, AssistantMessage, Context, File, StoreError, ToolCall, ToolResult, Usage, UserMessage
from ferrule.runtime.paging import cut
from ferrule.sessions.entries import Compaction, Started
from ferrule.testing import ScriptedModel, call
from tests.sessions.samples import CALLS, ENTRIES, NOTES, PICTURE, write

KEY = 'sk-"quoted"\\and-long-0123456789'
ALL = [*ENTRIES, Compaction(kept=(3,))]  # the stored fixtures hold only the first ones


def test_every_entry_and_note_comes_back(store, open_store):
    write(store, "all", ALL, NOTES)

    assert open_store().read("all", 0) == ("0123456789ab", ALL, NOTES)
    assert open_store().read("all", 4).entries == ALL[4:]
    assert open_store().read("other", 0) is None


@pytest.mark.parametrize(
    "kind", [UserMessage, AssistantMessage, ToolResult, Started, Compaction, ToolCall, File, Usage]
)
def test_the_samples_use_every_field_so_that_none_can_be_forgotten(kind):
    samples = [one for one in (*ALL, *CALLS, PICTURE, ENTRIES[1].usage, ENTRIES[4].usage) if isinstance(one, kind)]

    for field in fields(kind):
        assert not field.init or any(getattr(one, field.name) not in (field.default, ()) for one in samples), field.name


def test_a_note_is_replaced_or_removed(store):
    write(store, "s", [UserMessage("a")], {"x": "1", "y": "2", "z": "3"})
    write(store, "s", [], {"x": "10", "y": None}, position=1)

    assert store.read("s", 0).notes == {"x": "10", "z": "3"}


def test_the_list_sums_each_session_up_with_the_latest_first(store):
    write(store, "old", ENTRIES[:3])
    write(store, "open", [UserMessage("  two\nlines \ud800\0" + "x" * 500), AssistantMessage(calls=CALLS)])
    write(store, "old", ENTRIES[3:], position=3)

    old, open = store.sessions()

    assert (old.name, old.title, old.model, old.messages) == ("old", "What is in 这张图?", "ollama:n", 7)
    assert old.usage == Usage(37, 12, 2, 4)
    assert store.session("old").usage == Usage(37, 12, 2, 4, 3)
    assert old.created < open.created < old.updated
    assert (old.finished, open.finished) == (True, False)
    assert open.title == "two lines ? ".ljust(100, "x")
    assert store.sessions(1) == [old]


def test_absurd_token_counts_are_stored_too(store):
    entries = [AssistantMessage("a", usage=Usage(10**30, 1, 0, 1))]
    write(store, "s", entries)

    assert store.read("s", 0).entries == entries


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("STRASSE köln", ["de"]),
        ("这张", ["all"]),
        ("row 1999", ["all"]),
        ("nested", ["all"]),
        ("cat", ["de", "all"]),
        ("picture json", []),
        ("100%_", ["de"]),
        ("%_%", []),
        ("kind", []),
        (" ", []),
    ],
)
def test_search_wants_all_the_words_in_one_message(store, query, names):
    write(store, "all", ENTRIES)
    write(store, "de", [UserMessage("ß " * 300 + "Eine Straße in KÖLN, a cat, 100%_ " + "x " * 300)])

    hits = store.search(query)

    assert [hit.session.name for hit in hits] == names
    assert all(query.split()[0].casefold() in hit.excerpt.casefold() and len(hit.excerpt) < 200 for hit in hits)
    assert store.search(query, 1) == hits[:1]


def test_deleting_one_session_leaves_another_its_files(store):
    write(store, "kept", ENTRIES, NOTES)
    write(store, "gone", ENTRIES, NOTES)

    assert [store.delete("gone"), store.delete("gone")] == [True, False]
    write(store, "new", [UserMessage("a")])

    assert store.read("kept", 0)[1:] == (ENTRIES, NOTES)
    assert store.read("new", 0)[1:] == ([UserMessage("a")], {})


async def test_a_session_in_use_can_be_read_but_not_written_or_deleted(store, open_store):
    write(store, "busy", ENTRIES)
    other = open_store()

    async with store.session("busy"):
        with pytest.raises(StoreError, match="busy is in use"):
            await Agent(ScriptedModel("no")).run("Go.", session=other.session("busy"))
        with pytest.raises(StoreError, match="busy is in use"):
            other.delete("busy")
        await Agent(ScriptedModel("yes")).run("Go.", session=other.session("free"))
        assert len(other.session("busy").messages) == 7

    assert other.delete("busy")


@pytest.mark.parametrize(("position", "id"), [(0, "first"), (1, "first"), (3, "first"), (2, "another")])
def test_a_stale_write_changes_nothing(store, position, id):
    write(store, "s", ENTRIES[:2], id="first")

    with pytest.raises(StoreError, match="changed elsewhere"):
        write(store, "s", [UserMessage("late")], {"x": "1"}, position=position, id=id)

    assert store.read("s", 0) == ("first", ENTRIES[:2], {})


def test_a_commit_is_all_or_nothing(store):
    write(store, "s", [AssistantMessage(opaque=MappingProxyType({"a": 1}))])

    with pytest.raises(StoreError, match="must be JSON"):
        write(store, "s", [UserMessage("fine"), AssistantMessage(opaque={"a": object()})], position=1)

    assert store.read("s", 0).entries == [AssistantMessage(opaque={"a": 1})]


def test_threads_share_a_store(store):
    def work(name):
        for position in range(20):
            write(store, name, [UserMessage(f"{name}{position}")], position=position)
        return [message.text for message in store.session(name).messages]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, "abcdef")) == [[f"{name}{n}" for n in range(20)] for name in "abcdef"]


def test_keys_are_hidden_everywhere(store, monkeypatch):
    def entries(key):
        files = (File(f"KEY={key}".encode(), "text/plain", key),)
        calls = (ToolCall("a", "t", {"deep": [{key: f"Bearer {key}"}], "n": 1}, (key,), opaque={"o": key}),)
        return [
            UserMessage(key, files),
            AssistantMessage(key, calls, key, opaque={"o": [key]}),
            ToolResult("a", "t", True, key, files, full_text=f"all of {key}"),
            Compaction(summary=key),
        ]

    lease = store.lease("s")
    lease.write("id", 0, [UserMessage("before there was a key")], {}, durable=False)
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    lease.write("id", 1, entries(KEY), {"n": r'["sk-\"quoted\"\\and-long-0123456789"]'}, durable=False)
    lease.release()

    assert store.read("s", 1)[1:] == (entries("[hidden]"), {"n": '["[hidden]"]'})


def test_a_key_that_a_cut_runs_through_is_hidden(store, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    write(store, "s", [ToolResult("a", "t", True, f"a {KEY[:-2]} … {KEY[3:]} z", full_text=f"a {KEY} b {KEY} z")])

    assert store.session("s").messages[0].text == "a [hidden] … [hidden] z"


def test_keys_that_nobody_named_are_hidden_wherever_a_cut_falls(store):
    key = "ghp_" + "Zq8" * 12
    wholes = [f"{'.' * shift} {key} {'word ' * 80}{key} {'.' * shift}" for shift in range(10, 60)]
    results = [ToolResult("a", "t", True, cut(whole, "a", 200) + "\nA note.", full_text=whole) for whole in wholes]
    calls = (ToolCall("a", "t", {"api_key": "9fK2" * 6, "commit": "9fK2" * 6}),)
    write(store, "s", [AssistantMessage("", calls), *results])

    first, *stored = store.session("s").messages
    assert first.calls[0].arguments == {"api_key": "[hidden]", "commit": "9fK2" * 6}
    for result in stored:
        assert not any(part in result.text + result.full_text for part in ("Z", "q8", "ghp"))
        assert "read_result" in result.text and result.text.endswith(".\nA note.")


async def test_state_is_stored_and_a_key_in_it_lasts_in_memory(store, open_store, monkeypatch):
    def log_in(context: Context) -> None:
        """Log in."""
        context.state.update(user="ann", token=KEY, seen={1})

    monkeypatch.setenv("SHOP_API_KEY", KEY)
    agent, session = Agent(ScriptedModel([call("log_in"), "In.", "Still."]), tools=[log_in]), store.session("s")

    await agent.run("Log in.", session=session)
    await agent.run("And now?", session=session)

    assert open_store().session("s").state == {"user": "ann", "token": "[hidden]"}
    assert session.state["token"] == KEY


def test_deleting_a_session_removes_its_members_and_no_others(store):
    names = ["lead", "lead\x1f'a'", "lead\x1f'a'\x1f'b'", "lead 2", "lead2\x1f'a'"]
    for name in names:
        write(store, name, ENTRIES, NOTES)

    assert [one.name for one in store.sessions()] == ["lead 2", "lead"]
    assert store.delete("lead")
    assert [name for name in names if store.read(name, 0)] == names[3:]


def test_any_text_is_stored_as_it_is(store):
    odd = "\0 \udc80 '); -- %s %(a)s \\x00 {NULL} $$"
    name, notes = "'; %s \\ $$ 图", {odd * 300: json.dumps(odd, ensure_ascii=False), "NULL": "null"}
    write(store, name, [UserMessage(odd), AssistantMessage(odd, model=odd)], notes)

    assert store.read(name, 0)[1:] == ([UserMessage(odd), AssistantMessage(odd, model=odd)], notes)
    assert [one.name for one in store.sessions()] == [name]
