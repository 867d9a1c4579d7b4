"""Read JSON and Python literals as models write them. Slips of syntax are forgiven; nothing is ever completed.

Reading never raises. What cannot be used becomes `Invalid`, and a container that did not reach its closing bracket
is an `OpenDict` or `OpenList`, so that the complete calls beside a broken one can still be told.
"""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

DEEPEST = 200  # well inside Python's recursion limit


class Raw(str):
    """Text from a syntax that has no types. The schema decides what it is."""


class Number(float):
    """A number that remembers its digits, since `1.10` may be meant as a string."""

    text: str


class OpenDict(dict[str, Any]):
    pass


class OpenList(list[Any]):
    pass


@dataclass(frozen=True, slots=True)
class Invalid:
    reason: str


@dataclass(frozen=True, slots=True)
class Ambiguous:
    """A value that reads differently for each JSON type. The first that the schema allows is meant."""

    readings: dict[str, Any]


CUT_OFF = "it was cut off"
TOO_DEEP = "it is nested too deeply"
UNCLEAR = "it is not clear that it was meant as a call"
_BROKEN = Invalid(CUT_OFF)

_JSON_GAP = re.compile(r"(?:\s+|\\[nrt]|//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)|/\Z|\\\Z)*", re.DOTALL)
_PYTHON_GAP = re.compile(r"(?:\s+|\\[nrt\n]|#[^\n]*)*")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_GROUPED_DIGITS = re.compile(r"-?[1-9][0-9]{0,2}(?:_[0-9]{3})+(?:\.[0-9]+)?")
_WORD = re.compile(r"[\w$.+-]+")
_BARE_TEXT = re.compile(r"[^,{}\[\]<\n]*")
_QUOTE = re.compile(r"""([rRuU]?)('''|\"\"\"|['"])|[“”‘]|<\|"\|>|<escape>""")
_BODIES = {
    '"': re.compile(r'[^"\\]*(?:\\.[^"\\]*)*', re.DOTALL),
    "'": re.compile(r"[^'\\]*(?:\\.[^'\\]*)*", re.DOTALL),
    '"""': re.compile(r'[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*', re.DOTALL),
    "'''": re.compile(r"[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*", re.DOTALL),
}
# Curly quotes also occur inside values, so one closes a string only where syntax goes on.
_CURLY_END = re.compile(r"""[”“’"](?=\s*(?:[:：}\])]|[,，]\s*(?:["'“‘{\[}\])\d-]|[\w-]+\s*[:：=])|\Z))""")
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_REPR_ESCAPE = re.compile(
    r"""(?:\\u[0-9a-fA-F]{4})+|\\(?:["'\\bfnrt]|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"""
)
_PYTHON_ESCAPE = re.compile(rf"{_REPR_ESCAPE.pattern}|\\(?:[av\n]|[0-3][0-7]{{2}}|[0-7]{{1,2}})")
# A Windows path with single backslashes, one of which can start no escape. Then none of them does.
_BARE_PATH = re.compile(r"""[A-Za-z]:(?=.*\\(?!["'\\/bfnrt]|u[0-9a-fA-F]{4}))(?:\\[^\\\n]+)+""")
_MARKER_AHEAD = re.compile(r"\Z|<|```|✿|\[[A-Z/]")
JSON_WORDS = {"true": True, "false": False, "null": None}
PYTHON_WORDS = {"True": True, "False": False, "None": None}


class LiteralReader:
    """Reads values from `text`, moving `position`. After a failure `error` says why, and reading has stopped.

    `python` chooses Python's escapes and comments. `bare_text` takes an unquoted value as text, and not as a variable.
    """

    def __init__(self, text: str, position: int = 0, *, python: bool = False, bare_text: bool = False) -> None:
        self.text, self.position = text, position
        self.error: str | None = None
        self.repairs: dict[str, None] = {}
        self._python, self._bare_text = python, bare_text
        self._python_escapes = python

    def peek(self) -> str:
        """The next character that is not white space or a comment."""
        char = self.text[self.position : self.position + 1]
        if char.isspace() or char in "/#\\":
            gap = (_PYTHON_GAP if self._python else _JSON_GAP).match(self.text, self.position)
            assert gap
            if gap[0].strip():
                self.repairs["skipped a comment or a stray escape"] = None
            self.position = gap.end()
            char = self.text[self.position : self.position + 1]
        return char

    def take(self, options: str) -> bool:
        """Step over the next character if it is one of these."""
        char = self.peek()
        if not char or char not in options:
            return False
        if not char.isascii():
            self.repairs["read full-width punctuation"] = None
        self.position += 1
        return True

    def fail(self, expected: str) -> Invalid:
        if not self.error:
            found = self.text[self.position : self.position + 20]
            cut = _MARKER_AHEAD.match(self.text, self.position)
            self.error = CUT_OFF if cut else f"expected {expected} at {json.dumps(found, ensure_ascii=False)}"
        return _BROKEN

    def value(self, depth: int = 0) -> Any:
        char = self.peek()
        if char and (char in "{[" or (char == "(" and (self._python or (depth and not self._bare_text)))):
            if depth >= DEEPEST:
                self.error = TOO_DEEP
                return _BROKEN
            if char == "(" and not self._python:
                self.repairs["read Python's round brackets"] = None
            self.position += 1
            return self._object(depth + 1) if char == "{" else self._array("]" if char == "[" else ")", depth + 1)
        if quote := _QUOTE.match(self.text, self.position):
            return self._string(quote)
        word = (_BARE_TEXT if self._bare_text else _WORD).match(self.text, self.position)
        if not (word and word[0]):
            return self.fail("a value")
        self.position = word.end()
        return self._scalar(word[0].rstrip())

    def _object(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        doubled = 0
        while self.text.startswith("{", self.position) and doubled < 3:  # copied from a prompt template
            self.position, doubled = self.position + 1, doubled + 1
            self.repairs["read doubled braces"] = None
        while not self.take("}"):
            key = self._key()
            if not isinstance(key, str):
                return OpenDict(members)
            put(members, key, self.value(depth) if self.take(":：") else self.fail('":"'))
            if not self._goes_on("}"):
                return OpenDict(members)
        for _ in range(doubled):
            self.take("}")
        return members

    def _array(self, closer: str, depth: int) -> Any:
        items: list[Any] = []
        while not self.take(closer):
            items.append(self.value(depth))
            if closer == ")" and len(items) == 1 and not self.error and self.take(")"):
                return items[0]  # brackets, not a tuple
            if not self._goes_on(closer):
                return OpenList(items)
        return items

    def _goes_on(self, closer: str) -> bool:
        if self.error:
            return False
        if self.take(",，"):
            if self.peek() == closer and not self._python:
                self.repairs["dropped a trailing comma"] = None
        elif self.peek() != closer:
            self.fail(f'"," or "{closer}"')
        return not self.error

    def _key(self) -> str | Invalid:
        if quote := _QUOTE.match(self.text, self.position):
            return self._string(quote)
        if not (word := _WORD.match(self.text, self.position)):
            return self.fail("a key")
        self.position = word.end()
        if not self._bare_text:
            self.repairs["read an unquoted key"] = None
        return word[0]

    def _string(self, quote: re.Match[str]) -> str | Invalid:
        text, start, mark = self.text, quote.end(), quote[2] or quote[0]
        if mark in _BODIES:
            body = _BODIES[mark].match(text, start)
            end = body.end() if body and text.startswith(mark, body.end()) else -1
        elif mark[0] == "<":  # Gemma's: the same token at both ends, and no escapes
            end = text.find(mark, start)
        else:
            end = found.start() if (found := _CURLY_END.search(text, start)) else -1
        if end < 0:
            self.position, self.error = len(text), CUT_OFF
            return _BROKEN
        self.position = end + len(mark)
        if text.startswith(("#", "//", "/*"), self.position):  # as in href="#top": no comment, but an inner quote
            return self.fail("an escaped quote")
        if mark[0] == "<" or (quote[1] or "").lower() == "r":
            return text[start:end]
        if mark != '"' and not (self._python and mark in _BODIES):
            self.repairs["read other quotes than double ones"] = None
        self._python_escapes |= mark[0] == "'"  # it is a repr, which mixes both quotes
        return self._unescape(text[start:end], python=self._python_escapes)

    def _unescape(self, body: str, *, python: bool) -> str:
        if "\n" in body and not python:
            self.repairs["kept a raw line break in a string"] = None
        if "\\" not in body:
            return body
        if len(body) < 1000 and _BARE_PATH.fullmatch(body):
            self.repairs["kept the backslashes of a path"] = None
            return body
        if python:
            return (_PYTHON_ESCAPE if self._python else _REPR_ESCAPE).sub(_decode_escape, body)
        try:
            return str(json.loads(f'"{body}"', strict=False))
        except ValueError:
            self.repairs["kept a backslash that starts no escape"] = None
            return _JSON_ESCAPE.sub(_decode_escape, body)

    def _scalar(self, word: str) -> Any:
        own, other = (PYTHON_WORDS, JSON_WORDS) if self._python else (JSON_WORDS, PYTHON_WORDS)
        if word in own:
            return own[word]
        if word in other:
            self.repairs[f"read {word}"] = None
            return other[word]
        if self._python and _GROUPED_DIGITS.fullmatch(word):
            word = word.replace("_", "")
        if (number := read_number(word)) is not None:
            return Raw(word) if re.match(r"[-+]?0[0-9]|\+", word) else number
        if self._bare_text:
            return Raw(word)
        return Invalid(f"{word[:40]} is not a literal value. Write the value itself, and put text in quotes")


def _decode_escape(found: re.Match[str]) -> str:
    escape = found[0]
    return str(json.loads(f'"{escape}"')) if escape[1] in "u/" else codecs.decode(escape, "unicode_escape")


def read_number(text: str) -> int | Number | None:
    if not _NUMBER.fullmatch(text) or len(text) > 4000:  # Python refuses longer integers
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    number = Number(text)
    number.text = text
    return number if math.isfinite(number) else None


def put(members: dict[str, Any], key: str, value: Any) -> None:
    """Add a member. A key may be repeated only with the same value."""
    if key in members and (members[key] != value or type(members[key]) is not type(value)):
        value = Invalid("given twice, with different values. Give it once")
    members[key] = value


def members_of(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """An object from its keys and values, under the rule of `put`."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        put(members, key, value)
    return members


_FENCE = re.compile(r"\s*```\w*")
_SURPLUS = re.compile(r"(?:[\s}\]]|```|</[\w:]+>|<\|\w+\|>)*")


def read_whole(text: str) -> tuple[Any, list[str]]:
    """A text that should be one literal and nothing else, with the repairs that it took."""
    fence = _FENCE.match(text)
    reader = LiteralReader(text, fence.end() if fence else 0)
    value = reader.value()
    if not reader.error and reader.peek():
        reader.repairs["dropped what followed the value"] = None
        if not _SURPLUS.fullmatch(text, reader.position):
            reader.error = (
                f"something follows the value: {json.dumps(text[reader.position :][:20], ensure_ascii=False)}"
            )
    return Invalid(reader.error) if reader.error else value, list(reader.repairs)
