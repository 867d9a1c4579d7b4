import base64

import openai
import pytest

from ferrule import Agent
from ferrule.testing import ScriptedModel
from tests.server.gateway.support import ADD, HI, NAMED, PING, client_of, declared


async def test_instructions_history_images_and_settings_reach_the_model_for_that_request_only(serve):
    model = ScriptedModel(["A dot.", "Hello."])
    client = client_of(await serve(Agent(model, instructions="Be kind.")))
    image = {"type": "image_url", "image_url": {"url": "data:image/PNG;base64," + base64.b64encode(b"png").decode()}}
    messages = [
        {"role": "system", "content": "Be brief."},
        *HI,
        {"role": "assistant", "content": "Yes?"},
        {"role": "developer", "content": [{"type": "text", "text": "Be right."}]},
        {"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]},
    ]

    await client.chat.completions.create(
        model="ferrule", messages=messages, temperature=0, max_completion_tokens=9, stop="END", user="anyone"
    )
    await client.chat.completions.create(model="ferrule", messages=HI)

    first, second = model.requests
    assert (first.instructions, second.instructions) == ("Be kind.\n\nBe brief.\n\nBe right.", "Be kind.")
    assert [message.text for message in first.messages] == ["Hi.", "Yes?", "What is it?"]
    assert [(file.data, file.media_type) for file in first.messages[-1].files] == [(b"png", "image/png")]
    assert (first.settings.temperature, first.settings.max_tokens, first.settings.stop) == (0, 9, ("END",))
    assert second.settings.temperature is None


async def test_an_image_is_never_fetched_or_opened(serve, server, tmp_path):
    (picture := tmp_path / "a.png").write_bytes(b"png")
    model = ScriptedModel([])
    client = client_of(await serve(Agent(model)))

    for url in (f"{server.root}/a.png", picture.as_uri(), str(picture), "data:image/png;base64,?"):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        with pytest.raises(openai.BadRequestError) as raised:
            await client.chat.completions.create(model="ferrule", messages=[{"role": "user", "content": content}])
        assert raised.value.param == "messages[0].content[0].image_url"
    assert server.requests == model.requests == []


async def test_bad_requests_name_their_field(serve):
    served = await serve(Agent(ScriptedModel([])))
    asked = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}

    for fields, param in [
        ({"messages": []}, "messages"),
        ({"messages": ["Hi."]}, "messages[0]"),
        ({"messages": [{"role": "robot"}]}, "messages[0].role"),
        ({"messages": [*HI, asked, *HI]}, "messages"),
        ({"messages": [*HI, {"role": "tool", "tool_call_id": "a"}]}, "messages[1].tool_call_id"),
        ({"messages": [*HI, {"role": "assistant", "content": "So"}]}, "messages"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 2}, "n"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": [1]}, "tool_choice"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}}, "response_format"),
    ]:
        answer = await served.client.post("/v1/chat/completions", json={"model": "ferrule", "messages": HI} | fields)
        assert (answer.status_code, answer.json()["error"]["param"]) == (400, param)
    assert served.site.running == 0


async def test_a_fault_that_the_gateway_finds_is_named_as_the_caller_wrote_it(serve):
    served = await serve(Agent(ScriptedModel([])))
    stray = [{"role": "system", "content": "Be brief."}, *HI, {"role": "tool", "tool_call_id": "a"}]

    for fields, param in [
        ({"messages": stray}, "messages[2].tool_call_id"),
        ({"tools": [ADD, PING, ADD]}, "tools[2].function.name"),
        ({"tools": [ADD, declared("f", a={"type": "colour"})]}, "tools[1].function.parameters"),
        ({"tools": [PING], "tool_choice": NAMED}, "tool_choice"),
    ]:
        answer = await served.client.post("/v1/chat/completions", json={"model": "scripted", "messages": HI} | fields)
        error = answer.json()["error"]
        assert (answer.status_code, error["param"], error["message"].partition(": ")[0]) == (400, param, param)
