"""The text of a PDF's pages, and which of them seem to be scans."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import NamedTuple

from pypdf import PageObject, PdfReader

_STAMP_CHARS = 50
"""A scan often bears a little real text, such as a page number or the scanner's name."""
_PICTURE_OPERATORS = {b"Do", b"INLINE IMAGE"}


class Page(NamedTuple):
    number: int
    text: str
    is_picture: bool


def pages(data: bytes) -> Iterator[Page]:
    """A damaged file can make this raise anything."""
    return (_read(number, page) for number, page in enumerate(PdfReader(io.BytesIO(data)).pages, 1))


def _read(number: int, page: PageObject) -> Page:
    text = page.extract_text().strip()
    contents = page.get_contents() if len(text) < _STAMP_CHARS else None
    operations = [] if contents is None else contents.operations
    return Page(number, text, any(operator in _PICTURE_OPERATORS for _, operator in operations))
