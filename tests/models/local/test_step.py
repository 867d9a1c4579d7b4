from types import SimpleNamespace

import pytest

from ferrule import ModelSettings, UserMessage, tool
from ferrule.events import TextEvent
from ferrule.models import RawCall, Request
from ferrule.models.local import guided
from ferrule.models.local.step import Step
from tests.helpers import add


@pytest.mark.parametrize(
    ("pieces", "parts"),
    [
        (["\n", "Answer", ": Yes.", "\nNo."], [TextEvent("Yes."), TextEvent("\nNo.")]),
        (['\nTool: {"name": "add", ', '"arguments": {"a": 1, "b": 2}}'], [RawCall("add", '{"a": 1, "b": 2}')]),
    ],
)
async def test_a_guided_reply_that_opens_with_a_line_break_is_not_lost(pieces, parts):
    async def stream(*_):
        for piece in pieces:
            yield {"choices": [{"delta": {"content": piece}}]}

    step = Step(SimpleNamespace(stream=stream), ModelSettings(), 1024)

    assert [part async for part in guided.reply(step, Request([UserMessage("Well?")], (tool(add),)))] == parts
