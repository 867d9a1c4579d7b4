"""Native calls get the same reader, names and coercion as calls in text."""

import json
import re
from typing import Literal

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from pydantic import BaseModel

from ferrule import Agent, Tool
from ferrule.models import RawCall
from ferrule.testing import ScriptedModel
from ferrule.tools.literals import Invalid, read_whole
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call
from tests.helpers import add, events_of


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
        ("int | None", '"null"', "None"),
        ("int | None", '"None"', "None"),
        ("str | None", '"null"', "'null'"),
        ("list[int]", "(1, 2)", "[1, 2]"),
        ("list[str]", '"New York"', "['New York']"),
        ("list[int]", '"7"', "[7]"),
        ("list[dict]", '{"a": 1, "b": 2}', "[{'a': 1, 'b': 2}]"),
        ("list[str] | str", '"a"', "'a'"),
        ("list[str]", '"a, b"', None),
        ("list[str]", '"甲、乙"', None),
        ("list[str]", r'"a\nb"', None),
        ("list[str]", '"[\'a"', None),
        ("list[str]", '"None"', None),
        ("list[int]", '"seven"', None),
        ("list[dict]", "{}", None),
        ("list[list[int]]", "[1, 2]", None),
    ],
)
async def test_values_change_only_when_the_schema_allows_one_reading(schema, written, value):
    assert await fitted(schema, written) == value


def fit(declared, written, name="save_note", **schema):
    tool = Tool("save_note", "", {"properties": declared, **schema}, dict)
    return fit_call(RawCall(name, json.dumps(written)), Names([tool]), [tool])


EDIT = {"type": "object", "properties": {"oldText": "string"}, "required": ["oldText"]}


@pytest.mark.parametrize(
    ("declared", "written", "arguments", "repairs"),
    [
        ({"filePath": "string"}, {"file_path": "a"}, {"filePath": "a"}, ["read file_path as filePath"]),
        ({"filePath": "string"}, {"path": "a"}, {"filePath": "a"}, ["read path as filePath"]),
        ({"cmd": "string"}, {"command": "ls"}, {"cmd": "ls"}, ["read command as cmd"]),
        ({"n": "integer"}, {"params": {"n": 1}}, {"n": 1}, ["took the arguments out of params"]),
        ({"n": "integer"}, {"arguments": '{"n": 1}'}, {"n": 1}, ["took the arguments out of arguments"]),
        (
            {"edits": {"type": "array", "items": EDIT}},
            {"edits": {"old_string": "a"}},
            {"edits": [{"oldText": "a"}]},
            ['edits: put {"old_string": "a"} in a list', "read edits[0].old_string as oldText"],
        ),
        (
            {"time_frame": "string", "like": "string"},
            {r"time\_frame": r"six\_months", "like": r"a_b\_c"},
            {"time_frame": "six_months", "like": r"a_b\_c"},
            ["removed Markdown's backslashes before underscores"],
        ),
    ],
)
def test_arguments_that_can_mean_only_one_thing_are_repaired_and_recorded(declared, written, arguments, repairs):
    assert fit(declared, written)[1:] == (arguments, tuple(repairs), None)


@pytest.mark.parametrize(
    ("declared", "written"),
    [
        ({"input": "string"}, {"patch": "a"}),
        ({}, {"params": {}}),
        ({"path": "string"}, {"path": "a", "file_path": "b"}),
        ({"path": "string"}, {"filename": "a", "file_path": "b"}),
        ({"path": "string", "filename": "string"}, {"file_path": "a"}),
        ({"n": "integer"}, {"params": {"n": 1, "other": 2}}),
        ({"n": "integer", "params": "dict"}, {"params": {"n": 1}}),
        ({"env": {"type": "object", "properties": {"path": "string"}}}, {"env": {"PATH": "/bin"}}),
        ({"like": "string"}, {"like": r"a\_b"}),
    ],
)
def test_arguments_that_could_mean_more_stay_as_they_were_written(declared, written):
    assert fit(declared, written)[1:3] == (written, ())


@pytest.mark.parametrize("name", [r"save\_note", "save_note<|channel|>commentary", "save_note<|constrain|>json"])
def test_an_escape_or_a_leaked_token_is_no_part_of_a_name(name):
    made = fit({}, {}, name)

    assert (made.tool.name, made.problem) == ("save_note", None)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ({"file_path": "a", "old_string": "b"}, {"path": "a", "edits": [{"oldText": "b"}]}),
        ({"path": "a", "oldText": "b", "all": True}, None),
        ({"path": "a", "note": "b"}, None),
        ({"oldText": "b"}, None),
    ],
)
def test_the_fields_of_one_item_stand_for_a_missing_list(written, arguments):
    item = EDIT | {"properties": {"oldText": "string", "note": "string"}}

    made = fit({"path": "string", "edits": {"type": "array", "items": item}}, written, required=["path", "edits"])

    assert (made.arguments, bool(made.problem)) == (arguments or written, arguments is None)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("get_goal", ["goals__get_goal"]),
        ("functions.get_goal", ["goals__get_goal"]),
        ("plans__get_goal", []),
        ("close", ["goals__close", "agents__close"]),
        ("agents.close", ["agents__close"]),
    ],
)
def test_a_short_name_finds_every_tool_that_has_it(name, meant):
    whole = ("goals__get_goal", "goals__close", "agents__close")
    names = Names(Tool(one, "", {}, dict, aliases=[one.partition("__")[2]]) for one in whole)

    assert [tool.name for tool in names.find(name)] == meant


@pytest.mark.parametrize(
    ("name", "meant"),
    [("fs__write", []), ("mcp__fs__write", []), ("fs.write", []), ("fs__read", ["read"]), ("tools.write", ["write"])],
)
def test_a_servers_name_never_leads_to_a_tool_of_another_source(name, meant):
    names = Names([Tool("write", "", {}, dict), Tool("read", "", {}, dict, aliases=["mcp__fs__read"])])

    assert [tool.name for tool in names.find(name)] == meant


NAMES = st.sampled_from(["path", "Path", "file_path", "filePath", "cmd", "command", "a_b", "aB", "x", "params"])


@given(st.sets(NAMES), st.dictionaries(NAMES, st.integers()))
def test_renaming_loses_no_value_and_moves_none_that_was_declared(declared, written):
    arguments = fit(dict.fromkeys(declared, "integer"), written).arguments

    assert list(arguments.values()) == list(written.values())
    assert all(arguments[name] == written[name] for name in declared & written.keys())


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
@example({"quiz": "A:中文"}, json.dumps)  # escaped, it looks like a Windows path
def test_json_and_python_literals_read_back_and_no_prefix_does(value, write):
    value = {"first": 0} | value
    text = write(value)
    assume(not (write is repr and re.search(r"['\"][A-Za-z]:\\", text)))  # 'C:\x64' is read as a path

    assert read_whole(text)[0] == value
    assert all(isinstance(read_whole(text[:end])[0], Invalid) for end in range(len(text)))
