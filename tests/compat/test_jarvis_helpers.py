"""What tools get from Jarvis's general helpers."""

import asyncio
import subprocess

import pytest

from ferrule import Agent, Limits, Session
from ferrule.compat.imports import _MODULES, import_plugin
from ferrule.compat.plugins import foreign_tools
from ferrule.testing import ScriptedModel, call
from tests.compat.plugin_support import call_in, found_in
from tests.compat.test_jarvis_tools import says, tool_class
from tests.helpers import outside_data

UTILS = "from jarvis.jarvis_utils"
CHINESE = "今天天气很好，我们一起去公园散步。\n第二行\n"


@pytest.mark.parametrize("module", [name for name in _MODULES if name.startswith("jarvis")])
def test_every_listed_name_exists(save, module):
    names = {name for listed in _MODULES[module].values() for name in listed.split()}

    assert names <= set(vars(import_plugin(save("mine.py", f"from {module} import *"))))


@pytest.mark.parametrize(
    ("module", "expression", "expected"),
    [
        ("config", "[detect_file_encoding('gbk.txt'), detect_file_encoding('none')]", '["gb18030", null]'),
        ("config", "read_text_file('gbk.txt')", CHINESE),
        ("config", "[calculate_token_limit(n) for n in (-1, 300, 10**6)]", "[0, 200, 65536]"),
        ("config", "calculate_content_token_limit(args['agent'])", "65536"),
        ("utils", "[get_file_line_count('gbk.txt'), decode_output(SAID)[:2]]", '[2, "今天"]'),
        ("template_utils", "render_rule_template('{{ rule_file_dir }} {%raw%}{{a}}{%endraw%}', 'r')", "r {{a}}"),
        ("input", "[user_confirm('Install?', True), get_single_line_input('Who?', 'me')]", '[false, "me"]'),
        ("globals", "[get_current_agent() is args['agent'], get_interrupt()]", "[true, 0]"),
    ],
)
async def test_a_helper_gives(save, workspace, module, expression, expected):
    (workspace / "gbk.txt").write_bytes(CHINESE.encode("gbk"))
    path = save(
        "mine.py", f"{UTILS}.{module} import *", f"SAID = {CHINESE.encode('gbk')}", tool_class(says(expression))
    )

    assert (await call_in(path, "mine")).text == expected


async def test_a_question_reaches_the_user(save):
    body = says("[user_confirm('Sure?'), get_multiline_input('Who?')]")
    tools = found_in(save("mine.py", f"{UTILS}.input import *", tool_class(body)))
    agent = Agent(ScriptedModel([call("mine"), "Done."]), tools=tools, elicit=lambda asked: {"answer": asked.message})

    assert (await agent.run("Go.")).tool_results[0].text == '[true, "Who?"]'


async def test_short_term_memories_stay_in_their_conversation(save):
    body = "add_short_term_memory({'tags': ['a']}); " + says("len(get_short_term_memories(['a']))")
    tools = found_in(save("mine.py", f"{UTILS}.globals import *", tool_class(body)))
    agent, session = Agent(ScriptedModel([call("mine"), "Done."] * 3), tools=tools), Session()

    runs = [await agent.run("Go.", session=one) for one in (session, session, Session())]

    assert [run.tool_results[0].text for run in runs] == ["1", "2", "1"]


async def test_a_call_that_timed_out_is_interrupted(save):
    body = "while not get_interrupt(): stopped.wait(0.01)\n        stopped.set()"
    start = f"{UTILS}.globals import *\nimport threading\nstopped = threading.Event()"
    path = save("mine.py", start, tool_class(body))
    module = import_plugin(path)

    await Agent(tools=foreign_tools(module, path), limits=Limits(tool_timeout=0.05)).call_tool("mine")

    assert await asyncio.to_thread(module.stopped.wait, 10)


async def test_an_added_picture_is_part_of_the_result(save):
    blocks = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": "data:image/png;base64,AAEC"}]
    body = f"args['agent'].add_multimodal_content({blocks}); " + says("'added'")

    result = await call_in(save("mine.py", tool_class(body)), "mine")

    assert (result.text.splitlines()[:2], result.files[0].data) == (["added", "Look."], b"\0\1\2")


async def test_a_thread_of_the_tool_does_not_print_to_standard_output(save, capsys):
    body = "one = Thread(target=lambda: print('late')); one.start(); one.join(); " + says("'ok'")

    await call_in(save("mine.py", "from threading import Thread", tool_class(body)), "mine")

    assert capsys.readouterr() == ("", "late\n")


async def test_what_a_tool_lacks_is_named(save):
    later = f"def remind():\n    {UTILS}.globals import add_input_buffer"
    guarded = "def show():\n    try:\n        from jarvis.fancy import show\n    except ImportError:\n        pass"
    reminds = save("a/mine.py", later, guarded, tool_class(says("'set'")))
    starts = save("b/mine.py", "from jarvis.jarvis_agent import Agent", tool_class("Agent(name='sub')"))
    checks = save("c/mine.py", tool_class("pass") + "    @staticmethod\n    def check(): return 'ON' in {}")

    assert "Whatever needs jarvis.jarvis_utils.globals.add_input_buffer fails" in found_in(reminds)[0].description
    assert (await call_in(reminds, "mine")).text.startswith("set\nNo message or result can reach")
    assert "Jarvis's own Agent" in (await call_in(starts, "mine")).text
    assert "It needs `'ON' in {}`" in found_in(checks)[0].reason


@pytest.mark.real_program
async def test_jarviss_own_tools_in_one_run(workspace):
    folder = outside_data("Jarvis/src/jarvis/jarvis_tools")
    subprocess.run(["git", "init", "-q"], check=True)
    (workspace / "a.txt").write_bytes(CHINESE.encode("gbk"))
    (workspace / "rule.md").write_text("In {{ git_root_dir }}")
    (workspace / "a.png").write_bytes(b"\x89PNG\0")
    memory = {"memory_type": "short_term", "tags": ["t"], "content": "blue"}
    steps = [
        ("edit_file", {"files": [{"file_path": "a.txt", "diffs": [{"search": "公园", "replace": "海边"}]}]}, "a.txt"),
        ("read_code", {"files": [{"path": "a.txt"}]}, "海边"),
        ("execute_script", {"script_content": "echo $((6 * 7))"}, "42"),
        ("memory", {"action": "save", "memories": [memory]}, "short_term"),
        ("memory", {"action": "retrieve", "memory_types": ["short_term"]}, "blue"),
        ("memory", {"action": "clear", "memory_types": ["short_term"], "tags": ["t"], "confirm": True}, "1"),
        ("methodology", {"operation": "add", "problem_type": "pie", "content": "c", "scope": "project"}, "pie"),
        ("load_rule", {"file_path": "rule.md"}, f"In {workspace}"),
        ("add_images", {"images": [{"path": "a.png"}]}, "image/png"),
        ("virtual_tty", {"action": "launch"}, ""),
        ("virtual_tty", {"action": "send_keys", "keys": "echo $((6 * 9))", "timeout": 2}, "54"),
        ("virtual_tty", {"action": "close"}, ""),
    ]
    tools = [one for name in dict.fromkeys(step[0] for step in steps) for one in found_in(folder / f"{name}.py")]
    model = ScriptedModel([*(call(name, **arguments) for name, arguments, _ in steps), "Done."])

    run = await Agent(model, tools=tools).run("Go.")

    for result, (_, _, expected) in zip(run.tool_results, steps, strict=True):
        assert result.ok and expected in result.text, result.text
