"""Join scores by words with scores by meaning, and pick the best."""

import numpy as np

from ferrule.ranking.bm25 import Scores

WORDS_SHARE = 0.2
UNRELATED = 0.2
"""Below this cosine, a document is no match unless it shares a word with the query."""
CHANCE = 0.3
"""Random letters come about this close to some document. With no word in common, the best must be closer."""


def blend(words: Scores, cosines: Scores) -> Scores:
    """Above 0 for each document that matches in either way."""
    if not words.any() and cosines.max(initial=0) < CHANCE:
        return words
    mixed = WORDS_SHARE * words / (words.max(initial=0) or 1) + (1 - WORDS_SHARE) * cosines.clip(0)
    return np.where((words > 0) | (cosines >= UNRELATED), mixed, 0).astype(np.float32)


def best(scores: Scores, limit: int) -> list[int]:
    """The places of the highest scores above 0, best first. Of equals, the earlier one wins."""
    places = np.flatnonzero(scores > 0)
    if 0 < limit < len(places):
        found = scores[places]
        places = places[found >= np.partition(found, -limit)[-limit]]
    return [int(place) for place in places[np.argsort(-scores[places], kind="stable")[:limit]]]
