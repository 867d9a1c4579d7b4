"""Score the reader of text calls, and check that its time is linear: python benchmarks/reader.py [CASES.jsonl ...]."""

import json
import sys
import time
from pathlib import Path

from ferrule.dialects import ReplyReader, read_reply

CASES = Path(__file__).resolve().parent.parent / "tests/dialects/cases"
TOOLS = json.loads((CASES / "tools.json").read_text(encoding="utf-8"))
MOST = 12  # ten times the text may cost this many times as much

JSON_CALL = '<tool_call>{"name": "write_file", "arguments": {"path": "a", "content": "%s"}}</tool_call>'
TAG_CALL = "<function=write_file><parameter=path>a</parameter><parameter=content>%s</parameter></function>"
YAML_CALL = "<TOOL_CALL>\nname: write_file\narguments:\n  path: a\n  content: |\n%s\n</TOOL_CALL>"
# Name: the larger size, the text around, and the piece that is repeated.
WORKLOADS = {
    "prose": (5_000_000, "%s", "Plain words, and nothing more.\n"),
    "a JSON argument": (5_000_000, JSON_CALL, "a <b> {c}\\n"),
    "a tag argument": (5_000_000, TAG_CALL, "a <b> </parameter> c\n"),
    "a YAML argument": (5_000_000, YAML_CALL, "    a <b> c\n"),
    "brace-heavy prose": (300_000, "%s", '{ {"a": [{ set {x} ("\n'),
    "unclosed markers": (100_000, "%s", "<tool_call>"),
    "markers before prose": (100_000, "%s hello there.", "<tool_call>"),
    "unclosed calls": (100_000, "%s", '<tool_call>{"name": "a", <function=b><parameter=c> `x <think>\n'),
    "calls in quotes": (100_000, "[%s]", "'get_weather(city=\"Oslo\")', "),
    "calls among remarks": (100_000, "%s", '[get_weather(city="Oslo")]\nThis gets the weather. Sure:\n'),
    "near misses": (300_000, "%s", "name: 'get_weather'(town= {'a': ("),
    "many calls": (100_000, "%s", 'Now:\n<tool_call>{"name": "get_time", "arguments": {}}</tool_call>\n'),
}


def score(path: Path) -> str:
    cases = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
    right = false_runs = 0
    for case in cases:
        calls = [{"name": call.name, "arguments": call.arguments} for call in read_reply(case["output"], TOOLS).calls]
        right += _canonical(calls) == _canonical(case["calls"])
        false_runs += bool(calls) and not case["calls"]
    return f"{path.name}: {right} of {len(cases)} right, {false_runs} false runs"


def _canonical(calls: object) -> str:
    return json.dumps(json.loads(json.dumps(calls), parse_int=float), sort_keys=True)


def seconds(text: str) -> float:
    started, reader = time.process_time(), ReplyReader(TOOLS)
    for start in range(0, len(text), 4):
        reader.feed(text[start : start + 4])
    reader.finish()
    return time.process_time() - started


def main() -> bool:
    for path in [Path(name) for name in sys.argv[1:]] or sorted(CASES.glob("*.jsonl")):
        print(score(path))
    ratios = []
    for name, (size, around, piece) in () if sys.argv[1:] else WORKLOADS.items():
        small, large = (around % (piece * (length // len(piece))) for length in (size // 10, size))
        pairs = [(seconds(small), seconds(large)) for _ in range(3)]
        least_small, least_large = map(min, zip(*pairs, strict=True))
        ratios.append(least_large / least_small)
        print(f"{name}: {ratios[-1]:.1f} times the CPU for {size:,} characters as for a tenth ({least_large:.2f} s)")
    return any(ratio > MOST for ratio in ratios)


if __name__ == "__main__":
    sys.exit(int(main()))
