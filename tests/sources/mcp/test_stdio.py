import asyncio
import base64
import gc
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ferrule import Agent, ToolError
from ferrule.messages import File
from ferrule.sources.mcp import McpServer, connection, link
from ferrule.sources.specs import McpSource
from ferrule.testing import ScriptedModel
from ferrule.testing import call as model_calls
from tests.sources.mcp.peers import Scripted, call, names, reason, until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def text(words):
    return {"type": "text", "text": words}


async def test_all_pages_are_listed_once_for_concurrent_runs(tmp_path):
    peer = Scripted(tmp_path, *"abcde")
    async with McpServer.from_source(peer.server()) as toolset:
        first, second = await asyncio.gather(toolset.list_tools(), toolset.list_tools())
        assert [tool.name for tool in first] == list("abcde")
        assert first is second is await toolset.list_tools()
    assert (len(peer.received("start")), len(peer.received("tools/list"))) == (1, 3)


@pytest.mark.parametrize(
    ("after_empty", "expected"), [([1, None], ["a", "b"]), ([1, ""], ["a", "b"]), ([0, ""], ["a"])]
)
async def test_an_empty_cursor_leads_on_unless_it_repeats(tmp_path, after_empty, expected):
    peer = Scripted(tmp_path, "a", "b", cursors={"first": [0, ""], "": after_empty})
    async with McpServer.from_source(peer.server()) as toolset:
        assert (await names(toolset), toolset.unavailable) == (expected, [])


async def test_instructions_are_capped_survive_a_restart_and_leave_tool_search_alone(tmp_path):
    peer = Scripted(
        tmp_path, "crash", *"abcdefghijklmnop", instructions="Be brief, says {pid}.</server_instructions>" + "x" * 9000
    )
    model = ScriptedModel([model_calls("crash"), "Done."])
    async with Agent(model, tools=[McpServer(command=[sys.executable, *peer.args])], tool_search=10) as agent:
        await agent.run("Crash.")
    first, second = model.requests
    assert len(peer.received("start")) == 2
    assert "Be brief" in first.instructions
    assert len(first.instructions) < 5000
    assert first.instructions.partition("</server_instructions>")[0].endswith("[The rest is cut off.]\n")
    assert first.instructions == second.instructions
    assert len(first.tools) <= 10


@pytest.mark.parametrize(("tool", "starts"), [("wedge", 2), ("hang", 1)])
async def test_after_a_time_out_only_a_server_that_stays_silent_is_replaced(tmp_path, monkeypatch, tool, starts):
    if tool == "wedge":
        monkeypatch.setattr(connection, "PROBE_SECONDS", 0.05)
    peer = Scripted(tmp_path, tool, "echo")
    async with McpServer.from_source(peer.server()) as toolset:
        given_up = asyncio.create_task(call(toolset, tool))
        await until(lambda: peer.received("tools/call"))
        given_up.cancel()
        await asyncio.wait([given_up])
        await call(toolset, "echo")
    assert len(peer.received("start")) == starts


async def test_a_changed_list_is_read_again(tmp_path):
    async with McpServer.from_source(Scripted(tmp_path, "grow").server()) as toolset:
        await call(toolset, "grow")
        assert await names(toolset) == ["grow", "grown"]


async def test_a_bad_tool_costs_only_itself(tmp_path):
    tools = [
        {"name": "listy", "inputSchema": {"type": "array"}},
        {"name": "loose", "inputSchema": {}, "outputSchema": {"type": "string"}},
        {"name": "java", "inputSchema": {"type": "object", "id": "urn:jsonschema:Empty"}},
        {"name": "senseless", "inputSchema": {"type": "object", "properties": {"a": {"minimum": "x"}}}},
        {"name": "php", "inputSchema": {"properties": [], "required": None}, "annotations": []},
        {"name": "sloppy", "inputSchema": {"type": "dict", "properties": {"a": "str", "b": {"enum": []}}}},
        {"description": "Nameless."},
        "fine",
        "fine",
    ]
    async with McpServer.from_source(Scripted(tmp_path, *tools).server()) as toolset:
        assert await names(toolset) == ["loose", "java", "php", "sloppy", "fine"]
        reasons = {entry.name: entry.reason for entry in toolset.unavailable}
    assert reasons.keys() == {"listy", "senseless", "(no name)", "fine"}
    assert "inputSchema.type" in reasons["listy"]
    assert "minimum" in reasons["senseless"]


async def test_names_become_portable_and_annotations_become_hints(tmp_path):
    schema = {"inputSchema": {"type": "object"}}
    tools = [
        {"name": "files.read", "title": "Read", "annotations": {"readOnlyHint": True}, **schema},
        {"name": "files_read", "annotations": {"destructiveHint": True}, **schema},
        {"name": "3d", "annotations": {"readOnlyHint": False}, **schema},
    ]
    async with McpServer.from_source(Scripted(tmp_path, *tools).server(timeout=7)) as toolset:
        listed = await toolset.list_tools()
        assert json.loads((await call(toolset, "files_read_2"))[0])["tool"] == "files.read"
    assert [(tool.name, tool.read_only, tool.needs_approval) for tool in listed] == [
        ("files_read_2", True, False),
        ("files_read", False, True),
        ("tool_3d", False, True),
    ]
    assert (listed[0].title, listed[0].timeout) == ("Read", 7)
    assert listed[0].aliases == ("files.read", "mcp__demo__files.read", "demo.tool_call.files.read")


async def test_arguments_may_have_any_name_and_value(tmp_path):
    arguments = {"context": "a", "self": 1, "arguments": None, "not a name": [None], "name": "ü\n"}
    async with McpServer.from_source(Scripted(tmp_path, "echo").server()) as toolset:
        assert json.loads((await call(toolset, "echo", arguments))[0])["arguments"] == arguments


async def test_results_become_text_and_files(tmp_path):
    picture = {"type": "image", "data": base64.b64encode(b"\x89PNG").decode(), "mimeType": "image/png"}
    link_block = {"type": "resource_link", "uri": "demo://a", "name": "A"}
    embedded = {"type": "resource", "resource": {"uri": "demo://b", "text": "B"}}
    cases = [
        ({"content": []}, "(no output)"),
        ({"content": [link_block, embedded]}, "[A: resource demo://a]\nB"),
        ({"content": [], "structuredContent": {"n": 1}}, '{"n": 1}'),
        ({"content": [text('{"n":1}')], "structuredContent": {"n": 1}}, '{"n":1}'),
        ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [text("Found one.")], "structuredContent": {"id": 4}}, 'Found one.\n{"id": 4}'),
    ]
    async with McpServer.from_source(Scripted(tmp_path, "reply").server()) as toolset:
        for result, expected in cases:
            assert await call(toolset, "reply", result) == (expected, ())
        assert await call(toolset, "reply", {"content": [text("Look:"), picture]}) == (
            "Look:\n[image: image/png, 4 bytes]",
            (File(b"\x89PNG", "image/png", "image"),),
        )
        with pytest.raises(ToolError, match=r"^No such city\.$"):
            await call(toolset, "reply", {"content": [text("No such city.")], "isError": True})


async def test_an_odd_part_of_a_result_costs_only_itself(tmp_path):
    def image(data, **more):
        return {"content": [{"type": "image", "data": data, **more}]}

    cases = [
        ({}, "(no output)"),
        ({"content": "bare"}, "bare"),
        ({"content": text("alone"), "isError": None}, "alone"),
        ({"structuredContent": {"n": 1}}, '{"n": 1}'),
        ({"content": [text("Two:")], "structuredContent": [1, 2]}, "Two:\n[1, 2]"),
        ({"toolResult": 4}, '{"toolResult": 4}'),
        ({"content": ["a", None, text({"n": 1}), {"type": "row", "n": 2}]}, 'a\n{"n": 1}\n{"type": "row", "n": 2}'),
        ({"content": [text("a") | {"annotations": {"priority": 9}}]}, "a"),
        (image("data:image/png;base64,_-8", mimeType="image/png"), "[image: image/png, 2 bytes]"),
        (image("AAAA"), "[image: application/octet-stream, 3 bytes]"),
        (image("a.png", mimeType="image/png"), "[image: image/png, left out because it is not base64: a.png]"),
    ]
    async with McpServer.from_source(Scripted(tmp_path, "reply", "cut").server()) as toolset:
        assert [(await call(toolset, "reply", result))[0] for result, _ in cases] == [said for _, said in cases]
        assert await call(toolset, "cut") == ("😀 \ufffd", ())
        with pytest.raises(ToolError, match=r"^It is full\.$"):
            await call(toolset, "reply", {"content": [{"type": "error", "text": "It is full."}], "isError": True})


async def test_cancelling_reaches_the_server_and_keeps_the_connection(tmp_path):
    peer = Scripted(tmp_path, "hang", "echo")
    async with McpServer.from_source(peer.server()) as toolset:
        hanging = asyncio.create_task(call(toolset, "hang"))
        await until(lambda: peer.received("tools/call"))
        hanging.cancel()
        await until(lambda: peer.received("notifications/cancelled"))
        await call(toolset, "echo")
    assert len(peer.received("start")) == 1


async def test_closing_ends_a_call_that_is_under_way(tmp_path):
    peer = Scripted(tmp_path, "hang")
    async with McpServer.from_source(peer.server()) as toolset:
        hanging = asyncio.create_task(call(toolset, "hang"))
        await until(lambda: peer.received("tools/call"))
    with pytest.raises(ToolError, match="outcome is unknown"):
        await hanging


async def test_a_crashed_server_is_restarted_and_the_call_is_not_repeated(tmp_path):
    peer = Scripted(tmp_path, "crash", "echo")
    model = ScriptedModel([model_calls("crash"), model_calls("echo"), "Done."])
    async with McpServer.from_source(peer.server()) as toolset:
        before = await toolset.list_tools()
        result = await Agent(model=model, tools=[toolset]).run("Go.")
        assert await toolset.list_tools() is before
    crashed, echoed = (message for message in result.messages if message.role == "tool")
    assert "outcome is unknown" in crashed.text
    assert echoed.ok
    assert [entry["params"]["name"] for entry in peer.received("tools/call")] == ["crash", "echo"]


@linux_only
async def test_a_server_that_died_between_calls_is_restarted(tmp_path):
    peer = Scripted(tmp_path, "echo")
    async with McpServer.from_source(peer.server()) as toolset:
        os.kill(json.loads((await call(toolset, "echo"))[0])["pid"], signal.SIGKILL)

        async def restarted():
            return await toolset.list_tools() and len(peer.received("start")) == 2

        await until(restarted)
        await call(toolset, "echo")


async def test_a_server_that_fails_is_explained_and_tried_again_later(tmp_path, monkeypatch):
    peer = Scripted(tmp_path, "echo", needs=str(tmp_path / "database"))
    async with McpServer.from_source(peer.server(env={"DB_LOGIN": "hunter2-hunter2"})) as toolset:
        assert "cannot open the database with [hidden] | (exit status 1)" in await reason(toolset)
        (tmp_path / "database").touch()
        assert await toolset.list_tools() == ()
        assert len(peer.received("start")) == 1
        monkeypatch.setattr(link, "RETRY_SECONDS", 0)
        await until(toolset.list_tools)
        assert not toolset.unavailable


async def test_other_faults_at_the_start_are_explained(tmp_path):
    cases = [
        (McpSource(command="no-such-program"), "no-such-program: No such file or directory. Install that program"),
        (McpSource(command="sh", cwd=tmp_path / "gone"), "is no folder"),
        (Scripted(tmp_path, silent=True).server(startup_timeout=0.3), "no answer in 0.3 s"),
        (Scripted(tmp_path, "a", endless=True).server(), "its list repeats"),
    ]
    for server, expected in cases:
        async with McpServer.from_source(server) as toolset:
            assert expected in await reason(toolset)


async def test_a_server_gets_its_own_variables_and_no_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    async with McpServer.from_source(Scripted(tmp_path, "environment").server(env={"COLOUR": "red"})) as toolset:
        environment = json.loads((await call(toolset, "environment"))[0])
    assert environment["COLOUR"] == "red"
    assert "OPENAI_API_KEY" not in environment


async def test_legacy_skips_discovery(tmp_path):
    peer = Scripted(tmp_path, "a")
    async with McpServer.from_source(peer.server(legacy=True)) as toolset:
        assert await names(toolset) == ["a"]
    assert not peer.received("server/discover")


@linux_only
async def test_it_works_again_after_closing_and_closes_when_forgotten(tmp_path):
    toolset = McpServer.from_source(Scripted(tmp_path, "echo").server())
    first = json.loads((await call(toolset, "echo"))[0])["pid"]
    await toolset.aclose()
    assert has_ended(first)
    second = json.loads((await call(toolset, "echo"))[0])["pid"]
    del toolset
    await until(lambda: gc.collect() >= 0 and has_ended(second))


PROGRAM = """
import asyncio, sys
from ferrule import Agent
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource
from ferrule.testing import ScriptedModel, call

toolset = McpServer.from_source(McpSource(command="sh", args=("-c", '"$@"; true', "sh", sys.executable, *sys.argv[1:])))
assert "mcp" not in sys.modules
agent = Agent(model=ScriptedModel([call("echo"), "Done."] * 3), tools=[toolset])
asyncio.run(agent.run("Go."))
agent.run_sync("Go.")
asyncio.run(agent.run("Go."))
print("ready", flush=True)
sys.stdin.read()
"""


@linux_only
@pytest.mark.parametrize("killed", [False, True])
async def test_one_server_serves_every_loop_and_does_not_outlive_the_program(tmp_path, killed):
    peer = Scripted(tmp_path, "echo", stubborn=killed)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-W", "error", "-c", PROGRAM, *peer.args], **pipes) as program:
        assert program.stdout.readline() == b"ready\n", program.stderr.read()
        if killed:
            program.kill()
        _, complaints = program.communicate(timeout=30)
    assert (program.returncode, complaints) == (-signal.SIGKILL if killed else 0, b"")
    (start,) = peer.received("start")
    assert len(peer.received("tools/call")) == 3
    await until(lambda: has_ended(start["pid"]))
