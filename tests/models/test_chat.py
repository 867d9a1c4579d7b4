"""The chat completions format: what is sent, and the many ways in which servers answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Agent, File, ModelSettings, Session, Usage
from ferrule.models import RawCall
from ferrule.models.chat import ChatDecoder
from ferrule.models.framing import Framer
from tests.helpers import DONE, Reply, add, calls, delta, event, events_of, says


def decode(*pieces):
    framer, decoder = Framer(), ChatDecoder()
    chunks = [chunk for piece in pieces for chunk in framer.feed(piece)] + list(framer.close())
    return [part for chunk in chunks for part in decoder.read(chunk)] + decoder.finish()


def fragment(name=None, arguments=None, **where):
    return delta(tool_calls=[{**where, "function": {"name": name, "arguments": arguments}}])


async def test_only_what_was_set_is_sent(server):
    server.replies += [says("a"), says("b")]
    settings = ModelSettings(temperature=0, max_tokens=9, reasoning_effort="low", tool_choice="add", context_size=99)

    run = await Agent("openai:m").run("Hi")
    await Agent("openai:m", tools=[add], instructions="Be brief.", settings=settings).run("Hi")

    plain, full = server.bodies
    assert run.usage == Usage(10, 5, 0, 1)
    assert "authorization" not in server.requests[0]["headers"]
    assert plain == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert full["messages"][0] == {"role": "system", "content": "Be brief."}
    assert full["tools"][0]["function"]["name"] == "add"
    assert {key: full[key] for key in full.keys() - plain.keys() - {"tools"}} == {
        "temperature": 0,
        "max_tokens": 9,
        "reasoning_effort": "low",
        "tool_choice": {"type": "function", "function": {"name": "add"}},
    }


async def test_history_only_grows_and_images_follow_all_of_a_steps_results(server):
    def chart(n: int):
        return File(b"png", "image/png")

    both = [fragment("chart", f'{{"n": {n}}}', index=n, id=f"c{n}") for n in range(2)]
    server.replies += [Reply([*both, DONE]), calls("add", a=10**30, b=1), says("ok")]

    await Agent("openai:m", tools=[chart, add]).run("Half a pair: \ud83d")

    first, second, third = (body["messages"] for body in server.bodies)
    assert second[:1] == first and third[: len(second)] == second
    assert [message["role"] for message in second] == ["user", "assistant", "tool", "tool", "user"]
    assert second[-1]["content"][2]["image_url"]["url"] == "data:image/png;base64,cG5n"
    assert third[-1]["content"] == str(10**30 + 1)


async def test_reasoning_and_signatures_go_back_only_to_their_model(server):
    details = [
        {"type": "reasoning.text", "index": 0, "text": "Hm"},
        {"type": "reasoning.text", "index": 0, "text": "."},
    ]
    thought = delta(reasoning_content="Hm.", reasoning_details=[*details, details[0] | {"text": "", "signature": "S"}])
    server.replies += [Reply([thought, fragment("add", "{}", extra_content={"k": 1}), DONE]), says("a"), says("b")]
    session = Session()

    events = await events_of(Agent("openai:m", tools=[add]), session=session)
    await Agent("openai:other").run("And?", session=session)

    own, foreign = (body["messages"][1] for body in server.bodies[1:])
    assert (events[0].type, events[0].text) == ("reasoning", "Hm.")
    assert own["reasoning_content"] == "Hm."
    assert own["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "S"}]
    assert own["tool_calls"][0]["extra_content"] == {"k": 1}
    assert foreign.keys() == {"role", "content", "tool_calls"}
    assert "extra_content" not in foreign["tool_calls"][0]


A, B = ("f", '{"a": 1}'), ("f", '{"a": 2}')
QUIRKS = {
    "interleaved": (
        [fragment("f", '{"a"', index=0), fragment("f", B[1], index=1), fragment(None, ": 1}", index=0)],
        [A, B],
    ),
    "repeated name and id": (
        [fragment("f", '{"a"', id="0"), fragment("f", ": 1}", id="0"), fragment("f", "", id="0")],
        [A],
    ),
    "blank id later": ([fragment("f", '{"a"', index=0, id="x"), fragment("", ": 1}", index=0, id="")], [A]),
    "new id on each fragment": ([fragment("f", '{"a"', index=0, id="x"), fragment(None, ": 1}", index=0, id="y")], [A]),
    "one index, two ids": ([fragment(*A, index=0, id="x"), fragment(*B, index=0, id="y")], [A, B]),
    "one index, no ids": ([fragment(*A, index=0), fragment(*B, index=0)], [A, B]),
    "neither": ([fragment("f", ""), fragment(None, A[1]), fragment("f", ""), fragment(None, B[1])], [A, B]),
    "index only at first": ([fragment("f", '{"a"', index=1), fragment(None, ": 1}")], [A]),
    "arguments as an object": ([fragment("f", {"a": 10**30})], [("f", {"a": 10**30})]),
    "no arguments": ([fragment("f")], [("f", "")]),
    "the older function_call": ([delta(function_call={"name": "f", "arguments": A[1]})], [A]),
    "empty chunks": ([event({"choices": []}), event({"choices": [{}]}), b": hi\r\n\r\n", fragment(*A)], [A]),
    "a byte order mark": ([b"\xef\xbb", b"\xbf" + fragment(*A)], [A]),
    "data over two lines": ([fragment(*A).replace(b'"choices":', b'"choices":\ndata: ')], [A]),
}


@pytest.mark.parametrize(("pieces", "expected"), QUIRKS.values(), ids=QUIRKS)
def test_calls_survive_the_servers_quirks(pieces, expected):
    assert [(part.name, part.arguments) for part in decode(*pieces) if isinstance(part, RawCall)] == expected


@given(st.lists(st.text(min_size=1), max_size=5), st.integers(1, 40), st.sampled_from([b"\n", b"\r\n"]))
def test_text_is_the_same_however_the_bytes_are_split(texts, size, newline):
    lines = [json.dumps({"choices": [{"delta": {"content": text}}]}, ensure_ascii=False).encode() for text in texts]
    body = b"".join(b"data: " + line + newline * 2 for line in [*lines, b"[DONE]"])

    parts = decode(*(body[start : start + size] for start in range(0, len(body), size)))

    assert [part.text for part in parts[:-1]] == texts


async def test_a_reply_that_was_not_streamed_and_a_very_long_line(server):
    whole = json.dumps({"choices": [{"message": {"content": "whole"}}]}, indent=2).encode()
    server.replies += [Reply([whole]), says("x" * 2_000_000)]

    assert (await Agent("openai:m").run("Hi")).text == "whole"
    assert len((await Agent("openai:m").run("Hi")).text) == 2_000_000
