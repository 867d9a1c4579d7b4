import openai
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ferrule import Agent
from ferrule.events import RetractEvent, TextEvent
from ferrule.server.errors import HttpError
from ferrule.server.gateway.outbox import Outbox
from tests.server.gateway.support import HI, Slow, client_of, streamed


@pytest.mark.parametrize("name", ["ferrule", "slow"])
async def test_a_retracted_beginning_is_not_sent_twice(serve, name):
    client = client_of(await serve(Agent(Slow("It is", RetractEvent("retry"), "It ", "is 5."))))

    assert (await streamed(client, model=name, messages=HI)).choices[0].message.content == "It is 5."


@pytest.mark.parametrize("name", ["ferrule", "slow"])
async def test_a_stream_that_cannot_be_put_right_fails(serve, name):
    client = client_of(await serve(Agent(Slow("It is 4", RetractEvent("retry"), "It is 5."))))

    with pytest.raises(openai.APIError, match="took back"):
        await streamed(client, model=name, messages=HI)
    assert (await client.chat.completions.create(model=name, messages=HI)).choices[0].message.content == "It is 5."


@given(st.lists(st.one_of(st.text("ab \n", max_size=3), st.sampled_from([RetractEvent("retry"), None]))))
@example(["4 ", None, RetractEvent("retry"), "42"])
@example(["4 2", None, RetractEvent("retry"), "42"])
def test_a_client_has_the_final_text_or_an_error(steps):
    outbox, final, received = Outbox(), "", ""
    for step in steps:
        if step is None:
            received += outbox.take()[0]
        else:
            outbox.show(TextEvent(step) if isinstance(step, str) else step)
            final = final + step if isinstance(step, str) else ""
    try:
        outbox.settle(final, "")
    except HttpError:
        assert not final.startswith(received)
    else:
        assert (received + outbox.take()[0]).split() == final.split()
