import pytest

from ferrule import Agent, ConfigError, ModelError, ModelSettings
from tests.helpers import add, ollama_says, refuses
from tests.models.test_endings import ENDS
from tests.models.test_failures import model


def agent_with(server, provider, name="m", **settings):
    server.fallback = lambda _: ENDS[provider]("ok", "STOP")
    return Agent(model(server, provider, name), tools=[add], settings=ModelSettings(**settings))


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ("anthropic", "`{}` is deprecated for this model."),
        ("openai-responses", "Unsupported parameter: '{}' is not supported with this model."),
        ("groq", "Unsupported value: '{}' does not support 0 with this model."),
    ],
)
async def test_refused_sampling_is_left_out_with_one_warning(server, caplog, provider, words):
    server.replies += [refuses(400, words.format(name)) for name in ("temperature", "top_p")]
    agent = agent_with(server, provider, temperature=0, top_p=0.5)

    assert [(await agent.run("Hi")).text for _ in range(2)] == ["ok", "ok"]
    assert [bool(body.keys() & {"temperature", "top_p"}) for body in server.bodies] == [True, True, False, False]
    assert sum("without temperature and without top_p" in line for line in caplog.messages) == 1


@pytest.mark.parametrize(
    ("words", "gone"),
    [
        ("`temperature` and `top_p` cannot both be specified for this model.", "top_p"),
        ("Penalty is not enabled for this model", "presence_penalty"),
        ('Invalid JSON payload received. Unknown name "seed": Cannot find field.', "seed"),
        ("Argument not supported on this model: stop", "stop"),
        ("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", "max_tokens"),
    ],
)
async def test_only_the_refused_setting_goes(server, words, gone):
    server.replies.append(refuses(400, words))
    settings = {"temperature": 1, "top_p": 0.5, "presence_penalty": 1, "seed": 7, "stop": ["k"], "max_tokens": 9}

    run = await agent_with(server, "groq", **settings).run("Hi")

    assert run.text == ("o" if gone == "stop" else "ok")
    assert settings.keys() - server.bodies[-1].keys() == {gone}


async def test_a_value_out_of_range_is_reported(server):
    server.replies.append(refuses(400, "temperature: range: 0..1"))

    with pytest.raises(ModelError, match="range"):
        await agent_with(server, "anthropic", temperature=7).run("Hi")


async def test_claude_thinks_as_little_as_it_can(server):
    server.replies += [
        refuses(400, f'"thinking.type.{kind}" is not supported') for kind in ("disabled", "between_tools")
    ]

    await agent_with(server, "anthropic", reasoning_effort="none").run("Hi")

    assert [body["thinking"]["type"] for body in server.bodies] == ["disabled", "between_tools", "adaptive"]
    assert server.bodies[-1]["output_config"] == {"effort": "low"}


async def test_gemini_thinks_as_little_as_it_can(server):
    server.replies.append(refuses(400, "Thinking level MINIMAL is not supported for this model."))

    await agent_with(server, "gemini", "gemini-3.8-flash", reasoning_effort="none").run("Hi")

    assert [body["generationConfig"]["thinkingConfig"]["thinkingLevel"] for body in server.bodies] == ["MINIMAL", "LOW"]


async def test_a_claude_that_cannot_be_forced_says_so(server):
    server.replies.append(refuses(400, 'tool_choice: type "tool" and "any" are not supported for this model.'))

    with pytest.raises(ConfigError, match="cannot force a tool call"):
        await agent_with(server, "anthropic", tool_choice="add").run("Hi")


async def test_settings_are_sent_in_the_servers_own_words(server):
    server.replies += [ENDS["groq"]("ok", "stop"), ollama_says("ok")]

    await agent_with(server, "mistral", seed=7).run("Hi")
    await agent_with(server, "ollama", reasoning_effort="minimal").run("Hi")

    mistral, ollama = server.bodies
    assert (mistral["random_seed"], "seed" in mistral, ollama["think"]) == (7, False, "low")
