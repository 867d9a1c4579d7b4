import pytest

from ferrule import Agent, Session, load_model
from ferrule.agents.agent import result_of
from ferrule.agents.choice import Choice
from ferrule.agents.hosting import Host, Listed, NotOffered
from ferrule.agents.spec import RunSpec
from ferrule.catalog.settings import load_settings
from ferrule.runtime.run import Run
from tests.helpers import add, calls, says


def shout(text: str) -> str:
    """Say it loudly."""
    return text.upper()


@pytest.fixture
def host(server, monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST")
    default = Agent(load_model("openai:m"), tools=[add, shout])
    return Host(load_settings(), default, {"adder": Listed("Adds.", lambda: Agent(default.model, tools=[add]))})


async def test_a_choice_narrows_the_tools_and_leaves_the_agent_as_it_was(host, server):
    server.replies += [calls("shout", text="a"), says("done")]

    config = await host.config(Choice(model="openai:other", tools=("add",)))
    result = await result_of(Run(config, Session()).stream("Go."))

    assert not result.tool_results[0].ok
    assert (server.bodies[0]["model"], [one["function"]["name"] for one in server.bodies[0]["tools"]]) == (
        "other",
        ["add"],
    )
    assert (host.default.model.name, len(await host.default.list_tools())) == ("openai:m", 2)


async def test_an_agent_is_built_once(host):
    assert (await host.config(Choice("adder"))).toolbox is (await host.config(Choice("adder"))).toolbox


@pytest.mark.parametrize(
    "choice",
    [
        Choice("./agent.md"),
        Choice("adder", tools=("shout",)),
        Choice(tools=("shell",)),
        Choice(tools=("tools/extra.py",)),
        *(Choice(model=name) for name in ("local:", "local:a/b", "m.gguf", "openai", "openai:m,local:", "vllm:m")),
        *(Choice(model=name) for name in ("ollama:m", "anthropic:m", "openai:m\nlocal:")),
    ],
    ids=repr,
)
async def test_nothing_else_can_be_chosen(host, choice):
    with pytest.raises(NotOffered):
        await host.config(choice)


async def test_a_provider_is_offered_once_its_key_is_set(host, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "a-key-for-groq")

    assert (await host.model("groq:m")).name == "groq:m"


async def test_the_command_for_a_choice_keeps_the_rules_and_sends_no_other_provider_to_the_url(host):
    flags = {"model": "openai:m", "base_url": "http://127.0.0.1:1/v1", "tools": ["shell"], "deny": ["shout"]}
    host = Host(host.settings, host.default, {"adder": host.listed["adder"]}, RunSpec.from_flags(flags))

    async def kept_flags(choice):
        (await host.spec_for(choice)).keep_in(session := Session())
        return session.log.run_state.command["flags"]

    assert await kept_flags(Choice(model="openai:b")) == flags | {"model": "openai:b"}
    assert await kept_flags(Choice("adder", "groq:m", ())) == {
        "agent": "adder",
        "model": "groq:m",
        "deny": ["shout"],
        "only_tools": [],
    }
