"""What a user's type checker makes of the library."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT, save

PROGRAM = """
from dataclasses import dataclass
from typing import Any, Literal, assert_type

from ferrule import Agent, Context, Hooks, Session, ToolCall, tool

@dataclass
class Deps:
    name: str

@dataclass
class Bill:
    total: int

@tool(available=lambda context: context.deps.name == "Ann")
def greet(context: Context[Deps]) -> str:
    assert_type(context.deps, Deps)
    context.deps.age  # type: ignore[attr-defined]
    return context.deps.name

def untyped(context: Context) -> None:
    assert_type(context.deps, Any)

async def instructions(context: Context[Deps]) -> str:
    return context.deps.name

class Audit(Hooks):
    def before_call(self, call: ToolCall, context: Context[Deps]) -> None: ...

async def main() -> None:
    agent = Agent(output=Bill, tools=[greet], instructions=instructions, hooks=[Audit()])
    assert_type((await agent.run("")).output, Bill)
    assert_type(agent.run_sync("", deps=Deps("Ann")).output, Bill)
    assert_type((await agent.resume(Session())).output, Bill)
    assert_type((await agent.run("", output=list[int])).output, list[int])
    assert_type(agent.run_sync("", output=Bill | Deps).output, Bill | Deps)
    assert_type((await agent.resume(Session(), output=Literal["a"])).output, Literal["a"])
    assert_type((await agent.run("", output={"type": "integer"})).output, Any)
    assert_type(agent.replace(name="other").run_sync("").output, Bill)
    assert_type(agent.replace(output=int).run_sync("").output, int)
    assert_type(agent.replace(output=None).run_sync("").output, None)
    await agent.run("", limits=3)  # type: ignore[call-overload]
"""


@pytest.mark.real_program
def test_deps_and_outputs_have_their_types(tmp_path):
    """With --strict, an `ignore` that is not needed is an error too."""
    files = [save(tmp_path / "program.py", PROGRAM), ROOT / "examples/support.py"]

    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", *files], cwd=ROOT, capture_output=True, text=True)

    assert done.stdout == "Success: no issues found in 2 source files\n"
