"""The command at a real pseudo-terminal."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import entry_points

import pytest

from tests.helpers import Reply, calls, delta, says

pty = pytest.importorskip("pty")


@contextmanager
def at_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ferrule", "run", "Go.", "-m", "openai:m", *arguments]
    seen = bytearray()

    def expect(text):
        while text.encode() not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen.extend(os.read(ours, 4096))
        return seen.decode()

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            yield process, expect, lambda text: os.write(ours, text.encode())
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_text_streams_harmlessly_and_ctrl_c_exits_with_130(server):
    server.replies.append(Reply([delta(content="\x1b]0;title\x07so far"), 600.0]))

    with at_a_terminal() as (process, expect, _):
        assert expect("so far") == r"\x1b]0;title\x07so far"
        process.send_signal(signal.SIGINT)

        assert process.wait(30) == 130
        assert "Traceback" not in expect("Interrupted.")


def test_ctrl_c_during_the_imports_prints_no_traceback():
    interrupt = "lambda event, what: event == 'import' and what[0] == 'argparse' and signal.raise_signal(2)"
    [entry] = entry_points(group="console_scripts", name="ferrule")
    start = f"import signal, sys; sys.addaudithook({interrupt}); from {entry.module} import main; main()"

    done = subprocess.run([sys.executable, "-c", start, "--version"], capture_output=True, check=False)

    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.parametrize(("typed", "told"), [("y", "42"), ("", "said no"), ("Too dear.", "said no. Too dear.")])
def test_an_approval_shows_the_call_and_takes_an_answer(server, typed, told):
    server.replies += [calls("calculate", text="6*7"), says("fine")]

    with at_a_terminal("--ask", "calculate") as (process, expect, type_in):
        expect('│ calculate(text="6*7")')
        expect("Run calculate?")
        type_in(typed + "\n")

        assert process.wait(30) == 0
    assert told in server.bodies[1]["messages"][-1]["content"]
