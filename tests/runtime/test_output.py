"""Answers as typed values: what is read, what is refused, and how the model is asked again."""

import datetime
import enum
import json
from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_validator
from typing_extensions import TypedDict

from ferrule import Agent, ConfigError, Limits, ModelError, SchemaError, ToolError
from ferrule.runtime.output import Output, read_schema
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, ferrule, says


@dataclass
class Person:
    name: str
    age: int


class Point(TypedDict):
    x: float


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"


class Node(BaseModel):
    size: int = Field(ge=0)
    children: list["Node"] = []

    @field_validator("size")
    @classmethod
    def even(cls, size):
        if size % 2:
            raise ValueError("it must be even")
        return size


ADA, ADA_JSON = Person("Ada", 3), '{"name": "Ada", "age": 3}'
ANYTHING = Output({})


@pytest.mark.parametrize(
    ("kind", "text", "wanted"),
    [
        (Person, ADA_JSON, ADA),
        (Person, f"```json\r\n{ADA_JSON}\r\n```", ADA),
        (Person, f"Here it is [1], for {{you}}:\n```\n{ADA_JSON}\n```\nAnything else?", ADA),
        (Person, f"So {ADA_JSON}. Again: {{'age': 3, 'name': 'Ada'}}", ADA),
        (Person, '{name: "Ada", "age": "3",}', ADA),
        (list[Person], f"[{ADA_JSON}]", [ADA]),
        (list[int], '{"value": [1, 2]}', [1, 2]),
        (Point, '{"x": 1}', {"x": 1.0}),
        (Node, '{"size": 2, "children": [{"size": 0}]}', Node(size=2, children=[Node(size=0)])),
        (int, " 42\n", 42),
        (int, "After 3 tries [see above]:\n\n42", 42),
        (int, "It is\n```json\n42\n```", 42),
        (bool, "True", True),
        (Mood, "glad", Mood.GLAD),
        (Literal["a", "b"], '"b"', "b"),
        (str, "Plain words,\n1\nof them", "Plain words,\n1\nof them"),
        (str, "See [1] and {a: b}.", "See [1] and {a: b}."),
        (datetime.date, "2024-02-29", datetime.date(2024, 2, 29)),
        (Person | None, "null", None),
        (Person | int, f"It is {ADA_JSON}", ADA),
        ({"type": "List[int]"}, '["1", 2]', [1, 2]),
    ],
)
def test_a_value_is_read_in_its_type(kind, text, wanted):
    output = Output(kind)

    value, written = output.read(text, cut_off=False)

    assert value == wanted and type(value) is type(wanted)
    json.loads(written)
    assert output.read(written, cut_off=False) == (value, written)


@pytest.mark.parametrize(
    ("kind", "text", "fault"),
    [
        (Person, "", "holds no JSON. Give an object with name, age"),
        (Person, ADA_JSON[:-1], "cut off"),
        (Person, f'{ADA_JSON}, or rather {{"name": "Bo", "age": 4', "cut off"),
        (Person, f'{ADA_JSON} or {{"name": "Bo"}}', "more than one value"),
        (Person, f'[{{"name": "Bo", "age": 4}} {ADA_JSON}]', "expected"),
        (Person, f"[{ADA_JSON}]", "object"),
        (Person, '{"name": "Ada", "age": 3, "age": 4}', "age: given twice"),
        (Person, '{"name": "\\ud800", "age": 3}', "surrogate"),
        (list[int], "[one, [2, 3]]", "not a literal"),
        (list[int], "It is [one, [2, 3]]", "holds no JSON"),
        (int, "I failed with error 404", "holds no JSON"),
        (int, "1\n2", "more than one value"),
        (int, "1,234", "holds no JSON"),
        (float, "NaN", "holds no JSON"),
        (str, '"The beginning', "cut off"),
        (Mood, "not glad", "glad"),
        (Node, '{"size": 2, "children": [{"size": 1}]}', r"children\[0\].size: got 1.*must be even"),
        ({}, "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_doubtful_answer_is_refused_with_its_cause(kind, text, fault):
    with pytest.raises(ToolError, match=fault):
        Output(kind).read(text, cut_off=False)


def test_what_the_token_limit_ended_is_refused_however_whole_it_looks():
    with pytest.raises(ToolError, match="cut off"):
        Output(int).read("12", cut_off=True)


def test_feedback_lists_every_fault():
    with pytest.raises(ToolError) as caught:
        Output(Person).read('{"age": "old", "town": "Oban"}', cut_off=False)

    assert sorted(str(caught.value).splitlines()[1:-1]) == [
        '- age: got "old". Give an integer.',
        "- name: missing. Give a string.",
        "- town: not accepted. The answer takes: name, age.",
    ]


@pytest.mark.parametrize(
    "kind", [3, "int", Output, ADA, {"name": "string"}, {"type": "colour"}, {"$ref": "#/x"}, {"enum": []}], ids=repr
)
def test_a_senseless_kind_is_refused_at_once(kind):
    with pytest.raises(SchemaError, match=r"^output"):
        Output(kind)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab {}[]\"'\\`\n中"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab{", max_size=2), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES, st.sampled_from(["{}", "Sure: {} Done.", "Look:\n```json\n{}\n```"]), st.integers(1))
def test_json_is_read_unchanged_and_no_beginning_of_it_is(inner, frame, cut):
    output, written = Output({"type": "object"}), json.dumps({"key": inner})

    assert output.read(frame.format(written), cut_off=False)[0] == {"key": inner}
    with pytest.raises(ToolError):
        output.read(written[: cut % len(written)], cut_off=False)


@given(st.text("{}[]\"':,`\n\\ a1#/"))
def test_any_text_gives_json_or_feedback(text):
    try:
        value, written = ANYTHING.read(text, cut_off=False)
    except ToolError as error:
        assert str(error).startswith("Your answer cannot be used")
    else:
        assert json.loads(written) == value


async def test_the_schema_is_forced_only_after_a_bad_answer():
    model = ScriptedModel([call("add", a=1, b=2), "Ada is three.", f"Here: {ADA_JSON}"])

    run = await Agent(model, tools=[add], output=Person).run("Who?")

    assert (run.output, run.text) == (ADA, ADA_JSON)
    assert [request.output_schema for request in model.requests] == [None, None, Output(Person).schema]
    assert model.requests[2].settings.tool_choice == "none" and "no JSON" in model.requests[2].messages[-1].text


async def test_a_model_that_never_gets_it_right_is_an_error():
    model = ScriptedModel(["No."] * 9)

    with pytest.raises(ModelError, match="no valid output"):
        await Agent(model, output=Person, limits=Limits(output_retries=1)).run("Who?")

    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("s.json", b'\xef\xbb\xbf{\r\n\t"type": "string",\r\n\t"enum": ["no", "se"], "maxLength": 2}\r\n'),
        ("s.YML", b"# countries\r\n\r\ntype: String\r\nenum: [no, se]\r\nmaxLength: 2\r\n"),
        ("schema", b'{"type": "string", "enum": ["no", "se"], "maxLength": 2}'),
    ],
)
def test_a_schema_file_is_read_as_people_save_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)

    assert read_schema(str(tmp_path / name)) == {"type": "string", "enum": ["no", "se"], "maxLength": 2}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "no file"),
        (b"", "holds no JSON Schema"),
        (b'{\n"type": "string" "a"}', "line 2.*not valid JSON"),
        (b'{"type": null, "properties": {}}', "line 1.*Give a type"),
        (b'{"name": "Ada"}', "not a JSON Schema"),
        (b'{"properties": {"a": {"type": "txt"}}}', r"s\.json: properties\.a\.type"),
        (b"\x89PNG\r\n\x1a\n\0", "UTF-8"),
    ],
)
def test_a_bad_schema_file_names_the_cause(tmp_path, data, cause):
    if data is not None:
        (tmp_path / "s.json").write_bytes(data)

    with pytest.raises(ConfigError, match=cause):
        read_schema(str(tmp_path / "s.json"))


def test_the_command_prints_only_the_json(server, tmp_path):
    (tmp_path / "s.yaml").write_text("type: object\nproperties:\n  age: {type: integer}\n")
    server.replies = [says('{"age": "old"}'), says("Sorry: {'age': 3}")]

    done = ferrule("run", "Who?", "-m", "openai:m", "--schema", tmp_path / "s.yaml", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (0, '{"age": 3}\n')
