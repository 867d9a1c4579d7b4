"""What a model is sent of the caller's earlier messages."""

import itertools
import json
import re

from tests.helpers import Reply, calls, delta, event, says
from tests.server.gateway.support import HI, natively


def sent_back(answer, **changed):
    """Only the fields that every client keeps."""
    [call] = answer.choices[0].message.tool_calls
    function = {"name": call.function.name, "arguments": call.function.arguments} | changed
    asked = {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
    return [*HI, asked, {"role": "tool", "tool_call_id": call.id, "content": "5"}]


async def test_signatures_and_reasoning_go_back_only_to_their_model_with_their_call(ask, server):
    signed = natively(("add", '{"a": 2, "b": 3}'), extra_content={"google": {"thought_signature": "sealed"}})
    server.replies.append(Reply([delta(reasoning_content="Hm."), *signed.pieces]))
    server.fallback = lambda _: says("5")

    first = await ask()
    await ask(messages=sent_back(first))
    await ask(messages=sent_back(first), model="openai:other")
    await ask(messages=sent_back(first, arguments='{"a": 1, "b": 4}'))

    _, asked, result = server.bodies[1]["messages"]
    assert first.choices[0].message.reasoning_content == asked["reasoning_content"] == "Hm."
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]
    assert ["sealed" in json.dumps(body) for body in server.bodies[1:]] == [True, False, False]


async def test_anthropic_gets_its_signed_thinking_back(ask, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-the-scripted-server")
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {"a": 2, "b": 3}}
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 1}}}]
    for index, block in enumerate((thinking, use)):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}, {"type": "message_stop"}]
    server.fallback = lambda _: Reply(list(map(event, events)))

    await ask(model="anthropic:m", messages=sent_back(await ask(model="anthropic:m")))

    assert server.bodies[1]["messages"][1]["content"] == [thinking, use]


async def test_history_with_reused_ids_broken_arguments_and_shuffled_results_is_put_in_order(ask, server):
    def step(*written):
        asked = [{"id": id, "function": {"name": "add", "arguments": arguments}} for id, arguments in written]
        results = [{"role": "tool", "tool_call_id": id, "content": id} for id, _ in reversed(written)]
        return [{"role": "assistant", "content": None, "tool_calls": asked}, *results]

    server.replies.append(says("5"))
    await ask(messages=[*HI, *step(("x", "{'a': 1}"), ("y", '{"a": ')), *step(("x", '{"a": "1"}'))])

    messages = server.bodies[0]["messages"]
    asked = [call for message in messages for call in message.get("tool_calls", ())]
    results = [message for message in messages if message["role"] == "tool"]
    assert [call["function"]["arguments"] for call in asked] == ['{"a":1}', "{}", '{"a":"1"}']
    assert [one["content"] for one in results] == ["x", "y", "x"] and len({call["id"] for call in asked}) == 3
    assert [one["tool_call_id"] for one in results] == [call["id"] for call in asked]


async def test_a_call_is_handed_out_under_an_id_that_cannot_be_guessed(ask, server):
    server.replies.append(natively(("ping", "")))

    assert re.fullmatch("call_[0-9a-f]{24}", (await ask()).choices[0].message.tool_calls[0].id)


async def test_each_request_extends_the_last_whatever_comes_in_mid_conversation(ask, server):
    def system(text):
        return {"role": "system", "content": text}

    def result(message):
        return {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "5"}

    server.replies += [says("Let me add them."), calls("add", a=2), calls("add", a=2, b=3)]
    server.replies += [calls("add", b=1), calls("add", b=1), says("Five."), says("Bye.")]
    messages = [system("Be brief."), *HI, system("900 tokens left.")]
    for _ in range(2):
        message = (await ask(messages=messages)).choices[0].message
        messages += [message, system("Mind the time."), result(message), system("800 tokens left.")]
    messages += [(await ask(messages=messages)).choices[0].message, system("Plan mode."), *HI]
    await ask(messages=messages)

    sent = [body["messages"] for body in server.bodies]
    assert len(sent) == 7 and all(later[: len(one)] == one for one, later in itertools.pairwise(sent))
    assert sent[-1][0] == system("Be brief.")
    assert (
        sent[-1][-3]["content"] == "5\n\n<system>\nMind the time.\n</system>\n\n<system>\n800 tokens left.\n</system>"
    )
    assert sent[-1][-1] == {"role": "user", "content": "<system>\nPlan mode.\n</system>\n\nHi."}
