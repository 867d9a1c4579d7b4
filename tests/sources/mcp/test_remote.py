"""Against servers made with the SDK, which speak both eras of the protocol."""

import asyncio
import json

import mcp_types as types
import pytest
from mcp.server import Server
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import HTMLResponse, Response

import ferrule
from ferrule import Agent, ToolError
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource
from ferrule.support.home import home
from ferrule.testing import ScriptedModel
from tests.helpers import free_port, save
from tests.sources.mcp.peers import call, names, reason, serving, until


def demo(seen=None):
    server = MCPServer("demo")

    @server.tool()
    async def repeat(times: int, context: Context) -> str:
        await context.report_progress(1, 4, "started")
        return "x" * times

    @server.tool()
    async def grow(context: Context) -> None:
        server.add_tool(lambda: "new", name="grown")
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()

    @server.tool()
    async def wait() -> None:
        seen.append("started")
        try:
            await asyncio.sleep(60)
        finally:
            seen.append("ended")

    return server


def app_at(path):
    return demo().sse_app() if path == "sse" else demo().streamable_http_app()


def behind(app, refusal):
    """Answer with `refusal(headers)`, where that is a response."""

    async def guarded(scope, receive, send):
        response = refusal(dict(scope["headers"])) if scope["type"] == "http" else None
        await (response or app)(scope, receive, send)

    return guarded


@pytest.mark.parametrize("legacy", [False, True])
async def test_progress_large_results_cancellation_and_changes(legacy, tmp_path):
    seen, progress = [], []
    with serving(demo(seen).streamable_http_app()) as root:
        async with McpServer.from_source(
            McpSource(url=f"{root}/mcp", legacy=legacy), token_dir=tmp_path / "tokens"
        ) as toolset:
            assert await names(toolset) == ["repeat", "grow", "wait"]
            text, _ = await call(toolset, "repeat", {"times": 2_000_000}, lambda *report: progress.append(report))
            assert (len(text), progress) == (2_000_000, [("started", 0.25)])

            waiting = asyncio.create_task(call(toolset, "wait"))
            await until(lambda: seen)
            waiting.cancel()
            await until(lambda: "ended" in seen)

            async def has_grown():
                return "grown" in await names(toolset)

            await call(toolset, "grow")
            await until(has_grown)
    assert not (tmp_path / "tokens").exists()


@pytest.mark.parametrize(("ttl_ms", "expected"), [(0, ["old", "new"]), (600_000, ["old"])])
@pytest.mark.parametrize("in_settings", [False, True])
async def test_a_list_is_read_again_for_a_run_once_its_time_is_up(ttl_ms, expected, in_settings):
    offered = ["old"]

    async def list_tools(context, params):
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in offered]
        return types.ListToolsResult(tools=tools, ttl_ms=ttl_ms)

    with serving(Server("quiet", on_list_tools=list_tools).streamable_http_app()) as root:
        save(home() / "config.yaml", f"mcpServers: {{quiet: {root}/mcp}}\ntoolsets: {{all: [quiet]}}")
        async with Agent(ScriptedModel([]), tools=["all" if in_settings else McpServer(f"{root}/mcp")]) as agent:
            await agent.list_tools()
            offered.append("new")
            assert [tool.name for tool in await agent.list_tools()] == expected


async def test_the_transport_and_the_usual_path_are_found():
    with (
        serving(demo().sse_app(sse_path="/api/events")) as odd,
        serving(demo().sse_app(sse_path="/api/sse")) as old,
        serving(demo().streamable_http_app()) as new,
    ):
        for server in [
            McpSource(url=f"{odd}/api/events"),
            McpSource(url=f"{old}/api", transport="sse", url_is_base=True),
            McpSource(url=new),
        ]:
            async with McpServer.from_source(server) as toolset:
                assert await call(toolset, "repeat", {"times": 2}) == ("xx", ())
        async with McpServer.from_source(McpSource(url=f"{new}/wrong?key=very-secret-key")) as toolset:
            assert (await reason(toolset)).endswith("HTTP 404. Check the URL, which usually ends in /mcp or /sse.")


async def test_resources_are_listed_and_read():
    server = MCPServer("demo")
    server.resource("notes://today", name="today")(lambda: "Buy milk.")
    server.resource("pictures://{name}", name="picture", mime_type="image/png")(lambda name: b"\x89PNG")
    with serving(server.streamable_http_app()) as root:
        async with McpServer.from_source(McpSource(name="my notes", url=f"{root}/mcp")) as toolset:
            fixed, template = json.loads((await call(toolset, "my_notes_list_resources"))[0])
            assert await call(toolset, "my_notes_read_resource", {"uri": fixed["uri"]}) == ("Buy milk.", ())
            uri = template["uri_template"].format(name="cat")
            _, (picture,) = await call(toolset, "my_notes_read_resource", {"uri": uri})
            assert (picture.data, picture.media_type) == (b"\x89PNG", "image/png")
            with pytest.raises(ToolError, match="notes://never"):
                await call(toolset, "my_notes_read_resource", {"uri": "notes://never"})
            assert [tool.aliases for tool in await toolset.list_tools()] == [
                ("my notes.resource.get_resource_list",),
                ("my notes.resource.get_resource",),
            ]


@pytest.mark.parametrize(("path", "header"), [("mcp", "Authorization"), ("mcp", "X-API-Key"), ("sse", "Authorization")])
async def test_headers_are_sent_and_a_refusal_is_explained(path, header):
    def refusal(headers):
        return None if headers.get(header.lower().encode()) == b"right-key" else Response(status_code=401)

    with serving(behind(app_at(path), refusal)) as root:
        async with McpServer.from_source(McpSource(url=f"{root}/{path}", headers={header: "right-key"})) as toolset:
            assert await call(toolset, "repeat", {"times": 1}) == ("x", ())
        async with McpServer.from_source(McpSource(url=f"{root}/{path}", headers={header: "wrong-key"})) as toolset:
            assert "key" in await reason(toolset)
            assert "wrong-key" not in await reason(toolset)


async def test_what_is_no_server_is_explained():
    async with McpServer.from_source(McpSource(url=f"http://127.0.0.1:{free_port()}/mcp")) as toolset:
        assert "cannot connect" in await reason(toolset)
    for response, expected in [(HTMLResponse("<p>Hello"), "text/html"), (Response(status_code=503), "HTTP 503")]:
        with serving(behind(demo().streamable_http_app(), lambda _, response=response: response)) as root:
            async with McpServer.from_source(McpSource(url=f"{root}/mcp")) as toolset:
                assert expected in await reason(toolset)


@pytest.mark.parametrize("legacy", [False, True])
async def test_a_restarted_server_is_found_again(legacy):
    port = free_port()
    async with McpServer.from_source(McpSource(url=f"http://127.0.0.1:{port}/mcp", legacy=legacy)) as toolset:
        for _ in range(2):
            with serving(demo().streamable_http_app(), port):
                assert await call(toolset, "repeat", {"times": 1}) == ("x", ())
                repeat, *_ = await toolset.list_tools()
        with pytest.raises(ToolError, match="repeat did not run"):
            await repeat.run({"times": 1}, ferrule.Context())


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_call_that_a_gateway_loses_has_an_unknown_outcome(path):
    broken = []
    with serving(behind(app_at(path), lambda _: broken.pop() if broken else None)) as root:
        async with McpServer.from_source(McpSource(url=f"{root}/{path}")) as toolset:
            await toolset.list_tools()
            broken.append(Response(status_code=502))
            with pytest.raises(ToolError, match="outcome is unknown"):
                await call(toolset, "repeat", {"times": 1})
            assert await call(toolset, "repeat", {"times": 1}) == ("x", ())
