"""Draw the record that `race.py --save` wrote as an SVG chart, and print it as Markdown."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path

import rig
import targets
from rig import Json
from targets import Target

COLUMNS, PANEL_WIDTH, MARGIN, ROW = 2, 420, 20, 18
NAME_WIDTH, LONGEST_BAR = 104, 240
# The chart brings its own background, since a page's theme need not be the one that the browser reports.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 14px }
.title, text.ferrule { font-weight: 600 } .paper { fill: #fff }
rect.peer { fill: #8c959f } rect.ferrule { fill: #0969da } rect.floor { fill: none; stroke: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } rect.ferrule { fill: #58a6ff }
}
"""
KEY = (
    "Shorter is better.",
    "Each panel has its own linear scale.",
    "floor, a bare aiohttp loop, is the limit.",
)


def panel(target: Target, values: dict[str, float | str]) -> Iterator[str]:
    numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
    yield f'<text class="title" y="14">{escape(target.title)} ({target.unit})</text>'
    for place, name in enumerate(sorted(values, key=lambda name: numbers.get(name, float("inf")))):
        kind, top = name if name in ("ferrule", "floor") else "peer", 26 + place * ROW
        length = max(LONGEST_BAR * numbers[name] / max(numbers.values()), 1) if name in numbers else 0
        yield f'<text class="{kind}" x="{NAME_WIDTH - 8}" y="{top + 10}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{NAME_WIDTH}" y="{top}" width="{length:.1f}" height="12"/>'
        yield f'<text class="{kind}" x="{NAME_WIDTH + length + 6:.1f}" y="{top + 10}">{rig.figure(values[name])}</text>'


def draw(rows: dict[Target, dict[str, float | str]]) -> str:
    panels = ["\n".join(panel(target, values)) for target, values in rows.items()]
    panels.append("\n".join(f'<text y="{36 + place * ROW}">{line}</text>' for place, line in enumerate(KEY)))
    panel_height = 44 + ROW * max(len(KEY), *map(len, rows.values()))
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, -(-len(panels) // COLUMNS) * panel_height + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}" role="img">',
        "<title>The overhead of ferrule and other agent frameworks</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
    ]
    for place, drawn in enumerate(panels):
        row, column = divmod(place, COLUMNS)
        lines.append(f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {MARGIN + row * panel_height})">')
        lines += [drawn, "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument(
        "--svg", type=Path, default=rig.HERE.parent / "docs/images/race.svg", help="default: docs/images/race.svg"
    )
    args = parser.parse_args()
    record: Json = json.loads(args.record.read_bytes())
    results, names = record["results"], list(record["versions"])
    rows = {target: results[target.label]["values"] for target in targets.TARGETS if target.label in results}
    if record["quick"] or not rows:
        parser.error("the record has no full-size workload to draw. Run race.py without --quick and --only.")
    args.svg.write_text(draw(rows), encoding="utf-8")
    figures = [[f"{t.title}, {t.unit}", *(rig.figure(values[name]) for name in names)] for t, values in rows.items()]
    print(rig.table([["", *names], *figures]), targets.summary(record), sep="\n\n")


if __name__ == "__main__":
    main()
