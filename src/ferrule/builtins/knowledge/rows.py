"""Group a table's rows into passages, each of which can be understood without the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest

from ferrule.builtins.knowledge.store import Passage
from ferrule.support.tables.sheet import TOP_ROWS, Row, Sheet

_TITLE_CHARS = 120


def grouped(sheet: Sheet, size: int, split: Callable[[str, int], Iterable[tuple[int, str]]]) -> Iterator[Passage]:
    """Passages of up to `size` characters that begin with the header. `split` cuts a text that is too long for one."""
    at = _header_at(sheet.rows[:TOP_ROWS])
    above, header, rows = sheet.rows[:at], sheet.rows[at], sheet.rows[at + 1 :]
    title = _line(above[0]).strip(" |")[:_TITLE_CHARS] if above else ""

    def passage(text: str, first: Row, last: Row) -> Passage:
        numbers = f"row {first.number}" if first is last else f"rows {first.number}-{last.number}"
        place = f"sheet {sheet.name}, {numbers}" if sheet.name else numbers
        return Passage(text, " > ".join(filter(None, (sheet.name, title))), place)

    if loose := above if rows else sheet.rows:
        yield passage("\n".join(map(_line, loose)), loose[0], loose[-1])
    top = _line(header)
    for group in _groups(rows, size - len(top)):
        if len(text := "\n".join([top, *map(_line, group)])) <= size:
            yield passage(text, group[0], group[-1])
        else:
            yield from (passage(piece, group[0], group[0]) for piece in _labelled(header, group[0], size, split))


def _header_at(rows: list[Row]) -> int:
    """A title and notes above the header fill half as many cells or less, or fewer and stand apart."""
    counts = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(counts)[len(counts) * 3 // 4]
    full = counts.index(usual)
    if full and rows[full].number > rows[full - 1].number + 1 and max(len(row.cells) for row in rows[:full]) < usual:
        return full
    return next(at for at, count in enumerate(counts) if 2 * count > usual)


def _line(row: Row) -> str:
    return " | ".join(" ".join(cell.split()) for cell in row.cells)


def _groups(rows: list[Row], room: int) -> Iterator[list[Row]]:
    group: list[Row] = []
    used = 0
    for row in rows:
        needed = len(_line(row)) + 1
        if group and used + needed > room:
            yield group
            group, used = [], 0
        group.append(row)
        used += needed
    if group:
        yield group


def _labelled(
    header: Row, row: Row, size: int, split: Callable[[str, int], Iterable[tuple[int, str]]]
) -> Iterator[str]:
    """A row that is too long or too wide has each value after its column's name, and its first in every piece."""
    lines = [
        f"{' '.join(name.split())[:_TITLE_CHARS]}: {piece}".removeprefix(": ")
        for name, cell in zip_longest(header.cells, row.cells, fillvalue="")
        for _, piece in split(cell, size - 2 * _TITLE_CHARS - 3)
    ]
    text = lines[0]
    for line in lines[1:]:
        if len(text) + len(line) >= size:
            yield text
            text = lines[0][:_TITLE_CHARS]
        text += f"\n{line}"
    yield text
