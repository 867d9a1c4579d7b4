"""Schemas fitted to a provider: safe to send, and never stricter than the tool's own."""

import copy
import json
import random

import pytest
from jsonschema_rs import Draft202012Validator

from ferrule import Agent, Tool
from ferrule.errors import SchemaError
from ferrule.models.tool_schemas import fitted
from ferrule.tools.schema import map_children, types_of
from tests.helpers import add, calls, says

STYLES = ("portable", "grammar", "simple")
NAMES = ["a", "b", "$ref"]
SCALARS = [None, True, 0, 1, 2.5, "", "a", "bb"]


def tool_with(schema):
    return Tool("t", "T.", schema, lambda **_: "ran")


def fit(schema, style="portable"):
    return fitted(tool_with(schema), style)["parameters"]


def some_value(dice, depth):
    kind = dice.randrange(4) if depth else 0
    if kind == 2:
        return [some_value(dice, depth - 1) for _ in range(dice.randrange(3))]
    return some_object(dice, depth) if kind == 3 else dice.choice(SCALARS)


def some_object(dice, depth):
    return {name: some_value(dice, depth - 1) for name in dice.sample(NAMES, dice.randrange(4))}


def some_schema(dice, depth, refs):
    def child(refs=refs):
        return some_schema(dice, depth - 1, refs) if dice.random() < 0.9 else dice.random() < 0.5

    def member():  # a reference may only loop through a value's part
        return child(["#", "#/$defs/x", "#/$defs/y"])

    makers = {
        "type": lambda: dice.sample(["string", "integer", "array", "object", "null"], dice.randint(1, 3)),
        "const": lambda: dice.choice(SCALARS),
        "required": lambda: dice.sample(NAMES, 1),
        "pattern": lambda: dice.choice(["^a", r"\p{L}"]),
        "maxLength": lambda: dice.choice([1, 10**6]),
        "maximum": lambda: dice.choice([1, 2**64]),
        "description": lambda: "Some.",
    }
    if refs:
        makers["$ref"] = lambda: dice.choice(refs)
    if depth:
        makers |= dict.fromkeys(("anyOf", "oneOf", "allOf"), lambda: [child(), child()])
        makers |= dict.fromkeys(("not", "if", "then"), child)
        makers |= dict.fromkeys(("items", "additionalProperties", "unevaluatedProperties"), member)
        makers["prefixItems"] = lambda: [member()]
        makers["patternProperties"] = lambda: {"^a": member()}
    schema = {key: makers[key]() for key in dice.sample(list(makers), dice.randrange(4))}
    if depth and dice.random() < 0.5:
        schema["properties"] = {name: member() for name in dice.sample(NAMES, 2)}
    return schema


def assert_is_safe(node, style, path=""):
    if path == "additionalProperties" and isinstance(node, bool):
        return
    assert not node.keys() & {"$ref", "$defs", "oneOf", "allOf", "not", "if", "const", "patternProperties"}
    assert "items" in node or "array" not in types_of(node)
    assert set(node.get("required", ())) <= set(node.get("properties", ()))
    assert node.get("maximum", 0) < 2**63 and r"\p" not in node.get("pattern", "")
    if style == "grammar":
        assert "pattern" not in node and node.get("maxLength", 0) < 2000
    if style == "simple":
        assert not {"type", "anyOf"} <= node.keys() and "prefixItems" not in node
    map_children(node, lambda child, path: assert_is_safe(child, style, path))


@pytest.mark.parametrize("style", STYLES)
def test_what_a_tool_accepts_its_fitted_schema_accepts(style):
    dice, accepted, refused = random.Random(style), 0, 0
    for _ in range(400):
        definitions = {"x": some_schema(dice, 1, ["#/$defs/y"]), "y": some_schema(dice, 1, [])}
        try:
            tool = tool_with({"properties": {}} | some_schema(dice, 2, ["#/$defs/x"]) | {"$defs": definitions})
        except SchemaError:
            continue
        before, schema = copy.deepcopy(tool.parameters), fitted(tool, style)["parameters"]
        assert tool.parameters == before
        assert schema["type"] == "object" and "properties" in schema and not schema.keys() & {"anyOf", "enum"}
        assert_is_safe(schema, style)
        validator = Draft202012Validator(schema)
        for arguments in (some_object(dice, 3) for _ in range(30)):
            accepted += tool.accepts(arguments)
            refused += not validator.is_valid(arguments)
            assert validator.is_valid(arguments) or not tool.accepts(arguments), (before, arguments)
    assert accepted > 2000 and refused > 1000


@pytest.mark.parametrize("style", STYLES)
def test_a_plain_schema_is_sent_as_it_is(style):
    days = {"type": "integer", "minimum": 1, "default": 3, "description": "Days."}
    schema = {"type": "object", "properties": {"days": days}, "required": ["days"], "additionalProperties": False}

    assert fit(schema, style) == schema


def test_a_choice_at_the_root_keeps_every_argument():
    forms = [
        {"properties": {name: {"type": kind}}, "required": [name], "additionalProperties": False}
        for name, kind in (("id", "integer"), ("name", "string"))
    ]

    assert fit({"oneOf": forms}) == {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
        "description": "Give id, or name.",
    }


def test_what_a_grammar_cannot_hold_is_said_in_words():
    schema = {"properties": {"code": {"type": "string", "pattern": "[a-z]", "maxLength": 9000}}}

    assert fit(schema, "grammar")["properties"]["code"] == {
        "type": "string",
        "description": 'Must fit {"pattern": "[a-z]", "maxLength": 9000}.',
    }


def test_references_that_loop_or_multiply_stay_small():
    tree = {"type": "object", "properties": {"name": {"type": "string"}, "child": {"$ref": "#/$defs/n0"}}}
    doubling = {f"n{n}": {"properties": {key: {"$ref": f"#/$defs/n{n + 1}"} for key in "ab"}} for n in range(40)}
    start = {"properties": {"top": {"$ref": "#/$defs/n0"}}}

    top = fit(start | {"$defs": {"n0": tree}})["properties"]["top"]

    assert (top["properties"]["name"], top["properties"]["child"]["type"]) == ({"type": "string"}, "object")
    assert len(json.dumps(fit(start | {"$defs": doubling | {"n40": {}}}))) < 50_000


async def test_arguments_are_still_checked_against_the_tools_own_schema(server):
    odd = tool_with({"properties": {"n": {"type": "integer", "not": {"const": 13}}}})
    server.replies += [calls("t", n=13), calls("t", n=12), says("ok")]

    run = await Agent("openai:m", tools=[odd, add]).run("Hi")

    assert server.bodies[0]["tools"][0]["function"]["parameters"]["properties"] == {"n": {"type": "integer"}}
    assert [result.ok for result in run.tool_results] == [False, True]
