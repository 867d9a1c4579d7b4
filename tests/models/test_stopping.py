"""`stop` holds on Responses, which has no field for it."""

import random
import re

from ferrule import Agent, ModelSettings
from ferrule.events import RetractEvent, TextEvent
from ferrule.models import Finish
from ferrule.models.stopping import stopped
from tests.helpers import add
from tests.models.test_moving import responses


async def through(parts, stop):
    async def source():
        for part in parts:
            yield part

    return [part async for part in stopped(source(), stop)]


async def test_a_reply_ends_at_its_stop_and_later_calls_do_not_run(server):
    server.replies.append(responses("secret", "Yes. END No.", [("one", "add", {"a": 1, "b": 2})]))

    run = await Agent("openai-responses:m", tools=[add], settings=ModelSettings(stop="END")).run("Hi")

    assert (run.text.strip(), len(run.tool_results), run.usage.requests) == ("Yes.", 0, 1)
    assert "stop" not in server.bodies[0]


async def test_the_pieces_make_no_difference():
    chance = random.Random(0)
    for _ in range(300):
        pieces = ["".join(chance.choices("ab.c", k=chance.randint(1, 3))) for _ in range(6)]

        *texts, last = await through([*map(TextEvent, pieces), Finish()], ["a.b", "cc"])

        assert ("".join(one.text for one in texts), last) == (re.split(r"a\.b|cc", "".join(pieces))[0], Finish())


async def test_a_retry_starts_afresh():
    again = RetractEvent("again")

    parts = await through([TextEvent("END"), again, TextEvent("EN"), Finish("length")], ["END"])

    assert parts == [again, TextEvent("EN"), Finish("length")]
