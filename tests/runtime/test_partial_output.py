"""An output as it grows."""

import json
import random

import pytest

from ferrule import Agent
from ferrule.events import TextEvent
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, events_of, ferrule, save, says


async def values(output, *replies):
    script = [[*map(TextEvent, reply)] if isinstance(reply[0], str) else reply for reply in replies]
    events = await events_of(Agent(ScriptedModel(script), tools=[add]), output=output)
    return [event.value for event in events if event.type == "output"]


def is_start_of(part, whole):
    if isinstance(whole, dict):
        return list(part) == list(whole)[: len(part)] and all(is_start_of(part[key], whole[key]) for key in part)
    if isinstance(whole, list):
        return len(part) <= len(whole) and all(map(is_start_of, part, whole))
    return whole.startswith(part) if isinstance(whole, str) else repr(part) == repr(whole)


def any_value(chance, depth=0):
    if depth == 0 or (depth < 3 and chance.random() < 0.4):
        items = [any_value(chance, depth + 1) for _ in range(chance.randint(1, 4))]
        return items if depth and chance.random() < 0.5 else {f"k{place}": one for place, one in enumerate(items)}
    return chance.choice([None, True, False, -12, 1234.5e-9, 'a "b": 12, \\ [3', "茶🫖e\n", ""])


async def test_it_grows_and_a_number_comes_only_when_it_is_whole():
    pieces = ["Here [1]:\n```json\n", '{"item": "tea', 'pot", "tot', 'al": 4', "2}", "\n```"]

    assert await values(dict, pieces) == [{"item": "tea"}, {"item": "teapot"}, {"item": "teapot", "total": 42}]


@pytest.mark.parametrize("head", ["", '"id": 1, ', '"name": "Ann", '])
async def test_a_long_text_grows_even_after_a_key_that_a_call_might_have(head):
    seen = await values(dict, ["{" + head + '"story": "a', " b", " c", '"}'])

    assert [value["story"] for value in seen] == ["a", "a b", "a b c"]


@pytest.mark.parametrize("seed", range(20))
async def test_each_value_is_a_beginning_of_the_last(seed):
    whole = any_value(chance := random.Random(seed))

    seen = await values(dict, json.dumps(whole, ensure_ascii=seed % 2 == 0, indent=chance.choice([None, 1])))

    assert seen
    assert all(is_start_of(part, whole) for part in seen)


async def test_it_starts_again_after_a_call_or_a_bad_answer():
    seen = await values(list[int], [TextEvent("Adding."), call("add", a=1, b=2)], ['["x"]'], ['{"value": [1,', "2]}"])

    assert seen == [["x"], [1], [1, 2]]


async def test_a_long_output_is_read_again_ever_more_rarely():
    short, long = [len(await values(list[int], ["[", *["1234, "] * size, "1]"])) for size in (1_000, 10_000)]

    assert long < 2 * short


async def test_events_as_dicts_are_what_the_command_prints(server, tmp_path):
    server.fallback = lambda path: says("[1, 2,", "3]")
    schema = save(tmp_path / "list.yaml", "type: array")
    printed = ferrule("run", "-m", "openai:m", "-t", "calculate", "--json", "--schema", schema, "Go.").stdout

    events = [
        one.to_dict() for one in await events_of(Agent("openai:m", tools=["calculate"], output={"type": "array"}))
    ]

    lines = [json.loads(line) for line in printed.splitlines()]
    assert events == [*lines[:-1], lines[-1] | {"session": events[-1]["session"]}]
    assert {event["type"] for event in events} == {"text", "output", "done"}
