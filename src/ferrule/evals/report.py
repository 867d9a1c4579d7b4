"""Trials as table cells, as an account of what went wrong, and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from ferrule.evals.scoring import Share, Trial, summarise
from ferrule.evals.suite import Case

HEAD = ("MODEL", "PASSED", "TOOL", "ARGUMENTS", "ANSWER", "REPAIR", "STEPS", "TOKENS", "ERRORS")
_MOST_CHARS = 300


def row(model: str, trials: Sequence[Trial]) -> list[str]:
    total = summarise(trials)
    shares = total.passed, total.right_tool, total.right_arguments, total.right_answer, total.needed_repair
    means = (f"{total.steps:.1f}", f"{total.tokens:.0f}") if total.passed.of else ("-", "-")
    return [model, *map(_cell, shares), *means, str(total.errors)]


def _cell(share: Share) -> str:
    return f"{share.count}/{share.of}" if share.of else "-"


def failures(model: str, trials: Sequence[Trial]) -> Iterator[str]:
    """Repeats that went the same way are told once, and so is each error."""
    accounts = Counter("\n".join(_account(model, trial)) for trial in trials if trial.outcome == "failed")
    for account, times in accounts.items():
        yield account + (f"\n  ({times} times)" if times > 1 else "")
    lines: dict[str, list[int]] = {}
    for trial in trials:
        if trial.outcome == "error":
            lines.setdefault(trial.problem, []).append(trial.case.line)
    for problem, met in lines.items():
        yield f"ERROR {model}, in {len(met)} of {len(trials)} runs, first at line {met[0]}: {problem}"


def _account(model: str, trial: Trial) -> Iterator[str]:
    case = trial.case
    scores = {"tool": trial.right_tool, "arguments": trial.right_arguments, "answer": trial.right_answer}
    wrong = ", ".join(name for name, score in scores.items() if score is False)
    yield f"FAILED {model}, line {case.line}: {f'wrong {wrong}' if wrong else 'no answer'}"
    yield f"  prompt:   {_short(case.prompt)}"
    calls = ", ".join(f"{call['name']} {_json(call['arguments'])}" for call in _expected_calls(case)) or "no call"
    yield f"  expected: {calls}" + (f"; an answer with {', '.join(map(_json, case.answer))}" if case.answer else "")
    for call in trial.calls:
        yield f"  {'called: ' if call.ran else 'refused:'}  {call.name} {_short(_json(call.arguments))}"
        yield f"            -> {_short(call.result)}"
    yield f"  stopped:  {trial.problem}" if trial.problem else f"  answer:   {_short(trial.answer)}"


def as_json(model: str, trials: Sequence[Trial]) -> dict[str, Any]:
    return {"model": model, **asdict(summarise(trials)), "trials": [_trial_as_json(trial) for trial in trials]}


def _trial_as_json(trial: Trial) -> dict[str, Any]:
    case = trial.case
    described = {"line": case.line, "prompt": case.prompt, "calls": _expected_calls(case), "answer": case.answer}
    plain = {field.name: getattr(trial, field.name) for field in fields(trial)}
    return plain | {"case": described, "calls": [asdict(call) for call in trial.calls]}


def _expected_calls(case: Case) -> list[dict[str, Any]]:
    return [
        {"name": call.tool.text(), "arguments": {name: entry.plain() for name, entry in call.arguments.items()}}
        for call in case.calls
    ]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MOST_CHARS else line[:_MOST_CHARS] + "…"
