"""A running tool's question to the user."""

import asyncio

import pytest

from ferrule import Agent, Context, Limits
from ferrule.testing import ScriptedModel, call

SIZE = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}


async def order(context: Context) -> str:
    return str(await context.elicit("Which size?", SIZE))


def ordering(**options):
    return Agent(ScriptedModel([call("order"), "ok"]), tools=[order], **options)


@pytest.mark.parametrize(
    ("answer", "text"),
    [({"size": 3}, "{'size': 3}"), (None, "None"), ({"size": "big"}, '- size: got "big"'), ("3", "must give a dict")],
)
async def test_the_answer_is_checked(answer, text):
    assert text in (await ordering().run("Go.", elicit=lambda question: answer)).tool_results[0].text


async def test_with_nobody_to_ask_it_is_declined_and_logged(caplog):
    assert (await ordering().run("Go.")).tool_results[0].text == "None"
    assert "order has a question, but nobody can be asked: Which size?" in caplog.text


async def test_a_members_question_is_seen_before_it_is_asked_and_the_wait_is_not_timed():
    seen = []

    async def elicit(question):
        await asyncio.sleep(0.15)
        return {"size": seen.count(question)}

    member = ordering(name="shop", limits=Limits(tool_timeout=0.1))
    lead = Agent(ScriptedModel([call("shop", instruction="Order."), "ok"]), tools=[member], elicit=elicit)
    async for event in lead.stream("Go."):
        seen.append(event)

    assert [(one.agent, one.name) for one in seen if one.type == "elicitation"] == [("shop", "order")]
    assert next(one.text for one in seen if one.type == "tool_result") == "{'size': 1}"
