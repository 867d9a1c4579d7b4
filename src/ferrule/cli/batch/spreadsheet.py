"""A batch's output as CSV, which the user may open, sort, add columns to and save between runs."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support import tables
from ferrule.support.atomic import replace_file

COLUMNS = ["id", "prompt", "text", "error", "partial"]
# A text that begins with apostrophes gets one more too, so that reading it back gives the same.
_RUNS_AS_A_FORMULA = re.compile(r"'*(?:[\t\r]|\s*(?!-\d+(?:[.,]\d+)?\Z)[-=+@＝＋－＠])")


def is_csv(path: Path) -> bool:
    """An output that was begun as JSON Lines stays so."""
    if (is_named_so := path.suffix.lower() in (".csv", ".tsv")) and path.exists():
        with path.open("rb") as file:
            return file.read(1) != b"{"
    return is_named_so


class Spreadsheet:
    def __init__(self, path: Path, ids: Collection[str], separator: str) -> None:
        sheet = tables.read(path.read_bytes(), str(path), "id")[0]
        header, *rows = [row.cells for row in sheet.rows] or [COLUMNS]
        if header[: len(COLUMNS)] != COLUMNS or sheet.name:
            raise ConfigError(
                f"{path} is not a batch's output, whose first columns are {', '.join(COLUMNS)}. Name another output."
            )
        self._path, self._ids, self._header = path, ids, header
        self._separator = sheet.separator or ("\t" if path.suffix.lower() == ".tsv" else separator)
        self._rows = [[*map(_restored, row[: len(COLUMNS)]), *row[len(COLUMNS) :]] for row in rows]
        # A spreadsheet saves the id 007 as 7.
        padded = {short: key for key in ids if key.isdecimal() and (short := key.lstrip("0") or "0") not in ids}
        for row in self._rows:
            row[0] = padded.get(row[0], row[0])

    def results(self) -> list[dict[str, str]]:
        rows = ({name: cell for name, cell in zip(COLUMNS, row, strict=False) if cell} for row in self._rows)
        return [row if "error" in row else {"text": ""} | row for row in rows if "id" in row]

    def save(self, new: Mapping[str, Mapping[str, object]]) -> None:
        """A result takes the place of its id's last row. Rows follow the input's order, unless the user sorted them."""
        rows, places = {row[0]: row for row in self._rows}, {key: place for place, key in enumerate(self._ids)}

        def in_order() -> list[list[str]]:
            return sorted(self._rows, key=lambda row: places.get(row[0], -1))

        was_in_order = self._rows == in_order()
        for key in dict.fromkeys((*filter(new.__contains__, self._ids), *new)):
            if key not in rows:
                self._rows.append(rows.setdefault(key, []))
            rows[key][: len(COLUMNS)] = [str(new[key].get(name, "")).replace("\0", "") for name in COLUMNS]
        writer = csv.writer(text := io.StringIO(), delimiter=self._separator, quoting=csv.QUOTE_ALL)
        csv.writer(text, delimiter=self._separator).writerow(self._header)
        for row in in_order() if was_in_order else self._rows:
            own, added = row[: len(COLUMNS)], row[len(COLUMNS) :]
            writer.writerow([*map(_neutral, own), *added, *[""] * (len(self._header) - len(row))])
        replace_file(self._path, text.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the BOM


def _neutral(cell: str) -> str:
    return f"'{cell}" if _RUNS_AS_A_FORMULA.match(cell) else cell


def _restored(cell: str) -> str:
    return cell.removeprefix("'") if _RUNS_AS_A_FORMULA.match(cell) else cell
