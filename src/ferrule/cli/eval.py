"""`ferrule eval`."""

from __future__ import annotations

import json
import shutil
from argparse import Namespace
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import ferrule.support.threads as threads
from ferrule.agents.agent import Agent
from ferrule.catalog.groups import with_groups
from ferrule.cli.batch.progress import progress_bar
from ferrule.cli.setup import build_agent, set_up, spec_of
from ferrule.cli.table import table
from ferrule.cli.terminal import Terminal
from ferrule.evals import report
from ferrule.evals.running import StandIns, run_suite
from ferrule.evals.scoring import Trial, summarise
from ferrule.evals.suite import Suite, read_suite
from ferrule.support.home import expand_user
from ferrule.support.redaction import redact
from ferrule.tools import Toolset

_Results = list[tuple[str, list[Trial]]]


def evaluate(options: Namespace, terminal: Terminal) -> int:
    suite = read_suite(expand_user(options.file))
    declared = [Toolset("eval", suite.declared)] if suite.declared else []
    spec = spec_of(options)
    spec = replace(spec, tools=(*suite.named, *spec.tools), instructions=spec.instructions or suite.instructions)
    builder = set_up(spec, terminal)
    # Only the default tools depend on the model. Otherwise a mistake in the file need not wait for a download.
    prepares = not (declared or spec.tools or spec.agent)
    agents = [
        build_agent(builder, replace(spec, model=name), terminal, prepares=prepares, tools=declared)
        for name in dict.fromkeys(options.models or [""])
    ]
    results: _Results = []
    stand_ins = StandIns(with_groups(spec.rules, builder.settings.toolsets), has_default_tools=prepares)
    show = _show_json if options.json else _show
    try:
        threads.wait_for(_run(suite, agents, options.repeats, stand_ins, terminal, results))
    except KeyboardInterrupt:
        if finished := [(model, trials) for model, trials in results if trials]:
            show(finished, terminal, is_complete=False)
        raise
    show(results, terminal, is_complete=True)
    complaints = [text for model, trials in results if (text := _complaint(model, trials, options.threshold))]
    for complaint in complaints:
        terminal.error(complaint)
    return 1 if complaints else 0


async def _run(
    suite: Suite, agents: list[Agent], repeats: int, stand_ins: StandIns, terminal: Terminal, results: _Results
) -> None:
    """Adds to `results` as it goes, so that Ctrl-C loses no finished run."""
    async with AsyncExitStack() as stack:
        for agent in agents:
            await stack.enter_async_context(agent)
        for agent in agents:
            suite.check({tool.name: tool for tool in await agent.list_tools()})
        failed = 0
        with progress_bar(terminal, len(suite.cases) * repeats * len(agents), 0) as advance:
            for agent in agents:
                trials: list[Trial] = []
                results.append((agent.model.name, trials))
                async with aclosing(run_suite(suite, agent, repeats, stand_ins)) as running:
                    async for trial in running:
                        trials.append(trial)
                        failed += trial.outcome != "passed"
                        advance(failed)


def _show_json(results: _Results, terminal: Terminal, *, is_complete: bool) -> None:
    models = [report.as_json(model, trials) for model, trials in results]
    terminal.answer(redact(json.dumps({"version": 1, "complete": is_complete, "models": models}, ensure_ascii=False)))


def _show(results: _Results, terminal: Terminal, *, is_complete: bool) -> None:
    for model, trials in results:
        for account in report.failures(model, trials):
            terminal.answer(redact(account) + "\n")
    rows = [report.row(model, trials) for model, trials in results]
    if terminal.streams:
        terminal.answer(table(report.HEAD, rows, max(shutil.get_terminal_size().columns, 110)))
    else:  # a CI log needs the heads too
        terminal.answer(table(report.HEAD, [report.HEAD, *rows], None))
    if not is_complete:
        terminal.note("These are only the runs that had finished.")


def _complaint(model: str, trials: list[Trial], threshold: float) -> str | None:
    total = summarise(trials)
    if total.errors:
        return f"{model} gave an error in {total.errors} of {len(trials)} runs, so its score is incomplete."
    if 100 * total.passed.count < threshold * total.passed.of:
        return f"{model} passed {total.passed.count} of {total.passed.of} runs, which is below {threshold:g}%."
    return None
