"""Count the tasks that a small model finishes by itself, behind forge-guardrails' proxy, and in ferrule.

    python benchmarks/lift.py --forge PYTHON [--only WAY ...] [--tuning] [--save FILE]

PYTHON is a Python 3.12 that has requirements/forge-guardrails.txt. The method is in docs/models/local.md.
"""

import argparse
import asyncio
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from lift_tasks import CHANGES, HELD_OUT, TUNING, Task, World

from ferrule import Agent, FerruleError, ModelSettings, tool
from ferrule.models.local import LocalModel

MOST_STEPS, MOST_TOKENS, SECONDS = 6, 300, 300
KINDS = ("single", "chain", "restraint")
_STILL_A_CALL = r"""<tool_call>|["'](name|tool)["']:"""

Solve = Callable[[World, str], Awaitable[str]]
"""Gives the final answer to a prompt, or raises."""


class GaveUp(Exception):
    pass


async def plain_loop(http: aiohttp.ClientSession, url: str, world: World, prompt: str) -> str:
    """The loop of OpenAI's guide: run the reply's `tool_calls` until there are none."""
    functions = {function.__name__: function for function in world.tools}
    tools = [{"type": "function", "function": tool(function).spec()} for function in world.tools]
    messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
    for _ in range(MOST_STEPS):
        body = {"model": "model", "messages": messages, "tools": tools, "temperature": 0, "max_tokens": MOST_TOKENS}
        async with http.post(f"{url}/v1/chat/completions", json=body) as response:
            if not response.ok:
                raise GaveUp(await response.text())
            message = (await response.json())["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            return message["content"] or ""
        for call in message["tool_calls"]:
            try:
                result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except Exception as error:
                result = f"Error: {error}"
            text = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        if len(set(CHANGES)) < len(CHANGES):
            raise GaveUp("a change was repeated")  # the task is lost, and each further step takes long
    raise GaveUp(f"no answer after {MOST_STEPS} steps")


@asynccontextmanager
async def engine_server(options: argparse.Namespace) -> AsyncIterator[str]:
    """llama.cpp's own server on ferrule's weights and threads. Thinking is off, as it is in ferrule."""

    from ferrule.models.local.machine import thread_count
    from ferrule.models.local.server import import_engine
    from ferrule.models.local.weights import Fetcher

    xllamacpp = import_engine()
    params = xllamacpp.CommonParams()
    params.model.path = str((await asyncio.to_thread(Fetcher().fetch, options.model)).path)
    params.n_ctx, params.n_parallel, params.verbosity = 8192, 1, -1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count()
    params.default_template_kwargs, params.enable_reasoning = {"enable_thinking": "false"}, 0
    server = xllamacpp.Server(params)
    yield server.listening_address
    del server


@asynccontextmanager
async def plain(options: argparse.Namespace) -> AsyncIterator[Solve]:
    async with engine_server(options) as url, aiohttp.ClientSession() as http:
        yield partial(plain_loop, http, url)


@asynccontextmanager
async def forge(options: argparse.Namespace, *flags: str) -> AsyncIterator[Solve]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    async with engine_server(options) as backend, aiohttp.ClientSession() as http:
        command = [options.forge, "-m", "forge.proxy", "--backend-url", backend, "--port", str(port), *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with tempfile.TemporaryDirectory() as home, subprocess.Popen(command, env={"HOME": home}, **quiet) as proxy:
            try:
                while proxy.poll() is None and not _listens(port):
                    await asyncio.sleep(0.2)
                if proxy.poll() is not None:
                    sys.exit(f"The proxy did not start. Try: {' '.join(command)}")
                yield partial(plain_loop, http, f"http://127.0.0.1:{port}")
            finally:
                proxy.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@asynccontextmanager
async def ferrule(options: argparse.Namespace, **settings: Any) -> AsyncIterator[Solve]:
    model = LocalModel(options.model)

    async def solve(world: World, prompt: str) -> str:
        agent = Agent(model, tools=world.tools, settings=ModelSettings(**settings) if settings else None)
        return (await agent.run(prompt)).text

    await model.prepare()
    yield solve
    await model.aclose()


WAYS: dict[str, Callable[[argparse.Namespace], AbstractAsyncContextManager[Solve]]] = {
    "plain": plain,
    # Its documented options for a model like this. Without them it asks up to three times again after each answer.
    "forge": lambda options: forge(options, "--backend-capability", "prompt", "--inject-respond-tool"),
    "forge-defaults": forge,
    "ferrule": ferrule,
    "ferrule-no-second-look": partial(ferrule, second_look=False),
    "ferrule-thinking": partial(ferrule, reasoning_effort="low"),
}


def judge(task: Task, answer: str | None, changes: list[tuple[Any, ...]]) -> dict[str, bool]:
    """An answer that is still a call is none, even where the right thing was to change nothing."""
    made, wanted = Counter(changes), Counter(task.changes)
    is_answer = bool(answer and answer.strip()) and not re.search(_STILL_A_CALL, answer or "")
    return {
        "finished": is_answer and made == wanted and bool(re.search(task.says, answer or "", re.IGNORECASE)),
        "repeated": any(count > 1 for count in made.values()),
        "unwanted": any(change not in wanted for change in made),
    }


async def attempt(solve: Solve, world: World, task: Task) -> dict[str, Any]:
    CHANGES.clear()
    began, answer, failure = time.monotonic(), None, None
    try:
        answer = await asyncio.wait_for(solve(world, task.prompt), SECONDS)
    except (GaveUp, FerruleError, TimeoutError) as error:
        failure = repr(error)
    facts = {"kind": task.kind, "prompt": task.prompt, "answer": answer, "failure": failure, "changes": list(CHANGES)}
    return judge(task, answer, CHANGES) | facts | {"seconds": round(time.monotonic() - began, 1)}


def table(results: dict[str, list[dict[str, Any]]]) -> str:
    lines = ["| Way | Finished | Single | Chain | Restraint | Repeated | Unwanted |", "|---" * 7 + "|"]
    for way, rows in results.items():
        groups = [rows, *([row for row in rows if row["kind"] == kind] for kind in KINDS)]
        cells = [f"{sum(row['finished'] for row in group)} of {len(group)}" for group in groups]
        cells += [str(sum(row[fault] for row in rows)) for fault in ("repeated", "unwanted")]
        lines.append(f"| {way} | {' | '.join(cells)} |")
    return "\n".join(lines)


def misses(results: dict[str, list[dict[str, Any]]]) -> list[str]:
    if not (own := results.get("ferrule")):
        return []
    finished = {way: sum(row["finished"] for row in rows) for way, rows in results.items()}
    peers = [count for way, count in finished.items() if not way.startswith("ferrule")]
    targets = {
        "finishes the most": all(finished["ferrule"] > count for count in peers),
        "repeats no change": not any(row["repeated"] for row in own),
        "makes an unwanted change in at most a tenth of the tasks": sum(r["unwanted"] for r in own) <= len(own) / 10,
    }
    return [target for target, is_met in targets.items() if not is_met]


async def main(options: argparse.Namespace) -> int:
    results: dict[str, list[dict[str, Any]]] = {}
    for way in options.only:
        async with WAYS[way](options) as solve:
            for world in TUNING if options.tuning else HELD_OUT:
                for task in (task for task in world.tasks if task.kind in options.kinds):
                    row = await attempt(solve, world, task)
                    results.setdefault(way, []).append(row)
                    print(way, json.dumps(row, ensure_ascii=False), file=sys.stderr)
        if options.save:
            options.save.write_text(json.dumps(results, ensure_ascii=False, indent=1), encoding="utf-8")
    print(table(results))
    for target in (missed := misses(results)):
        print(f"Missed: ferrule {target}.")
    return bool(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", default="HuggingFaceTB/SmolLM3-3B", help="what would follow local:")
    parser.add_argument("--forge", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=["plain", "forge", "ferrule"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--tuning", action="store_true", help="run the tasks on which choices were made")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep every answer, as JSON")
    chosen = parser.parse_args()
    if not chosen.forge and any(way.startswith("forge") for way in chosen.only):
        parser.error("give --forge, or leave forge out with --only")
    sys.exit(asyncio.run(main(chosen)))
