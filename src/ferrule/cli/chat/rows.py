"""Rows: styled lines that each fit the screen. All foreign text becomes one through `styled`, so it stays text."""

from __future__ import annotations

import re

from rich.cells import cell_len, chop_cells
from rich.text import Text

from ferrule.cli.terminal import harmless

_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
# Chinese and Japanese may break after any character, but not next to the inner side of punctuation.
_WORD = re.compile(rf"[（《「『【“]?(?:[{_WIDE}]|[^ {_WIDE}]+)[，。、；：！？）》」』】”]* *| +")


def styled(text: str, style: str = "") -> Text:
    return Text.assemble((harmless(text).expandtabs(4), style))


def wrap(text: Text, width: int) -> list[Text]:
    rows: list[Text] = []
    for line in text.split(allow_blank=True):
        rows += line.divide(_breaks(line.plain, max(width, 2)))
    for row in rows:
        row.rstrip()
    return rows


def hang(mark: Text, rows: list[Text]) -> list[Text]:
    """The mark before the first row, and as much space before the others."""
    space = Text(" " * mark.cell_len)
    return [(space if index else mark) + row if row or not index else row for index, row in enumerate(rows or [Text()])]


def marked(mark: Text, text: Text, width: int) -> list[Text]:
    return hang(mark, wrap(text, width - mark.cell_len))


def clip(text: Text, width: int) -> Text:
    """One row, however long the text is."""
    row = text[: 4 * width]
    row.plain = row.plain.replace("\n", " ")
    row.truncate(max(width, 1), overflow="ellipsis")
    return row


def _breaks(line: str, width: int) -> list[int]:
    breaks, used = [], 0
    for found in _WORD.finditer(line):
        word, start = found[0].rstrip(" "), found.start()
        for piece in chop_cells(word, width) if cell_len(word) > width else [word]:
            if used and used + cell_len(piece) > width:
                breaks.append(start)
                used = 0
            used += cell_len(piece)
            start += len(piece)
        used += found.end() - start
    return breaks
