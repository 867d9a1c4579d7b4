"""`ferrule serve` under load: many runs at once, memory over time, and CPU beside LiteLLM's proxy. Needs Linux."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
from rig import TELEMETRY_OFF, Json, table
from scripted_model import LENGTH, Call, Reply, Request, render

TOKEN = "sk-only-for-this-benchmark"
CROWD, REQUESTS, CHUNKS, AT_ONCE = 500, 10_000, 20, 8
MOST_GROWTH, MOST_CPU_RATIO = 0.05, 0.2
ECHO = '''async def echo(tag: str) -> str:\n    """Say a tag back."""\n    return tag\n'''
LITELLM_OFFLINE = {
    f"LITELLM_LOCAL_{what}": "True"
    for what in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS")
}


def words(tag: str) -> list[str]:
    return [f"{tag}.{n} " for n in range(CHUNKS)]


class Model:
    """With tools, it calls `echo` on the prompt. Then it answers in pieces that each hold the last message."""

    def __init__(self) -> None:
        self.pause_s = 0.0
        self.gate: asyncio.Barrier | None = None
        """Holds each answer half-way until the whole crowd has got there, which proves that they overlap."""

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while length := LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                request = Request(await reader.readexactly(int(length[1])))
                tag, calls = request.messages[-1]["content"], request.tools and request.messages[-1]["role"] == "user"
                reply = Reply(calls=[Call("echo", json.dumps({"tag": tag}))]) if calls else Reply(words(tag))
                data = render(request, reply)
                for place, piece in enumerate(data.splitlines(keepends=True) if self.pause_s else [data]):
                    writer.write(piece)
                    if self.pause_s and piece.startswith(b"data:"):
                        await asyncio.sleep(self.pause_s)
                    if self.gate and not calls and place == 2 * CHUNKS:
                        await self.gate.wait()
        writer.close()


@dataclass
class Server:
    pid: int
    http: aiohttp.ClientSession

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@asynccontextmanager
async def started(command: list[str], env: dict[str, str], folder: str) -> AsyncIterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = env | TELEMETRY_OFF | {"PATH": os.environ["PATH"], "HOME": folder, "NO_PROXY": "127.0.0.1"}
    command, log = [*command, "--host", "127.0.0.1", "--port", str(port)], Path(folder, f"{port}.log")
    headers, connector = {"authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    with log.open("wb") as out, subprocess.Popen(command, env=env, cwd=folder, stdout=out, stderr=out) as process:
        try:
            async with aiohttp.ClientSession(
                f"http://127.0.0.1:{port}", headers=headers, connector=connector, raise_for_status=True
            ) as http:
                async with asyncio.timeout(180):
                    while not await is_up(http):
                        if process.poll() is not None:
                            sys.exit(f"{command[0]} ended: {log.read_text()[-2000:]}")
                        await asyncio.sleep(0.2)
                yield Server(process.pid, http)
        finally:
            process.kill()


async def is_up(http: aiohttp.ClientSession) -> bool:
    with suppress(aiohttp.ClientConnectionError):
        async with http.get("/v1/models"):
            return True
    return False


async def events_of(response: aiohttp.ClientResponse) -> list[Json]:
    return [json.loads(line[5:]) for line in (await response.read()).splitlines() if line.startswith(b"data: {")]


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise ValueError(f"wanted {wanted!r}, got {got!r}")


async def complete(server: Server, tag: str, *, model: str, stream: bool, tool: str | None = None) -> None:
    """`tool` is the description of the caller's tool, if it has one."""
    body: Json = {"model": model, "messages": [{"role": "user", "content": tag}], "stream": stream}
    if tool:
        parameters = {"type": "object", "properties": {"tag": {"type": "string"}}, "required": ["tag"]}
        function = {"name": "echo", "description": tool, "parameters": parameters}
        body["tools"] = [{"type": "function", "function": function}]
    async with server.http.post("/v1/chat/completions", json=body) as response:
        chunks = await events_of(response) if stream else [await response.json()]
    parts = [choice["delta" if stream else "message"] for chunk in chunks for choice in chunk["choices"]]
    expect(len({chunk["id"] for chunk in chunks}), 1)
    if tool:
        pieces = [call["function"].get("arguments") or "" for part in parts for call in part.get("tool_calls") or ()]
        expect(json.loads("".join(pieces)), {"tag": tag})
    else:
        expect("".join(part.get("content") or "" for part in parts), "".join(words(tag)))


async def run(server: Server, tag: str) -> None:
    async with server.http.post("/api/runs", json={"prompt": tag}) as response:
        id = (await response.json())["id"]
    async with server.http.get(f"/api/runs/{id}/events") as response:
        events = await events_of(response)
    of = {kind: [event for event in events if event["type"] == kind] for kind in ("text", "tool_call", "tool_result")}
    expect([event["arguments"] for event in of["tool_call"]], [{"tag": tag}])
    expect([event["text"] for event in of["tool_result"]], [tag])
    expect("".join(event["text"] for event in of["text"]), "".join(words(tag)))
    expect((events[-1]["id"], events[-1]["status"]), (id, "done"))


async def repeat(send: Callable[[str], Awaitable[None]], times: int) -> None:
    tags = (os.urandom(4).hex() for _ in range(times))

    async def client() -> None:
        for tag in tags:
            await send(tag)

    await asyncio.gather(*(client() for _ in range(AT_ONCE)))


async def crowd(server: Server, model: Model) -> bool:
    rows, passed = [[f"{CROWD} streams at once", "failed or mixed up", "seconds", "memory, MB"]], True
    for name, send in {
        "an agent through /v1": partial(complete, server, model="ferrule", stream=True),
        "the gateway": partial(complete, server, model="openai:m", stream=True),
        "the runs API": partial(run, server),
    }.items():
        model.pause_s, model.gate, began = 0.01, asyncio.Barrier(CROWD), time.perf_counter()
        sent = (asyncio.wait_for(send(f"run{n}"), 90) for n in range(CROWD))
        failures = [one for one in await asyncio.gather(*sent, return_exceptions=True) if one]
        verdict = f"{len(failures)}, such as {failures[0]!r:.200}" if failures else "0"
        rows.append([name, verdict, f"{time.perf_counter() - began:.1f}", f"{server.memory_mb():.0f}"])
        passed &= not failures
    model.pause_s, model.gate = 0, None
    print(table(rows), end="\n\n", flush=True)
    return passed


async def memory(server: Server) -> bool:
    """Tools that were never seen before fill the cache of schemas, and must then cost nothing more."""

    def usual(tag: str) -> Awaitable[None]:
        kind = int(tag, 16) % 4
        model, tool = ("ferrule", None) if kind < 2 else ("openai:m", "Say a tag back.")
        return complete(server, tag, model=model, stream=bool(kind % 2), tool=tool)

    def novel(tag: str) -> Awaitable[None]:
        return complete(server, tag, model="openai:m", stream=True, tool=tag)

    rows, passed = [["memory in MB, after requests", *(f"{REQUESTS // 5 * n:,}" for n in range(1, 6))]], True
    for name, send in {"agent and gateway": usual, "then a new tool in each": novel}.items():
        sizes = []
        for _ in range(5):
            await repeat(send, REQUESTS // 5)
            sizes.append(server.memory_mb())
        rows.append([name, *(f"{size:.1f}" for size in sizes)])
        passed &= sizes[-1] <= sizes[0] * (1 + MOST_GROWTH)
    print(table(rows), end="\n\n", flush=True)
    return passed


async def cpu(ferrule: Server, litellm: Server, model: Model) -> bool:
    rows, passed = [["CPU per request, ms", "ferrule", "LiteLLM", "ratio"]], True
    for name, stream, tool, model.pause_s in [
        ("a tool call", False, "Say a tag back.", 0),
        ("a tool call, streamed", True, "Say a tag back.", 0),
        (f"{CHUNKS} chunks, 5 ms apart", True, None, 0.005),
    ]:
        samples: list[list[float]] = [[], []]
        for times in (2 * AT_ONCE, 200, 200, 200):
            for server, own in zip((ferrule, litellm), samples, strict=True):
                before = server.cpu_s()
                await repeat(partial(complete, server, model="openai:m", stream=stream, tool=tool), times)
                own.append((server.cpu_s() - before) / times * 1000)
        ours, theirs = (sum(own[1:]) / len(own[1:]) for own in samples)  # the first round warms up
        rows.append([name, f"{ours:.2f}", f"{theirs:.1f}", f"{ours / theirs:.3f}"])
        passed &= ours / theirs <= MOST_CPU_RATIO
    print(table(rows), flush=True)
    return passed


async def measure(only: list[str], litellm: str | None, folder: str) -> bool:
    model, passed = Model(), True
    listener = await asyncio.start_server(model.converse, "127.0.0.1", 0, backlog=1024)
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    Path(folder, "echo.py").write_text(ECHO)
    command = [sys.executable, "-m", "ferrule", "serve", "-m", "openai:m", "-t", "echo.py"]
    ferrule = partial(started, command, {"FERRULE_TOKEN": TOKEN, "OPENAI_BASE_URL": url}, folder)
    if "crowd" in only:
        async with ferrule() as server:
            passed &= await crowd(server, model)
    if "memory" in only:
        async with ferrule() as server:
            passed &= await memory(server)
    if litellm and "cpu" in only:
        served = {"model_name": "openai:m", "litellm_params": {"model": "openai/m", "api_base": url, "api_key": "none"}}
        config = {"model_list": [served], "litellm_settings": {"telemetry": False}}
        Path(folder, "litellm.yaml").write_text(json.dumps(config))
        theirs = [litellm, "--config", "litellm.yaml", "--telemetry", "False"]
        env = LITELLM_OFFLINE | {"LITELLM_MASTER_KEY": TOKEN, "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
        async with ferrule() as server, started(theirs, env, folder) as proxy:
            passed &= await cpu(server, proxy, model)
    return passed


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["crowd", "memory", "cpu"]
    parser.add_argument("--litellm", type=os.path.abspath, metavar="PATH", help="its `litellm` command")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    if "cpu" in options.only and not options.litellm:
        parser.error("give --litellm, or --only crowd memory")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(measure(options.only, options.litellm, folder)) else 1)


if __name__ == "__main__":
    main()
