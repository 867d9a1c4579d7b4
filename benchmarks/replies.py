"""Score the reader on real models' recorded replies to BFCL's questions: python benchmarks/replies.py FOLDER.

The folder holds `cases.jsonl` (`id`, `functions`, `answers`) and `models/NAME.jsonl` (`id`, `text`, and `bfcl`, which
says whether BFCL's own decoder got it right).
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ferrule import Tool, ToolCall
from ferrule.dialects import read_reply

OPTIONAL = ""  # among an argument's right values, this lets it be left out


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def loosely(text: str) -> str:
    """BFCL compares strings without case, spaces and most punctuation."""
    return re.sub(r"[ ,./_*^-]", "", text).lower().replace("'", '"')


def is_right(value: Any, answer: Any) -> bool:
    match answer:
        case dict() if isinstance(value, dict):
            choices = {key: one if isinstance(one, list) else [one] for key, one in answer.items()}
            return value.keys() <= choices.keys() and all(
                any(is_right(value[key], one) for one in right) if key in value else OPTIONAL in right
                for key, right in choices.items()
            )
        case list() if isinstance(value, list):
            return len(value) == len(answer) and all(map(is_right, value, answer))
        case str() if isinstance(value, str):
            return loosely(value) == loosely(answer)
    return bool(value == answer) and isinstance(value, bool) == isinstance(answer, bool)


def pair_up(calls: list[ToolCall], answers: list[Any]) -> bool:
    """Whether each call has an answer of its own, in any order."""
    if not calls or len(calls) != len(answers):
        return len(calls) == len(answers)
    return any(
        (calls[0].name == name.replace(".", "_") and is_right(calls[0].arguments, arguments))
        and pair_up(calls[1:], answers[:index] + answers[index + 1 :])
        for index, (name, arguments) in enumerate(answers)
    )


def report(name: str, counts: Counter[str]) -> None:
    shares = (f"{column} {counts[column] / counts['replies']:6.1%}" for column in ("bfcl", "ferrule", "silent"))
    print(f"{name:42}", *shares, sep="  ")


def main(folder: Path) -> None:
    cases = {case["id"]: case for case in lines(folder / "cases.jsonl")}
    tools = {
        id: [Tool(one["name"].replace(".", "_"), "", one["parameters"], dict) for one in case["functions"]]
        for id, case in cases.items()
    }
    total: Counter[str] = Counter()
    for path in sorted(folder.glob("models/*.jsonl")):
        counts: Counter[str] = Counter()
        for row in lines(path):
            reply = read_reply(row["text"], tools[row["id"]])
            right = pair_up(reply.calls, cases[row["id"]]["answers"])
            counts.update(replies=1, bfcl=row["bfcl"], ferrule=right, silent=not (reply.calls or reply.problems))
        report(path.stem, counts)
        total += counts
    report("all", total)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
