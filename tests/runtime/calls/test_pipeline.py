import pytest

from ferrule import Agent, ToolError, tool
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of


@pytest.mark.parametrize(
    ("options", "ran", "asked"),
    [
        ({}, "look write", "wipe"),
        ({"mode": "full"}, "look write wipe", ""),
        ({"mode": "Read-Only"}, "look", ""),
        ({"mode": "read_only", "allow": ["*"]}, "look", ""),
        ({"allow": ["wi*"]}, "look write wipe", ""),
        ({"mode": "full", "ask": ["write"], "allow": ["write"]}, "look wipe", "write"),
        ({"mode": "full", "allow": ["*"], "deny": "W*, other"}, "look", ""),
    ],
)
async def test_modes_and_rules(options, ran, asked):
    questions = []
    tools = [
        tool(lambda: "", name="look", read_only=True),
        tool(lambda: "", name="write"),
        tool(lambda: "", name="wipe", needs_approval=True),
    ]
    model = ScriptedModel([[call(one.name) for one in tools], "ok"])

    run = await Agent(model, tools=tools, approve=questions.append, **options).run("Go.")

    assert [result.name for result in run.tool_results if result.ok] == ran.split()
    assert [question.name for question in questions] == asked.split()
    assert {one.name for one in model.requests[0].tools} == {*ran.split(), *asked.split()}


async def yes(question):
    return question.arguments == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("approve", "text"),
    [
        (yes, "3"),
        (lambda question: False, "add did not run: the user said no. Do not try it another way."),
        (lambda question: "Use smaller numbers.", "add did not run: the user said no. Use smaller numbers."),
        (lambda question: 1 / 0, "add did not run: the approve hook failed with ZeroDivisionError: division by zero"),
        (
            None,
            "add did not run: it needs approval (an ask rule covers this tool), and nobody can be asked. "
            "It would run with the ask rule removed. Tell the user.",
        ),
    ],
)
async def test_answers_to_an_approval(approve, text, caplog):
    agent = Agent(ScriptedModel([call("add", a=1, b=2), "ok"]), tools=[add], ask=["add"], approve=approve)

    events = await events_of(agent)

    assert [event.type for event in events[:3]] == ["tool_call", "approval", "tool_result"]
    assert events[2].text == text
    assert ("nobody can be asked" in caplog.text) == (approve is None)


@pytest.mark.parametrize(
    ("approve", "expected"), [(None, "nobody can be asked"), (lambda _: False, "said no"), (lambda _: True, "42")]
)
async def test_a_direct_call_approves_nothing_that_a_member_does_in_it(approve, expected):
    model = ScriptedModel([call("add", a=40, b=2), lambda request: request.messages[-1].text])
    lead = Agent(model, tools=[], team=[Agent(name="clerk", tools=[add])], ask=["add"], approve=approve)

    assert expected in (await lead.call_tool("call_agent", {"agent_name": "clerk", "instruction": "Add."})).text


async def test_a_direct_call_counts_as_approved_but_obeys_the_mode():
    assert (await Agent(tools=[add], ask=["add"]).call_tool("add", '{"a": 1, "b": 2}')).text == "3"
    assert "read_only mode" in (await Agent(tools=[add], mode="read_only").call_tool("add", {"a": 1, "b": 2})).text


async def test_hooks_change_arguments_and_results_and_approval_sees_what_will_run():
    seen = []
    agent = Agent(
        ScriptedModel([call("add", a=1, b=2), "ok"]),
        tools=[add],
        ask=["add"],
        approve=lambda question: seen.append(question.arguments) or True,
        before_call=lambda call, context: call.arguments | {"b": context.deps},
        after_call=lambda call, result, context: f"{call.name} gave {result.text}",
    )

    run = await agent.run("Go.", deps=10)

    assert seen == [{"a": 1, "b": 10}]
    assert run.tool_results[0].text == "add gave 11"


def refuse(*_):
    raise ToolError("not today.")


@pytest.mark.parametrize(
    ("hook", "text"),
    [
        ({"before_call": refuse}, "add did not run: not today."),
        ({"before_call": lambda call, context: {"a": 1}}, "- b: missing."),
        ({"after_call": refuse}, "add ran, but its result was withheld: not today."),
        ({"after_call": lambda *_: 1 / 0}, "withheld: the after_call hook failed with ZeroDivisionError"),
    ],
)
async def test_a_hook_that_fails_fails_the_call(hook, text):
    result = await Agent(tools=[add], **hook).call_tool("add", {"a": 40, "b": 2})

    assert not result.ok
    assert text in result.text
    assert "42" not in result.text
