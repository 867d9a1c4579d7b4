"""Decode a download: by its BOM, its header, its own declaration, and last by a guess."""

import codecs
import re
from contextlib import suppress

_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Pages that name one of these mostly use the larger set, and browsers read them so.
_MEANT = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "big5": "big5hkscs",
}
_DECLARED = re.compile(rb"""<(?:meta[^<>]*?charset|\?xml[^<>]*?encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


def decode(data: bytes, header: str | None, *, markup: bool) -> str:
    marked = next((name for bom, name in _BOMS.items() if data.startswith(bom)), None)
    declared = _DECLARED.search(data[:8192]) if markup else None
    for label in filter(None, (marked, header, declared and declared[1].decode())):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(label.lower().removeprefix("x-")).name
            return data.decode(_MEANT.get(name, name), "replace")
    with suppress(UnicodeDecodeError):
        return data.decode()
    from charset_normalizer import from_bytes

    guess = from_bytes(data).best()
    return data.decode(guess.encoding if guess else "utf-8", "replace")
