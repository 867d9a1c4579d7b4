"""What a run's own options cost, as a ratio to the CPU of a run on an agent that was built with the same ones."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from rig import scripted_model

from ferrule import Agent, Context, Hooks, Limits, ModelSettings

STEPS, RUNS, ROUNDS, MOST = 20, 5, 60, 1.1


def add(a: int, b: int) -> str:
    """Add two integers."""
    return f"result={a + b};"


def orders_of(user: str) -> Callable[[int], str]:
    def find_order(number: int) -> str:
        """Find one of the user's orders."""
        return f"{user} has no order {number}."

    return find_order


def options(model: str) -> dict[str, Any]:
    """Made anew for each run, as a web request would make them."""
    return {
        "model": model,
        "instructions": "The user is Ann.",
        "tools": [orders_of("Ann")],
        "output": str,
        "settings": ModelSettings(temperature=0),
        "limits": Limits(tool_timeout=30),
        "workspace": Path.cwd(),
        "approve": lambda question: False,
    }


async def greet(context: Context[str]) -> str:
    return f"The user is {context.deps}."


def contenders(model: str) -> dict[str, Callable[[], Awaitable[Any]]]:
    given = options(model)
    built = Agent(**given | {"tools": [add, *given["tools"]]})
    shared = Agent("openai:unused", tools=[add])
    return {
        "plain": partial(built.run, "Go."),
        "options that are None, and empty hooks": partial(
            built.replace(hooks=[Hooks()]).run, "Go.", **dict.fromkeys(given)
        ),
        "all options for one run": lambda: shared.run("Go.", **options(model)),
        "instructions from a function": partial(built.replace(instructions=greet).run, "Go.", deps="Ann"),
    }


async def ratios(steps: int) -> float:
    runs = contenders(f"openai:loop-{steps}-0")
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(ROUNDS):
        for name, run in runs.items():
            started = time.process_time()
            for _ in range(RUNS):
                assert (await run()).output == f"done: {steps} results, 2 tools"
            best[name] = min(best[name], (time.process_time() - started) / RUNS)
    print(f"A run of {steps} calls")
    for name, seconds in best.items():
        print(f"  {name}: {seconds * 1000:.2f} ms, ratio {seconds / best['plain']:.3f}")
    return max(best.values()) / best["plain"]


if __name__ == "__main__":
    with scripted_model() as url:
        os.environ |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted", "NO_PROXY": "127.0.0.1"}
        asyncio.run(ratios(1))  # for the record: the target is for the race's run
        sys.exit(asyncio.run(ratios(STEPS)) > MOST)
