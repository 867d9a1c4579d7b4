"""A malformed request for a response gets a 400 that names the field."""

import copy
import json
import random

import pytest

from ferrule import Agent
from ferrule.testing import ScriptedModel
from tests.server.protocols.test_responses import COUNT, CUSTOM, HI, PICTURE, READ, SEARCH, function, namespace

CALL = {"type": "function_call", "call_id": "a", "name": "count", "namespace": "words", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image", "image_url": PICTURE}]}
FULL = {
    "model": "scripted",
    "instructions": "Be brief.",
    "input": [
        {"type": "additional_tools", "tools": [function("more")]},
        {"role": "user", "content": [{"type": "input_file", "filename": "a.txt", "file_data": "YQ=="}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "content": None},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "I will look."}]},
        CALL,
        RESULT,
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "a"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Ok."},
        {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {"query": "a"}},
        {"type": "tool_search_output", "call_id": "c", "tools": [namespace("found", READ)]},
        {"type": "local_shell_call", "call_id": "d"},
        {"role": "developer", "content": "Go on."},
    ],
    "tools": [READ, CUSTOM, SEARCH, namespace("words", COUNT), {"type": "web_search"}],
    "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "read"}]},
    "text": {"format": {"type": "text"}},
    "reasoning": {"effort": "low"},
    "metadata": {"a": "b"},
    "previous_response_id": None,
    "stream": False,
    "store": True,
    "temperature": 1,
    "max_output_tokens": 9,
    "top_k": 1,
    "prompt_cache_key": "a",
}
ODD = [None, True, -1, 1.5, 2**70, "", " ", "\ud800", "a" * 300, [], [None], [[]], {}, {"type": []}, {"id": 1}]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(body, chance):
    body = copy.deepcopy(body)
    for _ in range(chance.randint(1, 3)):
        (holder, key), (other, other_key) = chance.choices(list(places(body)), k=2)
        if chance.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice([chance.choice(ODD), other[other_key]]))
    return body


@pytest.fixture
async def post(serve):
    served = await serve(Agent(ScriptedModel(iter(lambda: "Hello.", None))))
    return lambda body: served.client.post("/v1/responses", content=json.dumps(body))


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": 1}, "input"),
        ({"input": [HI, "Hi."]}, "input[1]"),
        ({"input": [{"role": "robot", "content": "Hi."}]}, "input[0].role"),
        ({"input": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input[0].content[0].type"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input[0].content[0].image_url"),
        ({"input": [{"role": "system", "content": RESULT["output"]}]}, "input[0].content"),
        ({"input": [HI, {"type": "compaction", "encrypted_content": "a"}]}, "input[1].type"),
        ({"input": [HI, {"type": "item_reference"}]}, "input[1].id"),
        ({"input": [HI, CALL | {"name": None}, RESULT]}, "input[1].name"),
        ({"input": [{"role": "system", "content": "A."}, HI, RESULT]}, "input[2].call_id"),
        ({"input": [HI, CALL]}, "input"),
        ({"tools": [READ, READ]}, "tools[1].name"),
        ({"tools": [{"type": "function", "function": {"name": "a"}}]}, "tools[0].name"),
        ({"tools": [namespace("a", namespace("b"))]}, "tools[0].tools[0].type"),
        ({"tools": [namespace("a", READ, COUNT | {"parameters": {"$ref": "#/a"}})]}, "tools[0].tools[1].parameters"),
        ({"tools": [function(f"a{number}") for number in range(1025)]}, "tools"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
    ],
)
async def test_the_field_is_named(post, fields, param):
    reply = await post({"model": "scripted", "input": "Hi."} | fields)

    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


async def test_any_change_to_a_body_is_answered_or_refused_by_name(post):
    assert (await post(FULL)).status_code == 200
    chance = random.Random(0)

    for body in (mutated(FULL, chance) for _ in range(300)):
        reply = await post(body)

        assert reply.status_code == 200 or (reply.status_code in (400, 404) and reply.json()["error"]["param"]), body
