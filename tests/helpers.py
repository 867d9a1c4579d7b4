"""What many tests share: a scripted HTTP server, the command line, and sample tools."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.forking import can_fork, run_forked

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r'^(`{3,})(\w+)(?: title="(.+?)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)
"""A fenced block of Markdown: its fence, language, title and body."""
EVERYTHING = bool(os.environ.get("FERRULE_TEST_EVERYTHING"))
"""Set in CI. Without it, the slowest tests try a sample of their cases, and a test may skip for want of a program."""


def unavailable(reason):
    """Skip for want of a program or a model, except where everything must be there."""
    (pytest.fail if EVERYTHING else pytest.skip)(reason)


def outside_data(name):
    """Other people's data is not part of the project. It is looked for beside the checkout."""
    path = Path(os.environ.get("FERRULE_TEST_DATA", ROOT.parent / "shared")) / name
    if not path.exists():
        pytest.skip(f"no {name} under FERRULE_TEST_DATA")
    return path


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


async def events_of(agent, prompt="Go.", **options):
    return [event async for event in agent.stream(prompt, **options)]


def assert_every_call_is_answered(messages):
    waiting = []
    for message in messages:
        if message.role == "tool":
            assert message.id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call.id for call in getattr(message, "calls", ())]
    assert not waiting


def ferrule(*arguments, input="", env=None, cwd=None, timeout=120, fresh=False):
    """Run the command. `fresh` asks for a new interpreter, in which nothing has been imported yet."""
    arguments, environment = list(map(str, arguments)), os.environ | (env or {})
    if not fresh and can_fork(environment):
        return run_forked(arguments, input, environment, cwd, timeout)
    command = [sys.executable, "-W", "error", "-m", "ferrule", *arguments]
    return subprocess.run(
        command, input=input, env=environment, cwd=cwd, capture_output=True, encoding="utf-8", timeout=timeout
    )


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Reply:
    """`pieces` are bytes to send, or seconds to wait."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    drop: bool = False


def event(chunk):
    return b"data: " + json.dumps(chunk).encode() + b"\n\n"


def delta(finish=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": finish}]})


DONE = b"data: [DONE]\n\n"


def says(*pieces, finish="stop"):
    usage = event({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
    return Reply([*(delta(content=piece) for piece in pieces), delta(finish), usage, DONE])


def calls(name, /, **arguments):
    fragment = {"index": 0, "id": "call_1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return Reply([delta(tool_calls=[fragment]), delta("tool_calls"), DONE])


def ollama_says(*messages, **last):
    messages = [{"content": message} if isinstance(message, str) else message for message in messages]
    chunks = [*({"message": message, "done": False} for message in messages), {"done": True, **last}]
    return Reply([json.dumps(chunk).encode() + b"\n" for chunk in chunks])


def refuses(status, message, code=None, **headers):
    body = json.dumps({"error": {"message": message, "code": code}}).encode()
    return Reply([body], status, {name.replace("_", "-"): value for name, value in headers.items()})


class ScriptedServer(ThreadingHTTPServer):
    """Answers each request with the next of `replies`, and keeps what it was sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.bodies, self.raw_bodies, self.requests = [], [], [], []
        self.fallback = lambda path: refuses(400, "the script has ended")
        self.beside = {"/api/ps": {"models": []}, "/api/show": {}, "/api/v1/models": {}, "/api/v0/models": {}}
        """What Ollama and LM Studio are asked first. It is answered outside the script, and not kept."""
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        is_form = self.headers["content-type"] == "application/x-www-form-urlencoded"
        if self.path not in self.server.beside:
            self.server.raw_bodies.append(body)
            self.server.bodies.append(body.decode() if is_form else json.loads(body))
        self.do_GET()

    def do_GET(self):
        if self.path in self.server.beside:
            reply = Reply([json.dumps(self.server.beside[self.path]).encode()])
        else:
            self.server.requests.append({"path": self.path, "headers": self.headers, "client": self.client_address})
            reply = self.server.replies.pop(0) if self.server.replies else self.server.fallback(self.path)
        self.send_response(reply.status)
        for name, value in (reply.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in reply.pieces:
            if isinstance(piece, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            else:
                time.sleep(piece)
        if reply.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
