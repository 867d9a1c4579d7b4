"""One page of a file. No more than a page is ever held, however long the file or its lines."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TextIO

from ferrule.builtins.files.disk import MAX_EDIT_BYTES, open_file
from ferrule.builtins.images import image_type
from ferrule.errors import ConfigError, ToolError
from ferrule.messages import File
from ferrule.support import tables
from ferrule.support.text import as_text, printable

PAGE_CHARS = 28_000
"""Leaves room for notices under the limit on a result."""
MAX_IMAGE_BYTES = 5_000_000
"""Some providers refuse a larger one, and with it every later request of the conversation."""
_BLOCK_CHARS = 1 << 16


def read(path: Path, name: str, offset: int, limit: int, column: int) -> str | File:
    with open_file(path) as file:
        if media_type := image_type(file.peek()):
            if len(data := file.read(MAX_IMAGE_BYTES + 1)) > MAX_IMAGE_BYTES:
                raise ToolError(f"{name} is an image of over {MAX_IMAGE_BYTES // 10**6} MB. Read a smaller copy.")
            return File(data, media_type, printable(path.name))
        if not (text := _table(file, name) or as_text(file)):
            size = path.stat().st_size
            raise ToolError(
                f"{name} is a binary file of {size:,} bytes, not text. Use a program that knows its format."
            )
        with text:
            skipped = _skip_lines(text, offset - 1)
            if not _skip_characters(text, column - 1) and skipped == offset - 1:
                raise ToolError(f"Line {offset} of {name} ends before column {column}. Give a smaller column.")
            page = _page(text, offset, limit, column)
    if not page and skipped:
        raise ToolError(f"{name} ends at line {skipped}. Give a smaller offset or column.")
    if "\ufffd" in page:
        page += "\n[\ufffd stands for bytes that do not fit the file's encoding.]"
    return page or "[The file is empty.]"


def _table(file: io.BufferedReader, name: str) -> TextIO | None:
    """A workbook is the one kind of file that has to be read whole."""
    if not (tables.is_workbook(name) and tables.is_packed(file.peek())):
        return None
    if len(data := file.read(MAX_EDIT_BYTES + 1)) > MAX_EDIT_BYTES:
        raise ToolError(f"{name} is a workbook of over {MAX_EDIT_BYTES // 10**6} MB. Read it with a program.")
    try:
        return io.StringIO(tables.as_text(data, name), newline=None)
    except ConfigError as error:
        raise ToolError(str(error)) from None


def goes_on(page: str | File) -> bool:
    return isinstance(page, str) and ". Next page: offset=" in page[-200:]


def _skip_lines(text: TextIO, count: int) -> int:
    """Returns how many there were."""
    ended, piece = 0, "\n"
    while ended < count and (following := text.readline(_BLOCK_CHARS)):
        piece = following
        ended += piece[-1] == "\n"
    return ended + (piece[-1] != "\n")


def _skip_characters(text: TextIO, count: int) -> bool:
    while count:
        piece = text.readline(min(count, _BLOCK_CHARS))
        if not piece or piece[-1] == "\n":
            return False
        count -= len(piece)
    return True


def _page(text: TextIO, first: int, limit: int, column: int) -> str:
    lines: list[str] = []
    room = PAGE_CHARS
    while line := text.readline(room + 1):
        if len(line) > room and not lines:
            return f"{line[:room]}\n[Line {first} goes on. Next page: offset={first}, column={column + room}]"
        if len(line) > room or 0 < limit == len(lines):
            following = first + len(lines)
            return f"{''.join(lines)}[Lines {first} to {following - 1}. Next page: offset={following}]"
        lines.append(line)
        room -= len(line)
    return "".join(lines)
