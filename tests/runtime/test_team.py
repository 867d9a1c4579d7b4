import asyncio

import pytest

from ferrule import Agent, Answer, ApprovalPending, ConfigError, Context, LimitError, Limits, ModelError, Usage, tool
from ferrule.models import Finish
from ferrule.runtime.team import Member
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of


def hands(name, instruction="Do it."):
    return call("call_agent", agent_name=name, instruction=instruction)


def costs(tokens):
    return Finish(usage=Usage(tokens, 0, 0, 1))


def member(name, *script, **options):
    return Agent(ScriptedModel(script), name=name, description=f"Is {name}.", **options)


async def test_members_work_at_once_and_their_events_are_labelled():
    both = asyncio.Barrier(2)

    async def meet():
        await asyncio.wait_for(both.wait(), 10)

    team = [member(name, [call("meet"), costs(10)], f"{name} is done", tools=[meet]) for name in ("ann", "bob")]
    model = ScriptedModel([[hands("ann", "A"), hands("Bob", "B"), costs(1)], "All done."])

    events = await events_of(Agent(model, team=team, instructions="Lead."))

    ann, bob = (event.id for event in events[:2])
    inner = [(event.agent, event.parent, event.ok) for event in events if event.type == "tool_result" and event.agent]
    assert sorted(inner) == [("ann", ann, True), ("bob", bob, True)]
    assert "".join(event.text for event in events if event.type == "text" and not event.agent) == "All done."
    assert [event.type for event in events].count("done") == 1
    assert [message.text for message in model.requests[1].messages[2:]] == ["ann is done", "bob is done"]
    assert events[-1].usage == events[-1].session.usage == Usage(21, 0, 0, 6)
    assert "Lead." in model.requests[0].instructions and "- bob: Is bob." in model.requests[0].instructions
    assert [message.text for message in team[1].model.requests[0].messages] == ["B"]


async def test_an_agent_is_a_tool_and_borrows_what_it_lacks(tmp_path):
    def where(context: Context):
        return [context.workspace.name, context.deps, context.agent]

    model = ScriptedModel([call("Note_Taker", instruction="Look."), call("where"), lambda r: r.messages[-1].text, "ok"])
    lead = Agent(model, tools=[Agent(name="Note Taker", tools=[where])], workspace=tmp_path)

    result = await lead.run("Go.", deps=7)

    assert result.tool_results[0].text == f'["{tmp_path.name}", 7, "Note Taker"]'


@pytest.mark.parametrize(
    ("lead", "own", "runs"),
    [
        ({"mode": "read_only"}, {"mode": "full"}, False),
        ({}, {"mode": "full"}, False),
        ({}, {"allow": ["wipe"], "approve": lambda _: True}, False),
        ({"mode": "full", "deny": ["wipe"]}, {}, False),
        ({"mode": "full"}, {"mode": "auto"}, False),
        ({"mode": "full", "before_call": lambda call, _: 1 / (call.name != "wipe")}, {}, False),
        ({"mode": "full"}, {}, True),
        ({"allow": ["wipe"]}, {}, True),
        ({"approve": lambda question: question.agent == "ann"}, {}, True),
    ],
)
async def test_a_member_is_never_looser_than_its_lead(lead, own, runs):
    ran = []
    wipe = tool(lambda: ran.append(1), name="wipe", needs_approval=True)
    ann = member("ann", call("wipe"), "ok", tools=[wipe], **own)

    result = await Agent(ScriptedModel([hands("ann"), "ok"]), team=[ann], **lead).run("Go.")

    assert bool(ran) == runs and result.tool_results[0].text == "ok"


async def test_a_members_question_is_seen_before_it_is_asked():
    seen = []
    ann = member("ann", call("add", a=1, b=2), "ok", tools=[add])
    lead = Agent(ScriptedModel([hands("ann"), "ok"]), team=[ann], ask=["add"], approve=lambda one: one in seen)

    async for event in lead.stream("Go."):
        await asyncio.sleep(0.002)
        seen.append(event)

    assert next(event.text for event in seen if event.type == "tool_result") == "3"


async def test_one_budget_spans_the_team():
    ann = member("ann", *([call("add", a=n, b=2), costs(60)] for n in range(9)), tools=[add])
    lead = Agent(ScriptedModel([[hands("ann"), costs(1)], "ok"]), team=[ann], limits=Limits(token_budget=100))

    with pytest.raises(LimitError, match="used 121 tokens"):
        await lead.run("Go.")

    assert len(lead.model.requests) == 1


async def test_delegation_in_a_circle_ends():
    model = ScriptedModel([lambda r: hands("me") if len(r.messages) == 1 else r.messages[-1].text] * 8)
    me = Agent(model, name="me", team=[Member("me", "", lambda: me)])

    async with me:
        result = await me.run("Go.")

    assert "nested too deeply" in result.text and len(model.requests) == 8


async def test_a_member_that_fails_or_is_unknown_is_a_result():
    lead = Agent(ScriptedModel([[hands("ann"), hands("eve")], "ok"]), team=[member("ann", ModelError("It is down."))])

    failed, unknown = (await lead.run("Go.")).tool_results

    assert not failed.ok and "It is down." in failed.text and "Use one of: ann." in unknown.text
    with pytest.raises(ConfigError, match="Give each Agent a name"):
        Agent(team=[Agent(), Agent()])


@pytest.mark.parametrize("stop", [ModelError("Stopped.", "refusal"), ["Half", Finish("filter")]])
async def test_a_members_safety_stop_ends_the_leads_run(stop):
    model = ScriptedModel([[hands("ann"), call("add", a=1, b=2)], "I did it myself."])
    lead = Agent(model, tools=[add], team=[member("ann", stop)], limits=Limits(max_parallel_calls=1))

    with pytest.raises(ModelError) as caught:
        await lead.run("Go.")

    assert (caught.value.kind, len(model.requests)) == ("refusal", 1)
    assert [one.ok for one in caught.value.session.messages if one.role == "tool"] == [False, False]


async def test_cancelling_reaches_a_members_tool_and_the_leads_time_limit_does_not():
    began, ended = asyncio.Event(), asyncio.Event()

    async def work():
        try:
            await asyncio.sleep(0.05)
            began.set()
            await asyncio.sleep(60)
        finally:
            ended.set()

    ann = member("ann", call("work"), tools=[work])
    running = asyncio.create_task(
        Agent(ScriptedModel([hands("ann")]), team=[ann], limits=Limits(tool_timeout=0.01)).run("Go.")
    )
    await asyncio.wait_for(began.wait(), 10)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)

    assert ended.is_set()


@pytest.mark.parametrize(("prompt", "result"), [(None, "Packed."), ("Never mind.", "call_agent was interrupted.")])
async def test_a_cancelled_member_of_a_stored_session_goes_on_unless_the_user_has_spoken(tmp_path, prompt, result):
    began = asyncio.Event()

    async def work():
        began.set()
        await asyncio.Future()

    ann = member("ann", [call("work"), costs(7)], "Packed.", tools=[work])
    lead = Agent(ScriptedModel([hands("ann"), "Over."]), team=[ann])
    with SqliteStore(tmp_path / "sessions.db") as store:
        running = asyncio.create_task(lead.run("Go.", session=store.session("trip")))
        await asyncio.wait_for(began.wait(), 10)
        running.cancel()
        await asyncio.wait([running])

        done = await lead.run(prompt, session=store.session("trip"))

    assert done.session.messages[2].text.startswith(result)
    assert done.session.usage.input_tokens == 7


async def test_a_team_waits_for_a_members_approval_and_repeats_nothing(tmp_path):
    ran = []
    tools = [tool(lambda name=name: ran.append(name), name=name, parameters={}) for name in ("pack", "send")]

    def lead(own, anns, bobs, answer):
        team = [member("ann", *anns, tools=tools), member("bob", *bobs)]
        return Agent(ScriptedModel(own), team=team, ask=["send"], approve=lambda _: answer)

    with SqliteStore(tmp_path / "s.db") as store:
        first = lead([[hands("ann"), hands("bob")]], [call("pack"), call("send")], ["bob is done"], Answer.LATER)
        with pytest.raises(ApprovalPending):
            await first.run("Go.", session=store.session("a"))
        session = store.session("a")
        [question] = session.questions
        session.answer(question.id, True)

        result = await lead(["ok"], ["shipped it"], [], False).resume(session)

        assert question.agent == "ann" and ran == ["pack", "send"]
        assert [one.text for one in result.tool_results] == ["shipped it", "bob is done"]
        assert session.usage.requests == 6  # the lead's two, Ann's three and Bob's one
        assert [one.name for one in store.sessions()] == ["a"] and store.delete("a")
    assert b"shipped it" not in (tmp_path / "s.db").read_bytes()
