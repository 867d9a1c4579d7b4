"""A Word file's headings, paragraphs and tables, in order.

The XML is walked here, because python-docx's own text leaves out tracked insertions, content controls and text boxes.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import groupby
from typing import Any
from zipfile import ZipFile

from docx import Document

from ferrule.support.typography import Look, written_out

MAX_UNPACKED_BYTES = 200_000_000
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_MARKS = {f"{_W}tab": "\t", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_NOT_SHOWN = ("}pPr", "}rPr", "}del", "}moveFrom", "}Fallback")
_BODY_TEXT = 9
_FORMULA = {f"{_M}{tag}": form for tag, form in {"num": "({})/", "den": "({})", "rad": "√({})"}.items()}
_FORMULA_LOOKS: dict[str, Look] = {f"{_M}sup": "raised", f"{_M}sub": "lowered", f"{_M}deg": "raised"}
_ALIGNMENTS: dict[str, Look] = {"superscript": "raised", "subscript": "lowered"}
# The font Symbol keeps these at the places of other characters. Without its mu, 5 μg would read 5 g.
_SYMBOLS = dict(zip("abgdelmprstwDSW£³±´¸°¹»¥®-", "αβγδελμπρστωΔΣΩ≤≥±×÷°≠≈∞→-", strict=True))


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
            yield 0, "\n".join(" | ".join(" ".join(_text(cell, styles).split()) for cell in row) for row in rows)
        elif text := _text(block, styles).strip():
            yield _level(block, styles), text


def _nearest(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost elements of these tags, whatever wraps them."""
    for child in element:
        if str(child.tag).removeprefix(_W) in tags:
            yield child
        else:
            yield from _nearest(child, *tags)


def _text(element: Any, styles: Mapping[str, Any]) -> str:
    # Word cuts runs anywhere, even inside an exponent.
    alike = groupby((piece for piece in _pieces(element, styles, ()) if piece[1]), lambda piece: piece[0])
    return "".join(reduce(written_out, looks, "".join(text for _, text in group)) for looks, group in alike)


def _pieces(element: Any, styles: Mapping[str, Any], looks: tuple[Look, ...]) -> Iterator[tuple[tuple[Look, ...], str]]:
    tag = element.tag
    if tag == f"{_M}d":  # brackets, which are no part of the text
        yield looks, "(" + ", ".join(_text(part, styles) for part in element.iterfind(f"{_M}e")) + ")"
        return
    if tag == f"{_W}r":
        looks = _looks(element, styles)
    elif tag in _FORMULA_LOOKS:
        looks = (_FORMULA_LOOKS[tag],)
    before, _, after = ("\n{}\n" if tag == f"{_W}p" else _FORMULA.get(tag, "")).partition("{}")
    yield looks, before + _own_text(element)
    for child in element:
        if not str(child.tag).endswith(_NOT_SHOWN):
            yield from _pieces(child, styles, looks)
    yield looks, after


def _own_text(element: Any) -> str:
    if element.tag == f"{_W}sym" and element.get(f"{_W}font") == "Symbol":
        return _SYMBOLS.get(chr(int(element.get(f"{_W}char", "0"), 16) % 256), "\ufffd")
    return element.text or "" if element.tag in (f"{_W}t", f"{_M}t") else _MARKS.get(element.tag, "")


def _looks(run: Any, styles: Mapping[str, Any]) -> tuple[Look, ...]:
    if (own := run.find(f"{_W}rPr")) is None:
        return ()
    style = styles.get(_value(own, "rStyle"))
    settings = (*(() if style is None else style.iterfind(f"{_W}rPr/*")), *own)
    values = {str(one.tag).removeprefix(_W): one.get(f"{_W}val", "on") for one in settings}
    looks = [_ALIGNMENTS[values["vertAlign"]]] if values.get("vertAlign") in _ALIGNMENTS else []
    is_struck = any(values.get(name) in ("on", "true", "1") for name in ("strike", "dstrike"))
    return (*looks, "struck") if is_struck else tuple(looks)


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
