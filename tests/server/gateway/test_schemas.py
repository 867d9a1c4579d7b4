import openai
import pytest

from ferrule.server.gateway.recent import Recent
from ferrule.server.gateway.schemas import Schemas
from ferrule.server.protocols.chat.reader import read_request
from tests.server.gateway.support import ADD, HI, NAMED, PING, declared


async def test_bad_tools_are_refused_and_no_reference_is_fetched(ask, server):
    remote = {"$ref": f"{server.root}/schema.json"}
    for fields in (
        {"tools": [declared("f", a=remote)]},
        {"tools": [declared("f", a={"unevaluatedItems": remote})]},
        {"tools": [declared("f", a={"type": "colour"})]},
        {"tools": [declared("f", a={"properties": 3, "required": 4, "enum": 5})]},
        {"tools": [declared("f", a={"description": "x" * 2**20})]},
        {"tools": [ADD, ADD]},
        {"tools": [PING], "tool_choice": NAMED},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": remote}}},
    ):
        with pytest.raises(openai.BadRequestError):
            await ask(**fields)
    assert server.requests == []


async def test_a_schema_is_compiled_once_and_the_cache_is_bounded():
    schemas, recent = Schemas(), Recent(10_000)
    first, second = [
        await schemas.tools(read_request({"model": "m", "messages": HI, "tools": [ADD]})[0]) for _ in range(2)
    ]
    for key in "abac":
        recent.get(key) or recent.keep(key, key, 4_000)

    assert first[0] is second[0]
    assert list(map(recent.get, "abc")) == ["a", None, "c"]
