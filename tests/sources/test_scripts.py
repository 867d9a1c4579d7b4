"""Tool files with a script block. uv really builds their environments, from wheels that are written here."""

import asyncio
import os
import signal
import subprocess
import sys
import time
import tomllib
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule import Agent, ConfigError, File, Limits
from ferrule.sources.python_file import import_file
from ferrule.sources.scripts.block import has_block, read_block, write_block
from ferrule.sources.scripts.environment import sync
from ferrule.sources.scripts.state import uses_state
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.helpers import events_of, ferrule, save

EMPTY = "# /// script\n# ///\n"
TOOLS = '''
import asyncio, os, pathlib, subprocess, sys, time
from typing import Literal
from pydantic import BaseModel, field_validator
from ferrule import Context, File, ToolError, Toolset, tool
from ferrule.tools import Concern

print("while loading")
calls = []

class Order(BaseModel):
    size: int

    @field_validator("size")
    @classmethod
    def even(cls, size):
        assert size % 2 == 0, "must be even"
        return size

@tool(read_only=True, examples=[("Two.", {"order": {"size": 2}})], aliases=["buy"])
def order(order: Order, context: Literal["web", "shop"] = "web", note: str | None = None):
    """Order something.

    Args:
        context: Where.
    """
    return order

@tool
def noisy(context: Context):
    print("printed")
    os.write(1, b'{"id": 1}')
    subprocess.run([sys.executable, "-c", "print(1)"])
    context.progress("half", 0.5)
    return [repr(sys.stdin.read()), File(b"\\0\\1", "image/png", "a.png"), *context.attachments]

@tool
def run(code: str, context: Context):
    return eval(code)

@tool
def nap(seconds: float, crash: bool = False):
    time.sleep(seconds)
    return os._exit(1) if crash else "alive"

@tool(timeout=0.3)
def stuck(code: str):
    eval(code)

@tool(timeout=0.3)
async def patient(file: str):
    try:
        await asyncio.sleep(60)
    finally:
        pathlib.Path(file).touch()

@tool(review=lambda arguments, context: arguments["sum"] > 9 and Concern("it is a lot"), preview=lambda *_: "Pay?")
def pay(sum: int):
    return "paid"

@tool(needs_approval=True, available=lambda context: context.deps == "admin")
def wipe():
    return "wiped"

@tool
async def consult(context: Context):
    inner = await context.call_tool("put", {"item": "a"})
    return [await context.ask("Hi?"), await context.elicit("Size?", {"type": "object"}), inner.text[:2]]

class Basket(Toolset):
    instructions = "Shop well."

    def __init__(self, first: str = "bag"):
        self.items = [first]

    @tool
    def put(self, item: str):
        time.sleep(0.15)
        self.items.append(item)
        return len(self.items), self.items[0]
'''


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("scripts")


@pytest.fixture
def script(shared_home, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_HOME", str(shared_home))
    (shared_home / "config.yaml").unlink(missing_ok=True)
    path = save(tmp_path / "shop.py", EMPTY + TOOLS)
    if not (shared_home / "environments").exists():
        assert sync(path) == []
    return path


def pinned(folder, version, *more):
    """The head of a file that depends on this version of `orjson`, which ferrule has too."""
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"orjson-{version}-py3-none-any.whl", "w") as wheel:
        info = f"orjson-{version}.dist-info"
        wheel.writestr("orjson.py", f"VERSION = {version!r}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: orjson\nVersion: {version}\nRequires-Dist: ferrule\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    lines = [f"dependencies = {[f'orjson=={version}', *more]}", "[tool.uv]", "no-index = true", "find-links = ['.']"]
    return "".join(f"# {line}\n" for line in ["/// script", *lines, "///"]) + "import orjson, os\n"


def returning(name, code):
    return f'def {name}():\n    "Do it."\n    return {code}\n'


async def one_step(path, *calls, **options):
    async with Agent(ScriptedModel([list(calls), "ok"]), tools=[path], **options) as agent:
        return [result.text for result in (await agent.run("Go.")).tool_results]


def is_gone(pid):
    for _ in range(500):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
        if state.stdout.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.01)
    return False


async def test_two_versions_answer_in_one_step_beside_a_crash(workspace):
    tools = home() / "tools"
    save(tools / "old.py", pinned(tools, "1.0", "Ferrule>=1") + returning("old", "orjson.VERSION"))
    save(tools / "new.py", pinned(tools, "2.0") + returning("new", "orjson.VERSION"))
    save(tools / "boom.py", pinned(tools, "2.0") + returning("boom", "os._exit(3)"))
    save(workspace / ".ferrule/tools/untrusted.py", EMPTY + "open('ran', 'w')")
    with pytest.raises(ConfigError, match=r"ferrule tools sync .*old\.py"):
        Agent(tools=[tools / "old.py"])
    assert not (home() / "environments").exists()

    synced = ferrule("tools", "sync")
    old, new, boom = await one_step(tools, call("old"), call("new"), call("boom"))

    assert (synced.returncode, synced.stdout.count("✓"), old, new) == (0, 3, "1.0", "2.0")
    assert boom.startswith("boom crashed") and "exit status 3" in boom
    assert len(list(home().glob("environments/v1/*/built"))) == 2
    assert not (workspace / "ran").exists()


async def test_its_tools_look_as_they_would_without_the_block_and_listing_starts_no_process(script, monkeypatch):
    plain = await Agent(tools=[save(script.with_name("plain.py"), TOOLS)]).list_tools()
    await Agent(tools=[script]).list_tools()
    monkeypatch.setattr(subprocess, "Popen", None)

    listed = await Agent(tools=[save(script.parent / "copy" / script.name, script.read_text())]).list_tools()

    def facts(tools):
        return [(one.spec(), one.read_only, one.needs_approval, one.timeout, one.aliases) for one in tools]

    assert facts(listed) == facts(plain)


async def test_results_and_failures_cross_over(script):
    expected = {
        "None": "(no output)",
        "len('é' * 10**6) * 'é' and {1: 2}": '{"1": 2}',
        "1 / 0": "run ran and failed with ZeroDivisionError",
        "sys.exit(2)": "run ran and failed with SystemExit",
        "__import__('lxml')": f"in the script block, and run `ferrule tools sync -t {script}`",
        "context.session": "context.session cannot be used in a file with a script block",
        "context.state.update(a=[1])": "(no output)",
        "context.state.pop('a')": "[1]",
        "context.state.update(b=object())": "context.state['b'] cannot be used",
        "context.state, context.limits.max_steps": "[{}, 50]",
    }
    model = ScriptedModel([*(call("run", code=code) for code in expected), call("buy", order={"size": 3}), "ok"])
    async with Agent(model, tools=[script]) as agent:
        *results, refused = (await agent.run("Go.")).tool_results

    for result, words in zip(results, expected.values(), strict=True):
        assert words in result.text
    assert refused.text.startswith("order did not run") and "must be even" in refused.text


async def test_progress_files_and_questions_cross_over_whatever_the_tool_prints(script):
    model = ScriptedModel([call("noisy"), call("consult"), "Hello.", "ok"])
    async with Agent(model, tools=[script], elicit=lambda question: {"size": 42}) as agent:
        events = await events_of(agent, attachments=[note := File(b"hi", "text/plain", "note.txt")])
    noisy, *_, consult = (event for event in events if event.type == "tool_result")

    assert [(one.text, one.fraction) for one in events if one.type == "tool_progress"] == [
        ("printed", None),
        ("half", 0.5),
    ]
    assert noisy.text.startswith("''\n") and noisy.files == (File(b"\0\1", "image/png", "a.png"), note)
    assert consult.text == '["Hello.", {"size": 42}, "[2"]'


async def test_approvals_and_availability_are_the_tools_own(script):
    asked = []
    model = ScriptedModel([[call("pay", sum=1), call("pay", sum=10), call("wipe")], "ok"] * 2)
    async with Agent(model, tools=[script], approve=asked.append) as agent:
        guest, admin = [(await agent.run("Go.", deps=deps)).tool_results for deps in ("guest", "admin")]

    assert [result.ok for result in guest] == [True, False, False] and "no tool" in guest[2].text
    assert [(one.name, one.preview) for one in asked] == [("pay", "Pay?"), ("pay", "Pay?"), ("wipe", "")]
    assert not admin[2].ok


async def test_a_crash_costs_one_call_and_calls_in_one_step_share_their_state(script):
    crash, slow = call("nap", seconds=0.3, crash=True), call("nap", seconds=0.6)
    counting = [call("run", code=f"time.sleep(0.2) or calls.append({n}) or len(calls)") for n in range(3)]

    assert [text[:11] for text in await one_step(script, crash, slow)] == ["nap crashed", "alive"]
    assert sorted(await one_step(script, *counting)) == ["1", "2", "3"]
    assert '[3, "bag"]' in await one_step(script, call("put", item="a"), call("put", item="b"))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import os\nURL = ('a', 1)\ndef g(): return os.sep, URL\ndef f(n=1): return [g() for _ in range(n)]", False),
        ("from time import sleep\nfrom pathlib import Path\nunused = []\ndef f(): import json; sleep(Path)", False),
        ("n = 0\ndef f():\n    global n\n    n = 1", True),
        ("n = 0\ndef f(): return n\nclass A:\n    def set(self): global m, n; n = 1", True),
        ("seen = {}\ndef g(): return lambda: seen\ndef f(): return g()", True),
        ("add = [].append\ndef f(): add(1)", True),
        ("def f(*, seen=[]): pass", True),
        ("import functools\n@functools.cache\ndef g(): pass\ndef f(): g()", True),
        ("class A: n = 0\ndef f(): A.n += 1", True),
        ("import _store\ndef f(): _store.n += 1", True),
        ("def f(): import _store", True),
    ],
)
def test_a_function_that_can_reach_a_changing_value_is_known_to_use_state(tmp_path, code, expected):
    save(tmp_path / "_store.py", "n = 0")

    assert uses_state(import_file(save(tmp_path / "a.py", code)).f) is expected


async def test_a_file_that_cannot_be_loaded_twice_at_once_answers_overlapping_calls(script):
    head = EMPTY + "import fcntl, time\nfcntl.flock(lock := open(__file__), fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    save(script, head + returning("slow", "time.sleep(0.4) or 1") + returning("quick", "2"))

    assert await one_step(script, call("slow"), call("quick")) == ["1", "2"]


async def test_a_jarvis_tool_has_its_helpers_and_one_agent_for_each_conversation(script):
    body = """
from jarvis.jarvis_utils.config import get_max_input_token_count
class Shop:
    name, description, parameters = "shop", "Count.", {}
    def execute(self, args):
        args["agent"].set_user_data("n", n := (args["agent"].get_user_data("n") or 0) + 1)
        return {"success": True, "stdout": f"{n} {get_max_input_token_count()}"}
"""
    save(Path.home() / ".jarvis/config.yaml", "{model: m, max_input_token_count: 7}")
    model = ScriptedModel([call("shop"), call("shop"), "ok", call("shop"), "ok"])
    async with Agent(model, tools=[save(script, EMPTY + body)]) as agent:
        results = [one.text for _ in range(2) for one in (await agent.run("Go.")).tool_results]

    assert results == ["1 7", "2 7", "1 7"]


@pytest.mark.parametrize("condition", ["os.environ.get('SHOP_OPEN')", "os.path.exists(__file__ + '.open')"])
async def test_a_tool_that_was_off_appears_once_it_has_what_it_needs(script, monkeypatch, condition):
    marking = f"tool(buy) if {condition} else None" if "environ" in condition else f"tool(available={condition})(buy)"
    body = "import os\nfrom ferrule import tool\n" + returning("buy", "1") + f"buy = {marking}\n"
    sync(save(script, EMPTY + body + "@tool\n" + returning("look", "1")))
    monkeypatch.setenv("SHOP_OPEN", "1")
    script.with_suffix(".py.open").touch()

    assert await one_step(script, call("buy")) == ["1"]


async def test_its_warnings_are_shown_and_a_fault_in_native_code_is_named(script, capsys):
    code = "__import__('logging').warning('careful') or os.kill(os.getpid(), 11)"

    (text,) = await one_step(script, call("run", code=code))

    assert "Cause: Segmentation fault" in text and "careful" in capsys.readouterr().err


def test_a_missing_import_suggests_the_block_and_a_command_that_finds_the_file(tmp_path):
    with pytest.raises(ConfigError, match=r'tools sync -t \S+a\.py`(?s:.*)dependencies = \["absent"\]'):
        Agent(tools=[save(tmp_path / "a.py", "import absent")])


async def test_a_time_out_ends_stuck_code_and_lets_async_code_clean_up(script, tmp_path):
    async with Agent(tools=[script]) as agent:

        async def text(name, **arguments):
            return (await agent.call_tool(name, arguments)).text

        pid = await text("run", code="os.getpid()")
        assert "timed out" in await text("patient", file=str(tmp_path / "cleaned"))
        assert await text("run", code="os.getpid()") == pid and (tmp_path / "cleaned").exists()
        assert "timed out" in await text("stuck", code="sum(range(10**12))")
        assert await text("run", code="os.getpid()") != pid
        assert await asyncio.to_thread(is_gone, pid)


def test_nothing_is_left_when_ferrule_is_killed(script):
    code = "print(os.getpid(), subprocess.Popen(['sleep', '60']).pid) or sum(range(10**12))"
    program = "import asyncio, sys, ferrule; asyncio.run(ferrule.Agent(tools=[sys.argv[1]]).call_tool("
    program += "'run', {'code': sys.argv[2]}, on_progress=lambda event: print(event.text, flush=True)))"
    with subprocess.Popen([sys.executable, "-c", program, script, code], stdout=subprocess.PIPE, text=True) as parent:
        pids = parent.stdout.readline().split()
        os.kill(parent.pid, signal.SIGKILL)

    assert [is_gone(pid) for pid in pids] == [True, True]


async def test_it_gets_its_settings_and_only_the_keys_that_it_names_and_none_of_a_provider(script, monkeypatch):
    keys = {name: f"k3y-{n}-8fJq2LxP0" for n, name in enumerate(["OPENAI_API_KEY", "OWN", "SHOP_TOKEN", "ELSE_TOKEN"])}
    for name, value in (keys | {"COPY": keys["OPENAI_API_KEY"], "PLAIN": "plain"}).items():
        monkeypatch.setenv(name, value)
    provider = "providers: {own: {base_url: 'http://127.0.0.1:9', api_key_env: OWN}}"
    save(home() / "config.yaml", provider + "\ntools: {basket: {first: 7}}")
    save(script, script.read_text() + "# OPENAI_API_KEY OWN SHOP_TOKEN COPY")

    seen, put = await one_step(script, call("run", code="' '.join(os.environ)"), call("put", item="a"))

    assert {*seen.split()} & {*keys, "COPY", "PLAIN"} == {"SHOP_TOKEN", "PLAIN"}
    assert put == '[2, "7"]'


async def test_an_edit_needs_no_sync_unless_it_changes_the_block(script, caplog):
    words = save(script.with_name("_words.py"), "WORD = 'one'")
    body = "from _words import WORD\n" + returning("say", "WORD")
    async with Agent(tools=[save(script, EMPTY + body)]) as agent:

        async def after(path, text):
            save(path, text) if text else sync(path)
            await asyncio.sleep(0.1)
            return (await agent.call_tool("say")).text[:8]

        assert await after(words, "WORD = 'three'") == "three"
        assert await after(script, EMPTY + body.replace("return WORD", "return 2")) == "2"
        assert await after(script, pinned(script.parent, "3.0") + body) == "There is"
        assert "ferrule tools sync" in caplog.text
        assert await after(script, None) == "three"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("\n1 / 0", "line 4: ZeroDivisionError"),
        ("import os; os.write(2, b'bye'); os._exit(1)", "ended while the file was loading.*bye"),
        ("while True: pass", "still loading after 2 s"),
    ],
)
def test_a_file_that_does_not_load_says_why(script, body, words):
    with pytest.raises(ConfigError, match=words):
        Agent(tools=[save(script, EMPTY + body)], limits=Limits(load_timeout=2))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("# dependencies = []\nx = 1\n# ///", "line 1: this script block is never closed"),
        ("#\n# dependencies = [six]\n# ///", "at line 3"),
        ('# dependencies = "six"\n# ///', "must be a list"),
        ('# dependencies = ["six=1"]\n# ///', "six=1"),
        ("# dependency = []\n# ///", "dependency is neither"),
        ('# requires-python = "3.12"\n# ///', "3.12"),
        ('# requires-python = "<3.11"\n# ///', "needs 3.11 or newer"),
        ("# ///\n# /// script\n# ///", "has 2 blocks"),
        ('# dependencies = ["absent"]\n# tool.uv.no-index = true\n# ///', "could not be installed(?s:.*)absent"),
    ],
)
def test_a_faulty_block_says_why_and_leaves_nothing_behind(tmp_path, lines, words):
    with pytest.raises(ConfigError, match=words):
        sync(save(tmp_path / "a.py", f"# /// script\n{lines}"))
    assert not list(home().glob("environments/*/*/"))


def test_a_block_is_the_same_however_it_is_saved_and_a_quoted_one_is_none(tmp_path):
    clean = '# /// script\n# dependencies = ["a", "b"]\n# ///\n'
    messy = '\ufeff# /// script \r\n#\r\n#dependencies = ["b", "a"]  # two\r\n\r\n# ///'
    (tmp_path / "messy.py").write_bytes(messy.encode())

    assert read_block(tmp_path / "messy.py") == read_block(save(tmp_path / "clean.py", clean))
    assert has_block(tmp_path / "messy.py") and not has_block(save(tmp_path / "quoted.py", f"TEXT = '''\n{clean}'''"))


@settings(max_examples=40)
@given(
    st.recursive(
        st.text() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
    )
)
def test_uv_gets_the_values_that_the_block_had(value):
    _, line, *_ = write_block({"tool": value}).split("\n")

    assert tomllib.loads(line.removeprefix("# ")) == {"tool": value}


@pytest.mark.real_program
@pytest.mark.parametrize("version", ["1.10.24", "2.5.3"])
async def test_a_pinned_pydantic_describes_the_parameters(tmp_path, version):
    body = "import pydantic\nclass Box(pydantic.BaseModel):\n    n: int\n"
    body += 'def f(box: Box, more: list[int] | None = None):\n    "F."\n    return pydantic.VERSION, box, more'
    sync(path := save(tmp_path / "f.py", f'# /// script\n# dependencies = ["pydantic=={version}"]\n# ///\n{body}'))

    assert await one_step(path, call("f", box={"n": "1"}, more=None)) == [f'["{version}", {{"n": 1}}, null]']
