"""A loopback stand-in for an outside service, and a way to call a toolset as a model would."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from ferrule import Agent
from ferrule.testing import ScriptedModel, call
from tests.helpers import Reply, ScriptedServer, outside_data


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@contextmanager
def replaying(*replies):
    """A server at `.root` that sends `.replies` in order, and keeps each request in `.seen`, whatever its body."""
    with ScriptedServer() as server:

        class Handler(server.RequestHandlerClass):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                server.seen.append(Seen(self.command, self.path, self.headers, body))
                super().do_GET()

            do_POST = do_GET

        server.RequestHandlerClass, server.seen = Handler, []
        server.replies += replies
        try:
            yield server
        finally:
            server.shutdown()


def answer(body, status=200, **headers):
    """Bytes and text are sent as they are, and anything else as JSON."""
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
    return Reply([body] if body else [], status, {name.replace("_", "-"): text for name, text in headers.items()})


def recorded(name, status=200):
    """A real reply. The test is skipped where the recordings are absent."""
    return answer(outside_data(f"services/recorded/{name}").read_bytes(), status)


async def results(toolset, *calls):
    """What a model gets for these calls, made one after the other in one session."""
    return (await Agent(ScriptedModel([*calls, "Done."]), tools=[toolset]).run("Go.")).tool_results


async def result(toolset, name, /, **arguments):
    return (await results(toolset, call(name, **arguments)))[0]
