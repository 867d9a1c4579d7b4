"""The CPU of a step in each wire protocol, as a ratio to chat completions. The server runs in another process."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ferrule import Agent
from ferrule.models.providers import Protocol, Provider, Quirks
from ferrule.models.remote import RemoteModel

Json = dict[str, Any]

SIZES, STEPS_A_SAMPLE, ROUNDS, TARGET = (20, 200), 200, 7, 1.5


def add(a: int, b: int) -> str:
    """Add two integers."""
    return f"result={a + b};"


def halves(step: int) -> tuple[str, str]:
    return f'{{"a": {step}, ', '"b": 1}'


def chat(step: int, last: bool) -> list[Json]:
    opening = {"index": 0, "id": f"call_{step}", "type": "function", "function": {"name": "add", "arguments": ""}}
    pieces = [opening, *({"index": 0, "function": {"arguments": half}} for half in halves(step))]
    deltas: list[Json] = [{"content": "done"}] if last else [{"tool_calls": [piece]} for piece in pieces]
    return [
        *({"choices": [{"index": 0, "delta": delta}]} for delta in [{"role": "assistant"}, *deltas]),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop" if last else "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}},
    ]


def responses(step: int, last: bool) -> list[Json]:
    item: Json = {"type": "function_call", "id": f"fc_{step}", "call_id": f"call_{step}", "name": "add"}
    whole: Json = {"arguments": "".join(halves(step))}
    deltas = [{"type": "response.function_call_arguments.delta", "delta": half} for half in halves(step)]
    if last:
        item, whole = {"type": "message", "id": "msg"}, {"content": [{"type": "output_text", "text": "done"}]}
        deltas = [{"type": "response.output_text.delta", "delta": "done"}]
    usage = {"input_tokens": 10, "output_tokens": 5}
    return [
        {"type": "response.created", "response": {"output": []}},
        {"type": "response.in_progress", "response": {"output": []}},
        {"type": "response.output_item.added", "item": item},
        *deltas,
        {"type": f"response.{'output_text' if last else 'function_call_arguments'}.done"},
        {"type": "response.output_item.done", "item": item | whole},
        {"type": "response.completed", "response": {"status": "completed", "output": [item | whole], "usage": usage}},
    ]


def anthropic(step: int, last: bool) -> list[Json]:
    block: Json = {"type": "tool_use", "id": f"toolu_{step}", "name": "add", "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(step)]
    if last:
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": "done"}]
    reason = "end_turn" if last else "tool_use"
    return [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 10}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def gemini(step: int, last: bool) -> list[Json]:
    part = {"text": "done"} if last else {"functionCall": {"name": "add", "args": {"a": step, "b": 1}}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}]


def ollama(step: int, last: bool) -> list[Json]:
    call = {"id": f"call_{step}", "function": {"name": "add", "arguments": {"a": step, "b": 1}}}
    message = {"content": "done"} if last else {"tool_calls": [call]}
    return [{"message": message, "done": False}, {"done": True, "prompt_eval_count": 10, "eval_count": 5}]


REPLIES: dict[Protocol, Callable[[int, bool], list[Json]]] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": ollama,
}


async def answer(request: web.Request) -> web.Response:
    """The results in the request say how far the run has got, so one that loses history fails."""
    _, protocol, size, *_ = request.path.split("/")
    step = (await request.read()).count(b"result=")
    events = {str(name): reply for name, reply in REPLIES.items()}[protocol](step, step == int(size) - 1)
    if protocol == "ollama":
        return web.Response(text="".join(f"{json.dumps(one)}\n" for one in events), content_type="application/x-ndjson")
    lines = [(f"event: {one['type']}\n" if "type" in one else "") + f"data: {json.dumps(one)}\n\n" for one in events]
    end = "data: [DONE]\n\n" if protocol == "chat" else ""
    return web.Response(text="".join(lines) + end, content_type="text/event-stream")


async def serve() -> None:
    runner = web.ServerRunner(web.Server(answer))  # type: ignore[arg-type]
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


async def cpu_per_step(port: int, protocol: Protocol, size: int) -> float:
    url = f"http://127.0.0.1:{port}/{protocol}/{size}"
    provider = Provider(name="scripted", protocol=protocol, base_url=url, quirks=Quirks(native_calls=True))
    agent = Agent(RemoteModel(provider, "m"), tools=[add], max_steps=size + 1)
    runs, start = STEPS_A_SAMPLE // size, time.process_time()
    for _ in range(runs):
        run = await agent.run("Count.")
        if run.text != "done" or sum(result.ok for result in run.tool_results) != size - 1:
            raise SystemExit(f"{protocol} did not do the work: {run.text!r}")
    return (time.process_time() - start) / (runs * size)


async def measure(port: int) -> float:
    """Prints the figures, and returns the worst ratio. The protocols take turns, so that drift touches all alike."""
    worst = 0.0
    for size in SIZES:
        rounds = [{name: await cpu_per_step(port, name, size) for name in REPLIES} for _ in range(ROUNDS)]
        best = {name: min(one[name] for one in rounds) for name in REPLIES}
        for name, seconds in best.items():
            print(f"{size:>4} steps  {name:<10} {seconds * 1000:.2f} ms  {seconds / best['chat']:.2f}x")
        worst = max(worst, max(best.values()) / best["chat"])
    return worst


def main() -> int:
    with subprocess.Popen([sys.executable, __file__, "--serve"], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            return int(asyncio.run(measure(int(server.stdout.readline()))) > TARGET)
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(asyncio.run(serve()) if "--serve" in sys.argv else main())
