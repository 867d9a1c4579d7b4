"""Tools that call tools."""

import asyncio

import pytest

from ferrule import Agent, Answer, ApprovalPending, Context, Limits, Session, ToolError, tool
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of


def relay(**options):
    async def outer(context: Context, name: str, arguments: dict | None = None) -> str:
        """Call another tool."""
        result = await context.call_tool(name, arguments)
        return f"{result.ok}: {result.text}"

    return tool(outer, **options)


async def outcome(name, arguments=None, tools=(add,), outer=None, **options):
    model = ScriptedModel([call("outer", name=name, arguments=arguments), "ok"])
    return (await Agent(model, tools=[outer or relay(), *tools], **options).run("Go.")).tool_results[0].text


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=True)
    def pay(amount: int = 1) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid."

    return pay


async def test_the_call_is_repaired_and_shown_but_kept_from_the_model():
    model = ScriptedModel([call("outer", name="add", arguments={"a": "2", "b": 3}), "ok"])

    events = await events_of(Agent(model, tools=[relay(), add]))

    outer, inner, result, last = [one for one in events if one.type in ("tool_call", "tool_result")]
    assert (inner.name, inner.arguments, inner.agent, inner.parent) == ("add", {"a": 2, "b": 3}, "outer", outer.id)
    assert (result.id, result.text, last.text) == (inner.id, "5", "True: 5")
    assert [one.role for one in model.requests[1].messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("plus", {}, 'no tool named "plus"'),
        ("add", {}, "a: missing"),
        ("pay", {}, "nobody can be asked"),
        ("pay", {"approve": lambda question: "Too much."}, "the user said no. Too much."),
        ("pay", {"deny": ["pay"], "mode": "full"}, "a deny rule forbids it"),
        ("pay", {"mode": "read_only", "allow": ["pay"]}, "only read-only tools"),
        ("secret", {}, 'no tool named "secret"'),
    ],
)
async def test_the_runs_rules_hold(name, options, said, pay, paid):
    secret = tool(lambda: 1, name="secret", available=lambda context: False)

    text = await outcome(name, tools=[add, pay, secret], outer=relay(read_only=True), **options)

    assert text.startswith("False: ") and said in text and not paid


async def test_approving_the_outer_call_does_not_approve_the_inner(pay, paid):
    result = await Agent(tools=[relay(), pay]).call_tool("outer", {"name": "pay"})

    assert "nobody can be asked" in result.text and not paid


async def test_hooks_see_it_and_the_tool_gets_the_whole_text():
    def hide(call, result, context):
        return result.text.replace("a", "b") if call.name == "long" else str(result.text.count("b"))

    long = tool(lambda: "a" * 5000, name="long")

    assert await outcome("long", tools=[long], after_call=hide, limits=Limits(max_result_chars=1000)) == "5000"


async def test_the_users_time_to_answer_does_not_count(pay):
    async def approve(question):
        await asyncio.sleep(0.6)
        return True

    assert await outcome("pay", tools=[pay], outer=relay(timeout=0.5), approve=approve) == "True: Paid."


async def test_a_tool_that_cannot_start_twice_does_not_wait_for_a_later_answer(pay, paid):
    assert "outer cannot be started a second time" in await outcome(
        "pay", tools=[pay], approve=lambda question: Answer.LATER
    )


async def test_members_that_wait_side_by_side_repeat_nothing(pay, paid):
    @tool(read_only=True)
    async def both(context: Context) -> list:
        """Ask both."""
        try:
            results = await asyncio.gather(*(context.call_tool(name, {"instruction": "Go."}) for name in "ab"))
        except Exception:
            return ["swallowed"]
        return [one.text for one in results]

    noted = []
    note = tool(lambda: noted.append(1), name="note")
    members = [Agent(ScriptedModel([call("note"), call("pay"), name]), name=name, tools=[note, pay]) for name in "ab"]
    agent = Agent(ScriptedModel([call("both"), "ok"]), tools=[both, *members], approve=lambda question: Answer.LATER)
    with pytest.raises(ApprovalPending) as pending:
        await agent.run("Go.")
    session = Session.from_json(pending.value.session.to_json())
    for question in session.questions:
        session.answer(question.id, True)

    await agent.resume(session)

    assert (session.messages[2].text, noted, paid) == ('["a", "b"]', [1, 1], [1, 1])


async def test_exclusive_calls_run_alone_and_others_up_to_the_limit():
    running, seen = [], []

    async def work(label: str) -> None:
        running.append(label)
        await asyncio.sleep(0.01)
        seen.append("".join(running))
        running.remove(label)

    async def many(context: Context) -> None:
        await asyncio.gather(*(context.call_tool("alone" if one == "X" else "work", {"label": one}) for one in "abcXd"))

    tools = [many, work, tool(work, name="alone", exclusive=True)]
    await Agent(tools=tools, limits=Limits(max_parallel_calls=2)).call_tool("many")

    assert seen[0] == "ab" and seen[-2:] == ["X", "d"] and max(map(len, seen)) == 2


async def test_a_call_ends_with_the_tool_that_made_it():
    began, ended, kept = asyncio.Event(), asyncio.Event(), []

    async def hang() -> None:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    async def forgetful(context: Context) -> None:
        kept.extend([context, asyncio.create_task(context.call_tool("hang"))])
        await began.wait()

    await Agent(tools=[forgetful, hang]).call_tool("forgetful")

    await asyncio.wait_for(ended.wait(), 10)
    with pytest.raises(ToolError, match="Only a call that is running"):
        await kept[0].call_tool("hang")


async def test_a_blocking_tool_can_call_and_endless_nesting_ends():
    def again(context: Context) -> str:
        return asyncio.run(context.call_tool("again")).text

    assert "nested 8 deep" in (await Agent(tools=[again]).call_tool("again")).text
