"""A table, whatever file it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

TOP_ROWS = 50
"""A header is looked for among so many rows."""


class Formula(str):
    """A formula whose result the file lacks, because the program that wrote it does not calculate."""


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it, so blank rows count."""
    cells: list[str]
    width: int = 0
    """With the blank cells at its end, which `cells` lacks."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def columns(self, name: str) -> list[int]:
        """Where a header has this lower-case name."""
        return [at for at, cell in enumerate(self.cells) if cell.strip().lower() == name]


class Sheet(NamedTuple):
    name: str
    """Empty for a CSV file."""
    rows: list[Row]
    is_hidden: bool = False
    """Its rows are then not read."""
    separator: str = ""
    """Of a CSV file."""


def filled_rows(records: Iterable[list[str]]) -> Iterator[Row]:
    """Without blank rows, and without the blank cells at the end of each."""
    for number, cells in enumerate(records, 1):
        width = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(number, cells, width)
