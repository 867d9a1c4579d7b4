"""Against other people's servers and the protocol's conformance suite. `.ci/mcp-peers` installs them."""

import asyncio
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from ferrule import Agent, ToolError
from ferrule.sources.mcp import McpServer
from ferrule.sources.specs import McpSource
from ferrule.testing import ScriptedModel
from tests.helpers import free_port, unavailable
from tests.sources.mcp.peers import HERE, call, names, until

pytestmark = pytest.mark.real_program


def program(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def node_program(name):
    script = program(name)
    node = shutil.which("node", path=Path(script).parent) or program("node")
    return [node, "-r", str(HERE / "loopback.cjs"), script]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@asynccontextmanager
async def everything(transport, port):
    command = [*node_program("mcp-server-everything"), transport]
    if transport == "stdio":
        yield McpSource(name="everything", command=command[0], args=tuple(command[1:]))
        return
    with subprocess.Popen(command, env={"PORT": str(port)}) as process:
        try:
            await until(lambda: is_listening(port))
            yield McpSource(name="everything", url=f"http://127.0.0.1:{port}")
        finally:
            process.kill()


@pytest.mark.parametrize("transport", ["stdio", "sse", "streamableHttp"])
async def test_server_everything(transport):
    async with everything(transport, free_port()) as server, McpServer.from_source(server) as toolset:
        assert await call(toolset, "echo", {"message": "héllo"}) == ("Echo: héllo", ())
        assert not toolset.unavailable

        _, (image,) = await call(toolset, "get-tiny-image")
        assert image.data.startswith(b"\x89PNG")

        weather, _ = await call(toolset, "get-structured-content", {"location": "Chicago"})
        assert "temperature" in json.loads(weather)

        fractions, arguments = [], {"duration": 0.2, "steps": 4}
        await call(toolset, "trigger-long-running-operation", arguments, lambda _, done: fractions.append(done))
        assert fractions[:3] == [0.25, 0.5, 0.75]

        first, *_ = json.loads((await call(toolset, "everything_list_resources"))[0])
        document, _ = await call(toolset, "everything_read_resource", {"uri": first["uri"]})
        assert document.startswith("#")

        assert "Everything" in toolset.instructions
        assert {"city": True, "state": False} in [prompt.arguments for prompt in await toolset.list_prompts()]
        assert "Oslo" in (await toolset.fill_prompt("args-prompt", {"city": "Oslo"}))[0]

        agent = Agent(ScriptedModel([]), tools=[toolset], elicit=lambda question: {"name": "Ada Lovelace"})
        assert "Ada Lovelace" in (await agent.call_tool("trigger-elicitation-request")).text


@pytest.mark.parametrize("transport", ["sse", "streamableHttp"])
async def test_server_everything_is_killed_in_a_call_and_comes_back(transport):
    port, progress = free_port(), []
    async with McpServer.from_source(McpSource(url=f"http://127.0.0.1:{port}")) as toolset:
        async with everything(transport, port):
            arguments = {"duration": 60, "steps": 600}
            long_call = call(toolset, "trigger-long-running-operation", arguments, lambda *_: progress.append(1))
            running = asyncio.create_task(long_call)
            await until(lambda: progress)
        with pytest.raises(ToolError, match="outcome is unknown"):
            await running
        async with everything(transport, port):
            assert await call(toolset, "echo", {"message": "again"}) == ("Echo: again", ())


async def test_server_time():
    server = McpSource(command=program("mcp-server-time"), args=("--local-timezone", "UTC"))
    async with McpServer.from_source(server) as toolset:
        assert await names(toolset) == ["get_current_time", "convert_time"]
        arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
        assert "T21:00:00+09:00" in (await call(toolset, "convert_time", arguments))[0]
        with pytest.raises(ToolError, match="Nowhere"):
            await call(toolset, "get_current_time", {"timezone": "Nowhere"})


@pytest.mark.parametrize("scenario", ["initialize", "tools_call"])
def test_conformance(scenario, tmp_path):
    client = shlex.join([sys.executable, str(HERE / "conformance_client.py")])
    command = [*node_program("conformance"), "client", "--command", client, "--scenario", scenario]
    environment = os.environ | {"no_proxy": "localhost,127.0.0.1"}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    report = run.stdout + run.stderr
    assert run.returncode == 0, report
    assert "Passed: 1/1" in report
