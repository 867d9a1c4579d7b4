"""Between bytes on disk and text: what kind of file this is, and how it is encoded."""

from __future__ import annotations

import io
import stat
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import ToolError
from ferrule.support.text import BOM, encoding_of, printable

MAX_EDIT_BYTES = 20_000_000
_KINDS = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe (FIFO)", stat.S_IFSOCK: "a socket"}


class Document(NamedTuple):
    text: str = ""
    """With its own line ends, and without its byte order mark."""
    encoding: str = "utf-8"
    bom: str = ""

    def encode(self) -> bytes:
        try:
            return (self.bom + self.text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"Nothing was written: the file is in {self.encoding}, which cannot hold "
                f"{error.object[error.start]!r}. Use other characters, or convert the file to UTF-8 first."
            ) from None


class NotText(ToolError):
    """A file cannot be held as text without loss."""


def open_file(path: Path) -> io.BufferedReader:
    """Only a regular file: merely opening a pipe can block for ever, and a device may never end."""
    if not stat.S_ISREG(mode := path.stat().st_mode):
        advice = "Use list_files to see what it holds." if stat.S_ISDIR(mode) else "It was not opened."
        raise ToolError(f"{printable(str(path))} is {_KINDS.get(stat.S_IFMT(mode), 'a device')}, not a file. {advice}")
    return path.open("rb")


def load(path: Path) -> Document:
    """A whole file, such that encoding it gives the same bytes."""
    with open_file(path) as file:
        data = file.read(MAX_EDIT_BYTES + 1)
    name = printable(str(path))
    if len(data) > MAX_EDIT_BYTES:
        raise NotText(f"{name} is over {MAX_EDIT_BYTES // 10**6} MB. Change it with a program.")
    if not (encoding := encoding_of(data)):
        raise NotText(f"{name} is a binary file, not text.")
    text = data.decode(encoding, "replace")
    if text.encode(encoding, "ignore") != data:  # they do not fit, or the encoding has two codes for one character
        raise NotText(f"{name} has bytes that saving it as {encoding} would change. Convert it to UTF-8 first.")
    return Document(text.removeprefix(BOM), encoding, BOM if text.startswith(BOM) else "")
