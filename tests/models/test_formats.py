"""An output's schema on the wire, and answers that only look like calls."""

import json
from dataclasses import dataclass

import jsonschema_rs
import pytest

from ferrule import Agent, ModelError, ModelSettings, load_model
from ferrule.support.redaction import redact
from ferrule.testing import ScriptedModel
from tests.helpers import add, ollama_says, refuses, says


@dataclass
class Person:
    name: str
    age: int | None


@dataclass
class Guest:
    name: str = "nobody"


@pytest.mark.parametrize(
    ("kind", "answer", "strict"),
    [
        (Person, '{"name": "Ada", "age": 3}', True),
        (list[Person], "[]", True),
        (Guest, "{}", False),
        (dict[str, int], "{}", False),
        (list, "[]", False),
        (set[int], "[]", False),
        ({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}, '{"a": ""}', False),
    ],
)
async def test_strict_is_asked_for_only_where_the_schema_qualifies(server, kind, answer, strict):
    server.replies = [says(answer)]

    await Agent("openai:m", output=kind).run("Go.")

    sent = server.bodies[0]["response_format"]["json_schema"]
    assert sent["strict"] is strict and sent["schema"]["type"] == "object"


@pytest.mark.parametrize("reply", [('{"val', 'ue": [[], [[]]]}\n'), ("[[], [[]]]",)], ids=["obeyed", "ignored"])
async def test_a_root_that_is_no_object_travels_inside_one(server, reply):
    server.replies = [says(*reply)]

    run = await Agent("openai:m", output={"type": "array", "items": {"$ref": "#"}}).run("Go.")

    sent = jsonschema_rs.validator_for(server.bodies[0]["response_format"]["json_schema"]["schema"])
    assert sent.is_valid({"value": [[], [[]]]}) and not sent.is_valid({"value": [1]})
    assert run.output == [[], [[]]] and run.messages[-1].text == "[[], [[]]]"


async def test_the_wrapper_is_not_taken_for_a_value_that_may_be_an_object(server):
    server.replies = [says('{"value": {"value": 1}}')]

    assert (await Agent("openai:m", output=dict | list).run("Go.")).output == {"value": 1}


@pytest.mark.parametrize(
    ("name", "key", "refusal"),
    [
        ("openai:m", "response_format", refuses(400, "This response_format type is unavailable now")),
        ("openai:m", "response_format", refuses(422, "Extra inputs are not permitted")),
        ("openai:m", "response_format", refuses(400, "JSON mode with tools is not supported")),
        ("ollama:m", "format", refuses(500, "invalid JSON schema in format")),
    ],
)
async def test_a_refused_schema_is_left_out_from_then_on(server, name, key, refusal):
    server.replies = [refusal]
    server.fallback = lambda path: ollama_says("7") if path == "/api/chat" else says("7")
    agent = Agent(name, tools=[add], output=int, settings=ModelSettings(tool_choice="none"))

    assert [(await agent.run("Go.")).output for _ in range(2)] == [7, 7]
    assert [key in body for body in server.bodies] == [True, False, False]
    assert agent.model.profile.takes_tools


async def test_another_refusal_is_not_blamed_on_the_schema(server):
    server.replies = [refuses(400, "temperature is too high")] * 2
    model = load_model("openai:m")

    with pytest.raises(ModelError, match="temperature"):
        await Agent(model, output=int).run("Go.")

    assert model.profile.takes_schema


async def test_ollama_gets_the_schema_as_it_is_and_the_context_size_that_it_is_known_by(server):
    server.replies = [ollama_says("[1]")]
    model = load_model("ollama:m")

    await Agent(model, output=list[int]).run("Go.")

    assert server.bodies[0]["format"] == {"type": "array", "items": {"type": "integer"}}
    assert server.bodies[0]["options"]["num_ctx"] == model.profile.context_size


DATA = [
    {"name": "Ada", "age": 3},
    {"name": "Ada"},
    {"name": "fit", "parameters": {"a": 1}},
    {"action": "buy", "input": "milk"},
    {"action": "add", "item": "milk"},
    [{"name": "Ada"}, {"name": "Bo", "arguments": []}],
    {"note": 'Write <think>x</think> or <tool_call>{"name": "add"}</tool_call>', "thought": "Final Answer: no"},
]
CALL_LIKE = [
    {"name": "add", "parameters": {"a": 1, "b": 2}},
    {"action": "Final Answer", "action_input": "x"},
    "<think>It is</think> a text",
]


@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```", "Here it is:\n{}"])
@pytest.mark.parametrize("value", DATA, ids=str)
async def test_data_is_not_taken_for_a_call(value, frame):
    model = ScriptedModel([frame.format(json.dumps(value, indent=1))])

    assert (await Agent(model, tools=[add], output=dict | list).run("Go.")).output == value


@pytest.mark.parametrize("value", DATA + CALL_LIKE, ids=str)
async def test_json_that_a_schema_asked_for_is_never_markup(value):
    model = ScriptedModel(["", json.dumps(value)])

    assert (await Agent(model, tools=[add], output={}).run("Go.")).output == value


async def test_a_template_keeps_the_task_as_its_input_when_the_model_is_asked_again():
    model = ScriptedModel(["Seven.", "7"])
    settings = ModelSettings(prompt_template="{tools}\nQuestion: {input}\n{agent_scratchpad}")

    await Agent(model, tools=[add], output=int, settings=settings).run("How many?")

    (prompt,) = model.requests[1].messages
    assert "Question: How many?" in prompt.text and "cannot be used" in prompt.text


async def test_a_key_given_in_code_is_hidden_everywhere_once_used(server):
    server.replies = [says("ok")]

    await Agent(load_model("openai:m", api_key="sk-given-in-code")).run("Go.")

    assert redact("It is sk-given-in-code.") == "It is [hidden]."
