"""The chat as a person uses it. Starting it is slow, so each test goes through several turns."""

import json
import os
import re
import stat
from pathlib import Path

import pytest

from tests import asking
from tests.cli.screen import ChatScreen
from tests.helpers import Reply, calls, delta, refuses, save, says

TOOLS = """
import os, time
from ferrule import Context, tool

@tool
def fetch(count: int, ctx: Context) -> str:
    '''Fetch lines.'''
    os.write(2, b"stray \\x1b]0;stray\\x07\\n")
    ctx.progress("half \\x1b]0;progress\\x07", 0.5)
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "[red]\\x9b2J\\x1b]52;c;eA==\\x07\\n" + "line\\n" * count
"""


def last_prompt(server):
    return server.bodies[-1]["messages"][-1]["content"]


def test_an_answer_taller_than_the_screen_is_in_the_scrollback_once(server):
    lines = [f"第{number}行" for number in range(90)]
    parts = ["\n".join(lines[:30]), "\n".join(f"- {line}" for line in lines[30:60]), "```\n" + "\n".join(lines[60:])]
    answer = "\n\n".join(parts) + "\n```\n**End** \x1b]0;title\x07 &#27;[2J"
    pieces = [piece for at in range(0, len(answer), 9) for piece in (delta(content=answer[at : at + 9]), 0.008)]
    server.replies.append(Reply([delta(reasoning_content="deep\nthought"), *pieces, *says().pieces]))

    with ChatScreen(columns=40, lines=10) as chat:
        chat.ready()
        shown = chat.enter("你好", "End")

        assert re.findall(r"第\d+行", shown) == lines
        assert not re.search(r"Ctrl-C|\*\*|thought", shown)
        assert "Thought for" in shown
        assert "\x1b]" not in chat.raw
        chat.enter("/reasoning", "deep\nthought")

        server.replies.append(Reply([delta(content="Musing"), 0.3, *says("</think>", "Sure.").pieces]))
        assert "Musing" not in chat.enter("Retract.", "Sure.")


def test_a_call_shows_its_progress_and_then_an_abridged_harmless_result(server, tmp_path):
    server.replies += [calls("fetch", count="50"), says("Fetched.")]

    with ChatScreen("-t", save(tmp_path / "tools.py", TOOLS), cwd=tmp_path) as chat:
        chat.ready()
        chat.type("Go.\r")
        chat.see("50% half")
        chat.type("typed ahead")
        (tmp_path / "go").touch()
        shown = chat.see("> typed ahead")

        assert re.search(r"✓ fetch\(count=50\) · [\d.]+ m?s\n  ~ count: read .*\n  └ \[red\]\\x9b2J", shown)
        assert (shown.count("line"), shown.count("typed ahead"), shown.count("50%")) == (2, 1, 0)
        assert r"stray \x1b]0;stray" in shown
        assert not re.search("\x1b]|\x9b", chat.raw)


def test_ctrl_c_and_errors_end_the_turn_and_the_session_can_be_continued(server):
    sum_call = calls("calculate", text="6*7")
    server.replies += [
        Reply([delta(content="So far"), 600.0]),
        sum_call,
        refuses(400, "no luck"),
        sum_call,
        says("42!"),
    ]

    with ChatScreen("--ask", "calculate", "-s", "my work") as chat:
        chat.ready()
        chat.type("one\r")
        chat.see("So far")
        chat.type("\x03")
        chat.ready("So far\n\nStopped.")
        chat.type("two\r")
        chat.see("Run calculate?")
        chat.type("\x03")
        chat.ready("· stopped")
        chat.enter("three", "no luck")
        chat.type("four\r")
        chat.until(lambda shown: shown.count("Run calculate") == 2)
        chat.type("y\r")
        chat.ready("42!")

        assert chat.leave() == 0
        assert chat.text.endswith("ferrule chat -s 'my work'")
    sent = server.bodies[-1]["messages"]
    assert " ".join(one["content"] for one in sent if one["role"] == "user").split() == ["one", "two", "three", "four"]
    assert sent[-1]["content"] == "42"

    with ChatScreen("-s", "my work") as chat:
        assert "> one" not in chat.ready("> four\n\n42!")
        chat.type("\x1b[A")
        chat.until(lambda shown: shown.endswith("> four"))


def test_editing_completion_and_history(server, tmp_path):
    save(tmp_path / "some notes.txt", "the secret")
    server.replies += [says("First."), says("Second.")]

    with ChatScreen(cwd=tmp_path) as chat:
        chat.ready()
        chat.enter("dropped\x03a\x1b\rb\nc\\\r\x1b[200~d\r\ne\x1b[201~", "First.")
        assert last_prompt(server) == "a\nb\nc\nd\ne"

        for typed, menu, completed in [
            ("/us", "Count this", "/usage"),
            ("use calc", "use calc", "use calculate"),
            ("/model oll", "ollama:", "/model ollama:"),
        ]:
            chat.type(typed)
            chat.see(menu)
            chat.type("\t")
            chat.see(f"> {completed}")
            chat.type("\x03")
            chat.ready()
        chat.type("read @so")
        chat.see("some notes.txt")
        chat.type("\t")
        chat.see(r"> read @some\ notes.txt")
        chat.enter("", "Second.")
        assert "the secret" in last_prompt(server)
    assert stat.S_IMODE(Path(os.environ["FERRULE_HOME"], "chat-history").stat().st_mode) == 0o600


@pytest.mark.parametrize("env", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_a_simple_terminal_gets_no_escape_codes(server, env):
    server.replies.append(says("**Hi** \x1b[2J"))

    with ChatScreen(**env) as chat:
        chat.see(">")
        chat.type("Hello\r")
        chat.see("**Hi** \\x1b[2J\n>")

        assert chat.leave() == 0
        assert "\x1b" not in chat.raw


def test_a_tools_question_is_asked_field_by_field(server):
    server.replies += [calls("book"), says("Booked."), calls("book"), calls("book", url="file:///x"), says("No table.")]
    typed = [
        *[("Name</i> (required):", ""), ("missing", "Ada"), ("[2]:", "9"), ("got 9", ""), ("y or n, optional):", "n")],
        *[("choose one, optional):", "terrace"), ("for none, optional):", "1, Wine"), ("email (email, optional):", "")],
        ("e to edit]", ""),
    ]

    with ChatScreen("-t", asking.__file__, columns=120) as chat:
        chat.ready()
        chat.type("Book.\r")
        for cue, line in typed:
            chat.until(lambda shown, cue=cue: cue in shown and shown.endswith((":", "]")))
            chat.type(line + "\r")
        assert "bistro, through book, asks:" in chat.ready("Booked.")
        assert json.loads(last_prompt(server)) == asking.FILLED

        chat.type("Again.\r")
        chat.until(lambda shown: shown.endswith("(required):"))
        chat.type("\x04")
        assert chat.ready("No table.").count("Declined.") == 2
        assert "\x1b]" not in chat.raw
