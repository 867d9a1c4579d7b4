import pytest

from ferrule import Agent, Answer, ApprovalPending, ConfigError, Context, ModelError, Session, ToolError, tool
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from ferrule.tools import Concern
from tests.helpers import assert_every_call_is_answered


class Bank:
    def __init__(self):
        self.paid, self.balance = [], 100

        def review(arguments, context):
            if arguments["amount"] < 0:
                raise ToolError("give a positive amount.")
            if arguments["amount"] > 1000:
                return Concern("it is very much", every_time=True)
            return "it is much" if arguments["amount"] > 10 else None

        @tool(review=review, preview=lambda arguments, _: f"{self.balance} - {arguments['amount']}")
        def pay(amount: int, context: Context):
            self.paid.append((amount, context.approved))

        self.pay = pay

    def agent(self, *script, answer=None, **options):
        self.asked = []

        def approve(question):
            self.asked.append((question.reason, question.preview))
            return answer

        return Agent(ScriptedModel(script), tools=[self.pay], approve=None if answer is None else approve, **options)


def pays(*amounts):
    return [*(call("pay", amount=amount) for amount in amounts), "done"]


async def test_a_tool_says_which_calls_need_a_yes_and_what_they_would_do():
    bank = Bank()

    result = await bank.agent(*pays(5, 50, -1), answer=True).run("Go.")

    assert bank.asked == [("it is much", "100 - 50")] and bank.paid == [(5, False), (50, True)]
    assert result.tool_results[2].text == "pay did not run: give a positive amount."


@pytest.mark.parametrize(
    ("options", "reasons"),
    [
        ({"answer": Answer.ALWAYS}, ["it is much", "it is very much", "it is very much"]),
        ({"answer": True, "allow": ["pay"]}, ["it is very much", "it is very much"]),
        ({"answer": True, "mode": "full"}, []),
    ],
)
async def test_what_saves_a_question(options, reasons):
    bank = Bank()

    await bank.agent(*pays(50, 60, 5000, 6000), **options).run("Go.")

    assert [reason for reason, _ in bank.asked] == reasons
    assert bank.paid == [(50, True), (60, True), (5000, True), (6000, True)]


async def test_always_lasts_for_its_session_and_no_other(tmp_path):
    bank = Bank()
    with SqliteStore(tmp_path / "s.db") as store:
        await bank.agent(*pays(50), answer=Answer.ALWAYS).run("Go.", session=store.session("a"))
        await bank.agent(*pays(60)).run("Go.", session=store.session("a"))
        await bank.agent(*pays(70)).run("Go.", session=store.session("b"))

    assert [amount for amount, _ in bank.paid] == [50, 60]


@pytest.fixture
async def waiting(tmp_path):
    bank, step = Bank(), [call("pay", amount=5), call("pay", amount=50), call("pay", amount=60)]
    with SqliteStore(tmp_path / "s.db") as store:
        with pytest.raises(ApprovalPending, match="pay, pay") as caught:
            await bank.agent(step, answer=Answer.LATER).run("Go.", session=store.session("a"))
        assert bank.paid == [] and store.session("a").questions == caught.value.questions
        yield bank, store


async def test_a_run_waits_for_its_answers_and_goes_on_elsewhere(waiting):
    bank, store = waiting
    async with store.session("a") as session:
        first, second = session.questions
        session.answer(first.id, True)
        session.answer(second.id, "Too dear.")

    result = await bank.agent("done").resume(store.session("a"))

    assert sorted(bank.paid) == [(5, False), (50, True)] and result.tool_results[2].text.endswith("Too dear.")
    assert store.session("a").questions == ()
    assert_every_call_is_answered(result.messages)


async def test_a_run_waits_again_for_an_answer_that_is_missing(waiting):
    bank, store = waiting
    session = store.session("a")
    session.answer(session.questions[0].id, True)

    with pytest.raises(ApprovalPending):
        await bank.agent(answer=Answer.LATER).resume(session)
    await bank.agent("done", answer=True).resume(store.session("a"))

    assert bank.asked == [("it is much", "100 - 60")] and len(bank.paid) == 3


async def test_a_yes_does_not_hold_for_a_call_that_would_now_do_something_else(waiting):
    bank, store = waiting
    session = store.session("a")
    for question in session.questions:
        session.answer(question.id, True)
    bank.balance = 55

    await bank.agent("done", answer=False).resume(session)

    assert bank.paid == [(5, False)] and len(bank.asked) == 2


def test_an_answer_needs_its_question():
    with pytest.raises(ConfigError, match="No question with the id 'x'"):
        Session().answer("x", True)


async def test_a_parameter_is_understood_by_its_other_name():
    @tool(parameter_aliases={"query": "command"})
    def run(command: str):
        return command

    agent = Agent(tools=[run])

    assert (await agent.call_tool("run", {"query": "ls"})).text == "ls"
    assert not (await agent.call_tool("run", {"query": "ls", "command": "pwd"})).ok


def doubted(*script):
    model = ScriptedModel(script)
    model.profile.doubt = "it is tiny"
    return model


@pytest.mark.parametrize(
    ("options", "asked"), [({}, ["cancel"]), ({"allow": ["cancel"]}, []), ({"mode": "full"}, [])], ids=str
)
async def test_a_doubted_model_asks_before_any_tool_that_is_not_read_only(options, asked):
    questions, tools = [], [tool(lambda: "open", name="look", read_only=True), tool(lambda: "gone", name="cancel")]
    agent = Agent(doubted(call("look"), call("cancel"), "ok"), tools=tools, approve=questions.append, **options)

    run = await agent.run("Do not cancel it.")

    assert [(one.name, one.reason) for one in questions] == [(name, "it is tiny") for name in asked]
    assert [result.ok for result in run.tool_results] == [True, not asked]


async def test_a_doubted_call_that_was_refused_stays_refused_when_another_model_resumes(tmp_path):
    cancelled = []
    tools = [tool(lambda: cancelled.append(1), name="cancel")]
    with SqliteStore(tmp_path / "s.db") as store, pytest.raises(ApprovalPending):
        agent = Agent(doubted(call("cancel")), tools=tools, approve=lambda _: Answer.LATER)
        await agent.run("Do not cancel it.", session=store.session("s"))

    with SqliteStore(tmp_path / "s.db") as store:
        session = store.session("s")
        session.answer(session.questions[0].id, False)
        run = await Agent(ScriptedModel(["ok"]), tools=tools).resume(session)

    assert not cancelled and "the user said no" in run.tool_results[0].text


async def test_a_doubted_spare_asks_even_when_the_first_model_is_back(monkeypatch):
    def down(request):
        raise ModelError("down", "outage")

    monkeypatch.setattr("ferrule.models.fallback.LONGEST_REST", 0)
    spare, cancelled = doubted(call("cancel"), "ok"), []
    spare.name = "spare"
    agent = Agent([ScriptedModel([down, down]), spare], tools=[tool(lambda: cancelled.append(1), name="cancel")])

    run = await agent.run("Do not cancel it.")

    assert not cancelled and "it is tiny" in run.tool_results[0].text
