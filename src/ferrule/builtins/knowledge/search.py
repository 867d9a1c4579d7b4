"""Find the passages that fit a query: by its words, and by its meaning where the base has vectors."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ferrule.builtins.knowledge import store
from ferrule.ranking.blending import best, blend
from ferrule.ranking.embeddings import Vectors
from ferrule.ranking.loading import load_embedder
from ferrule.ranking.terms import terms
from ferrule.support.text import printable

log = logging.getLogger("ferrule")

_JOINED = re.compile(r"\w[_./-]\w", re.ASCII)
_MOST_TERMS = 200
_CANDIDATES = 500
_VECTORS_AT_ONCE = 2000


class Hit(NamedTuple):
    file: str
    place: str
    """The page, the headings or the line. Empty for what stands above a document's first heading."""
    text: str


def search(name: str, query: str, limit: int) -> list[Hit]:
    # `max_rows` is two terms. As a phrase too, it counts for more where they stand together.
    phrases = [" ".join(terms(word, common=True)) for word in query.split() if _JOINED.search(word)]
    wanted = [*(terms(query) or terms(query, common=True)), *phrases][:_MOST_TERMS]
    with store.reading(name) as base:
        scores = base.matches(wanted, max(limit, _CANDIDATES))
        cosines = _cosines(base, name, query) if wanted else {}
        numbers = _blended(scores, cosines, limit) if cosines else list(scores)[:limit]
        found = [base.passage(number) for number in numbers]
        if any(base.was_read_by_version_1(path) for path, _ in found):
            log.warning("An older ferrule read these files, and may have made 103 of 10³. Run: ferrule kb add %s", name)
        return [Hit(printable(path), passage.place or passage.heading, passage.text) for path, passage in found]


def as_text(hits: Sequence[Hit]) -> str:
    sources = (", ".join(filter(None, (hit.file, hit.place))) for hit in hits)
    return "\n\n".join(f"[{at + 1}] {source}\n{hits[at].text}" for at, source in enumerate(sources))


def _cosines(base: store.Base, name: str, query: str) -> dict[int, float]:
    if not (embedder := load_embedder()):
        return {}
    if embedder.identity != base.fact("embedder"):
        log.info("Searching by words only. To search by meaning too, run: ferrule kb add %s", name)
        return {}
    if not embedder.reads(query):
        return {}
    wanted, rows = embedder.embed(query), base.vectors()
    cosines: dict[int, float] = {}
    while some := rows.fetchmany(_VECTORS_AT_ONCE):
        numbers, vectors = zip(*some, strict=True)
        matrix: Vectors = np.frombuffer(b"".join(vectors), "<f4").reshape(len(numbers), -1)
        cosines.update(zip(numbers, (matrix @ wanted).tolist(), strict=True))
    return cosines


def _blended(scores: dict[int, float], cosines: dict[int, float], limit: int) -> list[int]:
    numbers = list(scores | cosines)
    words = np.array([scores.get(number, 0) for number in numbers], np.float32)
    # A passage without a vector must not lose for that alone: it counts as close in meaning as it is in words.
    assumed = words / (words.max() or 1) * max(cosines.values())
    meaning = np.array([cosines.get(*pair) for pair in zip(numbers, assumed.tolist(), strict=True)], np.float32)
    return [numbers[at] for at in best(blend(words, meaning), limit)]
