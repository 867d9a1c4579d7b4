"""The tutorial, typed into a real terminal. A scripted model makes the calls and gives the answers that it shows."""

import ast
import os
import re
import shlex
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pexpect
import pytest

from tests.helpers import BLOCK, ROOT, calls, free_port, says

QUESTION = r"reason for no\] "
# What depends on the model, the clock or the machine.
VARYING = re.compile(
    r"^Model: .*|^  written as .*|\(\d+(\.\d+)? m?s\)|\{\"timezone.*|\S*(?=/(\.ferrule|tutorial)/)", re.MULTILINE
)


def comparable(output):
    return VARYING.sub("", re.sub(r"\x1b\[[\d;]*[mK]|\r", "", output)).split()


def replies_in(shown):
    if not (found := re.search(r"^→ (.*)\n(?s:.*)^✓ .*\n(.*)", shown, re.MULTILINE)):
        return []
    made = ast.parse(found[1], mode="eval").body
    return [calls(made.func.id, **{one.arg: ast.literal_eval(one.value) for one in made.keywords}), says(found[2])]


def start(*arguments):
    return pexpect.spawn(
        sys.executable, ["-m", "ferrule", *arguments], encoding="utf-8", timeout=240, dimensions=(50, 200)
    )


def check_command(arguments, shown):
    terminal, output = start(*arguments), ""
    while terminal.expect([QUESTION, pexpect.EOF]) == 0:
        output += terminal.before + terminal.after
        terminal.sendline("y")
    terminal.close()
    assert (terminal.exitstatus, comparable(output + terminal.before)) == (0, comparable(shown))


def check_page(arguments):
    terminal = start(*arguments, "--port", str(free_port()))
    try:
        terminal.expect(r"(http://127\.0\.0\.1:\d+/)#token=(\S+)\s")
        with urlopen(Request(terminal.match[1], headers={"Authorization": f"Bearer {terminal.match[2]}"})) as page:
            assert b"<title>ferrule" in page.read()
    finally:
        terminal.close(force=True)


@pytest.mark.real_program  # uvx fetches the MCP server
@pytest.mark.skipif(os.name == "nt", reason="needs a terminal")
def test_the_tutorial_prints_what_it_shows(server, monkeypatch):
    (folder := Path.home() / "tutorial").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FERRULE_MODEL", "openai:m")
    typed = []
    for _, language, title, body in BLOCK.findall((ROOT / "docs/tutorial.md").read_text(encoding="utf-8")):
        if title:
            (folder / title).write_text(body, encoding="utf-8")
        for command, shown in re.findall(
            r"^\$ ferrule (.*)\n((?:(?!\$ ).*\n)*)", body if language == "console" else "", re.MULTILINE
        ):
            typed.append((arguments := shlex.split(command))[0])
            server.replies += replies_in(shown)
            check_page(arguments) if typed[-1] == "serve" else check_command(arguments, shown)

    assert set(typed) == {"tools", "run", "add", "diff", "undo", "agents", "serve"}
