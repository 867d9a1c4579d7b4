"""What every protocol shares: pings, late errors, and clients or servers that leave."""

import asyncio

import openai
import pytest

from ferrule import Agent
from ferrule.errors import ModelError
from ferrule.server.protocols import answering
from ferrule.testing import ScriptedModel, call
from tests.helpers import add
from tests.server.gateway.support import HI, Slow, client_of, streamed


async def test_the_sdk_does_not_repeat_a_run_that_failed(serve):
    model = ScriptedModel([call("add", a=1, b=2), ModelError("Down.", "outage")])
    client = client_of(await serve(Agent(model, tools=[add]))).with_options(max_retries=2)

    with pytest.raises(openai.InternalServerError, match="Down"):
        await client.chat.completions.create(model="ferrule", messages=HI, stream=True)
    assert len(model.requests) == 2


async def test_a_late_failure_is_an_error_event_and_silence_is_filled(serve, monkeypatch):
    monkeypatch.setattr(answering, "SECONDS_BETWEEN_PINGS", 0.02)
    served = await serve(Agent(Slow("It is", 0.1, ModelError("Down.", "outage"))))

    answer = await served.client.post("/v1/chat/completions", json={"model": "ferrule", "messages": HI, "stream": True})

    assert '"delta":{},' in answer.text and "[DONE]" not in answer.text
    with pytest.raises(openai.APIError, match="Down"):
        await streamed(client_of(served), model="ferrule", messages=HI)


@pytest.mark.parametrize(("name", "stream"), [("ferrule", False), ("ferrule", True), ("slow", False), ("slow", True)])
async def test_a_client_that_goes_away_cancels_its_completion(serve, name, stream):
    model = Slow("It is", 60.0)
    served = await serve(Agent(model))
    served.site.max_runs = 1
    body = {"model": name, "messages": HI, "stream": stream}
    asking = asyncio.create_task(served.client.post("/v1/chat/completions", json=body))
    await model.began.wait()
    assert (await served.client.post("/v1/chat/completions", json=body)).status_code == 429

    asking.cancel()

    await asyncio.wait_for(model.ended.wait(), 5)
    await served.client.get("/health")
    assert served.site.running == 0


@pytest.mark.parametrize("name", ["ferrule", "slow"])
async def test_a_stream_that_the_stop_cuts_off_ends_with_an_error(serve, name):
    served = await serve(Agent(Slow("Once ", 60.0)))

    with pytest.raises(openai.APIError) as caught:
        async for _ in await client_of(served).chat.completions.create(model=name, messages=HI, stream=True):
            served.server.stop()

    assert caught.value.code == "interrupted"


async def test_a_completion_that_the_stop_cuts_off_is_not_repeated_by_the_sdk(serve):
    served = await serve(Agent(model := Slow(60.0)))
    asking = asyncio.create_task(served.client.post("/v1/chat/completions", json={"model": "ferrule", "messages": HI}))
    await model.began.wait()

    served.server.stop()

    assert ((reply := await asking).status_code, reply.headers["x-should-retry"]) == (503, "false")
