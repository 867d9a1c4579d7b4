"""Keys in streamed text."""

import random
from itertools import pairwise

import pytest

from ferrule.cluster.pieces import Pieces
from ferrule.events import ReasoningEvent, TextEvent, ToolResultEvent
from ferrule.sessions.hiding import Hider
from tests.support.test_redaction import KEYS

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


@pytest.mark.parametrize(("text", "key"), KEYS.values(), ids=KEYS)
def test_a_key_that_is_known_only_by_its_shape_is_hidden_however_it_is_cut(pieces, text, key):
    text = f"It is {text.replace('KEPT', key)} 好吗? Yes."
    for size in (1, 2, 3, 7, 20):
        given = [TextEvent(text[start : start + size]) for start in range(0, len(text), size)]

        sent = [one for piece in given for one in pieces.take(piece)]

        assert "".join(one.text for one in sent + pieces.rest()) == text.replace(key, "[hidden]")
        assert size > 3 or "and so on" in text or "好吗" in "".join(one.text for one in sent)  # a block may go on


def test_each_speaker_is_held_apart_and_in_order(pieces):
    first, second = {"agent": "a", "parent": "1"}, {"agent": "b", "parent": "2"}
    result = ToolResultEvent("2", "call_agent", True, "yes")

    assert pieces.take(TextEvent(KEY[:5], **first)) == []
    assert pieces.take(ReasoningEvent("thus", **second)) == []
    assert pieces.take(TextEvent("yes", **second)) == [ReasoningEvent("thus", **second)]
    assert pieces.take(TextEvent(KEY[5:], **first)) == []
    assert pieces.take(TextEvent(" ", **first)) == [TextEvent("[hidden] ", **first)]
    assert pieces.take(result) == [TextEvent("yes", **second), result]
