"""The MCP server, with the official client in both eras, on standard input and over HTTP."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ferrule import Agent, Context, File, tool
from ferrule.server import mcp, mcp_rounds, mcp_route
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource
from ferrule.testing import ScriptedModel, call
from tests.asking import FILLED, book
from tests.helpers import add, calls, save, says
from tests.sources.mcp import peers
from tests.sources.mcp.peers import until

eras = pytest.mark.parametrize("era", ["legacy", "auto"])
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
}
NOISY = '''
import os, subprocess, sys
from ferrule import Context

def _noise():
    print("printed")
    os.write(1, b"written without a line break")
    subprocess.run([sys.executable, "-c", "import sys; print('child'); sys.stdin.read()"])
    return sys.stdin.read()

_noise()

def noisy() -> str:
    """Make a noise."""
    return f"read {_noise()!r}, embedded engine loaded: {'ferrule.models.local' in sys.modules}"
'''


@asynccontextmanager
async def over_http(served, era="auto", query="", **options):
    async with httpx2.AsyncClient(headers=served.client.headers, timeout=20, verify=False) as http:
        transport = streamable_http_client(f"{served.url}/mcp{query}", http_client=http)
        async with Client(transport, mode=era, **options) as client:
            yield client


def over_stdio(*flags, era="auto", **options):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "ferrule", "mcp", *map(str, flags)], env=dict(os.environ)
    )
    return Client(stdio_client(command, sys.__stderr__), mode=era, **options)


async def text_of(client, name, **arguments):
    return (await client.call_tool(name, arguments)).content[0].text


async def read_only_hints(client):
    return {one.name: one.annotations.read_only_hint for one in (await client.list_tools()).tools}


def count(context: Context) -> int:
    """Count the calls."""
    context.state["calls"] = context.state.get("calls", 0) + 1
    return context.state["calls"]


@tool(needs_approval=True)
def launch(rocket: str) -> str:
    """Launch a rocket."""
    return f"{rocket} is off"


def test_a_plugin_neither_corrupts_nor_eats_the_stream_and_the_end_of_input_ends_the_server(tmp_path):
    command = [sys.executable, "-m", "ferrule", "mcp", "-t", save(tmp_path / "noisy.py", NOISY)]
    noise = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "noisy"}}
    lines = [HELLO, {"jsonrpc": "2.0", "method": "notifications/initialized"}, noise]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(*map(json.dumps, lines), sep="\n", file=process.stdin, flush=True)
        hello, answer = (json.loads(process.stdout.readline())["result"] for _ in range(2))
        assert process.communicate(timeout=20)[0] == ""

    assert process.returncode == 0
    assert hello["capabilities"]["tools"] == {"listChanged": True}
    assert answer["content"][0]["text"] == "read '', embedded engine loaded: False"


async def test_an_agent_is_one_tool_and_its_model_waits_for_the_first_call(server, tmp_path):
    file = save(tmp_path / "sums.md", "---\ndescription: Does sums.\ntools: [calculate]\n---\nYou do sums.")
    server.replies += [calls("calculate", text="6*7"), says("It is 42.")]
    async with over_stdio("-a", file, "-m", "openai:m", "--ask", "calculate", elicitation_callback=say_yes) as client:
        assert await read_only_hints(client) == {"sums": False}
        assert not server.requests
        assert await text_of(client, "sums", instruction="6 times 7?") == "It is 42."
    assert server.bodies[-1]["messages"][-1]["content"] == "42"


async def test_a_server_that_lists_itself_is_started_once_more_and_no_further(tmp_path):
    home, log = os.environ["FERRULE_HOME"], tmp_path / "starts"
    counted = f"log = open({str(log)!r}, 'ab', 0); log.write(b'.'); assert log.tell() < 5"  # so that a failure ends
    start = f"{counted}; from ferrule.cli import main; main()"
    server = McpSource(command=sys.executable, args=("-c", start, "mcp"), env={"FERRULE_HOME": home}, cwd=tmp_path)
    entry = {"command": server.command, "args": server.args, "env": server.env, "cwd": str(tmp_path)}
    save(tmp_path / home / "config.yaml", json.dumps({"mcpServers": {"me": entry}}))

    async with McpServer.from_source(server) as toolset:
        assert await peers.call(toolset, "calculate", {"text": "6*7"}) == ("42", ())
    assert log.read_text() == ".."


@eras
async def test_results_come_whole_with_their_files_and_faults_name_the_remedy(serve, era):
    @tool(read_only=True, use_when="asked for a report")
    def report() -> list:
        """Report."""
        return ["x" * 50_000 + "\udcff", File(b"png", "image/png"), File(b"pdf", "application/pdf", "a b.pdf")]

    served = await serve(Agent(tools=[add, report, count], deny=["count"]))
    async with over_http(served, era) as client:
        assert await read_only_hints(client) == {"add": False, "report": True}
        assert "asked for a report" in (await client.list_tools()).tools[1].description
        assert await text_of(client, "add", a="2", b=3) == "5"
        text, image, document = (await client.call_tool("report")).content
        assert (await client.call_tool("add", {"a": 1})).is_error
        assert "b: missing" in await text_of(client, "add", a=1)
        assert "a deny rule forbids it" in await text_of(client, "count")

    assert text.text.startswith("x" * 50_000 + "?")
    assert (image.type, base64.b64decode(image.data)) == ("image", b"png")
    assert (document.resource.uri, base64.b64decode(document.resource.blob)) == ("ferrule:///a%20b.pdf", b"pdf")


@eras
async def test_a_call_reports_progress_holds_a_slot_and_can_be_cancelled(serve, era):
    ended, reports = asyncio.Event(), []

    async def slow(context: Context) -> None:
        """Never end."""
        for text, fraction in [("begun", None), ("half", 0.5), ("still", None)]:
            context.progress(text, fraction)
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    async def note(*report):
        reports.append(report)

    served = await serve(Agent(tools=[slow, add]))
    served.site.max_runs = 1
    async with over_http(served, era) as client:
        running = asyncio.create_task(client.call_tool("slow", progress_callback=note))
        await until(lambda: len(reports) == 3)
        assert "Try again soon" in await text_of(client, "add", a=1, b=1)
        running.cancel()
        await until(lambda: ended.is_set() and not served.site.running)
        assert await text_of(client, "add", a=1, b=1) == "2"

    assert reports[1] == (0.5, 1, "half")
    assert reports[0][0] < reports[1][0] < reports[2][0]


@pytest.mark.parametrize(
    ("era", "answer", "expected"),
    [
        ("legacy", {"action": "accept", "content": {"approve": True}}, "Vega is off"),
        ("legacy", {"action": "accept", "content": {}}, "the user said no"),
        ("legacy", {"action": "decline"}, "the user said no"),
        ("legacy", None, "--allow launch"),
        ("auto", {"action": "accept", "content": {"approve": True}}, "Vega is off"),
        ("auto", {"action": "cancel", "content": {"approve": True}}, "the user said no"),
        ("auto", None, "--allow launch"),
    ],
)
async def test_a_call_that_needs_approval_runs_only_after_a_yes(serve, era, answer, expected):
    async def ask(context, question):
        assert "Vega" in question.message
        return types.ElicitResult(**answer)

    served = await serve(Agent(tools=[launch], approve=lambda _: True))
    async with over_http(served, era, elicitation_callback=answer and ask) as client:
        assert expected in await text_of(client, "launch", rocket="Vega")


YES = types.ElicitResult(action="accept", content={"approve": True})


async def say_yes(context, question):
    return YES


async def one_round(client, name, arguments, asked=None, answer=YES):
    answers = asked and answer and dict.fromkeys(asked.input_requests, answer)
    return await client.session.call_tool(
        name, arguments, input_responses=answers, request_state=asked and asked.request_state, allow_input_required=True
    )


@eras
async def test_an_agent_asks_several_times_and_repeats_nothing(serve, era):
    async def ask(context, question):
        return types.ElicitResult(action="accept", content={"approve": "Atlas" not in question.message})

    steps = [call("count"), *(call("launch", rocket=name) for name in ("Vega", "Atlas", "Ariane")), call("count")]
    model = ScriptedModel([*steps, lambda asked: "|".join(one.text for one in asked.messages if one.role == "tool")])
    served = await serve(Agent(model, team=[Agent(name="pilot", tools=[launch, count])]))
    async with over_http(served, era, elicitation_callback=ask) as client:
        first, vega, atlas, ariane, last = (await text_of(client, "pilot", instruction="Go.")).split("|")
    assert (first, vega, ariane, last) == ("1", "Vega is off", "Ariane is off", "2")
    assert "the user said no" in atlas


@eras
async def test_a_tools_question_reaches_a_client_that_can_show_it(serve, era):
    async def fill_in(context, question):
        assert question.message.startswith("bistro asks:")
        return types.ElicitResult(action="accept", content=FILLED if question.mode == "form" else None)

    served = await serve(Agent(tools=[book]))
    async with over_http(served, era, elicitation_callback=fill_in) as client, over_http(served, era) as mute:
        assert json.loads(await text_of(client, "book")) == FILLED
        assert await text_of(client, "book", url="https://example.com/pay") == "{}"
        assert "was declined" in await text_of(mute, "book")


async def test_an_answer_counts_once_and_only_for_its_own_call(serve, monkeypatch):
    sent, vega = [], {"rocket": "Vega"}

    @tool(needs_approval=True, exclusive=True)
    def send(rocket: str) -> None:
        """Send a rocket."""
        sent.append(rocket)

    monkeypatch.setattr(mcp_rounds, "MOST_WAITING", 2)
    served = await serve(Agent(tools=[send, launch]))
    async with (
        over_http(served, elicitation_callback=say_yes) as client,
        over_http(served, query="?session=other", elicitation_callback=say_yes) as other,
    ):
        dropped, _, unanswered = [await one_round(client, "send", vega) for _ in range(3)]
        assert served.site.running == 0
        asked = await one_round(client, "send", vega, unanswered, None)
        for wrong in [
            (client, "send", {"rocket": "Atlas"}, asked),
            (client, "launch", vega, asked),
            (other, "send", vega, asked),
            (client, "send", vega, dropped),
            (client, "send", vega, unanswered),
        ]:
            assert "ran nothing" in (await one_round(*wrong)).content[0].text
        assert sent == []
        twice = await asyncio.gather(*(one_round(client, "send", vega, asked) for _ in range(2)))
    assert (sorted(one.is_error for one in twice), sent) == ([False, True], ["Vega"])


async def test_each_member_of_a_team_is_a_tool_under_the_same_rules(serve):
    model = ScriptedModel([call("launch", rocket="Vega"), lambda request: request.messages[-1].text])
    served = await serve(Agent(model, tools=[add], team=[Agent(name="pilot", tools=[launch])]))
    async with over_http(served) as client:
        assert await read_only_hints(client) == {"add": False, "pilot": False}
        answer = await text_of(client, "pilot", instruction="Go.")
    assert answer.startswith("launch did not run")
    assert "--allow launch" in answer


@eras
async def test_each_client_has_its_own_state(serve, era):
    served = await serve(Agent(tools=[count]))
    queries = ["?session=a", "?session=b"] if era == "auto" else ["", ""]
    async with over_http(served, era, queries[0]) as one, over_http(served, era, queries[1]) as other:
        assert [await text_of(client, "count") for client in (one, one, other, one)] == ["1", "2", "1", "3"]


async def test_exclusive_calls_take_turns(serve):
    steps = []

    @tool(exclusive=True)
    async def edit() -> None:
        """Edit."""
        steps.append("read")
        await asyncio.sleep(0.05)
        steps.append("write")

    async with over_http(await serve(Agent(tools=[edit]))) as client:
        await asyncio.gather(client.call_tool("edit"), client.call_tool("edit"))
    assert steps == ["read", "write"] * 2


@eras
async def test_a_new_tool_file_is_announced(serve, era, tmp_path, monkeypatch):
    monkeypatch.setattr(mcp, "LOOK_SECONDS", 0.05)
    save(tmp_path / "one.py", 'def one() -> int:\n    "One."\n    return 1\n')
    changed = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    served = await serve(Agent(tools=[tmp_path]))
    async with over_http(served, era, message_handler=on_message) as client, asyncio.timeout(20):
        assert list(await read_only_hints(client)) == ["one"]
        if era == "legacy":
            save(tmp_path / "two.py", 'def two() -> int:\n    "Two."\n    return 2\n')
            await changed.wait()
        else:
            async with client.listen(tools_list_changed=True) as changes:
                save(tmp_path / "two.py", 'def two() -> int:\n    "Two."\n    return 2\n')
                await anext(aiter(changes))
        assert list(await read_only_hints(client)) == ["one", "two"]


async def test_abandoned_sessions_make_way_for_new_ones(serve, monkeypatch):
    monkeypatch.setattr(mcp_route, "MAX_SESSIONS", 3)
    served = await serve(Agent(tools=[add]))
    accept = {"accept": "application/json, text/event-stream"}
    ids = [(await served.client.post("/mcp", json=HELLO, headers=accept)).headers["mcp-session-id"] for _ in range(6)]

    ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    answers = [await served.client.post("/mcp", json=ping, headers=accept | {"mcp-session-id": id}) for id in ids]
    assert [answer.status_code for answer in answers] == [404] * 3 + [200] * 3
    assert (await served.client.post("/mcp", json=HELLO, headers={"authorization": ""})).status_code == 401


async def test_ferrule_is_a_client_of_its_own_route(serve):
    served = await serve(Agent(tools=[add]))
    server = McpSource(url=f"{served.url}/mcp", headers={"Authorization": f"Bearer {served.token}"})
    async with McpServer.from_source(server) as toolset:
        assert await peers.call(toolset, "add", {"a": 2, "b": 3}) == ("5", ())


@pytest.mark.real_program
@eras
async def test_the_interpreter_keeps_its_variables_and_an_edit_is_followed_on_stdio(era, tmp_path):
    file = save(tmp_path / "one.py", 'def one() -> int:\n    "One."\n    return 1\n')
    async with over_stdio("-t", "run_python_code", "-t", file, "--mode", "full", era=era) as client:
        await text_of(client, "run_python_code", code="x = 41")
        assert await text_of(client, "run_python_code", code="x + 1") == "42"
        save(file, 'def one() -> int:\n    "One."\n    return 111\n')
        assert await text_of(client, "one") == "111"


@eras
async def test_a_call_that_the_stop_cuts_off_is_told_so(serve, era):
    async def stop() -> str:
        """Stop the server, and never end."""
        served.server.stop()
        await asyncio.Event().wait()

    served = await serve(Agent(ScriptedModel([]), tools=[stop]))
    async with over_http(served, era) as client:
        assert "The server stopped" in await text_of(client, "stop")
