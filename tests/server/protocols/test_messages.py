"""Anthropic's own client, against a scripted model on loopback."""

import base64
import json

import anthropic
import pytest
from pydantic import BaseModel

import ferrule.server.protocols.answering as answering
from ferrule import Agent
from ferrule.errors import ModelError
from ferrule.testing import ScriptedModel, call
from tests.helpers import DONE, Reply, add, calls, delta, event, outside_data, refuses, says
from tests.server.gateway.support import HI, Slow, natively
from tests.server.support import GATEWAY_KEY

INTEGERS = {"a": {"type": "integer"}, "b": {"type": "integer"}}
ADD = {"name": "add", "input_schema": {"type": "object", "properties": INTEGERS, "required": ["a", "b"]}}
CLEAN = {"name": "clean", "input_schema": {"type": "object", "properties": {"only": {"type": "string"}}}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ASKING = {"model": "openai:m", "max_tokens": 100, "messages": HI}


def client_of(served, key=GATEWAY_KEY):
    return anthropic.AsyncAnthropic(base_url=served.url, api_key=key, max_retries=0)


@pytest.fixture
async def served(serve, server):
    return await serve(Agent("openai:m"))


@pytest.fixture
async def client(served):
    async with client_of(served) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def ask(request, client):
    async def ask(**fields):
        if request.param == "whole":
            return await client.messages.create(**ASKING | fields)
        async with client.messages.stream(**ASKING | fields) as stream:
            return await stream.get_final_message()

    return ask


def kinds(message):
    return [block.type for block in message.content]


@pytest.mark.parametrize("stream", [False, True])
async def test_the_tool_runner_reads_writes_and_answers_though_the_calls_are_broken_text(client, server, stream):
    files = {"note.txt": "Buy milk."}

    @anthropic.beta_async_tool
    async def read(path: str) -> str:
        """Read a file."""
        return files[path]

    @anthropic.beta_async_tool
    async def write(path: str, content: str) -> str:
        """Write a file."""
        files[path] = content
        return "Written."

    server.replies += [
        says("I will look.\n<tool_call>\n", "{'name': 'read', 'arguments': {'path': 'note.txt'}}"),
        says(
            "<function=write>\n<parameter=path>\nout.txt\n</parameter>\n",
            "<parameter=content>\n\"a < b\", 'it\\'s'\n</parameter>\n</function>\n</tool_call>",
        ),
        says("It says: ", "Buy milk."),
    ]

    last = await client.beta.messages.tool_runner(**ASKING, tools=[read, write], stream=stream).until_done()

    assert (last.content[0].text, last.stop_reason) == ("It says: Buy milk.", "end_turn")
    assert files["out.txt"] == "\"a < b\", 'it\\'s'"
    first, second, third = (body["messages"] for body in server.bodies)
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    assert [one["content"] for one in third if one["role"] == "tool"] == ["Buy milk.", "Written."]


async def test_the_requests_of_real_clients_are_answered(served, server):
    server.fallback = lambda _: says("Done.")
    paths = sorted(outside_data("clients/requests").glob("messages-*.json"))

    assert paths
    for path in paths:
        sent = json.loads(path.read_text())
        headers = {name: value.replace("TOKEN", GATEWAY_KEY) for name, value in sent["headers"].items()}
        reply = await served.client.post(sent["path"], json=sent["body"], headers={"authorization": ""} | headers)
        if "thread" in sent["body"]:
            assert reply.json()["error"]["details"] == {"error_code": "thread_unsupported_request"}
        else:
            assert reply.text.endswith('{"type":"message_stop"}\n\n'), path.name
            assert [one["role"] for one in server.bodies[-1]["messages"]].count("tool") == 2
            assert len(server.bodies[-1]["tools"]) == len(sent["body"]["tools"])


async def test_thinking_comes_first_and_goes_back_to_the_model(ask, server):
    fragment = {"index": 0, "id": "1", "function": {"name": "add", "arguments": '{"a": 1, "b": 99999999999999999999}'}}
    thinks = [delta(reasoning_content="Hm"), delta(reasoning_content="m."), delta(content="Adding.")]
    server.replies += [Reply([*thinks, delta("tool_calls", tool_calls=[fragment]), DONE]), says("Much.")]

    reply = await ask(tools=[ADD], thinking={"type": "adaptive"})
    thought, _, use = reply.content
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id, "content": "3"}]}
    await ask(tools=[ADD], messages=[*HI, {"role": "assistant", "content": reply.content}, result])

    assert (thought.thinking, bool(thought.signature), reply.stop_reason) == ("Hmm.", True, "tool_use")
    assert use.input == {"a": 1, "b": 99999999999999999999}
    assert server.bodies[1]["messages"][1]["content"] == "Adding."


async def test_a_model_that_cannot_think_is_asked_without_it(ask, server):
    server.replies += [refuses(400, '"m" does not support thinking'), says("Hello.")]

    reply = await ask(thinking={"type": "enabled", "budget_tokens": 32000})

    assert (reply.content[0].text, [body.get("reasoning_effort") for body in server.bodies]) == (
        "Hello.",
        ["high", None],
    )


async def test_a_plain_program_finds_the_text_in_the_first_block(ask, server):
    server.replies.append(Reply([delta(reasoning_content="Hm."), delta("stop", content="Hello."), DONE]))

    assert kinds(await ask()) == ["text"]


@pytest.mark.parametrize(
    ("finish", "reason"), [("stop", "end_turn"), ("length", "max_tokens"), ("content_filter", "refusal")]
)
async def test_a_reply_says_why_it_stopped_and_what_it_used(ask, server, finish, reason):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 7}}
    server.replies.append(Reply([delta(finish, content="So"), event({"choices": [], "usage": usage}), DONE]))

    reply = await ask()

    assert (reply.stop_reason, reply.model) == (reason, "openai:m")
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens, reply.usage.output_tokens) == (3, 7, 5)


@pytest.mark.parametrize("written", ['{"a": 1 ]] "b" 2 ??', "[1, 2, 3, 4]"])
async def test_unreadable_arguments_come_in_a_form_that_no_client_runs(ask, server, written):
    server.fallback = lambda _: natively(("add", written))
    assert (await ask(tools=[ADD])).content[0].input == {"INVALID_JSON": written}

    server.fallback = lambda _: natively(("clean", written))
    assert (await ask(tools=[CLEAN])).content[0].input == written


async def test_a_strict_tool_fails_with_an_error_that_is_not_retried(ask, server):
    server.fallback = lambda _: calls("add", a="one")

    with pytest.raises(anthropic.BadRequestError):
        await ask(tools=[ADD | {"strict": True}])


async def test_tool_choice_is_passed_on_and_one_call_is_kept(ask, server):
    server.replies.append(natively(("add", '{"a": 1, "b": 2}'), ("add", '{"a": 3, "b": 4}')))

    reply = await ask(tools=[ADD], tool_choice={"type": "any", "disable_parallel_tool_use": True})

    assert ([use.input for use in reply.content], server.bodies[0]["tool_choice"]) == ([{"a": 1, "b": 2}], "required")


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "web_search"}])
async def test_a_server_tool_is_left_out_even_if_it_is_demanded(ask, server, choice):
    server.replies.append(says("I cannot search."))

    assert kinds(await ask(tools=[WEB_SEARCH], tool_choice=choice)) == ["text"]
    assert "tools" not in server.bodies[0]


@pytest.mark.parametrize(
    ("pieces", "rest"),
    [(["The", " answer", " is", " 4."], " 4."), ([" 4."], " 4."), (["The", " sum."], "The sum."), (["The"], "The")],
)
async def test_a_last_message_from_the_assistant_is_continued(ask, server, pieces, rest):
    server.replies.append(says(*pieces))

    reply = await ask(messages=[*HI, {"role": "assistant", "content": "The answer is"}])

    assert reply.content[0].text == rest
    assert server.bodies[0]["messages"][-1]["role"] == "user"
    assert "The answer is" in server.bodies[0]["messages"][-1]["content"]


async def test_structured_output_is_checked_and_asked_for_again(client, server):
    class Sum(BaseModel):
        total: int

    server.replies += [says("It is three."), says('```json\n{"total": 3}\n```')]

    assert (await client.messages.parse(**ASKING, output_format=Sum)).parsed_output == Sum(total=3)


async def test_a_picture_reaches_the_model(ask, server):
    data = base64.b64encode(b"\x89PNG").decode()
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    server.replies.append(says("A cat."))

    await ask(messages=[{"role": "user", "content": [picture]}])

    assert f"data:image/png;base64,{data}" in json.dumps(server.bodies[0])


async def test_an_overflow_has_the_words_that_clients_look_for(ask, server):
    server.replies.append(refuses(400, "the request exceeds the available context size"))

    with pytest.raises(anthropic.BadRequestError) as caught:
        await ask()

    assert caught.value.body["error"]["message"].startswith("prompt is too long")
    assert caught.value.body["error"]["type"] == "invalid_request_error"


async def test_a_silent_stream_pings_and_a_late_failure_is_its_last_event(serve, monkeypatch):
    monkeypatch.setattr(answering, "SECONDS_BEFORE_PINGS", 0.01)
    served = await serve(Agent(Slow(0.1, "So", ModelError("It broke.", "request"))))

    reply = await served.client.post("/v1/messages", json=ASKING | {"model": "slow", "stream": True})

    events = [line.removeprefix("event: ") for line in reply.text.splitlines() if line.startswith("event: ")]
    assert (events[:2], events[-1]) == (["message_start", "ping"], "error")


@pytest.mark.parametrize(("tools", "blocks"), [([], ["text"]), ([ADD], ["thinking", "text"])])
async def test_a_program_that_waits_for_events_gets_some_while_the_model_is_silent(serve, monkeypatch, tools, blocks):
    monkeypatch.setattr(answering, "SECONDS_BEFORE_PINGS", 0.01)
    served = await serve(Agent(Slow(0.2, "So.")))

    async with client_of(served) as client, client.messages.stream(**ASKING | {"model": "slow"}, tools=tools) as stream:
        deltas = [one async for one in stream if one.type == "content_block_delta"]
        reply = await stream.get_final_message()

    assert len(deltas) > 1
    assert (kinds(reply), reply.content[-1].text) == (blocks, "So.")


async def test_an_agent_answers_with_its_own_tools(serve):
    served = await serve(Agent(ScriptedModel([call("add", a=2, b=3), "It is 5."]), tools=[add]))

    async with client_of(served, served.token) as client:
        reply = await client.messages.create(**ASKING | {"model": "ferrule"})
    async with client_of(served) as client:
        with pytest.raises(anthropic.PermissionDeniedError):
            await client.messages.create(**ASKING | {"model": "ferrule"})

    assert (reply.content[0].text, reply.model) == ("It is 5.", "ferrule")


async def test_tokens_are_counted_without_asking_the_model(client, server):
    async def count(**fields):
        return (await client.messages.count_tokens(model="openai:m", **{"messages": HI} | fields)).input_tokens

    assert 0 < await count() < await count(tools=[ADD]) < await count(tools=[ADD], system="Be brief. " * 50)
    with pytest.raises(anthropic.BadRequestError, match="messages: "):
        await count(messages=[])
    assert not server.bodies
