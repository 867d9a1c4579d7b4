"""Turn bytes into text, the same way for files, pipes, attachments and downloads. chardet finds the encoding."""

from __future__ import annotations

import codecs
import io
import re
from typing import BinaryIO

SAMPLE_BYTES = 256_000
"""Only so much is looked at, so a large file costs no more, and one that is read in pages reads as it does whole."""
_MOST_SAMPLES = 256
BOM = "\ufeff"
_ASCII = bytes(range(128))
_DECLARATION = re.compile(rb"[\s -~]{0,1000}?(coding|charset)[:=][ -~]{0,40}")
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Servers that name one of these mostly use the larger set, and browsers read them so.
_MEANT = {"ascii": "cp1252", "iso8859-1": "cp1252", "euc_kr": "cp949", "shift_jis_2004": "cp932"}
_COMMONEST = ("cp1252", "gb18030", "cp932")
# Cyrillic, Greek and the like fill whole words with bytes above ASCII, so lone ones are of these.
_WITH_LONE_BYTES = (*_COMMONEST, "cp1250", "cp1254", "big5hkscs")
_FEW_BYTES = 8


def decode(data: bytes, declared: str | None = None) -> str | None:
    """The text without its byte order mark, or None for binary data. What does not fit the encoding is U+FFFD."""
    encoding = encoding_of(data, declared)
    return encoding and data.decode(encoding, "replace").removeprefix(BOM)


def as_text(file: BinaryIO) -> io.TextIOWrapper | None:
    """The same for a file that is read in parts, from its start. Every line ends in LF."""
    if not (encoding := encoding_of(sample := _sample(file))):
        return None
    file.seek(len(_mark(sample)))
    return io.TextIOWrapper(file, encoding, "replace")


def encoding_of(data: bytes, declared: str | None = None) -> str | None:
    """A codec that reads a byte order mark as `BOM`, or None for binary data. `declared` is an HTTP charset."""
    sample = _sample(io.BytesIO(data))
    encoding = (
        _MARKS.get(_mark(sample)) or (declared and _named(declared)) or _unmarked_utf16(sample) or _detected(sample)
    )
    is_text = encoding and "\0" not in sample[:8192].decode(encoding, "ignore") and not sample.startswith(b"%PDF-")
    return encoding if is_text else None


def printable(name: str) -> str:
    """A file's name may hold line ends, terminal codes, and bytes that are not text."""
    return re.sub("[\0-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], name)


def _sample(file: BinaryIO) -> bytes:
    """The start. If that is all ASCII, which tells no encoding, its later part gives way to the first that is not."""
    file.seek(0)
    if not (head := file.read(SAMPLE_BYTES))[: SAMPLE_BYTES // 2].isascii() or len(head) < SAMPLE_BYTES:
        return head
    file.seek(0)
    for _ in range(_MOST_SAMPLES):
        if not (part := file.read(SAMPLE_BYTES)).isascii():
            file.seek(-len(part.lstrip(_ASCII)), io.SEEK_CUR)
            return head[: SAMPLE_BYTES // 2] + file.read(SAMPLE_BYTES // 2)
    return head


def _mark(data: bytes) -> bytes:
    return next(filter(data.startswith, _MARKS), b"")


def _named(charset: str) -> str | None:
    if charset.lower() == "utf-8":
        return "utf-8"
    from chardet.registry import lookup_encoding

    name = lookup_encoding(charset)
    return name and _MEANT.get(name, name)


def _unmarked_utf16(sample: bytes) -> str | None:
    """Much binary data decodes as UTF-16, so it must also be printable, and have a line end or be Latin words."""
    for encoding in ("utf-16-le", "utf-16-be") if b"\0" in sample and len(sample) % 2 == 0 else ():
        text = sample[:8192].decode(encoding, "backslashreplace")
        is_printable = "".join(text.split()).isprintable() and text.encode(encoding)[:8190] == sample[:8190]
        if is_printable and ("\n" in text or (" " in text and max(text) <= "\xff")):
            return encoding
    return None


def _detected(sample: bytes) -> str | None:
    # chardet needs 0.1 s to load, and misreads UTF-8 that has colour codes or one broken byte.
    broken, is_whole = len(sample) - len(sample.decode(errors="ignore").encode()), len(sample) < SAMPLE_BYTES
    if broken * 10 <= len(sample.translate(None, _ASCII)):
        return "utf-8"
    # Long runs of ASCII drown the few other words of a program or a table. So Chinese, Japanese and Korean are looked
    # for without them, and the alphabets, which only their language tells apart, with a few words around each.
    found = _guess(_shortened(sample, 3), is_whole)
    if not found or len(sample.decode(found, "replace")) < len(sample):
        return found
    found = _guess(_shortened(sample, 20), is_whole)
    # Where both read the same, the choice only decides what an edit may add.
    return "cp1252" if found and sample.decode(found, "replace") == sample.decode("cp1252", "replace") else found


def _shortened(sample: bytes, kept: int) -> bytes:
    """With only the two ends of each run of plain ASCII. A declared encoding stays, as do control characters."""
    top = declared[0] if (declared := _DECLARATION.match(sample)) else b""
    return top + re.sub(rb"([\s -~]{%d})[\s -~]+([\s -~]{%d})" % (kept, kept), rb"\1 \2", sample[len(top) :])


def _guess(sample: bytes, is_whole: bool) -> str | None:
    from chardet import EncodingEra, detect_all

    found = detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) if is_whole else len(sample) - 1,  # only a cut of its own may be within a character
        encoding_era=EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO,
        exclude_encodings=("utf-16-le", "utf-16-be"),  # with no byte order mark, a small archive passes for these
        prefer_superset=True,
        compat_names=False,
    )
    if len(sample.translate(None, _ASCII)) <= _FEW_BYTES and not _DECLARATION.match(sample):  # too few for statistics
        if not re.search(rb"[\x80-\xff]{2}", sample):
            found = [one for one in found if one["encoding"] in (None, *_WITH_LONE_BYTES)] or found
        found.sort(key=lambda one: one["confidence"] * (2 if one["encoding"] in _COMMONEST else 1), reverse=True)
    name = found[0]["encoding"]
    return name and _MEANT.get(name, name)
