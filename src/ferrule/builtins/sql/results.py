"""Rows as a model reads them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ferrule.builtins.sql.connection import Rows


def table(rows: Rows) -> str:
    if not rows.rows:
        return "The query ran and found no rows."
    count = _count(len(rows.rows))
    end = f"(The first {count}; there are more. Aggregate, filter or use OFFSET.)" if rows.has_more else f"({count})"
    return "\n".join([_line(rows.columns), *map(_line, rows.rows), end])


def receipt(rows: Rows) -> str:
    done = f"Committed. {_count(rows.changed)} affected." if rows.changed >= 0 else "Committed."
    if not rows.rows:
        return done
    more = ["(It returned more rows than these.)"] if rows.has_more else []
    return "\n".join([done, _line(rows.columns), *map(_line, rows.rows), *more])


def _count(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"


def _line(cells: Iterable[str | None]) -> str:
    """CSV, in which only a missing value is a bare NULL."""
    return ",".join("NULL" if cell is None else _quoted(cell) for cell in cells)


def _quoted(cell: str) -> str:
    needs_quotes = cell in ("", "NULL") or re.search(r'[",\r\n]', cell)
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell
