import pytest

from ferrule.dialects import ReplyReader, read_reply
from tests.dialects.samples import SPECS, TOOLS, calls_of, cases, exactly


def streamed(pieces):
    """The reply, and the events before and after the end of the text."""
    reader = ReplyReader(TOOLS)
    events = [event for piece in pieces for event in reader.feed(piece)]
    return reader.finish(), events, reader.flush()


def visible(events, kind):
    last_retract = max((index for index, event in enumerate(events) if event.type == "retract"), default=-1)
    return "".join(event.text for event in events[last_retract + 1 :] if event.type == kind).split()


@pytest.mark.parametrize("case", cases(), ids=lambda case: case["id"])
def test_the_right_calls_run(case):
    reply = read_reply(case["output"], SPECS)

    assert exactly(calls_of(reply)) == exactly(case["calls"])
    if case["kind"] not in ("mangled", "unclear"):  # these may bring a problem or not
        assert bool(reply.problems) == (case["kind"] == "must_refuse")
    same, events, last = streamed(case["output"])
    assert same == reply
    assert visible(events + last, "text") == reply.text.split()
    assert visible(events + last, "reasoning") == reply.reasoning.split()


def test_no_call_among_talk_is_shown_and_then_taken_back():
    flushed = {case["id"]: streamed(case["output"])[2] for case in cases("talk.jsonl")}

    assert [id for id, events in flushed.items() if "retract" in [event.type for event in events]] == []


@pytest.mark.parametrize("case", cases("cases.jsonl"), ids=lambda case: case["id"])
def test_any_split_gives_the_same_reply_and_shows_nothing_that_is_not_in_it(case):
    text = case["output"]
    whole = read_reply(text, TOOLS)
    for pieces in [text, *((text[:cut], text[cut:]) for cut in range(len(text) + 1))]:
        reply, events, last = streamed(pieces)
        assert reply == whole
        assert "retract" not in [event.type for event in last], pieces
        assert visible(events + last, "text") == whole.text.split()
