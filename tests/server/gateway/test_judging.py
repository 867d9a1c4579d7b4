"""When asking again does not help, the client is no worse off than with no gateway."""

import json

import openai
import pytest

from ferrule import Agent, ModelSettings
from tests.helpers import calls, outside_data, says
from tests.server.gateway.support import ADD, HI, PING, client_of, natively, streamed

STRICT = {"type": "function", "function": ADD["function"] | {"strict": True}}
FORMAT = {"name": "n", "schema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}}


def handed(answer):
    return [(one.function.name, one.function.arguments) for one in answer.choices[0].message.tool_calls or ()]


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        (natively(("Add", '{"a": "2"}')), [("Add", '{"a":"2"}')]),
        (natively(("add", "two and three")), [("add", "two and three")]),
        (natively(("ping", "{}"), ("sum", '{"a": 1}')), [("ping", "{}"), ("sum", '{"a":1}')]),
        (says("<tool_call>{'name': 'add', 'arguments': {'a': [2]}}"), [("add", '{"a":[2]}')]),
        (says("<tool_call><function=add><parameter=a>2</parameter></function></tool_call>"), [("add", '{"a":2}')]),
    ],
)
async def test_a_call_that_the_model_repeats_is_handed_on_as_it_was_written(ask, server, reply, wanted):
    server.fallback = lambda _: reply

    assert (handed(await ask()), len(server.bodies)) == (wanted, 2)


@pytest.mark.parametrize(
    "reply", [natively(("add", '{"a": 2, "b": 3')), says('<tool_call>{"name": "add", "arguments": {"a": "2')]
)
async def test_a_call_that_ends_too_early_is_never_handed_on(ask, server, reply):
    server.fallback = lambda _: reply

    choice = (await ask()).choices[0]

    assert not choice.message.tool_calls and (choice.message.content or choice.finish_reason == "length")


async def test_a_client_that_would_go_on_for_ever_gets_the_same_faulty_call_three_times(ask, server):
    server.fallback, messages = lambda _: calls("add", a=2), [*HI]
    for _ in range(3):
        message = (await ask(messages=messages)).choices[0].message
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "b is missing"}]

    with pytest.raises(openai.BadRequestError, match="no valid reply"):
        await ask(messages=messages)
    assert handed(await ask(messages=[*messages, *HI])) == [("add", '{"a":2}')]


async def test_with_repair_off_a_call_in_text_stays_text(serve, server):
    client = client_of(await serve(Agent("openai:m", settings=ModelSettings(repair=False))))
    server.fallback = lambda _: says('Adding.\n<tool_call>{"name": "add", "arguments": {"a": 2, "b": 3}}</tool_call>')

    answer = await streamed(client, model="openai:m", messages=HI, tools=[ADD])

    assert handed(answer) == [] and answer.choices[0].message.content.startswith("Adding.")


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [STRICT]},
        {"tools": [], "response_format": {"type": "json_schema", "json_schema": FORMAT | {"strict": True}}},
    ],
)
async def test_strictness_is_kept_with_an_error_that_clients_do_not_retry(client, server, fields):
    server.fallback = lambda _: calls("add", a=2) if fields["tools"] else says("Five.")

    with pytest.raises(openai.BadRequestError, match="no valid reply in 4 tries") as refused:
        await client.with_options(max_retries=2).chat.completions.create(model="openai:m", messages=HI, **fields)

    assert (refused.value.code, len(server.bodies)) == ("invalid_model_reply", 4)


async def test_an_answer_that_misses_a_format_which_is_not_strict_is_handed_on(ask, server):
    server.fallback = lambda _: says("Five.")

    answer = await ask(tools=[], response_format={"type": "json_schema", "json_schema": FORMAT})

    assert answer.choices[0].message.content == "Five."


@pytest.mark.parametrize(
    ("replies", "text", "count"),
    [
        ([says("Let me add them now."), calls("add", a=2, b=3)], "Let me add them now.", 1),
        ([says("<think>I should add.</think>"), says("It is 5.")], "It is 5.", 0),
        ([says("Let me add them now."), says("")], "Let me add them now.", 0),
        ([says("Let me add them now."), says("I'll add them.")], "Let me add them now.\n\nI'll add them.", 0),
        ([says("Let me add them now.")] * 2, "Let me add them now.", 0),
        ([says("It is 5.")], "It is 5.", 0),
    ],
)
async def test_a_slip_is_asked_about_once(client, server, replies, text, count):
    server.replies += replies

    answer = await streamed(client, model="openai:m", messages=HI, tools=[ADD])

    assert (answer.choices[0].message.content, len(handed(answer)), len(server.bodies)) == (text, count, len(replies))


async def test_a_custom_tool_takes_text_and_a_hosted_one_is_left_out_with_a_notice(ask, server, caplog):
    tools = [{"type": "web_search"}, {"type": "custom", "custom": {"name": "patch"}}]
    server.replies += [calls("patch", input="*** Begin"), says("Done.")]

    message = (await ask(tools=tools)).choices[0].message
    await ask(
        tools=tools, messages=[*HI, message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": ""}]
    )

    assert (message.tool_calls[0].custom.name, message.tool_calls[0].custom.input) == ("patch", "*** Begin")
    assert server.bodies[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"input":"*** Begin"}'
    assert caplog.text.count("'web_search' is left out") == 1


async def test_no_near_miss_ends_in_an_error(ask, server):
    folder = outside_data("clients")
    for case in json.loads((folder / "near-misses.json").read_text("utf-8")):
        name = {"opencode": "opencode", "pi": "pi", "qwen": "qwen-code"}.get(case["client"])
        if name:
            request = json.loads((folder / f"requests/chat-{name}.json").read_text("utf-8"))
            server.fallback = lambda _, case=case: says(case["reply"])

            message = (await ask(tools=request.get("body", request)["tools"])).choices[0].message

            assert bool(message.tool_calls) == ("<tool_call>" in case["reply"]), case["title"]


@pytest.mark.parametrize("arguments", ['{"a": 2, "b": 3}', '{"c": 1}'])
async def test_a_tool_that_the_choice_excludes_is_never_handed_on(ask, server, arguments):
    server.fallback = lambda _: natively(("add", arguments))

    answer = await ask(tools=[STRICT, PING], tool_choice={"type": "function", "function": {"name": "ping"}})

    assert handed(answer) == []


@pytest.mark.parametrize(
    ("second", "wanted"),
    [
        (natively(("add", '{"a": 2, "b": 3}')), [("ping", "{}"), ("add", '{"a":2}')]),
        (says("The ping went through."), [("ping", "{}"), ("add", '{"a":2}')]),
        (natively(("ping", "{}")), [("ping", "{}")]),
        (natively(("ping", "{}"), ("add", '{"a": 2, "b": 3}')), [("ping", "{}"), ("add", '{"a":2,"b":3}')]),
    ],
)
async def test_a_valid_call_beside_a_faulty_one_is_not_lost(ask, server, second, wanted):
    server.replies += [natively(("ping", "{}"), ("add", '{"a": 2}')), second]

    assert handed(await ask()) == wanted
