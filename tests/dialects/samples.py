"""The model-written cases and their tools."""

import json
from pathlib import Path

from ferrule import Tool

FOLDER = Path(__file__).parent / "cases"
SPECS = json.loads((FOLDER / "tools.json").read_text(encoding="utf-8"))
TOOLS = [Tool(spec["name"], spec["description"], spec["parameters"], dict) for spec in SPECS]


def cases(pattern="*.jsonl"):
    files = sorted(FOLDER.glob(pattern))
    return [json.loads(line) for file in files for line in file.read_text(encoding="utf-8").split("\n") if line]


def exactly(value):
    """A JSON value in a form where true is not 1, and 2 is 2.0."""
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [exactly(item) for item in value]
    return (isinstance(value, bool), value)


def calls_of(reply):
    return [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
