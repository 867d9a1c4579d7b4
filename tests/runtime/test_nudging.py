"""A reply that is empty or only announces an action costs one more request, and an answer costs none."""

import subprocess
import sys
from pathlib import Path

import pytest

from ferrule import Agent, AssistantMessage, Limits, ModelSettings, Session, Usage, UserMessage, tool
from ferrule.events import ReasoningEvent
from ferrule.models import Finish
from ferrule.testing import ScriptedModel, call

ANNOUNCED = "I'll tag that order now."


def tag_order(id: int) -> str:
    """Tag an order."""
    return "tagged"


def replies(name):
    """Model-written, one a line."""
    lines = (Path(__file__).parent / "nudges" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n") for line in lines]


async def is_asked_again(reply, prompt="Tag order 7."):
    model = ScriptedModel([reply, "Done."])
    await Agent(model, tools=[tag_order]).run(prompt)
    return len(model.requests) == 2


async def test_announcements_are_asked_again():
    assert [reply for reply in replies("announcements") if not await is_asked_again(reply)] == []


async def test_answers_cost_no_second_request():
    assert [reply for reply in replies("answers") if await is_asked_again(reply)] == []


@pytest.mark.parametrize("prompt", ["Translate 我现在给订单加标签。", f"Reply with: {ANNOUNCED}"])
async def test_words_that_the_user_asked_for_are_an_answer(prompt):
    assert not await is_asked_again(ANNOUNCED, prompt)


async def test_an_announcement_that_signs_off_is_an_answer_once_a_tool_has_run():
    said = f"{ANNOUNCED} Let me know if you need anything else."
    model = ScriptedModel([said, call("tag_order", id=7), said])

    result = await Agent(model, tools=[tag_order]).run("Tag order 7.")

    assert (result.text, len(result.tool_results), len(model.requests)) == (said, 1, 3)


@pytest.mark.parametrize("slip", [[], " \n", ReasoningEvent("It has to be tagged."), ANNOUNCED])
async def test_a_slip_does_not_end_the_turn(slip):
    model = ScriptedModel([slip, call("tag_order", id=7), "It is tagged."])

    result = await Agent(model, tools=[tag_order]).run("Tag order 7.")

    assert (result.text, [one.text for one in result.tool_results]) == ("It is tagged.", ["tagged"])
    first, second, _ = model.requests
    assert second.messages[0] is first.messages[0]
    assert second.messages[-1].automatic
    assert "You may call a tool" in second.messages[-1].text


async def test_what_was_streamed_is_taken_back():
    agent = Agent(ScriptedModel([["Let me", " check:"], "No."]), tools=[tag_order])

    events = [event async for event in agent.stream("Is order 7 tagged?")]

    assert [event.type for event in events] == ["text"] * 3 + ["notice", "retract", "text", "done"]
    assert (events[3].kind, events[-1].text) == ("nudge", "No.")


@pytest.mark.parametrize(
    ("script", "text"), [([[], []], ""), ([ANNOUNCED, "Let me check:"], "Let me check:"), ([ANNOUNCED, []], ANNOUNCED)]
)
async def test_a_second_slip_ends_the_run_with_the_last_words(script, text):
    model = ScriptedModel(script)
    agent = Agent(model, tools=[tag_order])

    result = await agent.run("Tag order 7.")

    assert result.text == (await agent.resume(result.session)).text == text
    assert len(model.requests) == 2


async def test_a_later_slip_gets_its_own_nudge():
    model = ScriptedModel([ANNOUNCED, call("tag_order", id=7), [], "It is tagged."])

    assert (await Agent(model, tools=[tag_order]).run("Tag order 7.")).text == "It is tagged."


@pytest.mark.parametrize(
    ("finish", "options"),
    [
        (Finish(), {"tools": []}),
        (Finish(), {"settings": ModelSettings(tool_choice="none")}),
        (Finish(), {"max_steps": 2}),
        (Finish(usage=Usage(90, 10)), {"limits": Limits(token_budget=100)}),
        (Finish("length"), {}),
        (Finish("filter"), {}),
    ],
)
async def test_no_nudge_where_no_call_could_follow(finish, options):
    agent = Agent(ScriptedModel([[ANNOUNCED, finish]]), **{"tools": [tag_order]} | options)

    assert (await agent.run("Tag order 7.")).text == ANNOUNCED


async def test_a_direct_answer_and_a_finished_session_are_left_alone():
    @tool(return_direct=True)
    def quote() -> str:
        """Give a quotation."""
        return ANNOUNCED

    agent = Agent(ScriptedModel([call("quote")]), tools=[quote])

    assert (await agent.run("Quote.")).text == ANNOUNCED
    assert (await agent.resume(Session([UserMessage("Tag it."), AssistantMessage(ANNOUNCED)]))).text == ANNOUNCED


async def test_tools_stay_callable_after_a_nudge_with_an_output_type():
    model = ScriptedModel([ANNOUNCED, call("tag_order", id=7), "true"])

    result = await Agent(model, tools=[tag_order], output=bool).run("Tag order 7.")

    assert (result.output, model.requests[1].settings.tool_choice) == (True, None)


async def test_a_team_member_is_nudged_under_its_own_name():
    clerk = Agent(ScriptedModel([ANNOUNCED, "It was tagged already."]), tools=[tag_order], name="clerk")
    lead = Agent(ScriptedModel([call("clerk", instruction="Tag order 7."), "Done."]), tools=[clerk])

    events = [event async for event in lead.stream("Tag order 7.")]

    assert [event.agent for event in events if event.type == "notice"] == ["clerk"]
    assert [event.text for event in events if event.type == "tool_result"] == ["It was tagged already."]


def test_an_ordinary_answer_loads_no_patterns():
    code = (
        "import sys, ferrule, ferrule.testing as testing\n"
        "ferrule.Agent(testing.ScriptedModel('It is 42.'), tools=['calculate']).run_sync('6 * 7?')\n"
        "assert 'ferrule.dialects.announcements' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_text_that_twice_only_looks_like_a_call_is_the_answer():
    shown = "Here is the function call:\n```python\ntag_order(id=7)\n```"
    model = ScriptedModel([shown, shown])

    run = await Agent(model, tools=[tag_order]).run("Tag order 7.")

    assert run.text == shown and [result.ok for result in run.tool_results] == [False]
