"""Turn a document's bytes into passages that know their page, heading, line or rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from ferrule.builtins.knowledge.rows import grouped
from ferrule.builtins.knowledge.store import Passage
from ferrule.builtins.listing import first_few
from ferrule.errors import ConfigError
from ferrule.support import tables
from ferrule.support.redaction import describe
from ferrule.support.text import decode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_TEXT_BYTES = 20_000_000
PASSAGE_CHARS = 1000
"""About what the embedding model takes in."""
_HEADING_CHARS = 120
_PAGES_NAMED = 20
_MOST_LOST = 0.1
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s|[，；、]")]
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n\w[\w-]*:.*\n(?:.*\n){0,200}?---[ \t]*\n")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[\s\S]{0,200}?[A-Za-z0-9+/]{60}")
# The columns of what browsers, password managers and cloud consoles export.
_KEY_COLUMNS = ("password", "login_password", "secret access key")

Block = tuple[int, str]
"""A heading's level from 1 up, or 0 for what stands below it; and the text."""


class Unreadable(Exception):
    """The fault lies in the bytes, so reading them again would not help."""


def passages(data: bytes, kind: str, warn: Callable[[str], None] = lambda _: None) -> list[Passage]:
    """`warn` is told of parts that were not read. Raises `ModuleNotFoundError` where this kind needs an extra."""
    found = []
    for text, heading, place in (
        _WARNING_READERS[kind](data, warn) if kind in _WARNING_READERS else _READERS[kind](data)
    ):
        if _PRIVATE_KEY.search(text):
            raise Unreadable("It holds a private key. Take the key out.")
        # A PDF's fonts can yield halves of characters, which SQLite refuses.
        for line, piece in split(text.encode(errors="replace").decode().replace("\0", "")):
            found.append(Passage(piece, heading, f"line {line}" if kind == "text" else place))
    if kind not in ("pdf", "word") and not tables.is_packed(data):
        _check_losses(data, "".join(passage.text for passage in found), warn)
    if not found:
        raise Unreadable("It holds no text." + " If it is a scan, run OCR on it first." * (kind in ("pdf", "word")))
    return found


def split(text: str, size: int = PASSAGE_CHARS) -> Iterator[tuple[int, str]]:
    """Pieces of at most `size`, cut at the best break in their later half, each with its first line."""
    start, line = 0, 1
    while start < len(text):
        end = start + size
        for pattern in _BREAKS if end < len(text) else ():
            if breaks := [found.end() for found in pattern.finditer(text, start + size // 2, end)]:
                end = breaks[-1]
                break
        piece = text[start:end]
        if piece.strip():
            yield line + piece.count("\n", 0, len(piece) - len(piece.lstrip())), piece.strip()
        start, line = end, line + piece.count("\n")


def _decoded(data: bytes) -> str:
    if len(data) > MAX_TEXT_BYTES:
        raise Unreadable(f"It is over {MAX_TEXT_BYTES // 10**6} MB of text. Split it.")
    if (text := decode(data)) is None:
        raise Unreadable("It is binary, not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _check_losses(data: bytes, text: str, warn: Callable[[str], None]) -> None:
    """The encoding is told from a file's start, and the rest may be in another."""
    lost = text.count("\ufffd") - data.count("\ufffd".encode())
    if lost > len(text) * _MOST_LOST:
        raise Unreadable("Its encoding could not be told. Save it as UTF-8.")
    if lost > 0:
        warn(f"{lost:,} of its characters could not be decoded. Save it as UTF-8.")


def _sections(blocks: Iterable[Block]) -> Iterator[Passage]:
    above: list[Block] = []
    body: list[str] = []
    for level, text in (*blocks, (1, "")):
        if not level:
            body.append(text)
            continue
        content = "\n\n".join(body).strip()
        if not content and above and level <= above[-1][0]:  # no other passage will carry this heading
            content = above[-1][1]
        yield Passage(content, " > ".join(title[:_HEADING_CHARS] for _, title in above if title))
        title = " ".join(text.split())
        above = [*(one for one in above if one[0] < level), (level, title)]
        body = [title] if len(title) > _HEADING_CHARS else []


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt().disable(["inline", "text_join"])


def _markdown_blocks(text: str) -> Iterator[Block]:
    if front := _FRONT_MATTER.match(text):  # its last line would underline a heading
        yield 0, front[0].strip().strip("-")
        text = text[front.end() :]
    lines, done = text.split("\n"), 0
    for token, content in pairwise(_parser().parse(text)):
        if token.type == "heading_open" and token.map and not token.level:
            yield 0, "\n".join(lines[done : token.map[0]])
            yield int(token.tag[1]), content.content
            done = token.map[1]
    yield 0, "\n".join(lines[done:])


def _html(data: bytes) -> Iterable[Passage]:
    from ferrule.builtins.web.markdown import outline

    html = _decoded(data)
    title, parts = outline(html) if html.strip() else ("", [])
    blocks = [(level and level + 1, part) for level, part in parts]
    return _sections([(1, title), *blocks] if title and (2, title) not in blocks else blocks)


def _pdf(data: bytes, warn: Callable[[str], None]) -> Iterable[Passage]:
    from pypdf import errors

    from ferrule.builtins.web import pdf

    try:
        pages = list(pdf.pages(data))
    except errors.FileNotDecryptedError:
        raise Unreadable("It needs a password. Save a copy without one.") from None
    except Exception as error:  # a damaged file can make the library raise anything
        raise Unreadable(f"It is not a sound PDF ({describe(error)}). Export it again.") from None
    if scans := [str(page.number) for page in pages if page.is_picture]:
        named = f"page{'s' * (len(scans) > 1)} {first_few(scans, _PAGES_NAMED)}"
        warn(f"There is a picture and little or no text on {named}. If that is a scan, run OCR on the file.")
    return [Passage(page.text, place=f"page {page.number}") for page in pages]


def _word(data: bytes) -> Iterable[Passage]:
    from ferrule.builtins.knowledge.word import blocks

    try:
        return list(_sections(blocks(data)))
    except Exception as error:  # as for a PDF
        cause = f"It is damaged, locked or not a Word file ({describe(error)})."
        raise Unreadable(f"{cause} Save it as .docx, without a password.") from None


def _table(data: bytes, warn: Callable[[str], None]) -> Iterator[Passage]:
    try:
        sheets = tables.read(data if tables.is_packed(data) else _decoded(data).encode(), "It")
    except ConfigError as error:
        raise Unreadable(str(error)) from None
    if hidden := [repr(sheet.name) for sheet in sheets if sheet.is_hidden]:
        warn(f"Hidden sheets are not read: {first_few(hidden, _PAGES_NAMED)}. Unhide those that you want searched.")
    for sheet in (sheet for sheet in sheets if sheet.rows):
        if len(sheet.rows[0].cells) > 1 and any(map(sheet.rows[0].columns, _KEY_COLUMNS)):
            raise Unreadable("It has a column of passwords or keys. Take the column out.")
        yield from grouped(sheet, PASSAGE_CHARS, split)


_WARNING_READERS = {"pdf": _pdf, "table": _table}
_READERS: dict[str, Callable[[bytes], Iterable[Passage]]] = {
    "text": lambda data: [Passage(_decoded(data))],
    "markdown": lambda data: _sections(_markdown_blocks(_decoded(data))),
    "html": _html,
    "word": _word,
}
