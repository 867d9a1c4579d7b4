"""Servers for the MCP tests, and short ways to use them."""

import asyncio
import json
import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import uvicorn

from ferrule import Context
from ferrule.sources.specs import McpSource
from ferrule.tools.output import render

HERE = Path(__file__).parent


class Scripted:
    """The settings of a `scripted_server.py`, and what it has received."""

    def __init__(self, folder, *tools, **faults):
        self._log = folder / "received.jsonl"
        self._log.touch()
        listed = [
            {"name": tool, "inputSchema": {"type": "object"}} if isinstance(tool, str) else tool for tool in tools
        ]
        self.args = (str(HERE / "scripted_server.py"), json.dumps({"tools": listed, "log": str(self._log), **faults}))

    def server(self, **options):
        return McpSource(name="demo", command=sys.executable, args=self.args, **options)

    def received(self, method):
        entries = map(json.loads, self._log.read_text().splitlines())
        return [entry for entry in entries if entry["method"] == method]


async def names(toolset):
    return [tool.name for tool in await toolset.list_tools()]


async def call(toolset, name, arguments=None, on_progress=None):
    """The text and the files that the model would get."""
    tools = {tool.name: tool for tool in await toolset.list_tools()}
    assert name in tools, toolset.unavailable
    run = on_progress and SimpleNamespace(
        lead_session=None,
        is_called_by_tool=False,
        report_progress=lambda _, text, fraction: on_progress(text, fraction),
    )
    return render(await tools[name].run(arguments or {}, Context(_run=run)))


async def reason(toolset):
    assert await toolset.list_tools() == ()
    (entry,) = toolset.unavailable
    return entry.reason


async def until(condition):
    async with asyncio.timeout(20):
        while not (await met if asyncio.iscoroutine(met := condition()) else met):
            await asyncio.sleep(0.02)


@contextmanager
def serving(app, port=0):
    """Serve an ASGI application on loopback, and give its root URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
