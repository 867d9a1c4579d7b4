import subprocess
import sys
from pathlib import Path

import pytest

from ferrule import Agent, BaseTool, Brain
from ferrule.testing import ScriptedModel, call
from tests.helpers import calls, says

SAMPLE = Path(__file__).parent / "plugins/brain/temperature.py"


class Double(BaseTool):
    def __init__(self):
        super().__init__("double", "Double a number.", {"type": "object", "properties": {"n": {"type": "float"}}})

    async def execute(self, **kwargs):
        return [kwargs["n"] * 2]


async def test_answers_stream_and_are_remembered_even_after_a_reset():
    model = ScriptedModel([["Doubling.", call("double", n=21)], "It is 42.", "Still 42."])
    brain = Brain(net="ReAct", memory="Messages", tools=[Double()], model=model)

    first = [chunk async for chunk in brain.answer("Twice 21?")]
    await brain.reset()
    second = [chunk async for chunk in brain.answer("Sure?")]

    assert ("".join(first), "".join(second)) == ("Doubling.\nIt is 42.", "Still 42.")
    assert model.requests[-1].messages[2].text == "[42]"


def test_the_contract_of_both_classes():
    assert Double().to_dict() == {"double": {"description": "Double a number.", "input_schema": Double().input_schema}}
    with pytest.raises(TypeError):
        BaseTool("a", "b", {})
    with pytest.raises(ValueError, match="net='ReAct'"):
        Brain("Tree", "Messages", [])


async def test_a_script_is_a_tool_file_too():
    assert (await Agent(tools=[SAMPLE]).call_tool("to_fahrenheit", {"celsius": 37.5})).text == "99.5 F"


def test_a_script_runs_unchanged(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    server.replies += [calls("to_fahrenheit", celsius=37.5), says("It is ", "99.5 F.")]

    done = subprocess.run([sys.executable, SAMPLE], capture_output=True, text=True, timeout=60)

    assert (done.stdout, done.stderr) == ("It is 99.5 F.", "")
    assert server.bodies[0]["model"] == "gpt-6-luna"
    assert server.bodies[0]["tools"][0]["function"]["parameters"]["properties"]["celsius"]["type"] == "number"
