"""Read an English request for what a call could be made of: words, numbers and stretches of text."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

MAX_WORDS = 60
"""Stretches are taken from this many words. A longer text must be quoted, or follow a colon."""
MAX_INNER_STRETCH = 8
BLANK = "\0"
"""Stands in for each character that is spoken for, so that the others keep their places."""

_FILLER_TEXT = """
    a about all also am an and any are as at be been by can could did do does for from get give given had has have he
    her his how i if in into is it its just many me much my need no not now of on one or our please return returns s
    she should show so some tell than that the their them then there these they this to today too us use using want
    was we were what when where which who why will with would yet you your
"""
_FILLERS = frozenset(_FILLER_TEXT.split())
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMERALS = {word: n for n, word in enumerate(_UNITS.split())} | {w: 10 * n for n, w in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALE = rf"(?:{'|'.join(_SCALES)})\b"
_NUMERAL = rf"(?:{'|'.join(_NUMERALS)})\b"
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -]{_NUMERAL}|{_NUMERAL})"
# Digits that follow a letter, as in B52 or A-17, are part of a name.
_NUMBER = re.compile(
    r"(?:(?:(?<![\w).])[-−]|(?<![\w.])(?<![a-z]-)|(?<=\dx))"
    r"(?:(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?!\d)(?:\.\d+)?|\.\d+)(?:e-?\d\d?\b)?"
    rf"|\b{_BELOW_100}|\ba(?= {_SCALE}))(?: {_SCALE}(?: (?:(?<=hundred )and )?{_BELOW_100})?){{0,6}}",
    re.IGNORECASE | re.ASCII,
)
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\0]+)"|'([^\n\0]+?)'|“([^”\0]+)”|‘([^\n\0]+?)’|`([^`\0]+)`)(?!\w)""")
_WORD = re.compile(r"(?:[~.]*[/\\]\.?|\.(?=\w)|-(?=\d)|[#@])?\w(?:[^\s,;()\[\]\0]*\w)?")
_NEXT_REQUEST = re.compile(
    r"[,.;?]? (?:and )?then,? |,? and (?=(?:what|how|where|who|when|also)\b)|(?<=\?) +(?=\w)", re.IGNORECASE
)


class Clue(NamedTuple):
    """A value, and where the request has it."""

    value: Any
    start: int
    end: int


def stems(text: str) -> set[str]:
    """The telling words of a text or an identifier, cut so that their forms meet, and its operators."""
    words = re.findall(r"[^\W\d_]+|(?<=[\d )])[-+*/^](?=[ (]*\.?\d)", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word)[:6] for word in words if word not in _FILLERS}


def words(text: str) -> list[Clue]:
    return [Clue(re.sub(r"['’]s$", "", match[0]), *match.span()) for match in _WORD.finditer(text)]


def is_filler(word: str) -> bool:
    return word.lower() in _FILLERS


def numbers(text: str) -> list[Clue]:
    return [Clue(_value(match[0].lower()), *match.span()) for match in _NUMBER.finditer(text)]


def _value(written: str) -> int | float:
    total = group = Decimal(0)
    for word in re.split(r" |(?<=ty)-", written.replace(",", "").replace("−", "-")):
        if word in _SCALES:
            group *= _SCALES[word]
            total, group = (total + group, Decimal(0)) if _SCALES[word] >= 1000 else (total, group)
        elif word != "and":
            if word == written.replace(",", "") and word.lstrip("-").isdigit():
                return int(word)  # of any length
            group += Decimal(1 if word == "a" else _NUMERALS.get(word, word))
    value = total + group
    return int(value) if value == int(value) and not re.fullmatch(r".*\.\d+", written) else float(value)


def with_fractions(text: str, found: list[Clue]) -> list[Clue]:
    """The numbers, with 1/2 as one."""
    joined: list[Clue] = []
    for clue in found:
        if joined and text[joined[-1].end : clue.start] == "/" and clue.value:
            above = joined.pop()
            clue = Clue(above.value / clue.value, above.start, clue.end)
        joined.append(clue)
    return joined


def without_separators(text: str) -> str:
    """The text with 1,200 written as 1200."""
    return _NUMBER.sub(lambda match: match[0].replace(",", ""), text)


def is_negated(text: str) -> bool:
    return bool(re.search(r"\b(?:no|not|non|never|without|off|false|disabled?)\b|n['’]t\b", text, re.IGNORECASE))


def mentions(text: str, values: Iterable[Any]) -> list[Clue]:
    """Those of the values that the text names."""
    patterns = [(value, "[ _-]".join(map(re.escape, re.split("[ _-]", str(value))))) for value in values if value != ""]
    matches = [(value, re.search(rf"(?<![^\W\d])(?i:{pattern}s?)(?!\w)", text)) for value, pattern in patterns]
    return [Clue(value, *match.span()) for value, match in matches if match]


def quotations(text: str) -> list[Clue]:
    return [Clue(match[match.lastindex or 0], *match.span()) for match in _QUOTED.finditer(text)]


def handed_over(text: str) -> list[Clue]:
    """What a request marks as data: its quotations, and all that follows a colon, as in "Translate this: ..."."""
    quoted = quotations(text)
    mark = re.search(r":\s+(?=\S)|\n\s*(?=\S)", blank(text, quoted))
    if not mark or BLANK in text[mark.end() :]:
        return quoted
    tail = Clue(text[mark.end() :].rstrip(), mark.end(), len(text))
    is_quoted = any(clue.start == tail.start and not text[clue.end :].strip(".?! \n") for clue in quoted)
    return quoted if is_quoted else [*(clue for clue in quoted if clue.start < tail.start), tail]


def blank(text: str, taken: Iterable[Clue]) -> str:
    for clue in taken:
        text = text[: clue.start] + BLANK * (clue.end - clue.start) + text[clue.end :]
    return text


def stretches(text: str) -> Iterator[list[Clue]]:
    """Runs of whole words: every short one, and every one that reaches the end."""
    found = words(text)
    for first in range(min(len(found), MAX_WORDS)):
        for last in range(first, min(len(found), MAX_WORDS)):
            if BLANK in text[found[first].start : found[last].end]:
                break
            if last - first < MAX_INNER_STRETCH or last == len(found) - 1:
                yield found[first : last + 1]


def requests(text: str) -> list[str]:
    """Split "do this, then do that"."""
    marks = _NEXT_REQUEST.finditer(blank(text, handed_over(text)))
    edges = [0, *(edge for mark in marks for edge in mark.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
