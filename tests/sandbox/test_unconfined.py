"""Where no sandbox works, and what needs none: settings and the cost of listing."""

import subprocess
import sys

import pytest

from ferrule import ConfigError, Context, ToolError, sandbox
from ferrule.builtins import SHIPPED, Surroundings
from ferrule.builtins.shell import Shell
from ferrule.testing import call
from tests.helpers import save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the advice is for Linux")

WRITES = [call("shell", command="echo one\necho two > ../a"), call("python", code="open('../a', 'w').close()")]


@pytest.mark.parametrize("write", WRITES, ids=["shell", "python"])
async def test_each_call_asks_with_its_text_and_a_yes_is_not_silent(bench, no_sandbox, tmp_path, write, caplog):
    box = bench()
    await box.run(write)
    assert not (tmp_path / "a").exists()

    results = await box.run(write, write, answer=True)

    assert [result.ok for result in results] == [True, True]
    assert (tmp_path / "a").exists()
    assert [question.preview for question in box.asked] == [*box.asked[0].arguments.values()] * 3
    assert "no sandbox, with all your rights. bwrap is not on PATH. Install" in box.asked[0].reason
    assert caplog.text.count("runs without a sandbox") == 1


async def test_a_call_that_skipped_its_review_is_refused(no_sandbox, work):
    with pytest.raises(ToolError, match="nobody approved"):
        await Shell(Surroundings()).call_tool("shell", {"command": "touch ran"}, Context(workspace=work))

    assert not (work / "ran").exists()


async def test_full_mode_is_unconfined_says_so_and_passes_no_key(bench, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private-words")
    save(tmp_path / "a.txt", "outside ")
    box = bench()
    result = await box.shell("cat ../a.txt; echo ${OPENAI_API_KEY:-no key}", mode="full")

    assert (result.text, box.asked) == ("outside no key", [])
    assert "shell runs without a sandbox" in caplog.text


async def test_read_only_mode_runs_neither(bench, tmp_path):
    results = await bench().run(*WRITES, mode="read_only", answer=True)

    assert ["read_only mode" in result.text for result in results] == [True, True]


@pytest.mark.parametrize(
    ("said", "remedy"),
    [("setting up uid map: Permission denied", "AppArmor"), ("Unknown option --disable-userns", "0.8 or newer")],
)
def test_an_installed_bubblewrap_that_fails_is_explained(no_sandbox, said, remedy):
    save(no_sandbox / "bwrap", f"#!/bin/sh\necho 'bwrap: {said}' >&2\nexit 1\n").chmod(0o755)

    assert said in sandbox.problem()
    assert remedy in sandbox.problem()


@pytest.mark.parametrize(("command", "why"), [("echo \0", "NUL"), ("好" * 40_000, "as a script")], ids=["NUL", "long"])
async def test_a_command_that_no_shell_could_take_is_refused(bench, command, why):
    assert why in (await bench().shell(command, mode="full")).text


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "maybe"},
        {"memory_mb": 1},
        {"readable": "data"},
        {"variables": "A=b"},
        {"timeout": 0},
        {"netwrok": 1},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ConfigError, match=f"(?s)tools.shell.*{next(iter(settings))}"):
        Shell(Surroundings(settings))


@pytest.mark.parametrize("name", ["shell", "python_interpreter"])
async def test_the_table_has_the_toolsets_names(name):
    tools = await SHIPPED[name].make(Surroundings()).list_tools()

    assert tuple(name for tool in tools for name in (tool.name, *tool.aliases)) == SHIPPED[name].names


def test_listing_loads_no_sandbox():
    program = """
import asyncio, sys
from ferrule.builtins import SHIPPED, Surroundings
for name in ("shell", "python_interpreter"):
    asyncio.run(SHIPPED[name].make(Surroundings()).list_tools())
print(*(name for name in sys.modules if name.startswith(("ferrule.sandbox.", "matplotlib"))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "ferrule.sandbox.options\n"
