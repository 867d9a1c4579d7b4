"""Write values so that they read back the same, and so that no marker inside one acts as a marker."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

_MARKER_START = re.compile(
    r"<(?=/?[|｜]|[^<>\s]{0,40}(?:[|｜]>|tool|think|function|param|arg_|invoke|_turn|seed:|std(?:out|err)>)|/?s>)|✿",
    re.IGNORECASE,
)


def to_json(value: Any, indent: int | None = None) -> str:
    return _MARKER_START.sub(_escape, json.dumps(value, ensure_ascii=False, indent=indent))


def _escape(found: re.Match[str]) -> str:
    return f"\\u{ord(found[0]):04x}"


def to_raw(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def envelope(name: str, arguments: Mapping[str, Any]) -> str:
    return to_json({"name": name, "arguments": arguments})


def keywords(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


def json_lines(specs: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(to_json({"type": "function", "function": spec}) for spec in specs)


def json_list(specs: Sequence[Mapping[str, Any]]) -> str:
    return to_json(list(specs), indent=2)


def plain_lines(specs: Sequence[Mapping[str, Any]]) -> str:
    lines = (f"{s['name']}: {' '.join(s['description'].split())} Parameters: {to_json(s['parameters'])}" for s in specs)
    return "\n".join(lines)
