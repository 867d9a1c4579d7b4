"""A streamed call is read once and whole, however a server cuts, labels and repeats it."""

import json
import random

import pytest

from ferrule import Agent, Limits, tool
from ferrule.models import RawCall
from ferrule.models.anthropic_reply import AnthropicDecoder
from ferrule.models.chat import ChatDecoder
from ferrule.models.gemini import GeminiDecoder
from ferrule.models.ollama import OllamaDecoder
from ferrule.models.responses import ResponsesDecoder
from tests.helpers import DONE, Reply, add, delta, says

TOOLS = [tool(add).renamed(name) for name in ("note", "note_all", "look")]
ONE, TWO = '{"a": 1}', '{"a": 2}'


def piece(arguments, index=0, id=None, name=None):
    where = {key: value for key, value in (("index", index), ("id", id)) if value is not None}
    return where | {"function": {"arguments": arguments} | ({"name": name} if name else {})}


def read(decoder, chunks):
    parts = [part for chunk in chunks for part in decoder.read(chunk)] + decoder.finish()
    return [(part.name, value_of(part.arguments)) for part in parts if isinstance(part, RawCall)]


def value_of(arguments):
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def read_chat(fragments, reason="tool_calls"):
    chunks = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    return read(ChatDecoder(TOOLS), [*chunks, {"choices": [{"finish_reason": reason}]}])


def notes(*arguments):
    return [("note", value_of(one)) for one in arguments]


def some_value(chance, depth=0):
    """Nested under the same key, and with braces in its strings, so that pieces look like fresh starts."""
    if depth and chance.random() < 0.3 * depth:
        return chance.choice([1, 10**30, None, "{}", "x {} y", '{"a": 1}', "é\n", {}, [{}, {}]])
    return {key: some_value(chance, depth + 1) for key in "ab"[: chance.randint(1, 2)]}


def cut(text, chance):
    ends = [
        at for at in range(1, len(text)) if chance.random() < (0.6 if "{" in text[at] or text[at - 1] == "}" else 0.1)
    ]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


def anew(pieces):
    return json.dumps(json.loads("".join(pieces)), separators=(",", ":"), ensure_ascii=False)


RESENDING = {
    "once": lambda pieces: pieces,
    "all so far": lambda pieces: ["".join(pieces[: at + 1]) for at in range(len(pieces))],
    "summed up": lambda pieces: [*pieces, anew(pieces)],
    "after a placeholder": lambda pieces: ["{}", *pieces],
    "before a placeholder": lambda pieces: [*pieces, "{}"],
    "twice": lambda pieces: pieces * 2,
    "all of these": lambda pieces: ["{}", *RESENDING["all so far"](pieces), anew(pieces), ""],
}
# The index, id and name of a call's later fragments. Its first has the name, and the index and id of fragment 0.
LABELS = {
    "as OpenAI does": lambda call, at: (call, None if at else f"c{call}", None),
    "id and name in each": lambda call, at: (call, f"c{call}", "note"),
    "name in each": lambda call, at: (call, None if at else f"c{call}", "note"),
    "always index 0": lambda call, at: (0, None if at else f"c{call}", None),
    "ids alone": lambda call, at: (None, f"c{call}", None),
    "no ids": lambda call, at: (call, None, None),
    "a new id in each": lambda call, at: (call, f"c{call}-{at}", None),
}
SOUND_ONLY = {
    "a new id and the name in each": lambda call, at: (call, f"c{call}-{at}", "note"),
    "a new index in each": lambda call, at: (call * 100 + at, None if at else f"c{call}", None),
    "a new index and the id in each": lambda call, at: (call * 100 + at, f"c{call}", None),
    "nothing but names": lambda call, at: (None, None, None),
}


def streamed(values, label, resend, chance):
    for call, value in enumerate(values):
        for at, text in enumerate(resend(cut(json.dumps(value), chance))):
            index, id, name = label(call, at)
            yield piece(text, index, id, name if at else "note")


@pytest.mark.parametrize("labels", LABELS | SOUND_ONLY)
def test_calls_are_the_same_however_they_are_cut_and_resent(labels):
    for seed in range(60):
        chance = random.Random(seed)
        values = [some_value(chance) for _ in range(chance.randint(1, 2))]
        values += values[:1] * (seed % 2)  # the same call again is a call too
        for how in RESENDING if labels in LABELS else ["once"]:
            fragments = list(streamed(values, (LABELS | SOUND_ONLY)[labels], RESENDING[how], chance))
            assert read_chat(fragments) == notes(*values), (how, fragments)


def test_a_reply_that_was_cut_off_never_gives_whole_arguments():
    for seed in range(200):
        chance = random.Random(seed)
        pieces = cut(json.dumps(some_value(chance)), chance)
        for end in range(1, len(pieces)):
            fragments = [piece("{}" * (seed % 2), 0, "x", "note"), *map(piece, pieces[:end])]
            assert read_chat(fragments, "length") == [("note", "".join(pieces[:end]))]


CASES = {
    "again at the next index": ([piece(ONE, 0, "x", "note"), piece('{"a":1}', 1, "x", "note")], notes(ONE)),
    "all again at the end": (
        [piece(text, index, id, "note") for index, (text, id) in enumerate([(ONE, "x"), (TWO, "y")] * 2)],
        notes(ONE, TWO),
    ),
    "summed up without ids": (
        [piece('{"a"', name="note"), piece(": 1}"), piece(ONE, name="note")],
        notes(ONE),
    ),
    "summed up as an object": ([piece(ONE, 0, "x", "note"), piece({"a": 1}, 0, "x", "note")], notes(ONE)),
    "begun, then whole": ([piece('{"a": ', 0, "x", "note"), piece(ONE, 0, "x", "note")], notes(ONE)),
    "the name in each, and no ids": ([piece(text, name="note") for text in ("", ONE, "")], notes(ONE)),
    "one id for two calls": ([piece(ONE, 0, "x", "note"), piece(TWO, 0, "x", "note")], notes(ONE, TWO)),
    "one id for two, interleaved": (
        [piece("", 0, "x", "note"), piece("", 1, "x", "note"), piece(ONE, 0, "x"), piece(TWO, 1, "x")],
        notes(ONE, TWO),
    ),
    "one id for 1 and true": (
        [piece(ONE, 0, "x", "note"), piece('{"a": true}', 1, "x", "note")],
        notes(ONE, '{"a": true}'),
    ),
    "one id, and a space apart": (
        [piece('{"a": "b c"}', 0, "x", "note"), piece('{"a": "bc"}', 1, "x", "note")],
        notes('{"a": "b c"}', '{"a": "bc"}'),
    ),
    "interleaved at one index": (
        [piece("", 0, "x", "note"), piece("", 0, "y", "note"), piece(ONE, 0, "x"), piece(TWO, 0, "y")],
        notes(ONE, TWO),
    ),
    "a broken call before a sound one": (
        [piece('{"a": 1', 0, "x", "note"), piece(TWO, 0, "y", "note")],
        notes('{"a": 1', TWO),
    ),
    "two values are not chosen from": ([piece(ONE, 0, "x", "note"), piece(TWO)], notes(ONE + TWO)),
    "arguments that two calls lack": (
        [piece("", 0, "x", "note"), piece("", 1, "y", "note"), piece(ONE, 2)],
        [*notes("", ""), ("", {"a": 1})],
    ),
    "the name after the arguments": ([piece(ONE, 0, "x"), piece("", name="note")], notes(ONE)),
    "a name in pieces": ([piece("", name=name) for name in ("no", "te", "_all")], [("note_all", {})]),
    "a name that grows": ([piece("", 0, "x", name) for name in ("n", "not", "note")], notes("")),
    "a leaked token after the name": (
        [piece("", 0, "x", "note"), piece("", name="<|channel|>"), piece("", name="commentary"), piece(ONE)],
        [("note<|channel|>commentary", {"a": 1})],
    ),
    "two names": ([piece("", name="note"), piece("", name="note_all")], [("note", {}), ("note_all", {})]),
    "an unknown name before a known one": ([piece("", name="no"), piece("", name="look")], [("no", {}), ("look", {})]),
}


@pytest.mark.parametrize(("fragments", "expected"), CASES.values(), ids=CASES)
def test_only_what_was_said_again_is_dropped(fragments, expected):
    assert read_chat(fragments) == expected


async def test_long_arguments_that_come_anew_in_each_chunk_count_once(server):
    def note(text: str):
        return len(text)

    text = json.dumps({"text": "word " * 1000})
    fragments = [piece("", 0, "x", "no"), piece("", name="te"), *(piece(text[:end]) for end in range(50, 5100, 50))]
    server.replies += [Reply([*(delta(tool_calls=[one]) for one in fragments), DONE]), says("Done.")]

    run = await Agent("openai:m", tools=[note], limits=Limits(max_reply_size=20_000)).run("Note it.")

    assert [result.text for result in run.tool_results] == ["5000"]


@pytest.mark.parametrize(
    ("sent", "ran"),
    [
        ([("note", "{}")], [False]),
        ([("note", ""), ("note", ONE)], [False, True]),
        ([("note", "{}"), ("look", ""), ("look", "{}")], [True, True, True]),
    ],
)
async def test_a_call_whose_arguments_may_have_been_cut_off_does_not_run(server, sent, ran):
    def note(a: int = 0): ...
    def look(): ...

    fragments = [piece(text, at, f"c{at}", name) for at, (name, text) in enumerate(sent)]
    server.replies += [Reply([delta("length", tool_calls=fragments), DONE]), says("Done.")]

    run = await Agent("openai:m", tools=[note, look]).run("Note it.")

    assert [result.ok for result in run.tool_results] == ran


def test_a_last_chunk_may_hold_the_whole_message_again():
    message = {"content": "Hi.", "tool_calls": [piece(ONE, 0, "x", "note")]}
    older = {"function_call": {"name": "note", "arguments": ONE}}
    decoder = ChatDecoder()

    assert len(decoder.read({"choices": [{"delta": message | older}]})) == 1
    assert decoder.read({"choices": [{"delta": {}, "message": message}]}) == []
    assert decoder.read({"choices": [{"message": message}]}) == []
    assert read(decoder, []) == notes(ONE)


def as_anthropic(calls):
    for index, (id, pieces) in enumerate(calls):
        block = {"type": "tool_use", "id": id, "name": "note", "input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for text in pieces:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": "input_json_delta", "partial_json": text},
            }


def as_responses(calls, done=None, listed=None):
    """`done` and `listed` are the arguments in those events, if not the real ones. False leaves the call out."""
    output = []
    for index, (id, pieces) in enumerate(calls):
        item, whole = {"type": "function_call", "call_id": id, "name": "note"}, "".join(pieces)
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for text in pieces:
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": text}
        if done is not False:
            yield {"type": "response.output_item.done", "item": item | {"arguments": whole if done is None else done}}
        output += [] if listed is False else [item | {"arguments": whole if listed is None else listed}]
    yield {"type": "response.completed", "response": {"output": output}}


def as_gemini(calls):
    for id, pieces in calls:
        call = {"id": id, "name": "note", "args": json.loads("".join(pieces))}
        yield {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}


def as_ollama(calls):
    for id, pieces in calls:
        function = {"name": "note", "arguments": json.loads("".join(pieces))}
        yield {"message": {"tool_calls": [{"id": id, "function": function}]}}


@pytest.mark.parametrize(
    ("decoder", "write"),
    [
        (AnthropicDecoder, as_anthropic),
        (ResponsesDecoder, as_responses),
        (GeminiDecoder, as_gemini),
        (OllamaDecoder, as_ollama),
    ],
)
def test_every_protocol_reads_a_repeated_call_once(decoder, write):
    calls = [("x", "{}"), ("x", ONE), ("y", ONE), ("x", ONE), ("x", TWO), ("y", "{}"), ("", TWO), ("", TWO)]

    assert read(decoder(), write(calls)) == notes(ONE, ONE, TWO, TWO, TWO)


@pytest.mark.parametrize("how", RESENDING)
def test_other_protocols_read_resent_arguments(how):
    calls = [("x", RESENDING[how](['{"a"', ": ", "1}"]))]

    assert read(AnthropicDecoder(), as_anthropic(calls)) == notes(ONE)
    assert read(ResponsesDecoder(), as_responses(calls, False, False)) == notes(ONE)


@pytest.mark.parametrize("done", [None, "", "{}", False])
@pytest.mark.parametrize("listed", [None, "", False])
def test_a_response_may_tell_a_call_in_any_of_its_events(done, listed):
    assert read(ResponsesDecoder(), as_responses([("x", ONE), ("y", TWO)], done, listed)) == notes(ONE, TWO)
