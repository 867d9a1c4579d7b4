"""Two workers against one, and what a run and a step cost on a worker and at home. Needs Linux."""

from __future__ import annotations

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Any

from rig import HERE, table

from ferrule import Agent, RunResult
from ferrule.cluster import Cluster
from ferrule.sessions import SqliteStore

sys.path.append(str(HERE.parent))

from tests.cluster.support import Temporal, Workers
from tests.postgres import Postgres, running_postgres

SLOTS, RUNS, CALLS, LEAST_GAIN = 8, 64, 3, 1.8
WAITS_S = 0.5, 2.0
"""The target is for the longer. With the shorter, the servers' own CPU begins to count on a small machine."""
LONG, SAMPLES, ROUNDS = 40, 20, 3

MODEL = """
from ferrule import Model
from ferrule.events import TextEvent
from ferrule.models import Finish, RawCall


class Counting(Model):
    name = "counting"

    async def stream(self, request):
        calls, seconds = request.messages[0].text.split()
        done = sum(one.role == "tool" and one.ok for one in request.messages)
        yield RawCall("wait", {"step": done, "seconds": float(seconds)}) if done < int(calls) else TextEvent(str(done))
        yield Finish()
"""
TOOL = '''
import asyncio


async def wait(step: int, seconds: float) -> str:
    """Wait."""
    await asyncio.sleep(seconds)
    return str(step).ljust(1000, ".")
'''

Run = Callable[[str], Awaitable[RunResult[Any]]]


async def checked(run: Run, calls: int, wait_s: float = 0) -> None:
    if (text := (await run(f"{calls} {wait_s}")).text) != str(calls):
        sys.exit(f"A run of {calls} calls answered {text!r}.")


async def runs_a_second(run: Run, wait_s: float) -> float:
    await asyncio.gather(*(checked(run, 1) for _ in range(2 * SLOTS)))
    began = time.perf_counter()
    await asyncio.gather(*(checked(run, CALLS, wait_s) for _ in range(RUNS)))
    return RUNS / (time.perf_counter() - began)


def cpu_ms(pid: int, *, with_children: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    total = sum(map(int, fields[11 : 15 if with_children else 13])) * 1000 / os.sysconf("SC_CLK_TCK")
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if with_children else ():
        with suppress(FileNotFoundError):
            total += cpu_ms(int(child))
    return total


async def costs(run: Run, meters: dict[str, Callable[[], float]]) -> dict[str, tuple[float, float]]:
    """For each meter: a run with no call, and each further step. The median of the rounds."""

    async def mean(calls: int) -> dict[str, float]:
        before = {name: read() for name, read in meters.items()}
        for _ in range(SAMPLES):
            await checked(run, calls)
        return {name: (read() - before[name]) / SAMPLES for name, read in meters.items()}

    await checked(run, LONG)
    rounds = [(await mean(0), await mean(LONG)) for _ in range(ROUNDS)]
    return {
        name: (
            statistics.median(short[name] for short, _ in rounds),
            statistics.median((long[name] - short[name]) / LONG for short, long in rounds),
        )
        for name in meters
    }


async def measure(temporal: Temporal, postgres: Postgres, workers: Workers) -> bool:
    flags = "-m", "counting", "-t", "wait.py", "--slots", SLOTS
    own = {"time, ms": lambda: time.perf_counter() * 1000, "caller's CPU, ms": lambda: time.process_time() * 1000}
    with SqliteStore("local.db") as store:
        async with Agent("counting", tools=["./wait.py"]) as agent:
            local = await costs(lambda prompt: agent.run(prompt, session=store.session()), own)
    async with Cluster(temporal.address) as cluster:
        worker = workers.start(*flags)
        with postgres.connect() as database:

            def ask(query: str) -> Any:
                return database.execute(query).fetchone()[0]

            postmaster = int(ask("SELECT pg_read_file('postmaster.pid')").split()[0])
            servers = {
                "worker's CPU, ms": lambda: cpu_ms(worker.pid),
                "Temporal's CPU, ms": lambda: cpu_ms(temporal.process.pid),
                "PostgreSQL's CPU, ms": lambda: cpu_ms(postmaster, with_children=True),
                "PostgreSQL's writing transactions": lambda: ask("SELECT txid_snapshot_xmax(txid_current_snapshot())"),
                "PostgreSQL's log, kB": lambda: float(ask("SELECT pg_current_wal_lsn() - '0/0'")) / 1000,
            }
            remote = await costs(cluster.run, own | servers)
        one = [await runs_a_second(cluster.run, wait_s) for wait_s in WAITS_S]
        workers.start(*flags)
        two = [await runs_a_second(cluster.run, wait_s) for wait_s in WAITS_S]

    rows = [["", "local run", "local step", "cluster run", "cluster step"]]
    for name, figures in remote.items():
        at_home = [f"{figure:.1f}" for figure in local[name]] if name in local else ["", ""]
        rows.append([name, *at_home, *(f"{figure:.1f}" for figure in figures)])
    print(table(rows), end="\n\n")
    rows = [["a call waits, s", "one worker, runs/s", "two workers, runs/s", "gain"]]
    rows += [[f"{figure:.2f}" for figure in (*row, row[2] / row[1])] for row in zip(WAITS_S, one, two, strict=True)]
    print(table(rows))
    return two[-1] / one[-1] >= LEAST_GAIN


def main() -> int:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(chdir(folder))
        (folder / "home/models").mkdir(parents=True)
        (folder / "home/models/counting.py").write_text(MODEL)
        (folder / "wait.py").write_text(TOOL)
        postgres, temporal = stack.enter_context(running_postgres()), Temporal(folder).start()
        stack.callback(temporal.stop)
        for name in [name for name in os.environ if name.startswith(("FERRULE_", "OTEL_"))]:
            del os.environ[name]
        os.environ.update(FERRULE_HOME=str(folder / "home"), FERRULE_STORE=postgres.url("postgres"))
        workers = Workers(temporal.address, folder)
        stack.callback(workers.stop)
        return 0 if asyncio.run(measure(temporal, postgres, workers)) else 1


if __name__ == "__main__":
    sys.exit(main())
