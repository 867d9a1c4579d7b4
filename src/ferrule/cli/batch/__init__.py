"""`ferrule batch`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import AbstractAsyncContextManager

import ferrule.threads as threads
from ferrule.cli.assembly import build_agent
from ferrule.cli.batch.places import here
from ferrule.cli.batch.progress import progress_bar
from ferrule.cli.batch.prompts import read_prompts
from ferrule.cli.batch.results import open_results
from ferrule.cli.batch.running import Batch, Place
from ferrule.cli.setup import Setup
from ferrule.cli.terminal import Terminal
from ferrule.events import Answer
from ferrule.home import expand_user


def batch(options: Namespace, terminal: Terminal) -> int:
    flags = vars(options)  # what stays in it describes the agent
    source, output = expand_user(flags.pop("input")), expand_user(flags.pop("output"))
    concurrency = flags.pop("concurrency")
    setup = Setup(options, terminal).show_notices()
    with read_prompts(source) as prompts, open_results(output, source, "on this machine") as results:
        work = Batch(prompts, results)
        try:
            if work.done < work.total:
                agent = build_agent(setup, options, terminal, lambda _: Answer.LATER)
                threads.wait_for(_run(work, here(agent, options, results.folder), concurrency, terminal))
        except KeyboardInterrupt:
            terminal.note(_summary(work))
            raise
        results.is_complete = work.done == work.total
    if work.stopped:
        terminal.error(work.stopped)
    terminal.note(_summary(work))
    return 0 if results.is_complete else 1


async def _run(work: Batch, opening: AbstractAsyncContextManager[Place], concurrency: int, terminal: Terminal) -> None:
    async with opening as place:
        with progress_bar(terminal, work.total, work.done) as report:
            await work.run(place, concurrency, report)


def _summary(work: Batch) -> str:
    failed = f", {work.failed} failed" if work.failed else ""
    rest = " Run the same command again for the rest." if work.done < work.total else ""
    return f"{work.done} of {work.total} done{failed}.{rest}"
