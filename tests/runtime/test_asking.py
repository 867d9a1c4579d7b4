import pytest

from ferrule import Agent, Context, File, LimitError, Limits, ModelError, ModelSettings, ToolError, Usage
from ferrule.models import Finish
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import save, says


async def twice(context: Context) -> str:
    """Ask two questions."""
    picture = File(b"png", "image/png")
    return await context.ask("one", instructions="Be brief.", files=[picture]) + await context.ask("two")


def counted(text, tokens):
    return [text, Finish(usage=Usage(input_tokens=tokens, requests=1))]


async def test_questions_stay_out_of_the_conversation_and_count_for_the_run():
    model = ScriptedModel([call("twice"), counted("<think>hm</think>a", 5), counted("b", 7), "done"])
    result = await Agent(model, tools=[twice], settings=ModelSettings(temperature=0, tool_choice="twice")).run("go")
    asked = model.requests[1]
    assert (asked.tools, asked.instructions, asked.settings.temperature) == ((), "Be brief.", 0)
    assert [(one.text, len(one.files)) for one in asked.messages] == [("one", 1)]
    assert [one.text for one in result.messages] == ["go", "", "ab", "done"]
    assert result.usage.input_tokens == result.tool_results[0].usage.input_tokens == 12


async def test_a_spent_budget_stops_the_next_question():
    model = ScriptedModel([call("twice"), counted("a", 500), "b"])
    with pytest.raises(LimitError):
        await Agent(model, tools=[twice], limits=Limits(token_budget=400)).run("go")
    assert len(model.requests) == 2


@pytest.mark.parametrize(("step", "told"), [(ModelError("It is down."), "is down"), (Finish("length"), "cut short")])
async def test_a_failure_is_the_calls_result(step, told):
    result = await Agent(ScriptedModel([step]), tools=[twice]).call_tool("twice")
    assert not result.ok
    assert told in result.text


async def test_another_model_is_found_by_name(server):
    async def other(context: Context) -> str:
        """Ask another model."""
        return await context.ask("hello", model="openai:seer")

    server.replies.append(says("seen"))
    assert (await Agent(tools=[other]).call_tool("other")).text == "seen"
    assert server.bodies[0]["model"] == "seer"


async def test_a_named_model_is_built_once_and_closed_with_the_agent():
    log = home() / "log"
    plugin = f"""
from ferrule.testing import ScriptedModel

class Seer(ScriptedModel):
    name = "seer"

    def __init__(self):
        super().__init__(["first", "second"])

    async def aclose(self):
        with open({str(log)!r}, "a") as file:
            file.write("closed")
"""
    save(home() / "models" / "seer.py", plugin)

    async def other(context: Context) -> str:
        """Ask another model."""
        return await context.ask("hello", model="seer")

    async with Agent(tools=[other]) as agent:
        assert [(await agent.call_tool("other")).text for _ in range(2)] == ["first", "second"]
    assert log.read_text() == "closed"


async def test_a_bare_context_cannot_ask():
    with pytest.raises(ToolError, match="through an Agent"):
        await Context().ask("hello")
