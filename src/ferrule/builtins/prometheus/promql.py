"""Times, metric names and results, between a model's words and Prometheus's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from ferrule.errors import ToolError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
# A capital M is left out: to Grafana it is a month.
_UNIT = "s(?:ec(?:ond)?s?)?|(?-i:m)|min(?:ute)?s?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?|y(?:ears?)?"
_DURATION = rf"(\d+(?:\.\d+)?)({_UNIT})"
_NO_METRICS = re.compile(
    r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
    r"|\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^()]*\)",
    re.IGNORECASE,
)
_KEYWORD = re.compile("and|or|unless|offset|bool|atan2|group_left|group_right|inf|nan", re.IGNORECASE)


def moment(text: str, now: float) -> float:
    """Prometheus takes no relative times, which are what models write."""
    if ago := re.fullmatch(rf"(?:now(?:\(\))?)?-?((?:{_DURATION})*)(?:ago)?", text.replace(" ", ""), re.IGNORECASE):
        parts = re.finditer(_DURATION, ago[1].lower())
        return now - sum(float(part[1]) * _SECONDS[part[2][0]] for part in parts)
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return float(text)
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise ToolError(f"{text!r} is no time. Write now, now-90m, 2025-01-31T12:00:00Z or Unix seconds.") from None
    return given.replace(tzinfo=given.tzinfo or UTC).timestamp()


def metrics_in(query: str) -> list[str]:
    bare = re.sub(r"\{[^{}]*\}|\[[^][]*\]", " ", _NO_METRICS.sub(" ", query))
    names = re.findall(r"(?<![\w:.])[a-zA-Z_:][\w:]*+(?!\s*\()", bare)
    return [name for name in dict.fromkeys(names) if not _KEYWORD.fullmatch(name)]


def render(data: Mapping[str, Any], max_series: int, max_points: int) -> str:
    result = data["result"]
    if data["resultType"] in ("scalar", "string"):
        return str(result[1])
    lines = []
    for series in result[:max_series]:
        labels = dict(series["metric"])
        name = labels.pop("__name__", "")
        name += "{" + ", ".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items()) + "}"
        if single := series.get("value") or series.get("histogram"):
            lines.append(f"{name} {single[1]}")
            continue
        points = series.get("values") or series.get("histograms", [])
        cut = f" (the last {max_points} of {len(points):,} points)" if len(points) > max_points else ""
        lines.append(name + cut)
        lines += [f"  {datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ} {n}" for at, n in points[-max_points:]]
    if len(result) > max_series:
        lines.append(f"(The first {max_series} of {len(result):,} series. Aggregate, or use topk.)")
    return "\n".join(lines)
