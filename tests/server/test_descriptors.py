import asyncio
import errno
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack

import httpx2
import pytest

from ferrule import ModelError
from ferrule.server.errors import as_http
from tests.helpers import says

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")

HI = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    "/v1/chat/completions": {"model": "openai:m", "messages": HI},
    "/v1/responses": {"model": "openai:m", "input": "Hi", "stream": True},
    "/v1/messages": {"model": "openai:m", "messages": HI, "max_tokens": 9},
    "/api/runs": {"prompt": "Hi"},
}


async def test_past_its_limit_of_files_it_refuses_in_each_protocols_form_and_recovers(server, tmp_path):
    gate, refusals = threading.Event(), []
    server.fallback = lambda _: gate.wait(20) and says("Fine.")
    server.socket.listen(100)
    command = [
        "sh",
        "-c",
        'ulimit -Sn 40; ulimit -Hn 100; exec "$0" -m ferrule serve --port 0 -m openai:m',
        sys.executable,
    ]

    async def ask(path):
        reply = await client.post(path, json=REQUESTS[path])
        if reply.status_code == 429:
            assert (reply.headers["retry-after"], reply.json()["error"]["type"]) == ("1", "rate_limit_error")
            assert (reply.json().get("type") == "error") == (path == "/v1/messages")
            assert "x-should-retry" not in reply.headers
            refusals.append(path)
            if len(refusals) == 95:  # 25 runs fit
                gate.set()
        return reply.status_code

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process, ExitStack() as stack:
        stack.callback(process.kill)
        url, _, token = process.stdout.readline().strip().partition("#token=")
        options = {"headers": {"x-api-key": token}, "limits": httpx2.Limits(max_keepalive_connections=0)}
        async with httpx2.AsyncClient(base_url=url, timeout=30, verify=False, **options) as client:
            statuses = Counter(await asyncio.gather(*map(ask, list(REQUESTS) * 30)))
            assert (statuses[429], statuses[200] + statuses[201]) == (95, 25)
            with ExitStack() as silent:
                for _ in range(35):
                    silent.enter_context(socket.create_connection((client.base_url.host, client.base_url.port)))
                assert (await ask("/v1/messages"), (await client.get("/health")).status_code) == (429, 200)
            await client.get("/health")
            assert [await ask(path) for path in REQUESTS] == [200, 200, 200, 201]


def test_a_file_that_cannot_be_opened_all_the_same_is_no_failure_of_the_provider():
    words = os.strerror(errno.EMFILE)
    failures = OSError(errno.EMFILE, words), ModelError(words, "unreachable"), ModelError(words, "outage")

    assert [as_http(one).status for one in failures] == [429, 429, 502]
