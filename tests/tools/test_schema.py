import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Agent, Context, SchemaError, Tool, ToolError
from ferrule.tools.schema import inline_refs
from ferrule.tools.slips import without_slips


def made(parameters):
    return Tool(name="t", description="", parameters=parameters, function=lambda **arguments: repr(arguments))


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ({"type": "float"}, {"type": "number"}),
        ({"type": "Dict"}, {"type": "object"}),
        ({"type": "tuple"}, {"type": "array", "items": {}}),
        ({"type": "any", "description": None}, {}),
        ({"type": int}, {"type": "integer"}),
        ("str", {"type": "string"}),
        ({"type": "List[float]"}, {"type": "array", "items": {"type": "number"}}),
        ({"type": "string[]"}, {"type": "array", "items": {"type": "string"}}),
        ({"type": "Optional[int]"}, {"type": ["integer", "null"]}),
        ({"type": "int | None"}, {"type": ["integer", "null"]}),
        ({"type": "string", "nullable": True, "required": True}, {"type": ["string", "null"]}),
        ({"type": "list", "items": ["int"]}, {"type": "array", "prefixItems": [{"type": "integer"}], "items": {}}),
        ({"type": "list", "enum": ["a"]}, {"type": "array", "items": {"enum": ["a"]}}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"default": {"type": "float"}}, {"default": {"type": "float"}}),
        ({"properties": {"type": "bool"}}, {"properties": {"type": {"type": "boolean"}}}),
        ({"properties": [], "required": ["a", "a"]}, {"properties": {}, "required": ["a"]}),
        ({"pattern": r"^[\w-.][+-\d][a-z-]\Z"}, {"pattern": r"^[\w\-.][+\-\d][a-z-]$"}),
        ({"pattern": r"^\${[^]{1,2}}\é"}, {"pattern": r"^\$\{[\s\S]{1,2}\}é"}),
        ({"pattern": r"[\w-]\p{L}{2}"}, {"pattern": r"[\w-]\p{L}{2}"}),
    ],
)
def test_loose_schemas_are_normalised(loose, strict):
    parameters = {"type": "dict", "properties": {"x": loose}}
    before = copy.deepcopy(parameters)

    assert made(parameters).parameters == {"type": "object", "properties": {"x": strict}}
    assert parameters == before


@pytest.mark.parametrize(
    ("parameters", "place"),
    [
        ({"properties": {"a": {"items": {"type": "flaot"}}}}, "parameters.properties.a.items.type: 'flaot'"),
        ({"type": "string"}, "parameters.type"),
        ({"a": {"type": "string"}}, "put the arguments inside"),
        ({"type": "object", "city": "string"}, "parameters.city: put the arguments inside"),
        ({"name": "f", "parameters": {}}, "put the arguments inside"),
        ({"properties": {"a": 5}}, "parameters.properties.a"),
        ({"properties": ["a"]}, "parameters.properties"),
        ({"properties": 5, "required": ["a"], "additionalProperties": False}, "parameters.properties"),
        ({"properties": {"a": {"minimum": "low"}}}, "parameters.properties.a.minimum"),
        ({"properties": {"a": {"minimum": 3, "maximum": 1}}}, "parameters.properties.a: minimum"),
        ({"properties": {"a": {"type": "integer", "enum": ["x"]}}}, "parameters.properties.a.enum"),
        ({"properties": {"a": {"pattern": "("}}}, "parameters.properties.a.pattern"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "never fetched"),
        ({"properties": {"a": {"$ref": "#/$defs/Gone"}}}, "Gone"),
        ({"required": ["b"], "additionalProperties": False}, "parameters.required: 'b'"),
        ("{}", "as a dict"),
    ],
)
def test_a_senseless_schema_is_refused_with_its_place(parameters, place):
    with pytest.raises(SchemaError, match=r"^Tool t: ") as refusal:
        made(parameters)

    assert place in str(refusal.value)


EITHER = {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
BASIC_OR_MORE = [{"required": ["a"]}, {"required": ["a", "b"]}]


@pytest.mark.parametrize(
    ("sloppy", "sound"),
    [
        (None, {}),
        ({"enum": [], "anyOf": [], "examples": "a", "$id": "#/x", "not": None, "maximum": float("inf")}, {}),
        ({"type": "Int", "enum": ["1"], "minimum": "1"}, {"type": "integer", "enum": [1], "minimum": 1}),
        ({"type": "string", "enum": [1, True]}, {"type": "string", "enum": ["1", "true"]}),
        ({"type": "object", "enum": ["a"], "minLength": 2, "maxLength": 0}, {"enum": ["a"]}),
        ({"$ref": "#/$defs/Gone", "description": "A."}, {"description": "A."}),
        ({"pattern": "*.txt", "description": "A."}, {"description": "A. (pattern: *.txt)"}),
        ({"pattern": "[[:alpha:]]"}, {"description": "(pattern: [[:alpha:]])"}),
        ({"pattern": "/^a$/"}, {"pattern": "^a$"}),
        ({"required": ["a"], "additionalProperties": False}, {"required": [], "additionalProperties": False}),
        ({"properties": {"a": [], "required": ["a"]}}, {"properties": {"a": {}}, "required": ["a"]}),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, {"anyOf": [{"type": "integer"}, {"type": "number"}]}),
        ({"oneOf": BASIC_OR_MORE}, {"anyOf": BASIC_OR_MORE}),
        (EITHER, EITHER),
        ({"oneOf": [{}, {"$ref": "#/properties/x/oneOf/0"}]}, {"oneOf": [{}, {"$ref": "#/properties/x/oneOf/0"}]}),
    ],
)
def test_the_slips_in_a_foreign_schema_are_forgiven(sloppy, sound):
    assert made(without_slips({"properties": {"x": sloppy}})).parameters["properties"] == {"x": sound}


def test_a_value_that_fits_several_choices_is_told_so():
    with pytest.raises(ToolError, match="fits several choices"):
        made({"properties": {"x": EITHER}}).check({"x": {"a": 1, "b": 2}})


def test_a_schema_that_contains_itself_is_refused():
    schema = {"type": "object", "properties": {}}
    schema["properties"]["again"] = schema

    with pytest.raises(SchemaError, match="100 levels"):
        made(schema)


def test_inlining_cannot_explode():
    defs = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}

    inlined = inline_refs({"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": defs})

    assert len(str(inlined)) < 100_000
    assert inlined["$defs"] == defs


async def test_a_function_with_its_own_schema_gets_the_values_untouched():
    def show(context: Context, **arguments):
        return repr((context.deps, arguments))

    agent = Agent(tools=[Tool("show", "", {"properties": {"n": {"type": "float"}}}, show)])

    assert (await agent.call_tool("show", {"n": 3, "more": 1}, deps=0)).text == "(0, {'n': 3, 'more': 1})"


async def test_arguments_that_the_function_cannot_take_count_as_not_run():
    result = await Agent(tools=[Tool("f", "", {}, lambda city: city)]).call_tool("f", {"town": "Oslo"})

    assert result.text.startswith("f did not run")


WORDS = st.sampled_from(
    [
        "type",
        "properties",
        "items",
        "required",
        "enum",
        "anyOf",
        "oneOf",
        "pattern",
        "$ref",
        "minimum",
        "maxLength",
        "default",
        "description",
        "additionalProperties",
        "nullable",
        "const",
        "object",
        "array",
        "string",
        "float",
        "a",
        "#",
        "#/properties/a",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(WORDS, VALUES, max_size=3), VALUES, st.sampled_from([dict, without_slips]))
def test_any_schema_is_refused_clearly_or_works(schema, value, read):
    try:
        one = made(read({"type": "object", "properties": {"a": schema}}))
    except SchemaError:
        return
    assert made(one.parameters).parameters == one.parameters
    try:
        one.check({"a": value})
    except ToolError as error:
        assert one.refusal(error).startswith("t did not run")
