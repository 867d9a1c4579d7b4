"""What ferrule does or waits for is an event, and is no part of the reply."""

from contextlib import aclosing

import pytest

from ferrule import Agent, ModelError, Session, Toolset
from ferrule.events import NoticeEvent
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of, refuses, says


def notices(events):
    return [(event.kind, event.text) for event in events if event.type == "notice"]


async def test_a_retry_is_told_before_its_wait_and_without_the_key(server, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    server.replies.append(refuses(429, "slow down, sk-very-secret", retry_after="200"))

    async with aclosing(Agent("openai:m").stream("Hi")) as events:
        first = await anext(events)

    assert first.kind == "retry"
    assert "slow down, [hidden]" in first.text
    assert first.text.endswith("Trying again in 200.0 s.")
    assert caplog.messages == [first.text]


async def test_a_notice_is_not_the_beginning_of_a_reply():
    down = ScriptedModel([[NoticeEvent("reading", "Reading", 0.5), ModelError("It is down.", "outage")]])

    events = await events_of(Agent([down, ScriptedModel(["Hi"])]))

    assert [event.type for event in events] == ["notice", "notice", "text", "done"]
    assert notices(events)[1] == ("fallback", "scripted failed, so scripted takes over. It is down.")


async def test_a_retry_that_ends_in_an_error_teaches_nothing_about_schemas(server, quick_retries):
    server.replies += [refuses(400, "bad"), refuses(503, "busy"), refuses(400, "bad")]
    agent = Agent("openai:m", output=int)

    with pytest.raises(ModelError, match="bad"):
        await agent.run("A number.")

    assert agent.model.profile.takes_schema


async def test_each_conversation_hears_once_of_a_toolset_that_is_down(caplog):
    class Broken(Toolset):
        async def list_tools(self):
            raise OSError("no route")

    agent, session = Agent(ScriptedModel([call("add", a=1, b=2), "3", "4", "5"]), tools=[Broken(), add]), Session()

    heard = [notices(await events_of(agent, session=one)) for one in (session, session, Session())]

    told = ("toolset", "Broken is unavailable: OSError: no route")
    assert heard == [[told], [], [told]]
    assert caplog.messages == [told[1]]


async def test_the_answer_holds_no_notice(server, quick_retries):
    server.replies += [refuses(503, "busy"), says("Hi")]

    result = await Agent("openai:m").run("Hi")

    assert [message.text for message in result.messages] == ["Hi", "Hi"]
