"""Anthropic's Messages protocol, against a scripted server."""

import json
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from ferrule import Agent, AssistantMessage, File, Limits, ModelError, ModelSettings, Session, Usage, UserMessage
from ferrule.models.anthropic import MOST_PAUSES
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from tests.helpers import Reply, add, event, refuses

pytestmark = pytest.mark.usefixtures("quick_retries")

BOUND = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}


def claude(server, name="m", path=""):
    return RemoteModel(PROVIDERS["anthropic"], name, base_url=server.root + path, api_key="the-key")


def text(words):
    return {"type": "text", "text": words}


def thinking(signature, words="Hm."):
    return {"type": "thinking", "thinking": words, "signature": signature}


def use(id, name="add", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def answers(*blocks, stop="end_turn", **details):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 1}
    chunks = [{"type": "message_start", "message": {"content": [], "usage": usage}}]
    for index, block in enumerate(blocks):
        start, deltas = dict(block), []
        for key in ("text", "thinking", "signature", "input"):
            if key in block:
                start[key] = {} if key == "input" else ""
                kind, field = ("input_json", "partial_json") if key == "input" else (key, key)
                whole = json.dumps(block[key]) if key == "input" else block[key]
                deltas += [{"type": f"{kind}_delta", field: piece} for piece in (whole[:2], whole[2:])]
        chunks.append({"type": "content_block_start", "index": index, "content_block": start})
        chunks += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        chunks.append({"type": "content_block_stop", "index": index})
    chunks.append({"type": "message_delta", "delta": {"stop_reason": stop, **details}, "usage": {"output_tokens": 5}})
    return Reply([*map(event, chunks), event({"type": "message_stop"})])


def signatures(body):
    return [block["signature"] for item in body["messages"] for block in item["content"] if "signature" in block]


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/messages"])
async def test_a_plain_request(server, path):
    server.replies.append(answers(text("Hello")))

    run = await Agent(claude(server, path=path)).run("Hi")

    assert (run.text, run.usage, run.messages[-1].opaque) == ("Hello", Usage(10, 5, 7, 1, 2), None)
    assert (server.requests[0]["path"], server.requests[0]["headers"]["x-api-key"]) == ("/v1/messages", "the-key")
    assert server.bodies[0] == {
        "model": "m",
        "messages": [{"role": "user", "content": [text("Hi")]}],
        "stream": True,
        "max_tokens": 32_000,
        "cache_control": {"type": "ephemeral"},
    }


async def test_a_turn_goes_back_in_its_order_and_only_to_its_model(server):
    hidden = {"type": "redacted_thinking", "data": "xyz"}
    turn = [thinking("sig1", ""), text("One."), use("a", a=10**30, b=1), hidden, text("Two."), use("b", a=1)]
    server.replies += [answers(thinking(""), *turn, stop="tool_use"), answers(text("ok")), answers(text("ok"))]

    run = await Agent(claude(server), tools=[add], instructions="Half a pair: \ud83d").run("Hi")
    await Agent(claude(server, "other"), tools=[add]).run("More", session=run.session)

    _, assistant, results = server.bodies[1]["messages"]
    good, bad = results["content"]
    assert assistant["content"] == turn
    assert good == {"type": "tool_result", "tool_use_id": "a", "content": str(10**30 + 1)}
    assert (bad["tool_use_id"], bad["is_error"]) == ("b", True)
    assert server.bodies[2]["messages"][1]["content"] == [text("One.Two."), turn[2], turn[5]]


async def test_files_and_empty_texts(server):
    def chart():
        return File(b"png", "image/png")

    server.replies += [answers(text("\n"), use("a", "chart")), answers(text("ok"))]
    files = (File(b"%PDF", "application/pdf"), File(b"BM", "image/bmp", "a.bmp"))
    session = Session([UserMessage("", files), AssistantMessage(""), UserMessage(" "), AssistantMessage("So?")])

    await Agent(claude(server), tools=[chart]).run("Hi", session=session)

    attached, blank, _, _, call, result = (item["content"] for item in server.bodies[1]["messages"])
    assert [block["type"] for block in attached] == ["document", "text"]
    assert (blank, call) == ([text("(empty)")], [use("a", "chart")])
    assert result[0]["content"][0]["source"] == {"type": "base64", "media_type": "image/png", "data": "cG5n"}


@pytest.mark.parametrize("change", ["tools", "compaction"])
async def test_thinking_bound_to_an_old_prefix_costs_one_refusal(server, change):
    prefixes = {}

    def prefix(body, end):
        return json.dumps([body.get("system"), body.get("tools"), body["messages"][:end]])

    def strict(_):
        body = server.bodies[-1]
        for place, item in enumerate(body["messages"]):
            if any(prefixes[signature] != prefix(body, place) for signature in signatures({"messages": [item]})):
                return refuses(400, BOUND)
        prefixes[signature := f"sig{len(prefixes)}"] = prefix(body, None)
        return answers(thinking(signature), text("ok"))

    server.fallback = strict
    session, tools = Session(), [add] if change == "tools" else []
    for prompt in ("One " * 300, "Two"):
        await Agent(claude(server)).run(prompt, session=session)
    if change == "compaction":
        session = Session([UserMessage("A summary. Two"), session.messages[-1]])
    agent = Agent(claude(server), tools=tools)

    for prompt in ("Three", "Four"):
        await agent.run(prompt, session=session)
    await Agent(claude(server), tools=tools).run("As another process would", session=Session(session.messages))

    assert [signatures(body) for body in server.bodies[3:]] == [[], ["sig2"], ["sig2", "sig3"]]


async def test_a_refusal_that_leaving_out_thinking_does_not_cure_is_raised(server):
    server.replies += [answers(thinking("sig"), use("a", a=1, b=2))]
    server.fallback = lambda _: refuses(400, BOUND)

    with pytest.raises(ModelError, match="bound to"):
        await Agent(claude(server), tools=[add]).run("Hi")

    assert len(server.bodies) == 3


async def test_a_paused_turn_goes_on_even_through_a_retry(server):
    broken = Reply(answers(text("Lost")).pieces[:-2])
    server.replies += [answers(text("Looking. "), SEARCH, stop="pause_turn"), broken, answers(text("Found."))]
    server.replies += [answers(text("ok"))]
    agent = Agent(claude(server))

    run = await agent.run("Hi")
    await agent.run("More", session=run.session)

    assert (run.text, run.usage, run.finish_reason) == ("Looking. Found.", Usage(20, 10, 14, 2, 4), "stop")
    assert server.bodies[2]["messages"][1:] == [{"role": "assistant", "content": [text("Looking. "), SEARCH]}]
    assert server.bodies[3]["messages"][1]["content"] == [text("Looking. "), SEARCH, text("Found.")]


async def test_endless_pauses_end(server):
    server.fallback = lambda _: answers(text("."), SEARCH, stop="pause_turn")

    run = await Agent(claude(server)).run("Hi")

    assert (run.finish_reason, len(server.bodies)) == ("length", MOST_PAUSES + 1)


async def test_a_refusal_gives_its_cause_and_runs_no_call(server):
    server.replies += [answers(stop="refusal", stop_details={"explanation": "Not that."})]
    server.replies += [answers(text("Well"), use("a", a=1, b=2), use("b", a=1, b=2), stop="refusal")]
    agent = Agent(claude(server), tools=[add])

    with pytest.raises(ModelError, match="Not that") as caught:
        await agent.run("Hi")
    run = await agent.run("Hi")

    assert (caught.value.kind, run.finish_reason, list(run.tool_results)) == ("refusal", "filter", [])


async def test_a_reply_that_fills_the_context_shortens_the_conversation(server):
    server.replies += [answers(text("Half"), stop="model_context_window_exceeded")]
    server.fallback = lambda _: answers(text("Whole"))
    session = Session([one for _ in range(6) for one in (UserMessage("word " * 900), AssistantMessage("ok"))])

    run = await Agent(claude(server)).run("Hi", session=session)

    assert run.text == "Whole"
    assert len(str(server.bodies[-1])) < len(str(server.bodies[0]))


async def test_a_call_cut_off_by_the_token_limit_does_not_run(server):
    server.replies += [answers(use("a", a=1, b=2), stop="max_tokens"), answers(text("ok"))]
    del server.replies[0].pieces[3]

    run = await Agent(claude(server), tools=[add]).run("Hi")

    assert [result.ok for result in run.tool_results] == [False]


async def test_the_default_max_tokens_gives_way_and_the_users_does_not(server):
    too_many = refuses(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m")
    no_room = refuses(400, "input length and `max_tokens` exceed context limit: 195000 + 8192 > 200000")
    server.replies += [too_many, answers(text("a")), no_room, answers(text("b")), answers(text("c")), too_many]
    model = claude(server)

    for _ in range(3):
        await Agent(model).run("Hi")
    with pytest.raises(ModelError, match="maximum allowed"):
        await Agent(model, settings=ModelSettings(max_tokens=32_000)).run("Hi")

    assert [body["max_tokens"] for body in server.bodies] == [32_000, 8192, 8192, 4096, 8192, 32_000]


@pytest.mark.parametrize(
    ("name", "settings", "kind"),
    [
        ("claude-3-7-sonnet-latest", {}, "enabled"),
        ("claude-sonnet-4-20250514", {}, "enabled"),
        ("claude-haiku-4-5", {"max_tokens": 1100}, "enabled"),
        ("claude-opus-4-1-20250805", {"tool_choice": "required"}, None),
        ("claude-haiku-4-5", {"max_tokens": 1024}, None),
        ("claude-sonnet-4-6", {}, "adaptive"),
        ("claude-opus-5-1", {}, "adaptive"),
    ],
)
async def test_effort_is_asked_for_as_the_model_takes_it(server, name, settings, kind):
    server.replies.append(answers(text("ok")))

    await Agent(claude(server, name), tools=[add], settings=ModelSettings(reasoning_effort="high", **settings)).run("?")

    body = server.bodies[0]
    assert body.get("thinking", {}).get("type") == kind
    assert body.get("output_config") == ({"effort": "high"} if kind == "adaptive" else None)
    assert 1024 <= body.get("thinking", {}).get("budget_tokens", 1024) < max(body["max_tokens"], 1025)


class Rating(BaseModel):
    minimum: Annotated[int, Field(ge=1, le=5)]


async def test_bounds_are_sent_as_words_and_still_hold(server):
    server.replies += [answers(text('{"minimum": 9}')), answers(text('{"minimum": 4}'))]

    run = await Agent(claude(server), output=Rating).run("Hi")

    schema = server.bodies[0]["output_config"]["format"]["schema"]
    field = schema["properties"]["minimum"]
    assert run.output == Rating(minimum=4) and schema["additionalProperties"] is False
    assert not field.keys() & {"minimum", "maximum"} and '"maximum": 5' in field["description"]


async def test_a_list_is_wrapped_and_an_open_mapping_is_left_to_the_prompt(server):
    server.replies += [answers(text('{"value": [1]}')), answers(text('{"a": 1}'))]

    outputs = [(await Agent(claude(server), output=kind).run("Hi")).output for kind in (list[int], dict[str, int])]

    assert outputs == [[1], {"a": 1}]
    assert ["output_config" in body for body in server.bodies] == [True, False]


async def test_a_stream_cut_at_any_event_is_an_error(server):
    pieces = answers(thinking("sig"), text("Hello"), use("a", a=1, b=2)).pieces
    agent = Agent(claude(server), tools=[add], limits=Limits(retries=0))

    for end in range(1, len(pieces)):
        server.replies.append(Reply(pieces[:end]))
        with pytest.raises(ModelError, match="stopped before its end"):
            await agent.run("Hi")


async def test_an_overload_in_mid_stream_is_retried(server):
    error = event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    server.replies += [Reply([*answers(text("Lost")).pieces[:4], b"event: error\n", error]), answers(text("ok"))]

    assert (await Agent(claude(server)).run("Hi")).text == "ok"


async def test_a_reply_that_was_not_streamed(server):
    message = {"type": "message", "content": [thinking("sig"), text("So"), use("a", a=10**30, b=1)]}
    server.replies += [Reply([json.dumps(message).encode()]), answers(text("ok"))]

    await Agent(claude(server), tools=[add]).run("Hi")

    assert server.bodies[1]["messages"][1]["content"] == message["content"]


async def test_check_knows_an_alias_from_a_wrong_name(server):
    listed = Reply([b'{"data": [{"id": "a-1"}, {"id": "b-1"}]}'])
    server.replies += [listed, Reply([b'{"id": "a-1", "display_name": "A"}']), listed, refuses(404, "model: c")]

    assert "alias" in await claude(server, "a").check()
    with pytest.raises(ModelError, match="does not list c"):
        await claude(server, "c").check()
