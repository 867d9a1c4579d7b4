"""Okapi BM25. Each term's score in each document is worked out once, so a search only adds up."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]

SATURATION = 1.2  # k1
LENGTH_PENALTY = 0.5  # b
RELATIVE_WEIGHT = 0.4
_SHORTEST_RELATIVE = 4
_MOST_LONGER_RELATIVES = 10


class BM25:
    """Each document gives how often it holds each term. A count may be a fraction, to make a field weigh less."""

    def __init__(self, documents: Iterable[Mapping[str, float]]) -> None:
        self._numbers: dict[str, int] = {}
        numbers: list[int] = []
        counts: list[float] = []
        sizes: list[int] = []
        for document in documents:
            numbers += [self._numbers.setdefault(term, len(self._numbers)) for term in document]
            counts += document.values()
            sizes.append(len(document))
        self._size = len(sizes)
        term, count = np.array(numbers, np.intp), np.array(counts)
        owner = np.repeat(np.arange(self._size), sizes)

        holders = np.bincount(term)
        rarity = np.log1p((self._size - holders + 0.5) / (holders + 0.5))
        length = np.bincount(owner, count)[owner] * self._size / (count.sum() or 1)
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * length)
        score = rarity[term] * count * (SATURATION + 1) / (count + damping)

        by_term = np.argsort(term, kind="stable")
        self._owners, self._scores = owner[by_term], score[by_term].astype(np.float32)
        self._starts: list[int] = [0, *np.cumsum(holders).tolist()]
        self._alphabet = sorted(self._numbers)

    def scores(self, query: Iterable[str]) -> Scores:
        """A score for each document, which is 0 if nothing in it matches. A repeated term counts once."""
        wanted = dict.fromkeys(query)
        relatives = dict.fromkeys(one for term in wanted for one in self._relatives(term) if one not in wanted)
        return self._sum(wanted) + RELATIVE_WEIGHT * self._sum(relatives)

    def _sum(self, terms: Iterable[str]) -> Scores:
        numbers = [self._numbers[term] for term in terms if term in self._numbers]
        spans = [slice(self._starts[number], self._starts[number + 1]) for number in numbers] or [slice(0)]
        owners, scores = (np.concatenate([column[span] for span in spans]) for column in (self._owners, self._scores))
        return np.bincount(owners, scores, self._size).astype(np.float32)

    def _relatives(self, term: str) -> list[str]:
        """Terms that begin with this one, or it with them: `repo` and `repositori`, which no stemmer joins."""
        if len(term) < _SHORTEST_RELATIVE or not term.isalpha():
            return []
        found = [term[:size] for size in range(_SHORTEST_RELATIVE, len(term)) if term[:size] in self._numbers]
        after = bisect_right(self._alphabet, term)
        for other in self._alphabet[after : after + _MOST_LONGER_RELATIVES]:
            if not other.startswith(term):
                break
            found.append(other)
        return found
