"""Between bytes on disk and text: what kind of file this is, and how it is encoded."""

from __future__ import annotations

import codecs
import io
import re
import stat
from pathlib import Path
from typing import NamedTuple

from ferrule.errors import ToolError

MAX_EDIT_BYTES = 20_000_000
HEAD_BYTES = 8192
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_KINDS = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe (FIFO)", stat.S_IFSOCK: "a socket"}


class Encoding(NamedTuple):
    mark: bytes = b""
    name: str = "utf-8"

    @classmethod
    def of(cls, head: bytes) -> Encoding | None:
        """None for a binary file."""
        found = next((cls(mark, name) for mark, name in _MARKS.items() if head.startswith(mark)), cls())
        is_binary = head.startswith(b"%PDF-") or "\0" in head[:HEAD_BYTES].decode(found.name, "ignore")
        return None if is_binary else found


class Document(NamedTuple):
    text: str = ""
    """With its own line ends, and without its byte order mark."""
    encoding: Encoding = Encoding()

    def encode(self) -> bytes:
        return self.encoding.mark + self.text.encode(self.encoding.name)


class NotText(ToolError):
    """A file cannot be held as text without loss."""


def printable(name: str) -> str:
    """A file's name may hold line ends, terminal codes, and bytes that are not text."""
    return re.sub("[\0-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], name)


def open_file(path: Path) -> io.BufferedReader:
    """Only a regular file: merely opening a pipe can block for ever, and a device may never end."""
    if not stat.S_ISREG(mode := path.stat().st_mode):
        advice = "Use list_files to see what it holds." if stat.S_ISDIR(mode) else "It was not opened."
        raise ToolError(f"{printable(str(path))} is {_KINDS.get(stat.S_IFMT(mode), 'a device')}, not a file. {advice}")
    return path.open("rb")


def as_text(file: io.BufferedReader) -> io.TextIOWrapper | None:
    """For reading only: every line ends in LF, and what cannot be decoded is U+FFFD. None for a binary file."""
    if not (encoding := Encoding.of(file.peek(HEAD_BYTES))):
        return None
    file.read(len(encoding.mark))
    return io.TextIOWrapper(file, encoding.name, "replace")


def load(path: Path) -> Document:
    """A whole file, such that encoding it gives the same bytes."""
    with open_file(path) as file:
        data = file.read(MAX_EDIT_BYTES + 1)
    name = printable(str(path))
    if len(data) > MAX_EDIT_BYTES:
        raise NotText(f"{name} is over {MAX_EDIT_BYTES // 10**6} MB. Change it with a program.")
    if not (encoding := Encoding.of(data)):
        raise NotText(f"{name} is a binary file, not text.")
    try:
        return Document(data[len(encoding.mark) :].decode(encoding.name), encoding)
    except UnicodeDecodeError:
        raise NotText(f"{name} is not UTF-8 text. Convert it to UTF-8 first, for example with iconv.") from None
