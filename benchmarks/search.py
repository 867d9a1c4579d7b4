"""Recall and cost of the tool search: python benchmarks/search.py FOLDER [--words-only].

FOLDER holds data sets, each a folder with tools.json and queries.jsonl (docs/tools/many.md names two). The weights were
chosen on the even lines of the queries, so the odd lines are the held-out half. Exits 1 if a target is missed.
"""

import json
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from ferrule.tools import ToolIndex

TARGETS = {("toole", False): 0.63, ("bfcl", False): 0.855, ("toole", True): 0.78, ("bfcl", True): 0.89}
MANY = 10_000
MOST_COST = 0.1  # of a search with embeddings
MOST_GROWTH = 13  # for ten times the tools


def measure(index: ToolIndex, queries: list[dict]) -> tuple[list[float], float]:
    """Each query's recall@5, and the CPU milliseconds per query, once every tool that is found has been built."""
    found = [{tool.name for tool in index.search(query["query"])} for query in queries]
    recalls = [mean(name in names for name in query["tools"]) for query, names in zip(queries, found, strict=True)]
    sample, started = queries[:200], time.process_time()
    for query in sample:
        index.search(query["query"])
    return recalls, (time.process_time() - started) * 1000 / len(sample)


def compare(name: str, tools: list[dict], queries: list[dict], modes: list[bool]) -> bool:
    met, costs = True, []
    for embeddings in modes:
        recalls, cost = measure(ToolIndex(tools, embeddings=embeddings), queries)
        costs.append(cost)
        line = f"{name:12} {'blended' if embeddings else 'words':8} {cost:6.2f} ms"
        if target := TARGETS.get((name, embeddings)):
            met &= mean(recalls) >= target
            line += f"  recall@5 {mean(recalls):.3f} (held out {mean(recalls[1::2]):.3f}, target {target})"
        print(line, flush=True)
    if len(costs) == 2:
        met &= costs[0] < MOST_COST * costs[1]
        print(f"{name:12} words cost {costs[0] / costs[1]:.3f} of blended")
    return met


def building(tools: list[dict]) -> float:
    started = time.process_time()
    ToolIndex(tools, embeddings=False)
    return time.process_time() - started


def main(folder: Path, modes: list[bool]) -> bool:
    met, sets = True, []
    for path in sorted(folder.glob("*/tools.json")):
        lines = path.with_name("queries.jsonl").read_text(encoding="utf-8").strip().split("\n")
        sets.append((json.loads(path.read_text(encoding="utf-8")), [json.loads(line) for line in lines]))
        met &= compare(path.parent.name, *sets[-1], modes)
    if not sets:
        sys.exit(f"There is no */tools.json in {folder}.")
    tools, queries = max(sets, key=lambda one: len(one[0]))
    many = list(islice(cycle(tools), MANY))  # copies cost a search as much as new tools, and are embedded once
    met &= compare(f"{MANY} tools", many, queries[:: len(queries) // 200 or 1], modes)
    small, large = (min(building(some) for _ in range(3)) for some in (many[::10], many))
    print(f"building {MANY} tools takes {large:.2f} s, {large / small:.1f} times as long as a tenth of them")
    return met and large < MOST_GROWTH * small


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(not main(Path(sys.argv[1]), [False] if "--words-only" in sys.argv else [False, True]))
