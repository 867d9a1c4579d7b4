"""OpenAPI tools against a real FastAPI application."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import RedirectResponse, StreamingResponse
from fastapi.security import APIKeyCookie, APIKeyHeader, APIKeyQuery, HTTPBasic, HTTPBearer
from pydantic import BaseModel

from ferrule import Agent, Context, File, ToolError
from ferrule.sources.openapi import OpenApi
from ferrule.sources.specs import OpenApiSource
from ferrule.testing import ScriptedModel, call
from tests.helpers import free_port

KEY = "key-0123456789"
app = FastAPI(generate_unique_id_function=lambda route: route.name)
seen = []


class Item(BaseModel):
    id: int
    name: str
    note: str | None = "none given"


class Tree(BaseModel):
    value: int
    children: list["Tree"] = []


@app.get("/items/{id}", tags=["items"])
def get_item(id: str, tag: Annotated[list[str] | None, Query()] = None, full: bool = False):
    """Read one item."""
    if id == "missing":
        raise HTTPException(404, "no such item")
    return {"id": id, "tag": tag, "full": full}


@app.put("/items/{id}", tags=["items"])
def put_item(id: int, item: Item, name: str = ""):
    return {"id": id, "name": name, "item": item}


@app.delete("/items/{id}", status_code=204, tags=["items"])
def delete_item(id: int):
    seen.append(f"deleted {id}")


@app.get("/items/{id}/private")
def private(id: str):
    seen.append("private")


@app.get("/files/{path:path}")
def get_file(path: str):
    return path


@app.post("/trees")
def total(tree: Tree) -> int:
    return tree.value + sum(map(total, tree.children))


@app.post("/numbers")
def add_up(numbers: list[int]):
    return sum(numbers)


@app.post("/form")
def form(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
    return [user, roles]


CSV = {"requestBody": {"content": {"multipart/form-data": {"encoding": {"file": {"contentType": "text/*, text/csv"}}}}}}


@app.post("/table", openapi_extra=CSV)
def table(file: UploadFile):
    return file.content_type


@app.post("/upload")
async def upload(file: UploadFile, note: Annotated[str, Form()]):
    return [(await file.read()).decode(), note]


@app.get("/visit")
def visit(x_trace: Annotated[str, Header()], theme: Annotated[str, Cookie()] = ""):
    return [x_trace, theme]


@app.get("/picture")
def picture():
    return Response(b"\x89PNG\0", media_type="image/png", headers={"content-disposition": 'inline; filename="a.png"'})


@app.get("/endless")
def endless():
    return StreamingResponse(iter(lambda: b"x" * 2**20, None))


@app.get("/echo")
def echo(request: Request, fail: bool = False):
    sent = {"headers": dict(request.headers), "query": request.url.query}
    if fail:
        raise HTTPException(401, sent)
    return sent


for name, scheme in {
    "bearer": HTTPBearer(),
    "basic": HTTPBasic(),
    "header": APIKeyHeader(name="X-Key", scheme_name="header"),
    "query": APIKeyQuery(name="key", scheme_name="query"),
    "cookie": APIKeyCookie(name="key", scheme_name="cookie"),
}.items():
    app.get(f"/auth/{name}", name=f"by_{name}", dependencies=[Depends(scheme)])(echo)


@app.get("/go", dependencies=[Depends(APIKeyQuery(name="key", scheme_name="query"))])
@app.post("/go", name="post_go")
def go(request: Request, to: str = "/go", status: int = 307):
    return RedirectResponse(f"{to}?{request.url.query}", status)


@app.get("/locked.json", include_in_schema=False)
def locked(request: Request):
    seen.append(request.headers.get("authorization"))
    return app.openapi() if "authorization" in request.headers else Response(status_code=401)


@contextmanager
def serving():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="module")
def root():
    with serving() as url:
        yield url


@pytest.fixture(scope="module")
def elsewhere():
    with serving() as url:
        yield url


@pytest.fixture
def api(root):
    seen.clear()
    return lambda document=f"{root}/openapi.json", **more: OpenApi.from_source(OpenApiSource(document=document, **more))


async def run(toolset, name, /, **arguments):
    tool = next(tool for tool in await toolset.list_tools() if tool.name == name)
    tool.check(arguments)
    return await tool.run(arguments, Context())


async def data(toolset, name, /, **arguments):
    return json.loads(await run(toolset, name, **arguments))


async def test_an_agent_reads_freely_and_needs_approval_to_change(api):
    model = ScriptedModel([call("get_item", id="7"), call("delete_item", id=7), "Done."])

    result = await Agent(model=model, tools=[api()]).run("Go.")

    read, deleted = (message for message in result.messages if message.role == "tool")
    assert json.loads(read.text)["id"] == "7"
    assert not deleted.ok and not seen


async def test_the_document_is_fetched_once_and_only_when_asked(api, root):
    toolset = api(f"{root}/locked.json", auth={"token": KEY})
    assert not seen

    first, second = await asyncio.gather(toolset.list_tools(), toolset.list_tools())

    assert first and first is second is await toolset.list_tools() and not toolset.unavailable
    assert seen == [None, f"Bearer {KEY}"]
    tools = {tool.name: tool for tool in first}
    assert "Read one item." in tools["get_item"].description
    assert (tools["get_item"].read_only, tools["get_item"].needs_approval) == (True, False)
    assert (tools["put_item"].read_only, tools["put_item"].needs_approval) == (False, True)


async def test_a_host_that_only_holds_the_document_gets_no_key(api, root, elsewhere):
    toolset = api(f"{elsewhere}/locked.json", base_url=root, auth={"token": KEY})

    assert await toolset.list_tools() == ()
    assert seen == [None] and "401" in toolset.unavailable[0].reason


async def test_a_login_in_the_url_is_used_and_never_shown(api, root):
    toolset = api(f"{root.replace('//', '//ann:pw@')}/locked.json?signature=abc")

    assert (await data(toolset, "by_basic"))["headers"]["authorization"] == "Basic YW5uOnB3"
    assert toolset.source == f"{root}/locked.json"


async def test_arguments_reach_their_places(api):
    toolset = api()

    assert await data(toolset, "get_item", id="a b?c#d%é", tag=["x&y=z", "+"], full=True) == {
        "id": "a b?c#d%é",
        "tag": ["x&y=z", "+"],
        "full": True,
    }
    assert await data(toolset, "put_item", id=1.0, name="q", body_id=2, body_name="b", note=None) == {
        "id": 1,
        "name": "q",
        "item": {"id": 2, "name": "b", "note": None},
    }
    assert await data(toolset, "add_up", body=[1, 2]) == 3
    assert await data(toolset, "form", user="a&b=é", roles=["x", "y"]) == ["a&b=é", ["x", "y"]]
    assert await data(toolset, "upload", file="é\r\n--x", note="n") == ["é\r\n--x", "n"]
    assert await data(toolset, "visit", **{"x-trace": "a, 5%20", "theme": "dark"}) == ["a, 5%20", "dark"]
    assert await data(toolset, "get_file", path="docs/a.txt") == "docs/a.txt"
    assert await run(toolset, "delete_item", id=3) == "204 No Content"


async def test_a_part_has_the_type_that_the_document_gives(api):
    assert await data(api(), "table", file="a,b") == "text/csv"


async def test_a_recursive_schema_is_checked_at_every_level(api):
    assert await data(api(), "total", value=1, children=[{"value": 2, "children": [{"value": 3}]}]) == 6
    with pytest.raises(ToolError, match=r"children\[0\].children\[0\].value"):
        await run(api(), "total", value=1, children=[{"value": 2, "children": [{"value": []}]}])


@pytest.mark.parametrize("value", ["", ".", "..", "../echo", "a/../../echo", "..\\echo", "..;", "1/private"])
async def test_a_path_value_cannot_lead_elsewhere(api, value):
    with pytest.raises(ToolError, match="Nothing was sent"):
        await run(api(exclude=("private",)), "get_item", id=value)
    assert not seen


async def test_a_header_value_stays_one_header(api):
    with pytest.raises(ToolError, match="one line"):
        await run(api(), "visit", **{"x-trace": "a\r\nx-other: b"})


async def test_errors_files_and_endless_replies(api):
    toolset = api()

    assert await run(toolset, "picture") == File(b"\x89PNG\0", "image/png", "a.png")
    with pytest.raises(ToolError, match=r"404 Not Found.\n.*no such item"):
        await run(toolset, "get_item", id="missing")
    with pytest.raises(ToolError, match="over 16,777,216 bytes"):
        await run(toolset, "endless")


@pytest.mark.parametrize(
    ("name", "auth", "sent"),
    [
        ("by_bearer", {"token": KEY}, f'"authorization":"Bearer {KEY}"'),
        ("by_basic", {"username": "ann", "password": KEY}, '"authorization":"Basic YW5uOmtleS0wMTIzNDU2Nzg5"'),
        ("by_header", {"api_key": KEY}, f'"x-key":"{KEY}"'),
        ("by_query", {"api_key": KEY}, f'"query":"key={KEY}"'),
        ("by_cookie", {"api_key": KEY}, f'"cookie":"key={KEY}"'),
    ],
)
async def test_credentials_go_where_the_scheme_says_and_into_no_error(api, name, auth, sent):
    assert sent in await run(api(auth=auth), name)
    with pytest.raises(ToolError, match=r"(?s)401.*\[hidden\]") as caught:
        await run(api(auth=auth), name, fail=True)
    assert KEY not in str(caught.value) and "YW5u" not in str(caught.value)


async def test_a_header_from_the_settings_is_hidden_from_the_model(api):
    toolset = api(headers={"X-Trace": "fixed"}, include=("visit",))

    assert list((await toolset.list_tools())[0].parameters["properties"]) == ["theme"]
    assert await data(toolset, "visit") == ["fixed", ""]


async def test_redirects_keep_credentials_within_the_origin(api, elsewhere):
    toolset = api(auth={"api_key": KEY}, headers={"X-Team": "blue-team"})

    near, far = [await run(toolset, "go", to=to) for to in ("/echo", f"{elsewhere}/echo")]

    assert near.count(KEY) == 1 and "blue-team" in near
    assert KEY not in far and "blue-team" not in far and elsewhere.removeprefix("http://") in far
    assert "headers" in await data(toolset, "post_go", to="/echo", status=303)
    with pytest.raises(ToolError, match="has moved"):
        await run(toolset, "post_go", to=f"{elsewhere}/echo")
    with pytest.raises(ToolError, match="more than 5 times"):
        await run(toolset, "go")


@pytest.mark.parametrize(
    ("include", "exclude", "names"),
    [
        (("*_item",), ("delete_*",), {"get_item", "put_item"}),
        (("tag:items",), ("PUT *",), {"get_item", "delete_item"}),
        (("GET /items/*", "/form"), (), {"get_item", "private", "form"}),
    ],
)
async def test_patterns_choose_operations(api, include, exclude, names):
    assert {tool.name for tool in await api(include=include, exclude=exclude).list_tools()} == names


async def test_a_pattern_that_matches_nothing_is_reported(api):
    toolset = api(exclude=("delte_*",))

    assert await toolset.list_tools()
    assert "'delte_*' matches no operation" in toolset.unavailable[0].reason


async def test_what_cannot_be_reached_says_so(api, root):
    nowhere = f"http://127.0.0.1:{free_port()}"
    for document, said in {
        f"{nowhere}/openapi.json?key=abc": "Cannot reach",
        f"{root}/nothing.json": "404",
        f"{root}/docs": "Give the OpenAPI document itself",
        "http://[": "not an HTTP URL",
    }.items():
        toolset = api(document)
        assert await toolset.list_tools() == ()
        assert said in toolset.unavailable[0].reason and "abc" not in toolset.unavailable[0].reason
    with pytest.raises(ToolError, match="Cannot reach"):
        await run(api(base_url=nowhere), "echo")


@pytest.mark.parametrize(
    ("scheme", "said"),
    [
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, "-H 'X-Key: KEY'"),
        ({"type": "apiKey", "in": "query", "name": "key"}, "api_key"),
        ({"type": "http", "scheme": "bearer"}, "-H 'Authorization: Bearer KEY'"),
        ({"type": "http", "scheme": "basic"}, "username"),
        ("nonsense", "Check auth and headers"),
    ],
)
async def test_a_refusal_says_which_credentials_are_missing(root, tmp_path, scheme, said):
    route = next(one.path for one in app.routes if getattr(one, "endpoint", None) is locked)
    paths = {route: {"get": {"operationId": "peek", "security": [{"way": []}]}}}
    document = {"openapi": "3.1.0", "paths": paths, "components": {"securitySchemes": {"way": scheme}}}
    (tmp_path / "api.json").write_text(json.dumps(document))

    async with Agent(tools=[OpenApi(tmp_path / "api.json", base_url=root)]) as agent:
        assert said in (await agent.call_tool("peek")).text
