"""Find the ids and the prompts in a CSV file or a workbook."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ferrule.builtins.listing import first_few
from ferrule.errors import ConfigError
from ferrule.support.tables.sheet import TOP_ROWS, Formula, Row, Sheet

_ERROR_VALUE = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")


@dataclass(frozen=True, slots=True)
class Table:
    sheet: Sheet
    header: Row

    def rows(self) -> Iterator[Row]:
        """Joined files have a header each."""
        return (row for row in self.sheet.rows if row.number > self.header.number and row.cells != self.header.cells)

    def fields(self, row: Row, position: int) -> tuple[tuple[str, object], ...]:
        """As a line of JSON would have them. Without a column of ids, the `position` among the rows is the id."""
        [prompt], ids = self.header.columns("prompt"), self.header.columns("id")
        if self.sheet.separator and row.width > self.header.width and row.cell(prompt + 1):
            raise ValueError(f"more cells than the header. Put quotes around a prompt with {self.sheet.separator!r}")
        for cell in map(row.cell, (*ids, prompt)):
            if isinstance(cell, Formula):
                raise ValueError("a formula was never calculated. Open the file in a spreadsheet, and save it")
            if _ERROR_VALUE.fullmatch(cell):
                raise ValueError(f"a formula gives {cell}")
        return ("id", row.cell(ids[0]).strip() if ids else position), ("prompt", row.cell(prompt))


def find_table(sheets: list[Sheet], name: str, wanted: str | None) -> Table:
    shown = [sheet for sheet in sheets if not sheet.is_hidden]
    chosen = [sheet for sheet in shown if wanted is None or sheet.name.casefold() == wanted.casefold()]
    if wanted is not None and not chosen:
        raise ConfigError(f"{name} shows no sheet {wanted!r}. Its sheets: {_names(shown) or 'none'}.")
    found = [Table(sheet, header) for sheet in chosen if (header := _header(sheet))]
    if not found:
        first = next((sheet.rows[0].cells for sheet in chosen if sheet.rows), [])
        seen = f"Its first row has {first_few([f'{cell!r:.40}' for cell in first], 8)}." if first else "It is empty."
        hidden = " Hidden sheets are not read." * (len(shown) < len(sheets))
        raise ConfigError(f"{name} has no column named prompt. {seen}{hidden} Write prompt above the prompts.")
    if len(found) > 1:
        names = _names([table.sheet for table in found])
        raise ConfigError(f"{name} has prompts on several sheets: {names}. Choose one with --sheet NAME.")
    for column in ("id", "prompt"):
        if len(found[0].header.columns(column)) > 1:
            raise ConfigError(f"{name} has more than one column named {column}. Rename all but one.")
    return found[0]


def _header(sheet: Sheet) -> Row | None:
    """A title above the header may be the word Prompt too."""
    rows = [row for row in sheet.rows[:TOP_ROWS] if row.columns("prompt")]
    return max(rows, key=lambda row: (bool(row.columns("id")), len(row.cells) > 1), default=None)


def _names(sheets: list[Sheet]) -> str:
    return ", ".join(repr(sheet.name) for sheet in sheets if sheet.name)
