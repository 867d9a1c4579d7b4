"""`run_script`, on the real interpreter."""

import asyncio
import json

import pytest
from mcp.server.mcpserver import MCPServer

from ferrule import Agent, Answer, ApprovalPending, File, ToolError, tool
from ferrule.builtins import Surroundings
from ferrule.builtins.code_mode import CodeMode
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import add, calls, ferrule, save, says
from tests.sources.mcp.peers import serving


def echo(text: str) -> str:
    """Say it again."""
    return text


def fail() -> None:
    """Fail."""
    raise ToolError("It is broken.")


FOREIGN = tool(lambda text: text, name="from-server", parameters={"properties": {"text": {"type": "string"}}})
NOTHING = "The script printed and returned nothing."
TOOLS = [
    add,
    echo,
    fail,
    FOREIGN,
    tool(lambda: 7, name="max"),
    tool(lambda: File(b"\x89PNG", "image/png"), name="draw"),
]


async def run(code, tools=TOOLS, settings=None, **options):
    agent = Agent(tools=[CodeMode(Surroundings(settings or {})), *tools], **options)
    return await agent.call_tool("run_script", {"code": code})


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("await add(a=await add(a=1, b=2), b='4')", "7"),
        ("await asyncio.gather(*[add(a=n, b=n) for n in range(3)])", "[0, 2, 4]"),
        ("print('so far')\n{'sum': await add(a=1, b=1)}", 'so far\n{"sum": 2}'),
        (
            "[await echo(text='[1]'), await from_server(text='[1]'), await from_server(text='1.10')]",
            '["[1]", [1], "1.10"]',
        ),
        ("[await one(text='a') for one in (echo, from_server)]", '["a", "a"]'),
        ("max(1, await call_tool('max'))", "7"),
        ("try:\n    await fail()\nexcept ToolError as error:\n    said = str(error)\nsaid", "It is broken."),
        ("import time\ntime.sleep(0.01)\nawait asyncio.sleep(0.01)", f"{NOTHING} It made no call."),
        ("total = await add(a=1, b=2)", f"{NOTHING} Its calls: add succeeded 1×. Nothing was taken back."),
        ("```python\r\n  total = await add(a=1, b=2)\r\n  total\r\n```\n", "3"),
        ("async def main():\n    return await echo(text=b'```')\nasyncio.run(main())", "```"),
        (
            "import asyncio\n'é', await asyncio.gather(fail(), echo(text='asyncio.gather'), return_exceptions=True)",
            '["é", ["It is broken.", "asyncio.gather"]]',
        ),
        ("from dataclasses import dataclass\n@dataclass\nclass Row:\n    n: int\n{'a': [Row(1)]}", '{"a": [{"n": 1}]}'),
    ],
)
async def test_a_script_gives_its_last_expression(code, text):
    result = await run(code)

    assert (result.ok, result.text) == (True, text)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            "await add(a=1, b=2)\nawait fail()",
            ['"script", line 2', "It is broken.", "add succeeded 1×, fail failed 1×"],
        ),
        ("await echo(text='x')", ["a deny rule forbids it"]),
        ("add(a=1, b=2)['x']", ["not awaited, so they did not run: add"]),
        ("async def main():\n    return 1\nmain()", ["needs `await`"]),
        ("await from_server(text=f'Sum: {add(a=1, b=2)}')", ["Put `await` before it", "It made no call."]),
        ("deep = []\nfor _ in range(900):\n    deep = [deep]\ndeep", ["nested too deeply"]),
        ("await add(1, 2)", ["only keyword arguments: add(a: int, b: int)"]),
        ("await plus(a=1)", ["NameError", "no tool has that name"]),
        ("await run_script(code='1')", ["cannot start another"]),
        ("def (", ["SyntaxError"]),
        ("print(open('/etc/hostname').read())", ["PermissionError: A script cannot reach files"]),
        ("from pathlib import Path\nPath('made').write_text('x')", ["PermissionError: A script cannot reach files"]),
        ("import os\nos.environ['PATH']", ["not supported"]),
        ("import socket", ["ModuleNotFoundError"]),
        ("while True:\n    pass", ["time limit exceeded"]),
        ("'a' * 10**8", ["memory limit exceeded"]),
        (
            "while True:\n    try:\n        await add(a=1, b=1)\n    except BaseException:\n        pass",
            ["may make 5 calls"],
        ),
        ("await add(a=1, b=2)\nawait asyncio.sleep(100)", ["timed out after 1 s", "add succeeded 1×"]),
    ],
)
async def test_a_script_that_fails_says_why(code, said):
    limits = {"compute_seconds": 0.3, "memory_mb": 20, "max_calls": 5, "timeout": 1 if "sleep" in code else 60}

    result = await run(code, settings=limits, deny=["echo"])

    assert not result.ok and all(part in result.text for part in said), result.text


async def test_only_a_file_that_the_script_hands_on_reaches_the_model():
    assert [len((await run(code)).files) for code in ("await draw()", "await draw()\n1")] == [1, 0]


async def test_a_failed_call_does_not_cut_off_the_others():
    async def slow() -> None:
        await asyncio.sleep(0.1)

    assert "slow succeeded 1×" in (await run("await asyncio.gather(fail(), slow())", [fail, slow])).text


async def test_a_resumed_script_repeats_no_finished_call(tmp_path):
    made = []

    def note(text: str) -> int:
        """Write a note."""
        made.append(text)
        return len(made)

    code = """import datetime, random
first = [await note(text='same'), await note(text='same')]
await note(text=f'{datetime.datetime.now()} {random.random()}')
async def tried(text):
    try:
        return await pay(text=text)
    except ToolError as error:
        return str(error)
[first, await asyncio.gather(tried('a'), note(text='beside'), tried('b'))]"""
    model = ScriptedModel([call("run_script", code=code), "ok"])
    tools = ["code_mode", note, tool(note, name="pay", needs_approval=True)]
    with pytest.raises(ApprovalPending):
        agent = Agent(model, tools=tools, approve=lambda question: Answer.LATER)
        await agent.run("Go.", session=SqliteStore(tmp_path / "sessions.db").session("job"))

    session = SqliteStore(tmp_path / "sessions.db").session("job")
    for question in session.questions:
        session.answer(question.id, question.arguments["text"] == "a")
    await Agent(model, tools=tools).resume(session)

    first, (paid, beside, refused) = json.loads(session.messages[2].text)
    assert (first, paid, beside, made[3:]) == ([1, 2], 5, 4, ["beside", "a"]) and "said no" in refused


async def test_a_resumed_script_that_takes_another_path_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "a1b2" * 8)
    sent = []
    tools = [
        "code_mode",
        tool(lambda: key, name="get_key"),
        tool(lambda size: sent.append(size), name="send"),
        tool(add, needs_approval=True),
    ]
    code = "await send(size=len(await get_key()))\nawait add(a=1, b=2)"
    model = ScriptedModel([call("run_script", code=code), "ok"])
    agent, store = Agent(model, tools=tools, approve=lambda _: Answer.LATER), SqliteStore(tmp_path / "sessions.db")
    with pytest.raises(ApprovalPending):
        await agent.run("Go.", session=store.session("job"))

    await Agent(model, tools=tools, approve=lambda _: True).resume(session := store.session("job"))

    assert sent == [len(key)]
    assert "did not make the same calls" in (text := session.messages[2].text) and "send succeeded 1×" in text


async def test_an_mcp_tool_gives_its_structured_result():
    peer = MCPServer("shop")

    @peer.tool()
    def orders(count: int) -> list[dict[str, int]]:
        return [{"number": number} for number in range(count)]

    with serving(peer.streamable_http_app()) as root:
        async with Agent(tools=["code_mode", f"{root}/mcp"]) as agent:
            result = await agent.call_tool("run_script", {"code": "[await orders(count=n) for n in range(3)]"})

    assert json.loads(result.text) == [[], [{"number": 0}], [{"number": 0}, {"number": 1}]]


def test_a_script_that_was_killed_does_not_repeat_a_call_of_unknown_outcome(tmp_path, server):
    source = "import os\ndef note(text: str):\n    'Note.'\n    print(text, file=open('notes', 'a'), flush=True)\n"
    save(tmp_path / "note.py", source + "    if text == 'b':\n        os._exit(9)\n")
    code = "for text in 'abb':\n    try:\n        await note(text=text)\n    except ToolError:\n        pass"
    server.replies += [calls("run_script", code=code), says("Done.")]
    options = ["-m", "openai:any", "-t", "code_mode", "-t", str(tmp_path / "note.py"), "-s", "job"]

    assert ferrule("run", "Go.", *options, cwd=tmp_path).returncode == 9
    resumed = ferrule("sessions", "resume", "job", cwd=tmp_path)

    assert (resumed.returncode, (tmp_path / "notes").read_text()) == (0, "a\nb\n"), resumed.stderr
    assert "note was interrupted" in resumed.stderr and "note succeeded 1×, note was cut off 1×" in resumed.stderr
    assert '\n    → note(text="a")\n    ✓ note: (no output)\n' in ferrule("sessions", "show", "job").stdout
