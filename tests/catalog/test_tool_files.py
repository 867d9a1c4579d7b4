import sys

import pytest

from ferrule import Agent, ConfigError

SHOUT = 'def shout(text: str):\n    """Shout 它."""\n    return text.upper()\n'


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def save(source, name="mine.py"):
        (tmp_path / name).write_bytes(source if isinstance(source, bytes) else source.encode())
        return tmp_path / name

    return save


async def names_in(path):
    return [tool.name for tool in await Agent(tools=[path]).list_tools()]


async def test_public_documented_functions_are_tools(save):
    rest = 'from textwrap import dedent\ndef bare(): ...\ndef _own():\n    "x"\ndef main():\n    "x"\nalias = shout\n'

    assert await names_in(save(SHOUT + rest)) == ["shout"]


async def test_once_something_is_marked_only_that_counts(save):
    marked = """
from ferrule import Tool, Toolset, tool
from ferrule.builtins.calculator import calculate
import textwrap
@tool
def one(): ...
two = Tool("two", "", {}, textwrap.dedent)
class Group(Toolset):
    @tool
    def three(self): ...
"""
    assert await names_in(save(SHOUT + marked)) == ["one", "two", "three"]


async def test_a_file_imports_its_neighbours_and_hides_no_package(save):
    save("WORD = 'near'", "a_neighbour.py")
    path = save(
        'import colorsys, a_neighbour\ndef get():\n    "x"\n    return [colorsys.ONE_THIRD, a_neighbour.WORD]',
        "colorsys.py",
    )

    assert (await Agent(tools=[path]).call_tool("get")).text == '[0.3333333333333333, "near"]'


async def test_a_file_saved_on_windows_works(save):
    path = save(SHOUT.replace("\n", "\r\n").encode("utf-8-sig"), "My Tools.PY")

    assert (await Agent(tools=[path]).list_tools())[0].description == "Shout 它."


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\ndef f(:\n", ["line 2: SyntaxError", "def f(:"]),
        ("import json\n\njson.loads('')\n", ["line 3: JSONDecodeError", "json.loads('')"]),
        (
            "\nimport sklearn_absent.linear\n",
            ["line 2", "pip install", sys.executable, '# dependencies = ["sklearn-absent"]'],
        ),
        ("import sys\nsys.exit(1)\n", ["line 2: SystemExit", "__main__"]),
        ("import socket\ndef f(s: socket.socket):\n    'x'\n", ["line 2: Tool f: s:"]),
        ("import socket, ferrule\n@ferrule.tool\ndef f(s: socket.socket): ...\n", ["line 2: Tool f: s:"]),
        ("def f(): ...\n", ["line 1: f has no docstring"]),
        ("X = 1\n", ["defines no tool", "docstring"]),
        (SHOUT.encode("utf-16"), ["Save it as UTF-8"]),
        (SHOUT.encode("gbk"), ["Save it as UTF-8"]),
    ],
)
def test_a_file_that_fails_says_where_and_why(save, source, words):
    with pytest.raises(ConfigError, match=r"mine\.py") as failure:
        Agent(tools=[save(source)])

    assert [word for word in words if word not in str(failure.value)] == []
