"""Compare what a model did with what a case expects, and add the trials up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ferrule.evals.suite import Case, Expected
from ferrule.evals.values import has_members
from ferrule.tools import Tool


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: dict[str, Any]
    repairs: tuple[str, ...]
    dialect: str | None
    ran: bool
    ok: bool
    result: str


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of one case. A score is None where there is nothing to judge."""

    case: Case
    outcome: Literal["passed", "failed", "error"]
    right_tool: bool | None = None
    right_arguments: bool | None = None
    right_answer: bool | None = None
    calls: tuple[Call, ...] = ()
    answer: str = ""
    problem: str = ""
    """Why the run ended with no answer."""
    steps: int = 0
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class Share:
    count: int
    of: int


@dataclass(frozen=True, slots=True)
class Summary:
    """Trials that ended in a model error count in `errors` alone. `steps` and `tokens` are means."""

    passed: Share
    right_tool: Share
    right_arguments: Share
    right_answer: Share
    needed_repair: Share
    steps: float
    tokens: float
    errors: int


def summarise(trials: Sequence[Trial]) -> Summary:
    judged = [trial for trial in trials if trial.outcome != "error"]
    return Summary(
        _share([trial.outcome == "passed" for trial in judged]),
        _share([trial.right_tool for trial in judged]),
        _share([trial.right_arguments for trial in judged]),
        _share([trial.right_answer for trial in judged]),
        _share([bool(call.repairs or call.dialect) for trial in judged for call in trial.calls]),
        sum(trial.steps for trial in judged) / (len(judged) or 1),
        sum(trial.tokens for trial in judged) / (len(judged) or 1),
        len(trials) - len(judged),
    )


def _share(scores: Sequence[bool | None]) -> Share:
    return Share(scores.count(True), len(scores) - scores.count(None))


def has_right_tools(case: Case, calls: Sequence[Call]) -> bool:
    return {call.name for call in calls} == {call.tool.text() for call in case.calls}


def has_right_arguments(case: Case, calls: Sequence[Call], tools: Mapping[str, Tool]) -> bool:
    """Whether the calls that ran pair off with the expected ones, in any order.

    A call that failed counts only if the case asks for its very arguments, since the fault is then the tool's.
    """
    exact = [expected for expected in case.calls if expected.arguments]
    ran = [call for call in calls if call.ran and (call.ok or any(_fits(one, call, tools[call.name]) for one in exact))]
    partners: dict[int, Expected] = {}

    def pair(expected: Expected, tried: set[int]) -> bool:
        for index, call in enumerate(ran):
            if index not in tried and _fits(expected, call, tools[call.name]):
                tried.add(index)
                if index not in partners or pair(partners[index], tried):
                    partners[index] = expected
                    return True
        return False

    return len(ran) == len(case.calls) and all(pair(expected, set()) for expected in case.calls)


def _fits(expected: Expected, call: Call, tool: Tool) -> bool:
    schema = tool.parameters
    return call.name == expected.tool.text() and has_members(expected.arguments, call.arguments, schema, schema)
