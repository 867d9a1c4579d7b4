"""Every command under a real shell's redirections.

A case is a process, so the usual run deals the redirections out among the commands, one to each.
With FERRULE_TEST_EVERYTHING, each command gets them all.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from argparse import _SubParsersAction
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

import pytest

from ferrule import Agent
from ferrule.cli.parser import _build
from ferrule.errors import LimitError
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import EVERYTHING, ROOT, Reply, add, calls, ferrule, free_port, save, says

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")

EARLIER = "earlier content\n"
MODEL = "-m openai:m -t calculate"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Command(NamedTuple):
    arguments: str = ""
    out: str = ""
    err: str = ""
    status: int = 0
    input: str = ""
    """If it has some, it prints `out` only in reply to that."""
    needs_a_change: bool = False
    """Turns are kept by the workspace's path, so they cannot be copied with it."""


COMMANDS = {
    "run": Command("hi -t calculate", "Hello.", "Model: openai:m"),
    "chat": Command(MODEL, "Hello.", "To continue", input="hi\n"),
    "batch": Command(f"prompts.jsonl -o answers.jsonl {MODEL}", err="1 of 1 done"),
    "eval": Command(f"suite.yaml {MODEL}", "openai:m\t1/1"),
    "diff": Command(out="+otter", needs_a_change=True),
    "undo": Command(out="removed new.txt", needs_a_change=True),
    "launch": Command("qwen -m openai:m --context-size 70000", err="repaired"),  # the output is the client's
    "sessions": Command(out="Say hi."),
    "sessions show": Command("done", "Hi there."),
    "sessions resume": Command(f"open {MODEL}", "Hello.", "Resuming open"),
    "sessions export": Command("done -o /dev/stdout", "Hi there."),
    "sessions search": Command("there", "done"),
    "sessions delete": Command("done", err="Deleted done."),
    "tools": Command("-t calculate", "calculate"),
    "tools call": Command("""calculate '{"text": "6*7"}'""", "42"),
    "tools new": Command("fresh", "fresh.py"),
    "tools sync": Command(err="folder"),
    "tools search": Command("calculate -t calculate", "calculate"),
    "kb": Command(out="notes"),
    "kb add": Command("more notes.md", "more"),
    "kb search": Command("notes otters", "Otters"),
    "kb list": Command(out="notes"),
    "kb remove": Command("notes", err="Removed"),
    "agents": Command(out="coder"),
    "serve": Command(f"--port $PORT {MODEL}", "/#token=", "OpenAI clients"),
    "worker": Command(err="Temporal", status=2),
    "mcp": Command(
        "-t calculate",
        "serverInfo",
        input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}) + "\n",
    ),
    "models": Command(out="ollama:MODEL", err="Default: openai:m"),
    "doctor": Command(MODEL, "is served at"),
    "add": Command("critic.md", "Finds faults."),
    "remove": Command("old", "Removed", "is kept"),
    "trust": Command(out="is trusted"),
    "--help": Command(out="usage: ferrule"),
    "--version": Command(out="ferrule "),
    "--wrong": Command(err="There is no option --wrong", status=2),
}


class Redirection(NamedTuple):
    """`out` and `err` say where each arrives: in `file` or `log`, or in the shell's own `stdout` or `stderr`."""

    line: str
    out: str | None
    err: str | None = "stderr"
    complaint: str | None = None
    """Set where standard output cannot be written."""
    terminal: bool = False


REDIRECTIONS = [
    Redirection("ferrule < input >> file", "file"),
    Redirection("ferrule < input > file", "file"),
    Redirection("ferrule < input > file", "file", terminal=True),
    Redirection("ferrule < input > file 2>&1", "file", "file"),
    Redirection("ferrule < input >> file 2>&1", "file", "file"),
    Redirection("ferrule < input 2>> log", "stdout", "log"),
    Redirection("cat input | ferrule 2>&1 | cat", "stdout", "stdout"),
    Redirection("ferrule < input | head -1", None, None),
    Redirection("ferrule < input >&$UNREAD", None, None, complaint=""),
    Redirection("ferrule < input >&$UNREAD 2>&1", None, None, complaint=""),
    Redirection("ferrule < input >&-", None, None, complaint="Cannot write to standard output: Bad file descriptor."),
    Redirection("ferrule < input > /dev/full", None, None, complaint="standard output: No space left on device."),
    Redirection("ferrule < input 2> /dev/full", "stdout", None),
    Redirection("ferrule < input 2>&-", "stdout", None),
    Redirection("ferrule <&-", "stdout"),
    Redirection("ferrule 0> /dev/null", "stdout"),  # as nohup leaves it
]


def commands_of(parser):
    for action in parser._actions:
        for name, below in action.choices.items() if isinstance(action, _SubParsersAction) else ():
            yield from [name, *(f"{name} {word}" for word in commands_of(below))]


def test_every_command_has_a_case():
    assert set(commands_of(_build())) == {name for name in COMMANDS if not name.startswith("-")}


@pytest.fixture
def template(server, tmp_path, monkeypatch):
    """A workspace with a home in it, of which each case gets a copy."""
    folder = tmp_path / "template"
    server.fallback = lambda path: Reply([b'{"data": [{"id": "m"}]}']) if "models" in path else says("Hello.")
    save(folder / "home/config.yaml", "model: openai:m")
    save(folder / "prompts.jsonl", '{"id": 1, "prompt": "hi"}\n')
    save(folder / "suite.yaml", "cases: [{prompt: hi, calls: [], answer: Hello}]")
    for name in ("critic.md", "home/agents/old.md"):
        save(folder / name, "---\ndescription: Finds faults.\n---\n")
    save(folder / "notes.md", "Otters hold hands.")
    save(tmp_path / "bin/qwen", "#!/bin/sh\nexit 0\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with SqliteStore(folder / "home/sessions.db") as store:
        Agent(ScriptedModel(["Hi there."])).run_sync("Say hi.", session=store.session("done"))
        with pytest.raises(LimitError):
            agent = Agent(ScriptedModel([call("add", a=1, b=2)]), tools=[add], max_steps=1)
            agent.run_sync("Add.", session=store.session("open"))
    assert not ferrule("kb", "add", "notes", "notes.md", cwd=folder, env={"FERRULE_HOME": "home"}).returncode
    return folder


def in_shell(folder, arguments, redirection, program=(sys.executable, "-W", "error", "-m", "ferrule")):
    """The status of ferrule itself, and the text in each place."""
    port, places = free_port(), {name: save(folder / name, EARLIER) for name in ("file", "log")}
    launch = f"""sh -c 'echo $$ > pid; exec "$@"' sh {shlex.join(map(str, program))} {arguments}"""
    # A pipe whose reader has left comes in as the shell's standard input, since sh names only descriptors up to 9.
    script = f"exec 9>&0 < /dev/null; UNREAD=9 PORT={port}; ferrule() {{ {launch}; echo $? > status; }}; "
    with ExitStack() as stack:
        reader, unread = os.pipe()
        os.close(reader)
        screen, terminal = os.openpty()
        for number in (unread, screen, terminal):
            stack.callback(os.close, number)
        shell = subprocess.Popen(
            ["sh", "-c", script + redirection.line],
            cwd=folder,
            env=os.environ | {"FERRULE_HOME": str(folder / "home")},
            stdin=unread,
            stdout=subprocess.PIPE,
            stderr=terminal if redirection.terminal else subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        stack.enter_context(shell)
        stack.callback(lambda: shell.poll() is None and os.killpg(shell.pid, signal.SIGKILL))
        if "$PORT" in arguments:
            stop_once_it_serves(shell, port, folder / "pid")
        stdout, stderr = shell.communicate(timeout=120)
        if redirection.terminal:
            os.write(terminal, b"\n")  # so that there is something to read
            stderr = read_all(screen)
    texts = {name: path.read_text(encoding="utf-8") for name, path in places.items()}
    return int((folder / "status").read_text()), texts | {"stdout": stdout, "stderr": stderr}


def read_all(screen):
    shown = os.read(screen, 65536)
    os.set_blocking(screen, False)
    with suppress(BlockingIOError):
        while True:
            shown += os.read(screen, 65536)
    return shown.decode()


def stop_once_it_serves(shell, port, pid):
    for _ in range(2400):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            if connection.recv(1):
                os.kill(int(pid.read_text()), signal.SIGTERM)
                return
        if shell.poll() is not None:
            return
        time.sleep(0.05)


def faults_of(command, redirection, status, texts):
    if command.input and "input" not in redirection.line:
        command = Command()
    statuses = {command.status}
    if command.out and redirection.complaint is not None:
        statuses = {1}
        if redirection.complaint not in texts["stderr"] or (
            not redirection.complaint and "ferrule:" in texts["stderr"]
        ):
            yield "the wrong complaint"
    elif "head" in redirection.line:
        statuses.add(1)  # if it had more to say once head had left
    if status not in statuses:
        yield f"status {status}"
    for place, expected in ((redirection.out, command.out), (redirection.err, command.err)):
        if place and expected not in texts[place]:
            yield f"no {expected!r} in {place}"
    if command.err and redirection.out not in (None, redirection.err) and command.err in texts[redirection.out]:
        yield "a remark in the answer"
    for place, text in texts.items():
        if f">> {place}" in redirection.line and not text.startswith(EARLIER):
            yield f"{place} was overwritten"
        yield from (word for word in ("Traceback", "Exception ignored", "--debug shows", "\0") if word in text)


def test_every_command_takes_redirections(template):
    def check(number, name, redirection):
        command, folder = COMMANDS[name], shutil.copytree(template, template.with_name(str(number)))
        save(folder / "input", command.input)
        if command.needs_a_change:
            written = json.dumps({"path": "new.txt", "content": "otter"})
            ferrule("tools", "call", "write_file", written, cwd=folder, env={"FERRULE_HOME": "home"})
        status, texts = in_shell(folder, f"{name} {command.arguments}", redirection)
        faults = list(faults_of(command, redirection, status, texts))
        return faults and f"{name}, as in `{redirection.line}`: {', '.join(faults)}\n{texts}"

    usable = [one for one in REDIRECTIONS if "/dev/full" not in one.line or Path("/dev/full").exists()]
    cases = list(product(COMMANDS, usable) if EVERYTHING else zip(COMMANDS, cycle(usable)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(filter(None, pool.map(check, range(len(cases)), *zip(*cases, strict=True))))

    assert not failures, "\n\n".join(failures)


def test_a_reader_that_leaves_ends_the_run_and_what_it_started(server, tmp_path):
    script = {"tools": [{"name": "look", "inputSchema": {"type": "object"}}], "log": str(tmp_path / "seen")}
    peer = {"command": sys.executable, "args": [str(ROOT / "tests/sources/mcp/scripted_server.py"), json.dumps(script)]}
    save(tmp_path / "home/mcp.json", json.dumps({"mcpServers": {"peer": peer}}))
    save(tmp_path / "tidy.py", "import atexit, os\natexit.register(os.mkdir, 'tidied')\ndef idle():\n    'Idle.'")
    server.replies.append(calls("idle"))

    status, texts = in_shell(
        tmp_path, "run hi --json -m openai:m -t peer -t tidy.py", Redirection("ferrule >&$UNREAD", None)
    )

    assert (status, texts["stderr"], len(server.bodies)) == (1, "", 1)
    assert (tmp_path / "tidied").exists() and not (tmp_path / "home/sessions.db-wal").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(json.loads((tmp_path / "seen").read_text().splitlines()[0])["pid"], 0)


def test_a_tool_may_set_up_its_output_anew(tmp_path):
    source = 'import sys\ndef greet():\n    "Greet."\n    sys.stdout.reconfigure(encoding="utf-8")\n    return "hi"'
    save(tmp_path / "greet.py", source)

    status, texts = in_shell(tmp_path, "tools call greet -t greet.py", Redirection("ferrule > file", None))

    assert (status, texts["file"]) == (0, "hi\n")


@pytest.mark.parametrize("line", ["ferrule > file", "ferrule > file <&- 2>&-", "ferrule > file 2>&$UNREAD"])
def test_the_checkouts_script_keeps_its_setting_up_out_of_the_answer(tmp_path, monkeypatch, line):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt", ".venv/installed-outdated"):
        save(tmp_path / name, "")
    python = f'#!/bin/sh\n[ "$2" = pip ] && {{ (echo installing); exit 0; }}\nexec {shlex.quote(sys.executable)} "$@"'
    save(tmp_path / ".venv/bin/python", python).chmod(0o755)
    monkeypatch.setenv("PYTHON", sys.executable)

    status, texts = in_shell(tmp_path, "--version", Redirection(line, None), program=["scripts/ferrule"])

    assert (status, texts["file"]) == (0, ferrule("--version").stdout)
