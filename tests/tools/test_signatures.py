from __future__ import annotations

import datetime
import enum
import functools
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict, Unpack

import pytest
from pydantic import BaseModel, Field, field_validator

from ferrule import Agent, Context, SchemaError, Tool, Toolset, tool


class Unit(enum.Enum):
    CELSIUS = "celsius"
    KELVIN = "kelvin"


@dataclass
class Point:
    x: int
    y: int = 0


class Guest(BaseModel):
    """Someone to invite."""

    title: str
    seat: Point | None = None

    @field_validator("title")
    @classmethod
    def no_shouting(cls, value):
        if value.isupper():
            raise ValueError("do not shout")
        return value


class Node(BaseModel):
    children: list[Node] = []


async def received(function, /, **arguments):
    return await Agent(tools=[function]).call_tool(getattr(function, "name", None) or function.__name__, arguments)


GOOGLE = """Get a forecast.

    It covers whole days.

    Args:
        city: The city's
            name.
        days (int): How many.
    """
NUMPY = """Get a forecast.

    It covers whole days.

    Parameters
    ----------
    city : str
        The city's
        name.
    days : int
        How many.
    """
SPHINX = """Get a forecast.

    It covers whole days.

    :param city: The city's
        name.
    :param int days: How many.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["google", "numpy", "sphinx"])
def test_each_docstring_style_gives_the_same_tool(docstring):
    def forecast(city: str, days: int = 3): ...

    forecast.__doc__ = docstring

    assert tool(forecast).spec() == {
        "name": "forecast",
        "description": "Get a forecast.\n\nIt covers whole days.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "The city's name."},
                "days": {"type": "integer", "default": 3, "description": "How many."},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["google", "numpy", "sphinx"])
def test_text_after_the_parameters_is_kept(docstring):
    def forecast(city: str, days: int = 3): ...

    forecast.__doc__ = docstring + "\n    Never call this twice, it costs money.\n"

    assert tool(forecast).description.endswith("whole days.\n\nNever call this twice, it costs money.")


async def test_keywords_are_unpacked_from_a_typed_dict():
    class Options(TypedDict):
        day: datetime.date
        copies: NotRequired[Annotated[int, "How many."]]

    def order(**options: Unpack[Options]):
        return repr(options)

    assert tool(order).signature() == "order(day: str, copies: int = ...)"
    assert tool(order).parameters["properties"]["copies"] == {"type": "integer", "description": "How many."}
    assert (await received(order, day="2026-01-02")).text == "{'day': datetime.date(2026, 1, 2)}"
    assert "other: not accepted" in (await received(order, day="2026-01-02", other=1)).text


async def test_variadic_parameters_are_typed():
    def total(start: int, *numbers: float, **weights: int):
        return start + sum(numbers) + sum(weights.values())

    assert (await received(total, start=1, numbers=[2, 3], extra=4)).text == "10.0"
    assert "extra: got" in (await received(total, start=1, extra="x")).text


def test_annotated_field_and_literal_reach_the_schema():
    def book(
        name: Annotated[str, "Who it is for."],
        seats: Annotated[int, Field(ge=1, le=8, description="How many.")],
        room: Literal["a", "b"] = "a",
        note: str = Field("", max_length=5),
        when: str = Field(description="The day."),
    ): ...

    assert tool(book).parameters["required"] == ["name", "seats", "when"]
    assert tool(book).parameters["properties"] == {
        "name": {"type": "string", "description": "Who it is for."},
        "seats": {"type": "integer", "minimum": 1, "maximum": 8, "description": "How many."},
        "room": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "note": {"type": "string", "maxLength": 5, "default": ""},
        "when": {"type": "string", "description": "The day."},
    }


async def test_the_function_receives_the_types_that_it_declared():
    got = {}

    def plan(unit: Unit, guests: list[Guest], day: datetime.date, pair: tuple[int, str], path: Path, x: float, n: int):
        got.update(locals())

    guests = [{"title": "Dr", "seat": {"x": 1}}]
    await received(plan, unit="kelvin", guests=guests, day="2026-01-02", pair=[1, "a"], path="a/b", x=2, n=3.0)

    assert got["unit"] is Unit.KELVIN
    assert got["guests"] == [Guest(title="Dr", seat=Point(1, 0))]
    assert (got["day"], got["pair"], got["path"]) == (datetime.date(2026, 1, 2), (1, "a"), Path("a/b"))
    assert (repr(got["x"]), repr(got["n"])) == ("2.0", "3")


async def test_defaults_arrive_as_values_never_as_fields():
    def tag(a: int = Field(2), b: list[str] = Field(default_factory=list), c: str = None, d: Unit = Unit.KELVIN):  # noqa: B008, RUF013
        return repr((a, b, c, d.value))

    assert (await received(tag)).text == "(2, [], None, 'kelvin')"


async def test_parameters_may_have_any_name_and_kind():
    def odd(first: int, /, json: list[int], _id: list[int], *, model_config: dict, **more):
        return [first, json, _id, model_config, more]

    result = await received(odd, first=1, json=[2], _id=[10**30], model_config={}, extra=4)

    assert result.text == f'[1, [2], [{10**30}], {{}}, {{"extra": 4}}]'


def test_nested_types_are_written_out_and_recursive_ones_keep_their_reference():
    def invite(guest: Guest): ...
    def walk(tree: Node): ...

    assert "$ref" not in str(tool(invite).parameters)
    assert list(tool(invite).parameters["properties"]["guest"]["properties"]) == ["title", "seat"]
    tool(walk).check({"tree": {"children": [{"children": []}]}})
    assert "Node" in tool(walk).parameters["$defs"]


async def test_every_fault_is_reported_at_once():
    def invite(guest: Guest, day: datetime.date, city: str, days: Annotated[int, Field(ge=1, le=14)] = 3): ...

    result = await received(invite, guest={"title": "a", "seat": {"x": "b", "z": 1}}, day="soon", town="Oslo", days=30)

    first, *faults, last = result.text.splitlines()
    assert first == "invite did not run. Fix these arguments and call it again:"
    assert last == "Signature: invite(guest: dict, day: str, city: str, days: int = 3)"
    assert faults.pop().startswith('- day: got "soon". Input should be a valid date')
    assert set(faults) == {
        "- city: missing. Give a string.",
        "- days: got 30. Give an integer from 1 to 14.",
        '- guest.seat.x: got "b". Give an integer.',
        "- guest.seat.z: not accepted. guest.seat takes: x, y.",
        "- town: not accepted. This tool takes: guest, day, city, days.",
    }


async def test_a_types_own_validator_refuses_before_the_function_runs():
    def invite(guest: Guest):
        pytest.fail("it ran")

    result = await received(invite, guest={"title": "DR"})

    assert "invite did not run" in result.text
    assert 'guest.title: got "DR". Value error, do not shout.' in result.text


async def test_a_tool_without_parameters_refuses_arguments():
    def ping(): ...

    assert "did not run" in (await received(ping, host="a")).text


async def test_context_is_hidden_and_cannot_be_forged():
    def whoami(context: Context, **more):
        return context.deps

    assert tool(whoami).parameters["properties"] == {}
    assert (await Agent(tools=[whoami]).call_tool("whoami", {"context": "forged"}, deps="me")).text == "me"


async def test_methods_partials_and_callable_objects():
    class Counter(Toolset):
        def __init__(self, start):
            self.start = start

        def plain(self, by: int):
            return self.start + by

        @tool(read_only=True, examples=[("Add one", {"by": 1})])
        def marked(self, by: int):
            return self.start + by

    class Doubler:
        async def __call__(self, n: int):
            """Double it."""
            return 2 * n

    def fetch(city: str, key: str):
        return city + key

    agent = Agent(tools=[Counter(10).plain, Counter(20), Doubler(), functools.partial(fetch, key="secret")])

    assert [one.signature() for one in await agent.list_tools()] == [
        "plain(by: int)",
        "Doubler(n: int)",
        "fetch(city: str)",
        "marked(by: int)",
    ]
    assert (await agent.call_tool("plain", {"by": 1})).text == "11"
    assert (await agent.call_tool("marked", {"by": 1})).text == "21"
    assert (await agent.call_tool("Doubler", {"n": 4})).text == "8"
    assert (await agent.call_tool("fetch", {"city": "a"})).text == "asecret"
    assert Counter(30).marked(1) == 31


async def test_a_postponed_annotation_may_name_a_local_type():
    @dataclass
    class Local:
        n: int

    def use(value: Local) -> NeverDefined:  # noqa: F821
        return value.n

    assert (await received(use, value={"n": 4})).text == "4"


def test_an_unusable_type_is_refused_with_its_parameter():
    def send(text: str, over: socket.socket): ...
    def guess(value: Missing): ...  # noqa: F821

    with pytest.raises(SchemaError, match="Tool send: over: a model cannot write this type"):
        tool(send)
    with pytest.raises(SchemaError, match=r"Tool guess: value: .*Missing.*TYPE_CHECKING"):
        tool(guess)


async def test_examples_are_checked_shown_and_quoted_in_errors():
    def fold(uniprot_id: str): ...

    folded = Tool(function=fold, examples=[("Fold haemoglobin", {"uniprot_id": "P69905"})])

    assert "P69905" in folded.spec()["description"]
    assert "P69905" in (await received(folded)).text
    with pytest.raises(SchemaError, match="'Fold it' does not fit"):
        Tool(function=fold, examples=[("Fold it", {"id": 1})])
