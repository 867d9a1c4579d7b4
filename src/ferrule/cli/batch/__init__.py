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
from ferrule.cli.batch.record import options_of
from ferrule.cli.batch.results import Results, open_results
from ferrule.cli.batch.review import Review, review
from ferrule.cli.batch.running import Batch, Place
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.terminal import YELLOW, Terminal
from ferrule.errors import ConfigError
from ferrule.runtime.calls.approvals import answer_later
from ferrule.support.home import expand_user


def batch(options: Namespace, terminal: Terminal) -> int:
    source, output, spec = expand_user(options.input), expand_user(options.output), spec_of(options)
    if options.task_queue and options.temporal is None:
        raise ConfigError("--task-queue chooses among workers. Add --temporal ADDRESS, or drop it.")
    builder = set_up(spec, terminal)
    place = "on this machine" if options.temporal is None else "on a cluster"
    asked_with = options_of(builder, spec, is_local=options.temporal is None)
    with (
        read_prompts(source, options.sheet) as prompts,
        open_results(output, source, place, prompts.lines, prompts.separator, append=options.append) as results,
    ):
        found = review(prompts, results, asked_with, options.old_answers)
        _tell(found, results, terminal)
        work = Batch(prompts, results, asked_with, found.outdated)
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


def _tell(found: Review, results: Results, terminal: Terminal) -> None:
    if found.outdated:
        terminal.note(
            f"{len(found.outdated)} of the answers in {results.path.name} will be asked for again, since the prompt "
            f"or the options have changed. What they replace goes to {results.replaced.name}."
        )
    if found.unchecked:
        terminal.note(
            f"{found.unchecked} of the answers in {results.path.name} cannot be checked against the prompts: an older "
            "ferrule wrote them, or they were edited or moved. They count as done. Add --old-answers redo to ask "
            "again, or --old-answers keep if they are right.",
            YELLOW,
        )


def _summary(work: Batch) -> str:
    counts = {"failed": work.failed - work.cut_off, "cut off": work.cut_off, "still outdated": len(work.outdated)}
    others = "".join(f", {count} {what}" for what, count in counts.items() if count > 0)
    rest = " Run the same command again for the rest." if work.done < work.total else ""
    why = " Each error in the output says what to change." if work.cut_off else ""
    return f"{work.done} of {work.total} done{others}.{why}{rest}"
