import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import Agent, Answer, ApprovalPending, AssistantMessage, File, Session, StoreError, UserMessage, tool
from ferrule.messages import charged, charges_of
from ferrule.prices import Charge
from ferrule.sessions.entries import Compaction
from ferrule.testing import ScriptedModel, call
from tests.sessions.samples import ENTRIES
from tests.sessions.test_codec import entry, exactly, mapping

CHARGE = Charge("openai", "gpt-4o", 1000, 100, 0, 0, 1, 1_750_000_000)
ODD = {"z\0": ["\ud800 \0 中", float("nan"), 1e300, -0.0, 10**30], "a": {"zz": 1, "b": 2}}


def session_of(entries, state):
    session = Session()
    for one in entries:
        session.log.record(one)
    session.state = state
    return session


def seen(session):
    log = session.log
    shortening = log.compaction, log.compacted_at, log.has_cut_result
    whole = exactly((log.id, session.messages, session.state, session.usage, shortening, len(log.started)))
    return str(whole).replace(r"\\ud83d\\ude00", r"\\U0001f600")  # JSON joins two halves that stand side by side


def shop(paid, lead_says=(), clerk_says=()):
    @tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    def reserve() -> str:
        paid.append("reserved")
        return "Reserved."

    clerk = Agent(ScriptedModel(list(clerk_says)), tools=[reserve, pay], name="clerk")
    return Agent(ScriptedModel(list(lead_says)), team=[clerk], approve=lambda _: Answer.LATER)


async def wait_in(session, paid):
    handed = call("call_agent", agent_name="clerk", instruction="Pay 7.")
    with pytest.raises(ApprovalPending):
        await shop(paid, [handed], [call("reserve"), call("pay", amount=7)]).run("Settle up.", session=session)
    return session


async def finish(text, paid):
    session = Session.from_json(text)
    [question] = session.questions
    session.answer(question.id, True)
    answered = Session.from_json(session.to_json().encode())
    return await shop(paid, ["Settled."], ["Paid 7."]).resume(answered)


@settings(max_examples=40, derandomize=True)
@given(st.lists(entry, max_size=4), mapping)
def test_any_session_comes_back(entries, state):
    session = session_of(entries, state)

    assert seen(Session.from_json(session.to_json())) == seen(session)


def test_the_cost_of_every_request_and_summary_comes_back():
    usage = charged((1000, 100, 0, 1, 0), [CHARGE])
    session = session_of([AssistantMessage(usage=usage), *[Compaction(1, "So far.", usage=usage)] * 2], {})

    back = Session.from_json(session.to_json())

    assert (charges_of(back.usage), back.usage.cost) == ([CHARGE] * 3, pytest.approx(3 * usage.cost))


async def test_a_member_that_waits_goes_on_and_repeats_nothing():
    paid = []
    session = await wait_in(Session(), paid)

    run = await finish(session.to_json(), paid)

    assert (run.text, paid, run.session.id) == ("Settled.", ["reserved", 7], session.id)


async def test_a_stored_session_takes_its_members_along_and_stays_as_it_was(open_store):
    paid = []
    await wait_in(open_store().session("bill"), paid)

    run = await finish(open_store().session("bill").to_json(), paid)

    assert (run.text, paid, len(open_store().session("bill").questions)) == ("Settled.", ["reserved", 7], 1)


async def test_format_1_goes_on():
    text, paid = (Path(__file__).parents[1] / "released/session-1.json").read_text(), []
    session = Session.from_json(text)
    assert (session.log.entries[: len(ENTRIES)], session.state) == (ENTRIES, {"basket": ["tea"]})

    assert ((await finish(text, paid)).text, paid) == ("Settled.", [7])


@pytest.mark.real_program
def test_text_and_jsonb_columns_give_it_back(postgres_url):
    import psycopg

    session = session_of(ENTRIES, ODD)
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE chats (plain text, parsed jsonb)")
        connection.execute("INSERT INTO chats VALUES (%s, %s)", [session.to_json()] * 2)
        [row] = connection.execute("SELECT plain, parsed, parsed::text FROM chats")

    assert [seen(Session.from_json(one)) for one in row] == [seen(session)] * 3


def test_keys_stay_out(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "q7Zp2LmX9vRt4KwB")
    asked = replace(ENTRIES[1], opaque={"echo": key})
    session = session_of([UserMessage(key, (File(key.encode()),)), asked], {key: [key]})
    session.log.children["a"] = session_of([UserMessage(key)], {}).log
    session.log.run_state.command = {"flag": key}

    text = session.to_json()

    assert key not in text
    assert Session.from_json(text).messages[0] == UserMessage("[hidden]", (File(b"[hidden]"),))


@pytest.mark.parametrize("value", [{1}, [(1, 2)], {1: "a"}, object(), (loop := []).append(loop) or loop])
def test_state_that_is_not_json_is_named(value):
    with pytest.raises(StoreError, match="state under 'basket' is not JSON"):
        session_of([], {"fine": 1, "basket": value}).to_json()


TEXT = session_of(ENTRIES[:2], ODD).to_json()


@settings(max_examples=150, derandomize=True)
@given(st.integers(0, len(TEXT)), st.sampled_from([0, 1, 7, 10**6]), st.sampled_from(["", "1", '"', "]", "\ud800"]))
def test_a_changed_text_is_refused_or_means_the_same(at, length, new):
    try:
        session = Session.from_json(TEXT[:at] + new + TEXT[at + length :])
    except StoreError as error:
        session = str(error)

    assert (
        session.endswith(("unchanged.", "Upgrade ferrule.")) if isinstance(session, str) else session.to_json() == TEXT
    )


def test_other_values_are_refused_and_a_newer_format_is_named():
    whole, wrong = json.loads(TEXT), [None, True, 0, 1.5, "", "1", [], {}]
    for bad in (*wrong, b"\xff", "[" * 10**5, *(whole | {name: value} for name in whole for value in wrong)):
        with pytest.raises(StoreError, match="cannot be read as a session"):
            Session.from_json(bad)
    with pytest.raises(StoreError, match="Upgrade ferrule"):
        Session.from_json(whole | {"version": 2})

    assert Session.from_json("\ufeff" + TEXT).to_json() == Session.from_json(TEXT.encode("utf-16")).to_json() == TEXT
