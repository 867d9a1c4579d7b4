"""`ferrule batch`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import ferrule.support.threads as threads
from ferrule.agents.building import Builder
from ferrule.agents.spec import RunSpec
from ferrule.cli.batch.local import here
from ferrule.cli.batch.progress import progress_bar
from ferrule.cli.batch.prompts import read_prompts
from ferrule.cli.batch.results import open_results
from ferrule.cli.batch.running import Batch, Place
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.terminal import Terminal
from ferrule.errors import ConfigError
from ferrule.runtime.calls.approvals import answer_later
from ferrule.support.home import expand_user


def batch(options: Namespace, terminal: Terminal) -> int:
    source, output, spec = expand_user(options.input), expand_user(options.output), spec_of(options)
    if options.task_queue and options.temporal is None:
        raise ConfigError("--task-queue chooses among workers. Add --temporal ADDRESS, or drop it.")
    builder = set_up(spec, terminal)
    place = "on this machine" if options.temporal is None else "on a cluster"
    with (
        read_prompts(source) as prompts,
        open_results(output, source, place, None if options.append else prompts.lines) as results,
    ):
        work = Batch(prompts, results)
        try:
            if work.done < work.total:
                opening = _place(builder, spec, options, terminal, results.folder)
                threads.wait_for(_run(work, opening, options.concurrency, terminal))
        except KeyboardInterrupt:
            terminal.note(_summary(work))
            raise
        if work.done == work.total:
            results.has_unfinished_runs = False
    if work.stopped:
        terminal.error(work.stopped)
    terminal.note(_summary(work))
    return 0 if work.done == work.total else 1


def _place(
    builder: Builder, spec: RunSpec, options: Namespace, terminal: Terminal, folder: Path
) -> AbstractAsyncContextManager[Place]:
    if options.temporal is None:
        return here(build_agent(builder, spec, terminal, approve=answer_later), spec, folder)
    from ferrule.cli.batch.remote import on_workers
    from ferrule.cli.remote import choice_for, cluster_for

    return on_workers(cluster_for(builder, spec, options), choice_for(spec, options))


async def _run(work: Batch, opening: AbstractAsyncContextManager[Place], concurrency: int, terminal: Terminal) -> None:
    async with opening as place:
        with progress_bar(terminal, work.total, work.done) as report:
            await work.run(place, concurrency, report)


def _summary(work: Batch) -> str:
    failed = f", {work.failed} failed" if work.failed else ""
    rest = " Run the same command again for the rest." if work.done < work.total else ""
    return f"{work.done} of {work.total} done{failed}.{rest}"
