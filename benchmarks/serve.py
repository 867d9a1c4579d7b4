"""`ferrule serve` under load: many runs at once, memory over time, and CPU in each protocol. Needs Linux."""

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
from itertools import pairwise
from pathlib import Path

import aiohttp
from rig import TELEMETRY_OFF, Json, table
from scripted_model import LENGTH, Call, Reply, Request, render
from serve_protocols import PROTOCOLS

TOKEN = "sk-only-for-this-benchmark"
CROWD, REQUESTS, CHUNKS, AT_ONCE = 500, 10_000, 20, 8
MOST_GROWTH, MOST_CPU_RATIO, MOST_HISTORY_RATIO = 0.05, 0.2, 12
STEPS, TOOL = (10, 100, 1000), "Say a tag back."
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
        self.messages = 0
        """How many the last request held."""
        self.gate: asyncio.Barrier | None = None
        """Holds each answer half-way until the whole crowd has got there, which proves that they overlap."""

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while length := LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                request = Request(await reader.readexactly(int(length[1])))
                self.messages = len(request.messages)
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


async def complete(
    server: Server, tag: str, *, model: str, stream: bool, tool: str = "", protocol: str = "chat", steps: int = 0
) -> None:
    """`tool` is the description of the caller's tool, if it has one. `steps` earlier calls come before the prompt."""
    path, write, read = PROTOCOLS[protocol]
    async with server.http.post(path, json={"model": model, "stream": stream} | write(tag, tool, steps)) as response:
        text, arguments = read(await events_of(response) if stream else [await response.json()])
    if tool:
        expect(json.loads(arguments), {"tag": tag})
    else:
        expect(text, "".join(words(tag)))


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
        model, tool = ("ferrule", "") if kind < 2 else ("openai:m", TOOL)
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


async def cpu_ms(loads: list[tuple[Server, int, Json]]) -> list[float]:
    """Per request, for each server, number of requests in a round, and kind of request. They take turns."""
    seconds = [0.0] * len(loads)
    for is_warm in (False, True, True, True):
        for place, (server, times, options) in enumerate(loads):
            before = server.cpu_s()
            await repeat(partial(complete, server, model="openai:m", **options), times if is_warm else 2 * AT_ONCE)
            seconds[place] += (server.cpu_s() - before) / times if is_warm else 0
    return [total / 3 * 1000 for total in seconds]


async def cpu(ferrule: Server, litellm: Server, model: Model) -> bool:
    rows, passed = [["CPU per request, ms", "ferrule", "LiteLLM", "ratio"]], True
    for protocol in PROTOCOLS:
        for name, stream, tool, model.pause_s in [
            ("a tool call", False, TOOL, 0),
            ("a tool call, streamed", True, TOOL, 0),
            (f"{CHUNKS} chunks, 5 ms apart", True, "", 0.005),
        ]:
            options = {"protocol": protocol, "stream": stream, "tool": tool}
            ours, theirs = await cpu_ms([(ferrule, 200, options), (litellm, 200, options)])
            rows.append([f"{protocol}: {name}", f"{ours:.2f}", f"{theirs:.1f}", f"{ours / theirs:.3f}"])
            passed &= ours / theirs <= MOST_CPU_RATIO
    model.pause_s = 0
    print(table(rows), flush=True)
    return passed


async def history(server: Server, model: Model) -> bool:
    rows, passed = [["CPU per request in ms, after steps", *(f"{steps:,}" for steps in STEPS), "ratios"]], True
    for protocol in PROTOCOLS:
        options = {"protocol": protocol, "stream": True, "tool": TOOL}
        costs = await cpu_ms([(server, max(4000 // steps, 2 * AT_ONCE), options | {"steps": steps}) for steps in STEPS])
        expect(model.messages, 2 * STEPS[-1] + 2)
        ratios = [longer / shorter for shorter, longer in pairwise(costs)]
        rows.append([protocol, *(f"{cost:.1f}" for cost in costs), ", ".join(f"{ratio:.1f}" for ratio in ratios)])
        passed &= max(ratios) <= MOST_HISTORY_RATIO
    print(table(rows), end="\n\n", flush=True)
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
    if "history" in only:
        async with ferrule() as server:
            passed &= await history(server, model)
    if litellm and "cpu" in only:
        # Both must translate to chat completions. Left alone, LiteLLM would ask the model's server for Responses.
        upstream = {"model": "openai/m", "api_base": url, "api_key": "none", "use_chat_completions_api": True}
        settings = {"telemetry": False, "use_chat_completions_url_for_anthropic_messages": True}
        config = {"model_list": [{"model_name": "openai:m", "litellm_params": upstream}], "litellm_settings": settings}
        Path(folder, "litellm.yaml").write_text(json.dumps(config))
        theirs = [litellm, "--config", "litellm.yaml", "--telemetry", "False"]
        env = LITELLM_OFFLINE | {"LITELLM_MASTER_KEY": TOKEN, "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
        async with ferrule() as server, started(theirs, env, folder) as proxy:
            passed &= await cpu(server, proxy, model)
    return passed


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["crowd", "memory", "history", "cpu"]
    parser.add_argument("--litellm", type=os.path.abspath, metavar="PATH", help="its `litellm` command")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    if "cpu" in options.only and not options.litellm:
        parser.error("give --litellm, or --only crowd memory history")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(measure(options.only, options.litellm, folder)) else 1)


if __name__ == "__main__":
    main()
