"""A list of models, of which the first that is not down answers."""

import pytest

from ferrule import Agent, ModelError, ModelSettings, load_agent
from ferrule.models import fallback
from ferrule.support.home import home
from tests.helpers import Reply, add, calls, delta, ferrule, refuses, save, says


def asked(server):
    return [body["model"] for body in server.bodies]


async def test_a_model_that_is_down_is_asked_once_and_each_message_names_who_answered(server, caplog):
    server.replies += [Reply([delta(content="Hal")], drop=True), calls("add", a=2, b=3), says("5")]

    events = [event async for event in Agent(["openai:a", "openai:b"], tools=[add]).stream("2 + 3?")]

    assert asked(server) == ["a", "b", "b"]
    assert [event.type for event in events][:4] == ["text", "retract", "notice", "tool_call"]
    answers = [(one.model, one.text) for one in events[-1].session.messages if one.role == "assistant"]
    assert answers == [("openai:b", ""), ("openai:b", "5")]
    assert caplog.text.count("openai:a failed, so openai:b takes over") == 1


async def test_the_first_model_is_asked_again_after_its_rest(server, monkeypatch):
    monkeypatch.setattr(fallback, "LONGEST_REST", 0)
    server.replies += [refuses(429, "slow down", retry_after="100"), calls("add", a=2, b=3), says("5")]

    await Agent("openai:a, openai:b", tools=[add]).run("2 + 3?")

    assert asked(server) == ["a", "b", "a"]


@pytest.mark.parametrize("status", [400, 401, 404])
async def test_a_mistake_is_not_hidden_by_the_next_model(server, status):
    server.replies.append(refuses(status, "wrong"))

    with pytest.raises(ModelError, match="wrong"):
        await Agent("openai:a,openai:b").run("Hi")
    assert asked(server) == ["a"]


async def test_when_all_are_down_the_last_error_is_raised_and_all_are_tried_next_time(server):
    server.replies += [refuses(402, "first"), refuses(402, "second"), says("back")]
    agent = Agent("openai:a,openai:b")

    with pytest.raises(ModelError, match="second"):
        await agent.run("Hi")
    assert (await agent.run("Hi")).messages[-1].model == "openai:a"


async def test_each_model_has_its_own_profile(server):
    server.replies += [refuses(400, "a does not support tools"), refuses(503, "down"), says("ok")]

    await Agent("openai:a,openai:b", tools=[add]).run("Hi")

    assert [(body["model"], "tools" in body) for body in server.bodies] == [("a", True), ("a", False), ("b", True)]


async def test_tools_are_listed_in_the_prompt_once(server):
    server.replies += [says("ok"), says("ok")]

    for model in ("openai:a", "openai:a,openai:b"):
        await Agent(model, tools=[add], settings=ModelSettings(dialect="hermes")).run("Hi")

    assert server.bodies[0] == server.bodies[1]


def test_the_command_line_and_an_agent_file_take_a_list(server):
    server.replies += [refuses(503, "down"), says("ok")]
    save(home() / "agents/two.md", "---\nmodel: [openai:a, ollama:b]\n---\nHelp.")

    done = ferrule("run", "-m", "a,b", "--base-url", server.url, "Hi")

    assert (done.stdout, "openai:b takes over" in done.stderr) == ("ok\n", True)
    assert load_agent("two").model.name == "openai:a,ollama:b"
