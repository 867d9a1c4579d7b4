"""Time an embedded model's first token with an empty prompt cache, and again in a newly loaded engine.

    python benchmarks/first_token.py [SOURCE]

Loading is left out. It exits 1 if the second takes more than a third of the first one's time.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import aclosing

from ferrule import Agent, ModelSettings
from ferrule.models.local import LocalModel

TOOLS = ["calculate", "file_manager", "shell", "web"]


async def first_token(source: str) -> float:
    model, settings = LocalModel(source), ModelSettings(max_tokens=1, guided=False)
    await Agent(model, settings=settings).run("Hi")  # loads the weights
    async with Agent(model, tools=TOOLS, settings=settings, max_steps=1) as agent:
        await agent.list_tools()
        began = time.perf_counter()
        async with aclosing(agent.stream("What is 12345 + 67890?")) as events:
            async for event in events:
                if event.type != "notice":
                    break
        return time.perf_counter() - began


async def main(source: str = "HuggingFaceTB/SmolLM3-3B") -> bool:
    with tempfile.TemporaryDirectory() as home:
        os.environ["FERRULE_HOME"] = home
        first, second = await first_token(source), await first_token(source)
    print(f"first {first:.1f} s, second {second:.1f} s, ratio {second / first:.3f}")
    return second > first / 3


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:2])))
