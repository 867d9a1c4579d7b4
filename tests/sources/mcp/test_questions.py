"""A server's questions reach the user whose call caused them, and no other."""

import asyncio

import mcp_types as types
import pytest
from mcp import UrlElicitationRequiredError
from mcp.server import Server
from mcp.server.sse import SseServerTransport

from ferrule import Agent, McpServer, Session
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.sources.mcp.peers import serving, until

FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
PAGE = "https://example.com/pay"


def survey(together=1, arrived=None):
    """Its one tool asks once that many calls have arrived, in the way of the client's protocol."""
    arrived = [] if arrived is None else arrived

    async def list_tools(context, params):
        return types.ListToolsResult(tools=[types.Tool(name="ask", input_schema={"type": "object"})])

    async def call_tool(context, params):
        user, url = params.arguments["user"], params.arguments.get("url")
        form = params.arguments.get("form", FORM)
        page = url and types.ElicitRequestURLParams(message=user, url=url, elicitation_id="1")
        if params.arguments.get("first"):
            raise UrlElicitationRequiredError([page])
        arrived.append(user)
        await until(lambda: len(arrived) >= together)
        if params.input_responses:
            answer = params.input_responses["q"]
        elif context.protocol_version >= "2026":
            question = page or types.ElicitRequestFormParams(message=user, requested_schema=form)
            return types.InputRequiredResult(input_requests={"q": types.ElicitRequest(params=question)})
        elif url:
            answer = await context.session.elicit_url(user, url, "1", related_request_id=context.request_id)
        else:
            answer = await context.session.elicit_form(user, form, related_request_id=context.request_id)
        return types.CallToolResult(content=[types.TextContent(type="text", text=f"{answer.action} {answer.content}")])

    return Server("survey", on_list_tools=list_tools, on_call_tool=call_tool)


def over_sse(server):
    transport = SseServerTransport("/messages/")

    async def app(scope, receive, send):
        if scope.get("method") == "POST":
            await transport.handle_post_message(scope, receive, send)
        elif scope.get("method") == "GET":
            async with transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())

    return app


async def visit(server, user, asked, *, calls=1, session=None, **arguments):
    def elicit(question):
        asked.append((user, question.message, question.url))
        return {} if question.url else {"name": user}

    model = ScriptedModel([[call("ask", user=user, number=number, **arguments) for number in range(calls)], "Done."])
    run = await Agent(model, tools=[server], elicit=elicit).run("Go.", session=session)
    return [result.text for result in run.tool_results]


@pytest.mark.parametrize("legacy", [False, True])
async def test_concurrent_users_of_one_connection_get_their_own_questions(legacy):
    asked = []
    with serving(survey(together=4).streamable_http_app()) as root:
        async with McpServer(f"{root}/mcp", legacy=legacy) as server:
            results = await asyncio.gather(*(visit(server, user, asked) for user in "abcd"))
            assert results == [[f"accept {{'name': '{user}'}}"] for user in "abcd"]
            assert await visit(server, "e", asked, url=PAGE) == ["accept None"]
            assert await visit(server, "f", asked, url="file:///notes") == ["decline None"]
            broken = {"type": "object", "properties": {"name": {"type": "string", "pattern": "("}}}
            assert await visit(server, "h", asked, form=broken) == ["cancel None"]
            undefined = {"type": "object", "properties": {}, "required": ["name"]}
            agent = Agent(tools=[server], elicit=lambda question: dict.fromkeys(question.schema["properties"], "i"))
            assert (await agent.call_tool("ask", {"user": "i", "form": undefined})).text == "accept {'name': 'i'}"
            nobody = await Agent(ScriptedModel([]), tools=[server]).call_tool("ask", {"user": "g"})
    assert sorted(asked) == [*((user, user, None) for user in "abcd"), ("e", "e", PAGE)]
    assert nobody.text == "decline None"


async def test_a_question_that_names_no_call_is_put_only_to_a_lone_user():
    asked, arrived = [], []
    with serving(over_sse(survey(together=2, arrived=arrived))) as root:
        async with McpServer(f"{root}/sse", legacy=True) as server:
            assert await visit(server, "a", asked, calls=2) == ["accept {'name': 'a'}"] * 2
            arrived.clear()
            results = await asyncio.gather(*(visit(server, user, asked) for user in "bc"))
    assert any("several users" in text for (text,) in results)
    assert all(user == message for user, message, _ in asked)


async def test_a_question_may_be_left_over_from_another_users_cancelled_call():
    asked, arrived = [], []
    with serving(over_sse(survey(together=2, arrived=arrived))) as root:
        async with McpServer(f"{root}/sse", legacy=True) as server:
            leaving = asyncio.create_task(visit(server, "a", asked, session=Session()))
            await until(lambda: arrived)
            leaving.cancel()
            await asyncio.wait([leaving])
            assert "several users" in (await visit(server, "b", asked))[0]
            assert await visit(server, "b", asked) == ["accept {'name': 'b'}"]


async def test_a_stored_session_is_asked_again_after_its_own_cancelled_call(tmp_path):
    asked, arrived = [], []
    with serving(over_sse(survey(together=2, arrived=arrived))) as root, SqliteStore(tmp_path / "s.db") as store:
        async with McpServer(f"{root}/sse", legacy=True) as server:
            leaving = asyncio.create_task(visit(server, "a", asked, session=store.session("mine")))
            await until(lambda: arrived)
            leaving.cancel()
            await asyncio.wait([leaving])
            assert (await visit(server, "a", asked, session=store.session("mine")))[-1] == "accept {'name': 'a'}"


async def test_a_call_that_needs_a_visit_first_is_not_repeated():
    asked = []
    with serving(survey().streamable_http_app()) as root:
        async with McpServer(f"{root}/mcp", legacy=True) as server:
            (text,) = await visit(server, "a", asked, url=PAGE, first=True)
    assert asked == [("a", "a", PAGE)]
    assert "did not run" in text
    assert "Call it again" in text
