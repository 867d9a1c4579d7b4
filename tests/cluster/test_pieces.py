"""Keys in streamed text."""

import random
from itertools import pairwise

import pytest

from ferrule.cluster.pieces import Pieces
from ferrule.events import ReasoningEvent, TextEvent, ToolResultEvent
from ferrule.sessions.hiding import Hider

KEY = "sk-sk-0123s"


@pytest.fixture
def pieces(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    return Pieces(Hider())


def test_a_key_is_hidden_however_it_is_cut(pieces):
    chance = random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices([KEY, KEY[:7], "s", "sk-", " and "], k=5))
        cuts = [0, *sorted(chance.sample(range(len(text)), 4)), len(text)]
        given = [TextEvent(text[start:end]) for start, end in pairwise(cuts)]

        sent = [one for piece in given for one in pieces.take(piece)] + pieces.rest()

        assert "".join(one.text for one in sent) == text.replace(KEY, "[hidden]")
        assert KEY in text or sent == given


def test_each_speaker_is_held_apart_and_in_order(pieces):
    first, second = {"agent": "a", "parent": "1"}, {"agent": "b", "parent": "2"}
    result = ToolResultEvent("2", "call_agent", True, "yes")

    assert pieces.take(TextEvent(KEY[:5], **first)) == []
    assert pieces.take(ReasoningEvent("thus", **second)) == []
    assert pieces.take(TextEvent("yes", **second)) == [ReasoningEvent("thus", **second)]
    assert pieces.take(TextEvent(KEY[5:], **first)) == [TextEvent("[hidden]", **first)]
    assert pieces.take(result) == [TextEvent("yes", **second), result]
