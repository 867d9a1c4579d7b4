"""Rows as columns that fit a terminal, or as tab-separated lines for a pipe."""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.cli.terminal import harmless

_GAP = "  "
_ROOM_FOR_LAST = 24


def table(head: Sequence[str], rows: Sequence[Sequence[str]], width: int | None, spare: Sequence[str] = ()) -> str:
    """No cell may hold a tab or a line break. To fit, `spare` columns are dropped in order and the last one is cut."""
    if width is None:
        return harmless("\n".join(map("\t".join, rows)))
    from rich.cells import cell_len, set_cell_size

    def size(text: str) -> int:
        return len(text) if text.isascii() else cell_len(text)

    def fit(text: str, room: int) -> str:
        missing = room - size(text)
        return text + " " * missing if missing >= 0 else set_cell_size(text, room - 1) + "…"

    columns = {cells[0]: harmless("\n".join(cells)).split("\n") for cells in zip(head, *rows, strict=True)}
    last = columns.pop(head[-1])
    sizes = {name: max(map(size, cells)) for name, cells in columns.items()}
    sizes[head[0]] = min(sizes[head[0]], max(width // 3, 12))

    def room_left() -> int:
        return width - sum(sizes.values()) - len(_GAP) * len(sizes)

    for name in spare:
        if room_left() < _ROOM_FOR_LAST:
            del sizes[name]
    fitted = [[fit(cell, room) for cell in columns[name]] for name, room in sizes.items()]
    if (room := room_left()) > 1:
        fitted.append([fit(cell, room) for cell in last])
    return "\n".join(_GAP.join(cells).rstrip() for cells in zip(*fitted, strict=True))
