import re

import pytest

from ferrule.dialects import ReplyReader, read_reply
from tests.dialects.samples import FOLDER, SPECS, TOOLS, calls_of, cases, exactly
from tests.helpers import EVERYTHING


def streamed(pieces):
    """The reply, and the events before and after the end of the text."""
    reader = ReplyReader(TOOLS)
    events = [event for piece in pieces for event in reader.feed(piece)]
    return reader.finish(), events, reader.flush()


def visible(events, kind):
    last_retract = max((index for index, event in enumerate(events) if event.type == "retract"), default=-1)
    return "".join(event.text for event in events[last_retract + 1 :] if event.type == kind).split()


@pytest.mark.parametrize("file", sorted(path.name for path in FOLDER.glob("*.jsonl")))
def test_the_right_calls_run(file):
    """One test for each of the two thousand cases would cost as much as reading them."""
    failures = []
    for case in cases(file):
        try:
            check(case, is_talk=file == "talk.jsonl")
        except Exception as error:
            error.add_note(f"In the case {case['id']}")
            failures.append(error)
    if failures:
        raise ExceptionGroup("some cases are misread", failures)


def check(case, is_talk):
    reply = read_reply(case["output"], SPECS)

    assert exactly(calls_of(reply)) == exactly(case["calls"])
    if case["kind"] not in ("mangled", "unclear"):  # these may bring a problem or not
        assert bool(reply.problems) == (case["kind"] == "must_refuse")
    same, events, last = streamed(re.findall("." if EVERYTHING else ".{1,5}", case["output"], re.DOTALL))
    assert same == reply
    assert visible(events + last, "text") == reply.text.split()
    assert visible(events + last, "reasoning") == reply.reasoning.split()
    if is_talk:
        assert "retract" not in [event.type for event in last], "a call was shown and then taken back"


@pytest.mark.parametrize("case", cases("cases.jsonl"), ids=lambda case: case["id"])
def test_any_split_gives_the_same_reply_and_shows_nothing_that_is_not_in_it(case):
    text = case["output"]
    whole = read_reply(text, TOOLS)
    cuts = range(0, len(text) + 1, 1 if EVERYTHING else 7)
    for pieces in [text, *((text[:cut], text[cut:]) for cut in cuts)]:
        reply, events, last = streamed(pieces)
        assert reply == whole
        assert "retract" not in [event.type for event in last], pieces
        assert visible(events + last, "text") == whole.text.split()
