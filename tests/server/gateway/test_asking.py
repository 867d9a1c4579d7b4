"""The gateway, between the official client and a scripted provider."""

import json

import openai
import pytest

from ferrule import Agent, ModelSettings
from ferrule.models.local import LocalModel
from tests.helpers import add, calls, ollama_says, refuses, says
from tests.server.gateway.support import ADD, HI, NAMED, client_of, declared, natively, streamed

HERMES = '<tool_call>\n{"name": "add", "arguments": {"a": 2, "b": 3}}\n</tool_call>'
ADDED = [("add", {"a": 2, "b": 3})]


def made(answer):
    return [
        (one.function.name, json.loads(one.function.arguments)) for one in answer.choices[0].message.tool_calls or ()
    ]


async def test_a_refused_picture_becomes_a_note_and_no_notice_is_in_the_answer(client, server, quick_retries):
    server.replies += [refuses(503, "busy"), refuses(400, "unknown variant `image_url`"), says("I cannot see it.")]
    content = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]

    answer = await streamed(client, model="openai:m", messages=[{"role": "user", "content": content}])

    assert answer.choices[0].message.content == "I cannot see it."
    assert server.bodies[-1]["messages"][0]["content"].endswith("could not be shown to you.")


async def test_calls_are_repaired_whichever_way_they_were_written(client, server):
    for reply in (
        natively(("Add", "{'a': '2', 'b': 3,}")),
        says(HERMES[:7], HERMES[7:]),
        says('[TOOL_CALLS]add[ARGS]{"a": 2, "b": 3}'),
        says(
            "<tool_call>\n<function=add>\n<parameter=a>\n2\n</parameter>\n<parameter=b>\n3\n</parameter>\n</function>"
        ),
    ):
        server.replies.append(reply)
        chunks = await client.chat.completions.create(model="openai:m", messages=HI, tools=[ADD], stream=True)
        choices = [chunk.choices[0] async for chunk in chunks]
        [call] = [call for choice in choices for call in choice.delta.tool_calls or ()]
        assert (call.index, call.function.name, call.function.arguments) == (0, "add", '{"a":2,"b":3}')
        assert choices[-1].finish_reason == "tool_calls" and not any(choice.delta.content for choice in choices)


@pytest.mark.parametrize(
    ("slip", "fault"),
    [(natively(("add", "{'a': '2', 'b': 3}")), "was malformed"), (says(HERMES), "was written as text")],
)
async def test_with_repair_off_a_call_that_needs_it_is_asked_for_again(serve, server, slip, fault):
    client = client_of(await serve(Agent("openai:m", settings=ModelSettings(repair=False))))
    server.replies += [slip, calls("add", a=4, b=5)]

    answer = await client.chat.completions.create(model="openai:m", messages=HI, tools=[ADD])

    assert made(answer) == [("add", {"a": 4, "b": 5})]
    assert f"the call {fault}" in server.bodies[1]["messages"][-1]["content"]


async def test_a_server_without_tool_support_gets_tools_and_history_as_text(ask, server):
    server.replies += [refuses(400, "m does not support tools"), says(HERMES), says("It is 5.")]

    first = await ask()
    message = first.choices[0].message
    second = await ask(
        messages=[*HI, message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "5"}]
    )

    assert (made(first), second.choices[0].message.content) == (ADDED, "It is 5.")
    system, _, asked, result = server.bodies[-1]["messages"]
    assert "tools" not in server.bodies[-1] and '"add"' in system["content"]
    assert "<tool_call>" in asked["content"] and result["role"] == "user" and "5" in result["content"]


UNCLEAR = "Here is the function call:\n```python\nadd(a=2, b=3)\n```"


@pytest.mark.parametrize(
    "later",
    [
        [says(UNCLEAR)],
        [natively(("add", "{}"))] * 2,
        [says("That was only an example.")],
        [refuses(400, "the request is malformed")],
    ],
)
@pytest.mark.parametrize("streams", [False, True])
async def test_an_unclear_call_that_never_becomes_one_is_handed_on_as_text(client, ask, server, later, streams):
    server.replies += [says(UNCLEAR), *later]

    answer = await (streamed(client, model="openai:m", messages=HI, tools=[ADD]) if streams else ask())

    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (UNCLEAR, "stop")
    assert len(server.bodies) == 1 + len(later)


async def test_an_unclear_call_is_asked_for_again(ask, server):
    server.replies += [says(UNCLEAR), says(HERMES)]

    assert made(await ask()) == ADDED


async def test_an_unclear_call_does_not_hold_back_a_valid_one(ask, server):
    server.replies.append(says(f"{HERMES}\n{UNCLEAR.replace('2', '7')}"))

    assert (made(await ask()), len(server.bodies)) == (ADDED, 1)


async def test_an_unclear_call_is_not_the_call_that_was_required(ask, server):
    server.replies += [says(UNCLEAR)] * 2

    answer = await ask(tool_choice="required")

    assert (made(answer), answer.choices[0].message.content) == ([], UNCLEAR)


async def test_a_call_beyond_repair_is_asked_for_again_and_its_remark_is_not_doubled(client, server):
    broken = '<tool_call>{"name": "add", "arguments": {"a": 2}}</tool_call>'
    server.replies += [says("Adding.\n", broken), says("Adding again.\n", HERMES)]

    chunks = await client.chat.completions.create(
        model="openai:m", messages=HI, tools=[ADD], stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = [chunk async for chunk in chunks]

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks).strip() == "Adding."
    assert chunks[-2].choices[0].delta.tool_calls[0].function.arguments == '{"a":2,"b":3}'
    assert "b: missing" in server.bodies[1]["messages"][-1]["content"] and last.usage.total_tokens == 30


async def test_asking_again_is_bounded(ask, server):
    server.fallback = lambda _: calls("subtract", a=len(server.bodies))

    assert made(await ask()) == [("subtract", {"a": 4})]
    assert len(server.bodies) == 4


@pytest.mark.parametrize("earlier", [[], [calls("add", a="many")]])
async def test_a_safety_stop_reaches_the_caller_as_final(ask, server, earlier):
    server.replies += [*earlier, refuses(503, "Stopped.", "misalignment_policy_violation")]

    with pytest.raises(openai.BadRequestError, match="what the agent has done"):
        await ask(tools=[ADD])

    assert len(server.requests) == len(earlier) + 1


async def test_a_call_that_was_cut_off_is_never_completed(ask, server):
    server.replies += [natively(("add", '{"a": 2, "b": 3'), finish="length"), natively(("ping", ""), finish="length")]

    for _ in range(2):
        answer = await ask()
        assert (made(answer), answer.choices[0].finish_reason) == ([], "length")


async def test_a_named_tool_is_insisted_on_where_the_server_ignores_the_choice(ask, server):
    server.replies += [says("No need."), calls("ping"), calls("add", a=2, b=3)]

    answer = await ask(tool_choice=NAMED)

    assert (made(answer), answer.choices[0].message.content) == (ADDED, None)
    assert server.bodies[0]["tool_choice"] == NAMED


async def test_a_call_is_required_in_the_prompt_where_the_server_cannot_force_it(ask, server):
    server.replies += [refuses(400, "tool_choice must be auto"), calls("add", a=2, b=3), ollama_says(HERMES)]

    assert made(await ask(tool_choice="required")) == ADDED
    assert "tool_choice" not in server.bodies[-1]
    assert made(await ask(model="ollama:m", tool_choice=NAMED)) == ADDED
    assert [tool["function"]["name"] for tool in server.bodies[-1]["tools"]] == ["add"]
    assert server.bodies[-1]["messages"][0]["content"] == "Call add now."


async def test_none_and_parallel_tool_calls_are_enforced(ask, server):
    both = natively(("add", '{"a": 2, "b": 3}'), ("ping", ""))
    server.replies += [both, both, both, says("Hello.")]

    parallel, single, none = await ask(), await ask(parallel_tool_calls=False), await ask(tool_choice="none")

    assert (made(parallel), made(single), made(none)) == ([*ADDED, ("ping", {})], ADDED, [])
    assert len({call.id for call in parallel.choices[0].message.tool_calls}) == 2
    assert none.choices[0].message.content == "Hello."


async def test_the_answer_is_held_to_the_response_format(client, server):
    server.replies += [says("Five."), says('```json\n{"total": 5,}\n```')]

    answer = await streamed(client, model="openai:m", messages=HI, response_format={"type": "json_object"})

    assert answer.choices[0].message.content == '{"total": 5}' and "response_format" in server.bodies[0]


async def test_integers_past_64_bits_stay_exact(ask, server):
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "integer", "maximum": 10**30}}}
    server.replies += [calls("add", a=10**30 + 1, b=0), says("7")]

    assert made(await ask()) == [("add", {"a": 10**30 + 1, "b": 0})]
    assert (await ask(tools=[], response_format=wanted)).choices[0].message.content == "7"


async def test_sampling_fields_reach_the_provider(ask, server):
    sampling = {"temperature": 0, "top_p": 0.5, "seed": 7, "presence_penalty": 1, "frequency_penalty": -1}
    server.replies += [says("Hello."), ollama_says("Hello.")]

    await ask(**sampling)
    await ask(model="ollama:m", **sampling)

    assert sampling.items() <= server.bodies[0].items() and sampling.items() <= server.bodies[1]["options"].items()


async def test_the_providers_wrong_key_is_not_the_callers_wrong_token(ask, client, server):
    server.replies.append(refuses(401, "Incorrect API key"))

    with pytest.raises(openai.InternalServerError) as raised:
        await ask(stream=True)
    assert (raised.value.status_code, raised.value.code) == (502, "provider_key")
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="another-token").models.list()


async def test_langchain_uses_a_model_that_writes_its_calls_as_text(serve, server):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    served = await serve(Agent("openai:m"))
    server.replies += [says(HERMES), says("It is ", "5.")]
    model = ChatOpenAI(
        model="openai:m", base_url=f"{served.url}/v1", api_key=served.token, http_async_client=served.client
    ).bind_tools([add])

    messages = [HumanMessage("2 + 3?")]
    asked = await model.ainvoke(messages)
    messages += [asked, *(ToolMessage(add(**call["args"]), tool_call_id=call["id"]) for call in asked.tool_calls)]

    assert "".join([chunk.content async for chunk in model.astream(messages)]) == "It is 5."
    assert server.bodies[1]["messages"][-1]["content"] == "5"


@pytest.mark.real_model
async def test_a_real_model_calls_the_callers_tool_and_reads_its_result(serve, smol_gguf):
    model = LocalModel(str(smol_gguf))
    client, name = client_of(await serve(Agent(model))).with_options(timeout=120), model.name
    tool = declared("add", a={"type": "integer"}, b={"type": "integer"})
    tool["function"]["description"] = "Add two integers."
    question = {"role": "user", "content": "What is 12345 + 67890?"}

    first = await client.chat.completions.create(model=name, messages=[question], tools=[tool], tool_choice="required")
    message = first.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "80235"}
    second = await client.chat.completions.create(model=name, messages=[question, message, result], tools=[tool])

    assert made(first) == [("add", {"a": 12345, "b": 67890})]
    assert "80235" in second.choices[0].message.content.replace(",", "")
