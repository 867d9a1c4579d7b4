"""What storing a session costs: the CPU of a step, and listing and opening beside the command's own start-up."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from pathlib import Path
from timeit import timeit

from ferrule import Agent, AssistantMessage, Session, ToolCall, ToolResult, Usage, UserMessage
from ferrule.events import TextEvent
from ferrule.models import Model, Part, RawCall, Request
from ferrule.sessions import SqliteStore
from ferrule.sessions.entries import Entry, Started

MARKS, SPAN, ROUNDS, MANY = (200, 2000), 100, 5, 10_000
MOST_MS, MOST_GROWTH = 1.0, 1.15  # the growth allows for noise
STEPS = MARKS[-1] + SPAN
TEXT = "The parcel left the depot on Tuesday and should arrive by the end of the week. " * 3


def send(number: int) -> str:
    """Send a parcel."""
    return TEXT


class Clock(Model):
    """Calls the tool at every step, and notes the CPU time of the whole process."""

    name = "clock"

    def __init__(self) -> None:
        self.times: list[float] = []

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        self.times.append(time.process_time())
        yield RawCall("send", {"number": len(self.times)}) if len(self.times) <= STEPS else TextEvent("Done.")


def step_ms(session: Session) -> list[float]:
    """The mean around each mark, so that checkpoints count too."""
    model = Clock()
    agent = Agent(model, tools=[send], max_steps=STEPS + 1)
    asyncio.run(agent.run("Go.", session=session))
    return [(model.times[mark + SPAN] - model.times[mark - SPAN]) / (2 * SPAN) * 1000 for mark in MARKS]


def steps(folder: Path, *, flush: bool) -> bool:
    print(f"A tool with side effects, and flush={flush}")
    plain, stored = [], []
    for number in range(ROUNDS):
        plain.append(step_ms(Session()))
        with SqliteStore(folder / f"steps-{flush}-{number}.db", flush=flush) as store:
            stored.append(step_ms(store.session()))
    extras = []
    for place, mark in enumerate(MARKS):
        without, within = (statistics.median(one[place] for one in times) for times in (plain, stored))
        extras.append(within - without)
        print(f"  step {mark}: {without:.2f} ms unstored, {within:.2f} ms stored, {within - without:.2f} ms more")
    return max(extras) <= MOST_MS and extras[1] <= extras[0] * MOST_GROWTH


def fill(store: SqliteStore) -> None:
    usage = Usage(1000, 50, 0, 1)
    long: list[Entry] = []
    for number in range(MANY // 4):
        call = ToolCall(f"call_{number}", "send", {"number": number})
        long += [UserMessage(TEXT), AssistantMessage("", (call,), model="clock", usage=usage), Started(call.id)]
        long += [ToolResult(call.id, "send", True, TEXT, seconds=0.1), AssistantMessage(TEXT, usage=usage)]
    for name, entries in {"long": long, **{f"short-{number}": long[:5] for number in range(MANY - 1)}}.items():
        lease = store.lease(name)
        lease.write(name, 0, entries, {}, durable=False)
        lease.release()


def reading(folder: Path) -> bool:
    path = folder / "sessions.db"
    with SqliteStore(path) as store:
        fill(store)

    def command(*words: str, home: Path = folder) -> None:
        environment = {**os.environ, "FERRULE_HOME": str(home)}
        subprocess.run([sys.executable, "-m", "ferrule", *words], env=environment, capture_output=True, check=True)

    def listing() -> None:
        with SqliteStore(path) as store:
            assert len(store.sessions()) == MANY

    def opening() -> None:
        with SqliteStore(path) as store:
            assert len(store.session("long").messages) == MANY

    jobs: dict[str, Callable[[], None]] = {
        "ferrule sessions, with none stored": partial(command, "sessions", home=folder / "empty"),
        "listing 10,000 sessions": listing,
        "opening 10,000 messages": opening,
        "ferrule sessions, start-up included": partial(command, "sessions"),
        "ferrule sessions show, start-up included": partial(command, "sessions", "show", "long"),
    }
    rounds = [[timeit(job, "import gc; gc.enable()", number=1) for job in jobs.values()] for _ in range(ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(jobs, best, strict=True):
        print(f"{name}: {seconds * 1000:.0f} ms, ratio {seconds / best[0]:.2f}")
    return max(best[1:3]) < best[0]


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        steps(folder, flush=True)  # for the record: the targets are for the default
        sys.exit(not all([steps(folder, flush=False), reading(folder)]))
