"""Native calls get the same reader, names and coercion as calls in text."""

import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from ferrule import Agent, Tool
from ferrule.models import RawCall
from ferrule.testing import ScriptedModel
from ferrule.tools.literals import Invalid, read_whole
from tests.support import add, events_of


async def fitted(schema, written):
    tool = Tool("t", "", {"properties": {"v": schema}}, lambda **arguments: repr(arguments.get("v", "absent")))
    result = await Agent(tools=[tool]).call_tool("t", f'{{"v": {written}}}')
    return result.text if result.ok else None


@pytest.mark.parametrize(
    "written",
    [
        '{"a": 1, "b": 25,}',
        "{'a': 1, 'b': 25}",
        json.dumps('{"a": 1, "b": 25}'),
        '{a: "1", b: 25} // sum',
        '```json\n{"a": 1, "b": 25}\n```',
        '{{"a": 1, "b": 25}}',
        '{"a": 1, "b": 25}}',
        "{“a”： 1，“b”： 25}",
        '{"a": 1, "a": 1, "b": "25.0"}',
    ],
)
async def test_a_slip_is_repaired_recorded_and_kept_out_of_the_history(written):
    model = ScriptedModel([RawCall("functions.Add", written), "ok"])

    made, result, *_ = await events_of(Agent(model, tools=[add]))

    assert (made.name, made.arguments, result.text) == ("add", {"a": 1, "b": 25}, "26")
    assert len(made.repairs) >= 2
    assert model.requests[1].messages[1].calls[0].arguments == {"a": 1, "b": 25}


@pytest.mark.parametrize(
    "written",
    [
        '{"a": 1, "b": 2',
        '{"a": 1, "a": 2, "b": 3}',
        '{"a": 1}, "b": 2}',
        '{"a": 1, "b": 2}{"a": 3, "b": 4}',
        '{"a": 1+1, "b": x}',
    ],
)
async def test_nothing_is_guessed(written):
    assert (await Agent(tools=[add]).call_tool("add", written)).text.startswith("add did not run")


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ("integer", '"5"', "5"),
        ("integer", '"5 days"', None),
        ("integer", "2.5", None),
        ("integer", "true", None),
        ("integer", '" "', "'absent'"),
        ("integer", "null", "'absent'"),
        ("int | None", "null", "None"),
        ("number", '"-4"', "-4"),
        ("number", '"NaN"', None),
        ("boolean", '"FALSE"', "False"),
        ("string", '"007"', "'007'"),
        ("string", "007", "'007'"),
        ("string", "1.10", "'1.10'"),
        ("string", '""', "''"),
        ("string", "[1]", None),
        ({"type": "object", "additionalProperties": False}, r'{"\ud83d": 1}', None),
        ("string", r'"\d\n"', r"'\\d\n'"),
        ("int | str", '"5"', "'5'"),
        ("list[int]", "\"[1, '2']\"", "[1, 2]"),
        ("list[int]", '"[1, 2"', None),
        ({"enum": [1, 2]}, '"2"', "2"),
        ({"allOf": [{"type": "integer"}, {"minimum": 1}]}, '"2"', "2"),
        ("any", '"5"', "'5'"),
    ],
)
async def test_values_change_only_when_the_schema_allows_one_reading(schema, written, value):
    assert await fitted(schema, written) == value


class ById(BaseModel):
    kind: Literal["id"]
    value: int


class ByCode(BaseModel):
    kind: Literal["code"]
    value: str


async def test_a_unions_tag_decides_the_types():
    def find(keys: list[ById | ByCode]):
        return [key.value for key in keys]

    keys = [{"kind": "id", "value": "7"}, {"kind": "code", "value": 7}]

    assert (await Agent(tools=[find]).call_tool("find", {"keys": keys})).text == '[7, "7"]'


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), JSON, max_size=3), st.sampled_from([json.dumps, repr]))
def test_json_and_python_literals_read_back_and_no_prefix_does(value, write):
    value = {"first": 0} | value
    text = write(value)

    assert read_whole(text)[0] == value
    assert all(isinstance(read_whole(text[:end])[0], Invalid) for end in range(len(text)))
