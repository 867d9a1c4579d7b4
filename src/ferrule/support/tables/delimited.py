"""Read CSV text. `csv.Sniffer` is not used: it takes decimal commas, and letters of a lone column, for separators."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ferrule.errors import ConfigError
from ferrule.support.tables.sheet import TOP_ROWS, Row, Sheet, filled_rows

_SEPARATORS = "\t;,|"
"""In a tie the first wins, since text holds the later ones more often."""
_ONE_COLUMN = "\0"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def read_csv(text: str, name: str, column: str) -> Sheet:
    csv.field_size_limit(2**31 - 1)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    declared = _DECLARED.match(text)
    lines = io.StringIO(text[declared.end() if declared else 0 :]).readlines()
    separator = declared[1] if declared else _separator(lines, column)
    return Sheet("", list(filled_rows(_records(lines, separator, name))), separator=separator.strip(_ONE_COLUMN))


def _records(lines: list[str], separator: str, name: str = "") -> Iterator[list[str]]:
    """With a `name`, a quote that is never closed is an error: the file may have been cut off."""
    start = 0
    while start < len(lines):
        rest = (lines[at] for at in range(start, len(lines)))
        reader, done = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True), 0
        try:
            for cells in reader:
                done = reader.line_num
                yield cells
            return
        except csv.Error as error:
            start += done + 1
            if name and "end of data" in str(error):
                raise ConfigError(f"{name} has a quote in line {start} that is never closed. Close it.") from None
            yield lines[start - 1].removesuffix("\n").split(separator)  # as in `"Hi," she said`, the quotes are text


def _separator(lines: list[str], column: str) -> str:
    tops = {one: list(islice(filter(any, _records(lines, one)), TOP_ROWS)) for one in _SEPARATORS}
    headers = {
        one: max((len(cells) for cells in top if column and Row(0, cells).columns(column)), default=0)
        for one, top in tops.items()
    }
    if width := max(headers.values()):
        return max(headers, key=headers.__getitem__) if width > 1 else _ONE_COLUMN
    best = max(tops, key=lambda one: _evenness(tops[one]))
    return best if _evenness(tops[best]) else _ONE_COLUMN


def _evenness(records: list[list[str]]) -> float:
    """The share of the records that have the commonest width above one."""
    widths = Counter(len(cells) for cells in records if len(cells) > 1)
    return max(widths.values(), default=0) / (len(records) or 1)
