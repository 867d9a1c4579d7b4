"""The text of a PDF's pages, and which of them seem to be scans."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pypdf import PageObject, PdfReader

from ferrule.support.typography import written_out

_STAMP_CHARS = 50
"""A scan often bears a little real text, such as a page number or the scanner's name."""
_PICTURE_OPERATORS = {b"Do", b"INLINE IMAGE"}
_FIGURES = re.compile(r"[\d+\u2212\u2013.,-]*\d[\d+\u2212\u2013.,-]*\s*|[+\u2212\u2013-]")


class _Run(NamedTuple):
    text: str
    size: float
    height: float
    """Of its baseline on the page."""


class Page(NamedTuple):
    number: int
    text: str
    is_picture: bool


def pages(data: bytes) -> Iterator[Page]:
    """A damaged file can make this raise anything."""
    return (_read(number, page) for number, page in enumerate(PdfReader(io.BytesIO(data)).pages, 1))


def _read(number: int, page: PageObject) -> Page:
    text = _text(page).strip()
    contents = page.get_contents() if len(text) < _STAMP_CHARS else None
    operations = [] if contents is None else contents.operations
    return Page(number, text, any(operator in _PICTURE_OPERATORS for _, operator in operations))


def _text(page: PageObject) -> str:
    runs: list[_Run] = []

    def note(text: str, outer: Sequence[float], inner: Sequence[float], _font: Any, size: float) -> None:
        if text:
            scale = math.hypot(inner[2], inner[3]) * math.hypot(outer[2], outer[3])
            runs.append(_Run(text, size * scale, inner[4] * outer[1] + inner[5] * outer[3] + outer[5]))

    text = page.extract_text(visitor_text=note)
    # pypdf tells of the text in an embedded form twice, so its runs do not always add up.
    return "".join(_with_small_figures(runs)) if "".join(run.text for run in runs) == text else text


def _with_small_figures(runs: Sequence[_Run]) -> Iterator[str]:
    """A PDF does not mark an exponent or an index. It only sets it smaller, and off the line of the text before."""
    line = None
    for run in runs:
        is_small = line and 0 < run.size < 0.9 * line.size and _FIGURES.fullmatch(run.text.lstrip(" "))
        shift = (run.height - line.height) / line.size if line and is_small else 0
        if 0.1 < abs(shift) < 0.6:
            yield written_out(run.text, "raised" if shift > 0 else "lowered")
        else:
            yield run.text
            line = None if run.text.endswith("\n") else run if run.text.strip() else line
