"""Compare texts as a reader would: what only changes their look makes no difference."""

from __future__ import annotations

import re
import unicodedata

# Not NFKC, which would make 25 of 2⁵.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code).isalnum()}
_TYPOGRAPHY = _FULL_WIDTH | str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2010\u2011", "''\"\"---")
_EMPHASIS = re.compile(r"(?<![0-9a-z])(\*\*?|`)([^\s*`][^*`]*)\1(?![0-9])")
_NUMERAL = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
# Latin, Greek and Cyrillic. Other scripts have no spaces, or join particles to a word.
_LETTER = r"[a-z\u00df-\u00f6\u00f8-\u024f\u0370-\u052f\u1e00-\u1fff]"


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY).casefold()).split())


def holds(answer: str, text: str) -> bool:
    """`5` is not in `15`, `-5` or `5.2`, nor `no` in `know`. `1234.5` is in `**1,234.50**`."""
    return _is_in(folded(answer), folded(text)) or _is_in(_unformatted(answer), _unformatted(text))


def _is_in(answer: str, text: str) -> bool:
    return re.search(_start(text) + re.escape(text) + _end(text), answer) is not None


def _unformatted(text: str) -> str:
    return _NUMERAL.sub(_ungrouped, _EMPHASIS.sub(r"\2", folded(text)))


def _ungrouped(match: re.Match[str]) -> str:
    """`1,000` is one number and `1,2,3` is three. `1,2` may be either, and stays."""
    numeral = match[0]
    if _GROUPED.fullmatch(numeral):
        return numeral.replace(",", "")
    return numeral.replace(",", ", ") if numeral.count(",") > 1 else numeral


def _start(text: str) -> str:
    if re.match("[0-9]", text):
        return r"(?<![0-9])(?<![0-9][.,])(?<!(?<![0-9a-z])-)(?<!(?<![\w.])\.)"
    if re.match("-[0-9]", text):
        return "(?<![0-9a-z])"
    return f"(?<!{_LETTER})" if re.match(_LETTER, text) else ""


def _end(text: str) -> str:
    if re.match("[0-9]", text[-1]):
        zeros = "0*" if re.search(r"\.[0-9]+$", text) else ""
        return zeros + r"(?![0-9]|,[0-9]|\.0*[1-9])"
    return f"(?!{_LETTER})" if re.match(_LETTER, text[-1]) else ""
