import asyncio
import threading

import pytest

from ferrule import Agent, Limits, Session
from ferrule.compat.imports import import_plugin
from ferrule.compat.jarvis import turns
from ferrule.compat.plugins import foreign_tools
from ferrule.testing import ScriptedModel, call
from tests.compat.plugin_support import SAMPLES, call_in, found_in
from tests.helpers import Reply, events_of

TOOLS = SAMPLES / "jarvis/tools"


def tool_class(body, name="mine", *, title="Mine", parameters=None, signature="self, args"):
    return (
        f"class {title}:\n    name = {name!r}\n    description = 'Mine.'\n    parameters = {parameters or {}!r}\n"
        f"    def execute({signature}):\n        {body}\n"
    )


def says(expression):
    return f"return {{'success': True, 'stdout': {expression}}}"


async def test_word_stats_prints_progress_that_stays_out_of_the_result(capsys):
    model = ScriptedModel([call("word_stats", text="to be or not to be"), "Done."])

    events = await events_of(Agent(model, tools=found_in(TOOLS / "word_stats.py")))

    assert [(event.type, event.text) for event in events if event.type in ("tool_progress", "tool_result")] == [
        ("tool_progress", "counting 6 words"),
        ("tool_progress", "word_stats: almost there"),
        ("tool_result", "6 words: to=2 be=2"),
    ]
    assert capsys.readouterr().out == ""


async def test_word_stats_fails_on_a_blank_text_and_slices_with_a_number():
    blank = await call_in(TOOLS / "word_stats.py", "word_stats", {"text": " "})
    top = await call_in(TOOLS / "word_stats.py", "word_stats", {"text": "词 a 词", "top": 1})

    assert [(one.ok, one.text) for one in (blank, top)] == [(False, "text has no words"), (True, "3 words: 词=2")]


async def test_shopping_list_keeps_its_state_for_one_conversation():
    script = [step for item in ("tea", "rice", "salt") for step in (call("shopping_list", items=[item]), "Added.")]
    agent, session = Agent(ScriptedModel(script), tools=found_in(TOOLS / "shopping_list.py")), Session()

    runs = [await agent.run("Add it.", session=one) for one in (session, session, Session())]

    assert [run.tool_results[0].text for run in runs] == ["list: tea", "list: tea, rice", "list: salt"]
    assert (session.state, session.messages[1].calls[0].arguments) == ({}, {"items": ["tea"]})


def test_plot_chart_is_off_and_never_built():
    [found] = found_in(TOOLS / "plot_chart.py")

    assert (found.name, found.expected) == ("plot_chart", True)
    assert "check()" in found.reason


@pytest.mark.parametrize(
    ("result", "ok", "text"),
    [
        ({"success": True, "stdout": "a", "stderr": "b"}, True, "a\n<stderr>\nb\n</stderr>"),
        ({"success": False, "stdout": "a", "stderr": "b"}, False, "a\n<stderr>\nb\n</stderr>"),
        ({"success": False, "stdout": "why"}, False, "why"),
        ({"success": True, "stdout": "", "stderr": "b"}, True, "<stderr>\nb\n</stderr>"),
        ({"success": True, "stdout": {"a": "元"}, "stderr": None}, True, '{"a": "元"}'),
        ({"success": True, "stdout": ""}, True, "(no output)"),
        ("bare", False, 'mine ran, but returned no dict with "success" and "stdout". It gave: bare'),
    ],
)
async def test_both_texts_of_a_result_reach_the_model(save, result, ok, text):
    got = await call_in(save("mine.py", tool_class(f"return {result!r}")), "mine")

    assert (got.ok, got.text) == (ok, text)


async def test_arguments_come_as_they_are_with_the_agent(save):
    properties = {"context": {"type": "float", "required": True}, "n": {"default": 1}, "agent": {"type": "object"}}
    schema = {"type": "object", "properties": properties, "required": ["context", "agent"]}
    path = save("mine.py", tool_class(says("[bool(args.pop('agent')), args]"), parameters=schema))

    assert (await call_in(path, "mine", {"context": 3})).text == '[true, {"context": 3}]'


async def test_protocol_2_gets_the_agent_apart(save):
    body = "agent.n = getattr(agent, 'n', 0) + 1; " + says("[args, agent.n, agent.model.name()]")
    path = save("mine.py", tool_class(body, signature="self, args, agent") + "    protocol_version = '2.0'")

    run = await Agent(ScriptedModel([call("mine"), call("mine"), "Done."]), tools=found_in(path)).run("Go.")

    assert run.tool_results[1].text == '[{}, 2, "scripted"]'


def test_a_name_that_differs_from_the_file_loads_with_a_warning(save, caplog):
    assert [tool.name for tool in found_in(save("other.py", tool_class("pass")))] == ["mine"]
    assert "Name the file mine.py" in caplog.text


def test_a_broken_class_costs_only_itself(save):
    path = save(
        "mine.py",
        tool_class("pass", "raises", title="Raises") + "    def __init__(self): raise KeyError('TOKEN')",
        tool_class("pass", "exits", title="Exits") + "    check = staticmethod(lambda: __import__('sys').exit(1))",
        tool_class("pass", "nearly", title="Nearly").replace("description", "descripton"),
        tool_class("pass", "typo", title="Typo", parameters={"properties": {"a": {"type": "strnig"}}}),
        tool_class("pass"),
    )

    *broken, tool = found_in(path)

    assert tool.name == "mine"
    for one, words in zip(broken, ["line 7: KeyError", "SystemExit", "Add description", "strnig"], strict=True):
        assert words in one.reason
        assert not one.expected


def test_imported_classes_bases_and_helpers_are_no_tools(save):
    save("near.py", tool_class("pass", "near", title="Near"))
    source = """
        from agent_brain import BaseTool
        from near import Near
        class Query:
            def execute(self): ...
        class Brainy(BaseTool):
            name = description = "brainy"
            async def execute(self): ...
        class Mine(Base):
            name = "mine"
    """

    assert [tool.name for tool in found_in(save("mine.py", tool_class("pass", "", title="Base"), source))] == ["mine"]


@pytest.fixture
def gated(save):
    """`slow` runs until the gate opens. Both tools note when they run."""
    path = save(
        "slow.py",
        "import threading\nnotes, entered, gate = [], threading.Event(), threading.Event()",
        tool_class("entered.set(); gate.wait(30); notes.append('slow'); " + says("'ok'"), "slow", title="Slow"),
        tool_class("notes.append('quick'); " + says("'ok'"), "quick", title="Quick"),
    )
    module = import_plugin(path)
    module.tools = foreign_tools(module, path)
    yield module
    module.gate.set()


async def test_tools_take_turns_across_runs_and_loops(gated):
    other = Agent(ScriptedModel([call("slow"), "Done."]), tools=gated.tools)
    thread = threading.Thread(target=other.run_sync, args=["Go."])
    thread.start()
    gated.entered.wait(30)

    async for event in Agent(ScriptedModel([call("quick"), "Done."]), tools=gated.tools).stream("Go."):
        if event.type == "tool_progress":
            assert "waiting for slow" in event.text
            gated.gate.set()
    thread.join()

    assert gated.notes == ["slow", "quick"]


async def test_a_call_that_gave_up_waiting_never_runs(gated):
    slow = asyncio.create_task(Agent(tools=gated.tools).call_tool("slow"))
    await asyncio.to_thread(gated.entered.wait, 30)
    waiting = Agent(ScriptedModel([call("quick")]), tools=gated.tools).stream("Go.")
    while (await anext(waiting)).type != "tool_progress":
        pass

    await waiting.aclose()
    gated.gate.set()
    await slow
    await Agent(tools=gated.tools).call_tool("slow")

    assert gated.notes == ["slow", "slow"]


async def test_waiting_for_another_runs_call_does_not_count_against_the_time_limit(gated):
    slow = asyncio.create_task(Agent(tools=gated.tools).call_tool("slow"))
    await asyncio.to_thread(gated.entered.wait, 30)
    asyncio.get_running_loop().call_later(0.8, gated.gate.set)

    quick = await Agent(tools=gated.tools, limits=Limits(tool_timeout=0.5)).call_tool("quick")

    assert (quick.ok, (await slow).ok) == (True, True)


async def test_an_abandoned_call_does_not_block_the_others_for_ever(gated, monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0.01)

    stuck = await Agent(tools=gated.tools, limits=Limits(tool_timeout=0.05)).call_tool("slow")
    after = await Agent(tools=gated.tools).call_tool("quick")

    assert "timed out" in stuck.text
    assert (after.ok, gated.notes) == (True, ["quick"])


async def test_a_tool_may_run_an_agent_that_uses_another(save):
    body = says(f"ferrule.support.threads.wait_for(ferrule.Agent(tools=[{str(TOOLS / 'word_stats.py')!r}])")
    body = body.replace(")}", ").call_tool('word_stats', {'text': 'a'})).text}")
    agent = Agent(tools=found_in(save("mine.py", "import ferrule", tool_class(body))), limits=Limits(tool_timeout=10))

    assert (await agent.call_tool("mine")).text == "1 words: a=1"


@pytest.mark.parametrize("loop", ["while_true(lambda: 0, 0.001)", "while_success(lambda: 1 / 0, 0.001)"])
async def test_retry_loops_end_when_their_call_is_abandoned(save, loop):
    head = "import threading\nfrom jarvis.jarvis_utils.utils import *\nended = threading.Event()"
    path = save("mine.py", head, tool_class(f"try: {loop}\n        finally: ended.set()"))
    module = import_plugin(path)

    result = await Agent(tools=foreign_tools(module, path), limits=Limits(tool_timeout=0.05)).call_tool("mine")

    assert "timed out" in result.text
    assert module.ended.wait(10)


def test_the_small_helpers(save, server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JARVIS_DATA_PATH", str(tmp_path))
    modules = ["config", "output", "tag", "utils"]
    imports = [f"from jarvis.jarvis_utils.{name} import *" for name in modules]
    jarvis = import_plugin(save("mine.py", "from jarvis.jarvis_utils import http", *imports))
    server.replies += [Reply(["data: 元\n\nda".encode(), b"ta: 2\n"]), Reply([b"no"], 401)]
    attempts = iter([0, 0, 4, 0, 5])

    jarvis.PrettyOutput.section("[bold]a", jarvis.OutputType.TOOL)
    jarvis.PrettyOutput.auto_print("b", lang="text")

    assert capsys.readouterr().out == "[bold]a\nb\n"
    assert (jarvis.get_data_dir(), jarvis.ct("a")) == (str(tmp_path), "</a>")
    assert jarvis.while_success(lambda: 8 / next(attempts), 0) == 2
    assert jarvis.while_true(lambda: next(attempts), 0) == 5
    assert list(jarvis.http.stream_post(server.url, json={})) == ["data: 元", "data: 2"]
    with pytest.raises(OSError, match="401"):
        jarvis.http.post(server.url, json={})


async def test_members_may_be_set_when_the_class_is_built(save):
    source = """
    class Late:
        def __init__(self):
            self.name, self.description, self.parameters = "late", "Be late.", {}
        def execute(self, args):
            return {"success": True, "stdout": "here"}

    class Helper:
        def __init__(self, name):
            self.name, self.description, self.parameters = name, "", {}
        def execute(self): pass
    """
    path = save("late.py", source)

    assert [tool.name for tool in found_in(path)] == ["late"]
    assert (await call_in(path, "late")).text == "here"
