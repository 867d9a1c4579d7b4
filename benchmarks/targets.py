"""What ferrule is meant to reach in the race, judged from the record that race.py makes."""

from __future__ import annotations

from typing import NamedTuple

import rig
from rig import Json


class Target(NamedTuple):
    label: str  # the metric, as race.py names it
    title: str
    unit: str
    below_best_peer: float  # ferrule's figure is at least this many times lower
    above_floor: float | None = None  # and at most this many times higher


TARGETS = (
    Target("cold start, wall ms", "Cold start to first answer", "ms", 2.5),
    Target("CPU ms/step, 20 steps", "CPU per step, 20 steps", "ms", 4, 2.3),
    Target("CPU ms/step, 200 steps", "CPU per step, 200 steps", "ms", 12, 2.3),
    Target("CPU ms/step, 20 steps, 200 tools", "CPU per step, 200 tools", "ms", 11, 2.3),
    Target("CPU us/chunk, 5000 chunks", "CPU per streamed chunk", "µs", 6, 3),
    Target("200 concurrent runs, CPU ms", "200 concurrent runs, CPU", "ms", 6),
    Target("200 concurrent runs, peak MB", "200 concurrent runs, memory", "MB", 1.5),
)
MET, MISSED, UNMEASURED = "met", "MISSED", "not measured"


class Verdict(NamedTuple):
    workload: str
    target: str
    measured: str = "-"
    outcome: str = UNMEASURED


def judge(record: Json) -> list[Verdict]:
    verdicts = []
    for target in TARGETS:
        row = record["results"].get(target.label, {})
        wanted = f"at least {target.below_best_peer:g}x below the best peer"
        if to_peer := row.get("to_best_peer", {}).get("ferrule"):
            outcome = MET if 1 / to_peer >= target.below_best_peer else MISSED
            verdicts.append(Verdict(target.title, wanted, f"{1 / to_peer:.2f}x ({row['best_peer']})", outcome))
        else:
            verdicts.append(Verdict(target.title, wanted))
        if target.above_floor:
            wanted = f"at most {target.above_floor:g}x floor"
            if to_floor := row.get("to_floor", {}).get("ferrule"):
                outcome = MET if to_floor <= target.above_floor else MISSED
                verdicts.append(Verdict(target.title, wanted, f"{to_floor:.2f}x", outcome))
            else:
                verdicts.append(Verdict(target.title, wanted))
    return [*verdicts, _judge_faults(record["faults"])]


def _judge_faults(cases: dict[str, Json]) -> Verdict:
    if not cases:
        return Verdict("Faults survived", "all")
    passed = [case["verdict"] != "FAIL" for key, case in cases.items() if key != "healthy"]
    outcome = MET if all(passed) and cases["healthy"]["verdict"] != "FAIL" else MISSED
    return Verdict("Faults survived", "all", f"{sum(passed)} of {len(passed)}", outcome)


def summary(record: Json) -> str:
    """The verdicts as a Markdown table, then what was measured, and on what."""
    versions = [
        f"- {name}: {', '.join(f'{package} {version}' for package, version in packages.items())}"
        for name, packages in record["versions"].items()
    ]
    verdicts = rig.table([["workload", "target", "measured", ""], *judge(record)])
    return "\n".join([verdicts, "", f"{record['machine']}; rounds: {record['rounds']}.", "", *versions])
