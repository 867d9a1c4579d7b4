import asyncio

import pytest

from ferrule import (
    Agent,
    Answer,
    ApprovalPending,
    AssistantMessage,
    ConfigError,
    Context,
    LimitError,
    Session,
    ToolCall,
    UserMessage,
    tool,
)
from ferrule.events import TextEvent
from ferrule.models import Finish, RawCall
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import add


class Shop:
    """Its slow tools hang until `is_open`."""

    def __init__(self):
        self.ran, self.is_open = [], False

    async def slowly(self, name):
        self.ran.append(name)
        while not self.is_open:
            await asyncio.sleep(0.005)
        return name

    @tool(read_only=True)
    async def look(self):
        return await self.slowly("look")

    @tool
    async def pay(self):
        return await self.slowly("pay")

    @tool
    async def mail(self, context: Context):
        self.ran.append("mail")
        context.state["mailed"], context.state["socket"] = ["Ada"], object()
        return "mailed"

    @tool(exclusive=True)
    async def ship(self):
        self.ran.append("ship")
        return "shipped"

    @property
    def tools(self):
        return [self.look, self.pay, self.mail, self.ship]


@pytest.fixture
def store(tmp_path):
    with SqliteStore(tmp_path / "sessions.db") as store:
        yield store


async def crashed(store, shop, reply, results):
    """A copy of what the store holds in mid-step, which is all that a killed process leaves."""
    running = asyncio.create_task(
        Agent(ScriptedModel([reply]), tools=shop.tools).run("Go.", session=store.session("a"))
    )
    while len(store.session("a").messages) < 2 + results or "pay" not in shop.ran:
        await asyncio.sleep(0.005)
    stored, lease = store.read("a", 0), store.lease("copy")
    lease.write("copy-id", 0, stored.entries, stored.notes, durable=False)
    lease.release()
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    shop.ran, shop.is_open = [], True
    return store.session("copy")


@pytest.mark.parametrize("prompt", [None, "And now?"], ids=["resumed", "continued"])
async def test_only_calls_that_are_safe_run_again(store, prompt):
    shop, model = Shop(), ScriptedModel(["done"])
    session = await crashed(store, shop, [call("look"), call("pay"), call("mail"), call("ship")], results=1)
    agent = Agent(model, tools=shop.tools)

    result = await (agent.run(prompt, session=session) if prompt else agent.resume(session))

    assert shop.ran == (["look"] if prompt else ["look", "ship"]) and result.text == "done"
    look, pay, mail, ship = (message.text for message in model.requests[0].messages[2:6])
    assert (look, mail) == ("look", "mailed") and "outcome is unknown" in pay
    assert ship.startswith("ship did not run" if prompt else "shipped")
    assert session.state == {"mailed": ["Ada"]}
    assert store.session("copy").messages == result.messages


async def test_a_cut_off_call_does_not_run_on_resume(store):
    shop = Shop()
    session = await crashed(store, shop, [call("pay"), RawCall("mail", ""), Finish("length")], results=1)

    await Agent(ScriptedModel(["done"]), tools=shop.tools).resume(session)

    assert shop.ran == []


async def test_a_resumed_call_obeys_the_rules_of_the_new_run(store):
    shop = Shop()
    session = await crashed(store, shop, [call("pay"), call("ship")], results=0)

    result = await Agent(ScriptedModel(["done"]), tools=shop.tools, deny=["ship"]).resume(session)

    assert shop.ran == [] and "deny rule" in result.tool_results[1].text


async def test_calls_in_a_history_from_elsewhere_may_have_run():
    shop = Shop()
    session = Session([UserMessage("Go."), AssistantMessage(calls=(ToolCall("1", "ship", {}),))])

    result = await Agent(ScriptedModel(["done"]), tools=shop.tools).resume(session)

    assert shop.ran == [] and "outcome is unknown" in result.tool_results[0].text


async def test_a_finished_session_gives_its_answer_and_an_empty_one_an_error(store):
    await Agent(ScriptedModel(["42"])).run("Go.", session=store.session("a"))
    silent = Agent(ScriptedModel([]))

    assert (await silent.resume(store.session("a"))).text == "42"
    with pytest.raises(ConfigError, match="nothing to resume"):
        await silent.resume(store.session("b"))
    assert [one.name for one in store.sessions()] == ["a"]


async def test_a_session_that_was_opened_earlier_catches_up(store):
    first, second, model = store.session("a"), store.session("a"), ScriptedModel(["1", "2", "3"])

    for session in (first, second, first):
        await Agent(model).run("Next.", session=session)

    assert [message.text for message in model.requests[-1].messages[1::2]] == ["1", "2"]


async def test_a_stream_that_was_left_gives_a_stored_session_up(store):
    session, shop = store.session("a"), Shop()
    agent = Agent(ScriptedModel([call("pay"), "done"]), tools=shop.tools)
    left = agent.stream("Go.", session=session)
    await anext(left)

    result = await agent.run("Never mind.", session=session)
    await left.aclose()

    assert shop.ran == [] and store.session("a").messages == result.messages and len(result.messages) == 5
    async with store.session("a"):
        pass


async def test_a_call_is_not_begun_in_another_workspace(store, tmp_path):
    shop = Shop()
    session = await crashed(store, shop, [call("pay"), call("ship")], results=0)

    result = await Agent(ScriptedModel(["done"]), tools=shop.tools, workspace=tmp_path).resume(session)

    assert shop.ran == [] and "another folder" in result.tool_results[1].text


async def test_a_call_whose_key_was_not_stored_is_not_resumed(store, monkeypatch):
    @tool(exclusive=True)
    def sign(key: str):
        signed.append(key)

    monkeypatch.setenv("SHOP_KEY", "hunter2hunter2")
    shop, signed = Shop(), []
    monkeypatch.setattr(Shop, "tools", [shop.pay, sign])
    session = await crashed(store, shop, [call("pay"), call("sign", key="hunter2hunter2")], results=0)

    result = await Agent(ScriptedModel(["done"]), tools=shop.tools).resume(session)

    assert signed == [] and "held a key" in result.tool_results[1].text


async def test_a_member_does_not_go_on_under_a_new_prompt(store):
    @tool(needs_approval=True)
    def wipe():
        wiped.append(1)

    def lead(*script):
        member = Agent(ScriptedModel([call("wipe"), "wiped"]), name="m", tools=[wipe])
        return Agent(ScriptedModel(script), team=[member], approve=lambda _: answers.pop(0))

    wiped, answers = [], [Answer.LATER, True]
    with pytest.raises(ApprovalPending):
        await lead(call("call_agent", agent_name="m", instruction="Wipe.")).run("Go.", session=store.session("a"))

    result = await lead("ok").run("Never mind.", session=store.session("a"))

    assert wiped == [] and "outcome is unknown" in result.messages[2].text


async def test_a_stream_that_another_task_still_reads_keeps_its_session():
    session, agent = Session(), Agent(ScriptedModel(["one two", "three"]))
    stream = agent.stream("Go.", session=session)
    await anext(stream)

    with pytest.raises(ConfigError, match="in use"):
        await asyncio.create_task(agent.run("Me too.", session=session))

    assert [event async for event in stream][-1].text == "one two"


async def test_an_answer_that_was_cut_short_is_known_for_one_later(store):
    await Agent(ScriptedModel([[TextEvent("It is"), Finish("length")]])).run("Go.", session=store.session("a"))

    assert (await Agent(ScriptedModel([])).resume(store.session("a"))).finish_reason == "length"


async def test_a_commit_that_is_overtaken_brings_back_no_older_state(store, monkeypatch):
    session, jobs = store.session("a"), []

    async def put_off(job, **_):
        jobs.append(job)

    await session.log.hold("run")
    with monkeypatch.context() as patch:
        patch.setattr("ferrule.sessions.log.in_thread", put_off)
        for step in ("old", "new"):
            session.state["step"] = step
            session.log.record(UserMessage(step))
            await session.log.commit()
    for job in reversed(jobs):
        job()
    await session.log.let_go("run", commit=False)

    assert store.session("a").state == {"step": "new"}


async def test_an_approval_does_not_renew_the_limit_on_steps():
    model, session = ScriptedModel([call("add", a=number, b=1) for number in range(5)]), Session()
    agent = Agent(model, tools=[add], ask=["add"], approve=lambda question: Answer.LATER, max_steps=2)

    for work in (agent.run("Add.", session=session), agent.resume(session)):
        with pytest.raises(ApprovalPending):
            await work
        session.answer(session.questions[0].id, True)

    with pytest.raises(LimitError, match="after 2 steps"):
        await agent.resume(session)


def test_a_blocking_program_resumes_a_saved_approval():
    @tool(needs_approval=True)
    def pay(context: Context):
        return context.deps

    agent = Agent(ScriptedModel([call("pay"), "7"]), tools=[pay], output=int, approve=lambda question: Answer.LATER)
    with pytest.raises(ApprovalPending) as waiting:
        agent.run_sync("Pay.")
    session = Session.from_json(waiting.value.session.to_json())
    session.answer(session.questions[0].id, True)

    result = agent.resume_sync(session, deps="paid")

    assert (result.tool_results[0].text, result.output) == ("paid", 7)


def test_a_scripted_call_takes_a_name_and_not_the_function():
    with pytest.raises(ConfigError, match=r'call\("len"\)'):
        call(len)
