"""`McpServer` and `OpenApi` as a program gives them, with headers for each of its users."""

import asyncio
import gc
import json
import subprocess
import sys
from typing import Annotated

import pytest
from fastapi import FastAPI, Header, HTTPException, Response
from mcp.server.mcpserver import Context, MCPServer

from ferrule import Agent, ConfigError, McpServer, OpenApi
from ferrule.sessions import SqliteStore
from ferrule.sources import users
from ferrule.support import redaction
from ferrule.testing import ScriptedModel, call
from tests.helpers import save
from tests.sources.mcp.peers import Scripted, serving, until

URL = "http://127.0.0.1:1/mcp"


async def sign_in(context):
    return {"Authorization": f"Bearer token-of-{context.deps}"}


def asking(tool):
    """A model that calls the tool, and answers with its result."""

    def step(request):
        return request.messages[-1].text if request.messages[-1].role == "tool" else call(tool)

    return ScriptedModel([step] * 1000)


class Desk:
    """An MCP server that gives each token a cookie, and notes whose sessions end."""

    def __init__(self):
        server, self.ended = MCPServer("desk", instructions="Ask customer-service, with token-of-1."), []

        @server.tool()
        def whoami(context: Context) -> str:
            headers = context.request_context.request.headers
            return json.dumps([headers.get(name) for name in ("authorization", "cookie", "mcp-session-id")])

        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        user = dict(scope.get("headers", ())).get(b"authorization", b"").rpartition(b"-")[2]
        if scope.get("method") == "DELETE":
            self.ended.append(user.decode())

        async def with_cookie(message):
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"set-cookie", b"user=" + user)]
            await send(message)

        await self._app(scope, receive, with_cookie)


@pytest.mark.parametrize(
    ("build", "told"),
    [
        (lambda: McpServer(), "needs a url"),
        (lambda: McpServer("npx server"), "needs a command, or a url"),
        (lambda: McpServer(URL, command=["a"]), "both a url and a command"),
        (lambda: McpServer(command="npx -y server"), "must be a list"),
        (lambda: McpServer(command=[]), "names no program"),
        (lambda: McpServer(command=["a"], headers=sign_in), "headers is for a server with a url"),
        (lambda: McpServer(command=["a"], env={"KEY": None}), "'KEY' in env must be a string"),
        (lambda: McpServer(URL, type="stdio"), "type must be"),
        (lambda: McpServer(URL, timeout=0), "above 0"),
        (lambda: McpServer(URL, oauth={"secret": "hunter2"}), "no setting 'secret'"),
        (lambda: McpServer(URL, headers={"A": "hunter2\r\nB: c"}), "line break"),
        (lambda: OpenApi("a.json", headers={"A: hunter2\nB": "c"}), "line break"),
        (lambda: OpenApi("a.json", auth={"password": "hunter2"}), "no username"),
        (lambda: OpenApi({"openapi": "3.1.0"}), "the path or the URL"),
    ],
)
def test_wrong_use_is_explained_without_the_values(build, told):
    with pytest.raises(ConfigError, match=told) as raised:
        build()
    assert "hunter2" not in str(raised.value)


def test_building_them_loads_no_sdk():
    built = f"f.McpServer({URL!r}, headers=print), f.McpServer(command='a', args=['b']), f.OpenApi('a.json')"
    subprocess.run(
        [sys.executable, "-c", f"import sys, ferrule as f; {built}; sys.exit('mcp' in sys.modules)"], check=True
    )


async def test_only_a_server_that_is_given_itself_counts_as_named(tmp_path):
    command = [sys.executable, *Scripted(tmp_path, "echo").args]
    file = save(tmp_path / "mine.py", f"from ferrule import McpServer\nserver = McpServer(command={command!r})")
    for entry, asks in ((McpServer(command=command), False), (file, True)):
        async with Agent(ScriptedModel([]), tools=[entry]) as agent:
            assert [tool.needs_approval for tool in await agent.list_tools()] == [asks]


async def test_each_user_keeps_a_connection_of_their_own_until_the_agent_closes():
    desk, names = Desk(), [str(number) for number in range(12)]
    with serving(desk) as root:
        async with Agent(asking("whoami"), tools=[McpServer(f"{root}/mcp", headers=sign_in, legacy=True)]) as agent:
            runs = await asyncio.gather(*(agent.run("Who?", deps=name) for name in names * 2))
            runs.append(await agent.run("And later?", deps="0"))
            assert not desk.ended
    seen = [json.loads(run.text) for run in runs]
    assert [one[:2] for one in seen] == [[f"Bearer token-of-{name}", f"user={name}"] for name in [*names, *names, "0"]]
    assert len({session for _, _, session in seen}) == len(names)
    assert sorted(desk.ended) == sorted(names)


async def test_idle_users_are_let_go_and_their_tokens_are_never_stored(monkeypatch, tmp_path):
    monkeypatch.setattr(users, "MAX_IDLE", 1)
    desk = Desk()
    with serving(desk) as root, SqliteStore(tmp_path / "sessions.db") as store:
        async with Agent(asking("whoami"), tools=[McpServer(f"{root}/mcp", headers=sign_in, legacy=True)]) as agent:
            for name in "123":
                await agent.run("Who?", deps=name, session=store.session(name))
            await until(lambda: sorted(desk.ended) == ["1", "2"])
            assert [key for key in redaction.secrets() if key.startswith("token-of-")] == ["token-of-3"]
            assert all("Bearer [hidden]" in store.session(name).messages[-1].text for name in "123")
    assert not any(b"token-of-" in file.read_bytes() for file in tmp_path.glob("sessions.db*"))


@pytest.mark.parametrize("headers", [sign_in, {"Authorization": "Bearer token-of-1"}])
async def test_a_token_stays_out_of_a_sessions_json_when_its_server_is_gone(headers):
    with serving(Desk()) as root:
        async with Agent(asking("whoami"), tools=[McpServer(f"{root}/mcp", headers=headers)]) as agent:
            session = (await agent.run("Who?", deps="1")).session
    del agent
    gc.collect()
    assert "token-of-1" in session.messages[-1].text
    assert "token-of-1" not in session.to_json()


async def test_only_the_keys_among_a_users_headers_are_hidden_in_other_texts():
    plain = ["Europe/Berlin", "2030-12-31T18:00", "ada.lovelace@example.com", "America/Argentina/Buenos_Aires"]
    cookies = [*(f"c{number}={value}" for number, value in enumerate(plain)), "sid=ada-12345", "u=9f8e7d6c5b4a39f8e7d"]
    headers = {"Authorization": "Token token-of-1", "X-Team": "customer-service", "Cookie": "; ".join(cookies)}
    with serving(Desk()) as root:
        async with McpServer(f"{root}/mcp", headers=headers) as server:
            await server.list_tools()
    assert "\nAsk customer-service, with [hidden].\n" in server.instructions
    assert [redaction.redact(one.partition("=")[2]) for one in cookies] == [*plain, "[hidden]", "[hidden]"]


async def test_a_connection_is_closed_after_its_idle_time(monkeypatch):
    monkeypatch.setattr(users, "IDLE_SECONDS", 0.05)
    desk = Desk()
    with serving(desk) as root:
        async with Agent(asking("whoami"), tools=[McpServer(f"{root}/mcp", headers=sign_in, legacy=True)]) as agent:
            await agent.run("Who?", deps="1")
            await until(lambda: desk.ended == ["1"])


@pytest.mark.parametrize(
    ("deps", "told"), [({}, "headers function raised KeyError"), ({"key": "hunter2\nX: y"}, "line break")]
)
async def test_a_faulty_header_function_costs_only_its_toolset(deps, told, caplog):
    server = McpServer(URL, headers=lambda context: {"X-Key": context.deps["key"]})
    async with Agent(ScriptedModel([]), tools=[server, "calculate"]) as agent:
        assert [tool.name for tool in await agent.list_tools(deps=deps)] == ["calculate"]
        assert told in (await agent.call_tool("whoami", deps=deps)).text
    assert told in caplog.text
    assert "hunter2" not in caplog.text


async def test_an_api_gets_each_users_headers_and_shows_each_their_own_document():
    app = FastAPI(openapi_url=None, generate_unique_id_function=lambda route: route.name)

    @app.get("/me")
    def whoami(authorization: Annotated[str, Header()], response: Response, cookie: Annotated[str, Header()] = ""):
        if authorization.endswith("banned"):
            raise HTTPException(403, f"{authorization} is refused")
        response.set_cookie("user", "someone")
        return authorization + cookie

    @app.get("/openapi.json", include_in_schema=False)
    def document(authorization: Annotated[str, Header()] = ""):
        if not authorization:
            raise HTTPException(401)
        more = {"/all": {"get": {"operationId": "everyone"}}} if authorization.endswith("admin") else {}
        return app.openapi() | {"paths": app.openapi()["paths"] | more}

    with serving(app) as root:
        async with Agent(asking("whoami"), tools=[OpenApi(f"{root}/openapi.json", headers=sign_in)]) as agent:
            assert [len(await agent.list_tools(deps=name)) for name in ("admin", "1")] == [2, 1]
            *runs, refused = await asyncio.gather(*(agent.run("Who?", deps=name) for name in [*"123123", "banned"]))
    assert [json.loads(run.text) for run in runs] == [f"Bearer token-of-{name}" for name in "123123"]
    assert "[hidden] is refused" in refused.text
