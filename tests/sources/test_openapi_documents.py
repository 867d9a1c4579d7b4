"""Documents as people write them, and the exact requests that they lead to."""

import json
import re

import pytest

from ferrule import Agent, Context
from ferrule.sources.openapi import OpenApi
from ferrule.sources.specs import OpenApiSource
from tests.helpers import Reply, free_port


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def post(schema=None, **more):
    body = {"required": True, "content": {"application/json": {"schema": schema or {"type": "object"}}}}
    return {"post": {"requestBody": body, **more}}


@pytest.fixture
def load(tmp_path, server):
    server.fallback = lambda path: Reply([b"ok"])

    async def load(paths, schemas=None, *, settings=None, **more):
        document = {"openapi": "3.0.3", "servers": [{"url": server.url}], "components": {"schemas": schemas}}
        text = paths if isinstance(paths, str) else json.dumps(document | {"paths": paths} | more)
        (tmp_path / "shop.yaml").write_text(text, encoding="utf-8")
        toolset = OpenApi.from_source(OpenApiSource(document=str(tmp_path / "shop.yaml"), **settings or {}))
        return await toolset.list_tools(), toolset.unavailable

    return load


async def test_yaml_is_read_as_version_1_2(load, server):
    (tool,), _ = await load(
        """\ufeff
openapi: 3.0.0
servers:
  - url: "{root}/{version}/"
    variables: {root: {default: "ROOT"}, version: {default: v2}}
x-shared: &query {in: query, required: true}
paths:
  x-note: not a path
  /days:
    parameters:
      - {<<: *query, name: on, schema: {type: string, enum: [no, 2024-01-01, 12:30, 007]}}
      - {<<: *query, name: n, schema: {type: number, maximum: 1e3}}
    post:
      requestBody: {content: {application/json: {schema: {properties: {200: {type: boolean}}}}}}
""".replace("ROOT", server.root)
    )

    assert tool.parameters["properties"]["on"]["enum"] == ["no", "2024-01-01", "12:30", "007"]
    assert tool.parameters["properties"]["n"]["maximum"] == 1000
    assert await tool.run({"on": "no", "n": 1.5, "200": True}, Context()) == "ok"
    assert (server.requests[0]["path"], server.bodies) == ("/v2/days?on=no&n=1.5", [{"200": True}])


LIST, OBJECT = ["a", "b,c"], {"r": 1, "g": "x y"}


@pytest.mark.parametrize(
    ("rules", "value", "sent"),
    [
        ({"in": "query"}, LIST, "?v=a&v=b%2Cc"),
        ({"in": "query"}, OBJECT, "?r=1&g=x%20y"),
        ({"in": "query"}, None, ""),
        ({"in": "query", "explode": False}, LIST, "?v=a,b%2Cc"),
        ({"in": "query", "explode": False}, OBJECT, "?v=r,1,g,x%20y"),
        ({"in": "query", "style": "pipeDelimited"}, LIST, "?v=a%7Cb%2Cc"),
        ({"in": "query", "style": "spaceDelimited"}, LIST, "?v=a%20b%2Cc"),
        ({"in": "query", "style": "deepObject"}, OBJECT, "?v%5Br%5D=1&v%5Bg%5D=x%20y"),
        ({"in": "query", "content": {"application/json": {}}}, {"r": 1}, "?v=%7B%22r%22%3A1%7D"),
        ({"in": "query", "allowReserved": True}, "a/b:c,%2F&d=#+ %", "?v=a/b:c,%2F%26d%3D%23%2B%20%25"),
        ({"in": "querystring", "content": {"application/x-www-form-urlencoded": {}}}, OBJECT, "?r=1&g=x%20y"),
        ({"in": "path"}, "group/project", "/group%2Fproject"),
        ({"in": "path"}, "%2e%2e", "/%252e%252e"),
        ({"in": "path"}, LIST, "/a,b%2Cc"),
        ({"in": "path", "explode": True}, OBJECT, "/r=1,g=x%20y"),
        ({"in": "path", "style": "label", "explode": True}, LIST, "/.a.b%2Cc"),
        ({"in": "path", "style": "matrix", "explode": True}, LIST, "/;v=a;v=b%2Cc"),
    ],
)
async def test_parameter_styles(load, server, rules, value, sent):
    (tool,), _ = await load({"/x/{v}" if rules["in"] == "path" else "/x": post(parameters=[{"name": "v", **rules}])})

    await tool.run({"v": value, "body": {}}, Context())

    assert server.requests[0]["path"] == f"/v1/x{sent}"


async def test_names_are_portable_and_unique(load, server):
    ids = ["a.b", "a b", "a_b_2", "2fa", "查询", None, "x" * 80 + "1", "x" * 80 + "2", "x" * 80 + "2"]
    listed = [{"name": name, "in": "query"} for name in ("filter[name]", "$top", "top", "body")]

    tools, _ = await load({f"/p{n}": post(operationId=id, parameters=listed) for n, id in enumerate(ids)})
    await tools[0].run({"filter_name": "a", "top": 1, "query_top": 2, "body": 3, "request_body": {}}, Context())

    assert len({tool.name for tool in tools}) == len(ids)
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_-]{0,63}", tool.name) for tool in tools)
    assert server.requests[0]["path"] == "/v1/p0?filter%5Bname%5D=a&$top=1&top=2&body=3"


async def test_a_request_schema_has_no_read_only_properties(load):
    schemas = {
        "Id": {"type": "integer", "readOnly": True},
        "Base": {"required": ["id", "name"], "properties": {"id": ref("Id"), "name": {"type": "string"}}},
        "Owner": {"allOf": [ref("Base"), {"required": ["id"]}], "type": "object"},
        "Pet": {"allOf": [ref("Base"), {"properties": {"owner": {"nullable": True, "allOf": [ref("Owner")]}}}]},
    }

    (tool,), _ = await load({"/pets": post(ref("Pet"))}, schemas)

    assert list(tool.parameters["properties"]) == ["name", "owner"] and "$ref" not in json.dumps(tool.parameters)
    assert tool.accepts({"name": "Rex", "owner": {"name": "Ann"}}) and tool.accepts({"name": "Rex", "owner": None})
    assert not tool.accepts({"name": "Rex", "owner": {}}) and not tool.accepts({"name": "Rex", "id": 1})


async def test_a_parent_that_lists_its_own_children(load):
    schemas = {
        "Pet": {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind"}, "required": ["kind"]},
        "Cat": {"allOf": [ref("Pet")]},
        "Dog": {"allOf": [ref("Pet")]},
    }

    (tool,), _ = await load({"/pets": post(ref("Pet"))}, schemas)

    assert tool.accepts({"body": {"kind": "Cat"}}) and not tool.accepts({"body": {}})


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TEXT, NUMBER, CLOSED = {"type": "string"}, {"type": "integer"}, {"additionalProperties": False}


async def test_a_parent_takes_the_fields_of_its_subtypes(load):
    schemas = {
        "Vehicle": fields("kind", kind=TEXT)
        | CLOSED
        | {"discriminator": {"propertyName": "kind", "mapping": {"van": "Van"}}},
        "Van": {"allOf": [ref("Vehicle"), fields("load", load=NUMBER) | CLOSED]},
        "Bus": {"allOf": [ref("Vehicle"), fields(seats=NUMBER)]},
    }
    paths = {"/a": post(ref("Vehicle")), "/b": post(ref("Van")), "/c": post(fields(one=ref("Vehicle")))}

    (parent, van, holder), _ = await load(paths, schemas)

    assert parent.signature() == "post_a(kind: str, load: int = ..., seats: int = ...)"
    assert parent.parameters["properties"]["load"]["description"] == "Only if kind is van."
    assert van.signature() == "post_b(kind: str, load: int)"
    assert holder.accepts({"one": {"kind": "van", "load": 9}}) and "seats" in json.dumps(holder.parameters)
    assert not holder.accepts({"one": {"load": 9}})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object", "nullable": True, "allOf": [ref("Person")]}, None, {}),
        ({"allOf": [ref("Person"), {"nullable": True}]}, None, {}),
        (ref("Person") | {"type": "object", "x-nullable": True}, None, {}),
        ({"allOf": [ref("Person")]}, {"id": 1}, None),
        ({"allOf": [ref("Person"), fields(id={"readOnly": True})]}, {}, 1),
        (fields("id", id={"allOf": [ref("Id")]}), {}, 1),
        ({"oneOf": [TEXT | {"format": "date"}, TEXT | {"format": "date-time"}]}, "2025-03-04", 1),
    ],
)
async def test_what_is_said_around_a_combination_holds(load, schema, good, bad):
    schemas = {"Person": fields("id", id=NUMBER), "Id": NUMBER | {"readOnly": True}}

    (tool,), _ = await load({"/x": post(fields(v=schema))}, schemas)

    assert tool.accepts({"v": good}) and not tool.accepts({"v": bad})


async def test_a_name_that_ascii_cannot_hold_is_told_and_understood(load, server):
    listed = [{"name": name, "in": "query", "description": "A."} for name in ("城市", "sent<", "año")]
    (tool,), _ = await load({"/x": post(operationId="查询", parameters=listed)})

    await Agent(tools=[tool], mode="full").call_tool(tool.name, {"城市": "a", "sent": "b", "body": {}})

    notes = [one.get("description") for one in tool.parameters["properties"].values()]
    assert (tool.description, notes) == ("查询", ['Stands for "城市". A.', 'Stands for "sent<". A.', "A.", None])
    assert server.requests[0]["path"] == "/v1/x?%E5%9F%8E%E5%B8%82=a&sent%3C=b"


async def test_a_result_has_the_headers_that_matter(load, server):
    declared = {"200": {"headers": {"X-Total": {}, "Set-Cookie": {}}}, "404": {"$ref": "#/gone"}}
    (tool,), _ = await load({"/x": post(responses=declared)}, settings={"auth": {"token": "key-0123456789"}})
    page = {"Link": "</x?k=key-0123456789>", "X-Total": "9", "Set-Cookie": "a=b", "X-Other": "c"}
    server.replies += [Reply([b"[1]"], headers=page), Reply([], 202, {"Location": "/jobs/7"})]
    server.replies.append(Reply([b"Slow down."], 429, {"Retry-After": "3"}))
    agent = Agent(tools=[tool], mode="full")

    assert [(await agent.call_tool(tool.name, {"body": {}})).text for _ in range(3)] == [
        "[1]\n\nLink: </x?k=[hidden]>\nX-Total: 9",
        "202 Accepted\nLocation: /jobs/7",
        "The API answered 429 Too Many Requests.\nRetry-After: 3\nSlow down.",
    ]


async def test_the_operations_of_version_3_2(load):
    tools, _ = await load({"/x": {"query": post()["post"], "additionalOperations": {"COPY": {}}}}, openapi="3.2.0")

    assert [(tool.description, tool.needs_approval) for tool in tools] == [("QUERY /x", True), ("COPY /x", True)]


async def test_a_tool_does_not_grow_with_its_document(load):
    async def size(count):
        schemas = {
            f"S{n}": {"properties": {f"p{k}": ref(f"S{(n * 7 + k) % count}") for k in range(10)}} for n in range(count)
        }
        (tool,), _ = await load({"/x": post(ref("S0"))}, schemas)
        return len(json.dumps(tool.parameters))

    assert await size(10_000) < 1.2 * await size(1000)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (post(ref("Missing")), "leads nowhere"),
        (post(ref("Loop")), "only to itself"),
        (post({"$ref": "other.yaml#/Pet"}), "Bundle"),
        (post({"properties": {"a": {"type": "colour"}}}), "'colour' is not a type"),
        (post(parameters=[{"name": "a", "in": "body"}]), "`in`"),
        (post(parameters=7), "does not follow OpenAPI 3"),
        ({"get": "nonsense"}, "where an object belongs"),
        ([], "where an object belongs"),
    ],
)
async def test_a_bad_operation_costs_only_itself(load, bad, said):
    tools, (fault,) = await load({"/bad": bad, "/good": post()}, {"Loop": ref("Loop")})

    assert [tool.name for tool in tools] == ["post_good"]
    assert "bad" in fault.name and said in fault.reason


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"swagger": "2.0"}', "Swagger 2.0"),
        ("", "no `openapi` field"),
        ('{"openapi": "4.0.0"}', "3.0, 3.1 or 3.2"),
        ('{"openapi": "3.1.0"', "line 1"),
        ("openapi: 3.1.0\npaths: {\n  a: [}", "line 3"),
        ("openapi: 3.1.0\ninfo:\n\ttitle: Shop", "shop.yaml: line 3 is not valid YAML"),
        ("```yaml\nopenapi: 3.1.0\n```", "Remove the lines of backticks"),
        ("openapi: 3.1.0\npaths: 3", "where an object belongs"),
        ("openapi: 3.1.0\nx: !!bool perhaps", "not JSON or YAML"),
        ("openapi: 3.1.0", "no operation"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}, /b: {get: {}}}", "Set base_url"),
        pytest.param("[" * 100_000, "not JSON or YAML", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "not JSON or YAML", id="deep JSON"),
        pytest.param(BOMB, "aliases", id="multiplying aliases"),
        ("a: &a [*a]", "aliases"),
    ],
)
async def test_a_bad_document_is_one_clear_fault(load, text, said):
    tools, (fault,) = await load(text)

    assert tools == () and fault.name == "shop"
    assert said in fault.reason and "shop.yaml" in fault.reason and "\n" not in fault.reason


async def test_security_picks_a_scheme_that_the_settings_can_meet(load, server):
    schemes = {"basic": {"type": "http", "scheme": "basic"}, "key": {"type": "apiKey", "in": "header", "name": "K"}}

    tools, _ = await load(
        {"/closed": post(), "/open": post(security=[])},
        components={"securitySchemes": schemes},
        security=[{"basic": []}, {"key": []}],
        settings={"auth": {"api_key": "k"}},
    )
    for tool in tools:
        await tool.run({"body": {}}, Context())

    assert [request["headers"]["k"] for request in server.requests] == ["k", None]
    _, (fault,) = await load({"/a": post()}, settings={"auth": {"api_key": "k"}})
    assert "under headers" in fault.reason


async def test_calls_go_through_the_proxy(load, server, monkeypatch):
    base = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("http_proxy", server.root)
    monkeypatch.setenv("no_proxy", "")

    (tool,), _ = await load({"/a": post()}, settings={"base_url": f"{base}/api?version=2"})
    await tool.run({"body": {}}, Context())

    assert server.requests[0]["path"] == f"{base}/api/a?version=2"
