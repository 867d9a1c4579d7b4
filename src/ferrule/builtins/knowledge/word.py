"""A Word file's headings, paragraphs and tables, in order.

The XML is walked here, because python-docx's own text leaves out tracked insertions, content controls and text boxes.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any
from zipfile import ZipFile

from docx import Document

MAX_UNPACKED_BYTES = 200_000_000
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_NOT_SHOWN = ("}pPr", "}del", "}moveFrom", "}Fallback")
_BODY_TEXT = 9


def blocks(data: bytes) -> Iterator[tuple[int, str]]:
    """Each block's heading level, or 0, and its text."""
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB")
    document = Document(io.BytesIO(data))
    styles = {style.get(f"{_W}styleId"): style for style in document.styles.element}
    for block in _nearest(document.element.body, "p", "tbl"):
        if block.tag == f"{_W}tbl":
            rows = (_nearest(row, "tc") for row in _nearest(block, "tr"))
            yield 0, "\n".join(" | ".join(" ".join(_text(cell).split()) for cell in row) for row in rows)
        elif text := _text(block).strip():
            yield _level(block, styles), text


def _nearest(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost elements of these tags, whatever wraps them."""
    for child in element:
        if str(child.tag).removeprefix(_W) in tags:
            yield child
        else:
            yield from _nearest(child, *tags)


def _text(element: Any) -> str:
    if element.tag == f"{_W}t":
        return element.text or ""
    inside = "".join(_text(child) for child in element if not str(child.tag).endswith(_NOT_SHOWN))
    return f"\n{inside}\n" if element.tag == f"{_W}p" else _MARKS.get(element.tag, inside)


def _level(paragraph: Any, styles: Mapping[str, Any]) -> int:
    """The title is 1 and Heading 1 is 2. The file names these styles in English, whatever Word's language."""
    holder = paragraph
    for _ in range(10):  # styles may be based on each other in a ring
        name = _value(holder, "name").lower()
        if name == "title":
            return 1
        if numbered := re.fullmatch(r"heading (\d)", name):
            return int(numbered[1]) + 1
        if (outline := _value(holder, "pPr", "outlineLvl")).isdecimal():
            return int(outline) + 2 if int(outline) < _BODY_TEXT else 0
        if (holder := styles.get(_value(holder, "pPr", "pStyle") or _value(holder, "basedOn"))) is None:
            break
    return 0


def _value(element: Any, *tags: str) -> str:
    found = element.find("/".join(_W + tag for tag in tags))
    return "" if found is None else str(found.get(f"{_W}val", ""))
