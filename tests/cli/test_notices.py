"""Notices at the command line: each is shown once, and a wait takes one line."""

import json
import sys

import pytest

from ferrule.support.home import home
from tests.cli.screen import ChatScreen, pexpect
from tests.helpers import ferrule, refuses, save, says

READER = """
import asyncio, os
from ferrule import Model
from ferrule.events import NoticeEvent, TextEvent

class Reader(Model):
    async def stream(self, request):
        for done in (1, 6):
            yield NoticeEvent("reading", f"Reading: {done} of 10", done / 10)
        while not os.path.exists("go"):
            await asyncio.sleep(0.01)
        yield NoticeEvent("reading", "Reading: 10 of 10", 1.0)
        yield TextEvent("Finished.")
"""


@pytest.fixture
def reader(workspace):
    save(home() / "models" / "reader.py", READER)


def test_each_notice_is_on_standard_error_once(server, workspace):
    broken = save(workspace / "broken.py", "import not_installed_anywhere")
    server.replies += [refuses(503, "down"), refuses(429, "busy", retry_after="0"), says("Let me check:"), says("ok")]

    done = ferrule("run", "Go.", "-m", "openai:a,openai:b", "-t", "calculate")

    assert done.stdout == "ok\n"
    assert [done.stderr.count(one) for one in ("openai:b takes over", "Trying again", "asked once more")] == [1, 1, 1]

    save(home() / "tools" / "broken.py", broken.read_text())
    server.replies.append(says("ok"))
    assert ferrule("run", "Go.", "-m", "openai:a").stderr.count("broken is unavailable") == 1


def test_a_log_gets_the_first_line_of_a_wait_and_json_gets_all(reader, workspace):
    (workspace / "go").touch()

    assert ferrule("run", "Go.", "-m", "reader").stderr == "Reading: 1 of 10\n"
    lines = ferrule("run", "Go.", "-m", "reader", "--json").stdout.splitlines()
    assert json.loads(lines[1]) == {"type": "notice", "kind": "reading", "text": "Reading: 6 of 10", "fraction": 0.6}


def test_a_wait_at_a_terminal_is_overwritten_and_then_erased(reader, workspace):
    (workspace / "go").touch()

    shown = pexpect.run(f"{sys.executable} -m ferrule run Go. -m reader", encoding="utf-8")

    erased = f"\r{' ' * 16}\r"
    assert shown.endswith(f"Reading: 1 of 10{erased}Reading: 6 of 10{erased}Finished.\r\n")


@pytest.mark.parametrize("environment", [{}, {"NO_COLOR": "1"}])
def test_a_wait_in_the_chat_is_one_line_that_goes_away(reader, workspace, environment):
    with ChatScreen("-m", "reader", cwd=workspace, **environment) as chat:
        chat.see(">")
        chat.type("Go.\r")
        assert chat.see("Reading: 6 of 10").count("Reading") == 1
        (workspace / "go").touch()
        chat.until(lambda shown: "Finished." in shown and "Reading" not in shown)
