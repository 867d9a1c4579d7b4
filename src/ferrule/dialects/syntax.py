"""All registered dialects as one table of markers and forms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from ferrule.dialects.dialect import Dialect, Form, Marker

LONGEST_MARKER = 64
TOKEN = re.compile(r"<[^<>\n=]{1,60}>")
_HALF_TOKEN = re.compile(r"<(?:/?[|｜][^<>\n=]*|[^\s<>=]*)")
_LOOSE = str.maketrans({"｜": "|", "▁": "_", " ": "_"})
_NAMESPACE = re.compile(r"(?<=<)(/?)(?:\|[A-Z]+\|_?|\w+[:|])(?=[a-z])")
_SUFFIX = re.compile(r":\w+(?=\|?>)")


class Role(Enum):
    WRAPPER = auto()
    CLOSER = auto()
    THINK = auto()
    THOUGHT_ENDS = auto()
    ANSWER = auto()
    SEPARATOR = auto()
    END = auto()
    RESULT = auto()
    ENCLOSURE = auto()
    THOUGHT_LABEL = auto()
    FINAL_LABEL = auto()
    RESULT_LABEL = auto()


class Mark(NamedTuple):
    role: Role
    end: int
    dialect: str


_LABELS = {"thought": Role.THOUGHT_LABEL, "final": Role.FINAL_LABEL, "result": Role.RESULT_LABEL}


class Syntax:
    """Where two dialects claim one marker, the earlier has it."""

    def __init__(self, dialects: Iterable[Dialect]) -> None:
        self.forms: list[tuple[Form, str]] = []
        self._tokens: dict[str, tuple[Role, str]] = {}
        self._phrases: dict[str, tuple[Role, str]] = {}
        self._patterns: list[tuple[re.Pattern[str], Role, str]] = []
        self._labels: dict[str, tuple[Role, str]] = {}
        spellings: list[str] = []
        for dialect in dialects:
            spellings += dialect.spellings
            self.forms += [(form, dialect.name) for form in dialect.forms]
            self._labels |= {word: (_LABELS[role], dialect.name) for word, role in dialect.labels.items()}
            for role, markers in _markers_of(dialect).items():
                for marker in filter(None, markers):
                    self._add(marker, role, dialect.name)
        self._look_up = lru_cache(maxsize=1024)(self._look_up_token)
        spellings += self._phrases
        self._halves = {phrase[:length] for phrase in spellings for length in range(1, len(phrase))}
        self.words = (*self._labels, *(form.word for form, _ in self.forms if form.word))
        """What a line may begin with, apart from markers."""
        self._first_words = tuple({re.split(r"\W", one)[0] for one in (*spellings, *self.words)} - {""})
        self._word_starts = {word[:length] for word in self._first_words for length in range(1, len(word))}
        signs = "".join(sorted({phrase[0] for phrase in spellings if not phrase[0].isalpha()}))
        # Some markers are plain words, which stick to the text around them. Short words are too common to look for.
        glued = sorted({word[0] for phrase in spellings if (word := re.match(r"[a-z]{9}", phrase))})
        self.trigger = re.compile("|".join([f"[\n`<{re.escape(signs)}]", *map(re.escape, glued)]))
        """Finds each place inside a line where something other than prose may begin."""

    def marker_at(self, text: str, position: int) -> Mark | None:
        for pattern, role, dialect in self._patterns:
            if found := pattern.match(text, position):
                return Mark(role, found.end(), dialect)
        if (found := self._phrase.match(text, position)) is not None:
            known = self._phrases.get(found[0])
        elif found := TOKEN.match(text, position):
            known = self._look_up(found[0])
        else:
            return None
        return Mark(known[0], found.end(), known[1]) if known else None

    def label_at(self, text: str, position: int) -> Mark | None:
        if not (found := self._label.match(text, position)):
            return None
        role, dialect = self._labels[found[1]]
        return Mark(role, found.end(), dialect)

    def ends_in_half_marker(self, text: str, position: int) -> bool:
        """Whether all that is left could grow into a marker."""
        if len(text) - position > LONGEST_MARKER:
            return False
        return text[position:] in self._halves or bool(_HALF_TOKEN.fullmatch(text, position))

    def knows_word(self, word: str) -> bool:
        """Whether a marker or a label might begin with this word."""
        return word.startswith(self._first_words) or word in self._word_starts

    def half_word(self, text: str, position: int) -> int:
        """Where the text's end begins to spell a marker, or else the end."""
        starts = range(max(position, len(text) - LONGEST_MARKER), len(text))
        return next((start for start in starts if text[start:] in self._halves), len(text))

    @cached_property
    def starts(self) -> re.Pattern[str]:
        """Matches the marker of any form that has one."""
        return re.compile("|".join(f"(?:{form.start})" for form, _ in self.forms if form.start))

    @cached_property
    def _phrase(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._phrases, key=len, reverse=True))))

    @cached_property
    def _label(self) -> re.Pattern[str]:
        return re.compile(rf"\**({'|'.join(map(re.escape, self._labels))})(?: \d+)?\** ?[:：](?:\*\*)? ?")

    def _add(self, marker: Marker, role: Role, dialect: str) -> None:
        if isinstance(marker, re.Pattern):
            self._patterns.append((marker, role, dialect))
        elif TOKEN.fullmatch(marker):
            self._tokens.setdefault(_loosen(marker), (role, dialect))
        else:
            self._phrases.setdefault(marker, (role, dialect))

    def _look_up_token(self, token: str) -> tuple[Role, str] | None:
        token = _loosen(token)
        spellings = (token, _NAMESPACE.sub(r"\1", token), _SUFFIX.sub("", token))
        return next((self._tokens[spelling] for spelling in spellings if spelling in self._tokens), None)


def _loosen(token: str) -> str:
    return re.sub(r"_*\|[|_]*", "|", token.replace("\\_", "_").translate(_LOOSE)).replace("_>", ">")


def _markers_of(dialect: Dialect) -> dict[Role, Iterable[Marker | None]]:
    return {
        Role.WRAPPER: dialect.wrappers,
        Role.CLOSER: dialect.closers,
        Role.THINK: [opener for opener, _ in dialect.reasoning],
        Role.THOUGHT_ENDS: [closer for _, closer in dialect.reasoning],
        Role.ANSWER: dialect.answers,
        Role.SEPARATOR: dialect.separators,
        Role.END: dialect.ends,
        Role.RESULT: dialect.results,
        Role.ENCLOSURE: dialect.enclosures,
    }
