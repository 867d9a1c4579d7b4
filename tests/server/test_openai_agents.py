"""Agents as models, driven by the official client."""

import asyncio
import base64

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from ferrule import Agent, Usage
from ferrule.errors import ModelError
from ferrule.events import NoticeEvent, ReasoningEvent, RetractEvent, TextEvent
from ferrule.models import Finish, Model
from ferrule.server.errors import HttpError
from ferrule.server.openai import completion
from ferrule.server.openai.outbox import Outbox
from ferrule.testing import ScriptedModel, call
from tests.helpers import add
from tests.server.openai_support import HI, client_of, streamed


class Slow(Model):
    """Each part reaches the client before the next is made. A number is a wait."""

    name = "slow"

    def __init__(self, *parts):
        self.parts, self.began, self.ended = parts, asyncio.Event(), asyncio.Event()

    async def stream(self, request):
        self.began.set()
        try:
            for part in self.parts:
                if isinstance(part, Exception):
                    raise part
                if not isinstance(part, float):
                    yield TextEvent(part) if isinstance(part, str) else part
                await asyncio.sleep(part if isinstance(part, float) else 0.005)
        finally:
            self.ended.set()


async def test_a_streamed_announcement_stays_as_a_remark_and_no_notice_is_sent(serve):
    class Hesitant(Slow):
        def stream(self, request):
            self.parts = ("5",) if len(request.messages) > 1 else (NoticeEvent("retry", "Again."), "Let me check:")
            return super().stream(request)

    client = client_of(await serve(Agent(Hesitant(), tools=[add])))

    assert (await streamed(client, model="ferrule", messages=HI)).choices[0].message.content == "Let me check:\n\n5"


async def test_agents_and_the_operators_model_are_listed(serve):
    client = client_of(await serve(Agent(ScriptedModel([]))))

    assert [model.id async for model in client.models.list()] == ["ferrule", "scripted"]
    assert (await client.models.retrieve("ferrule")).owned_by == "ferrule"
    for name in ("nobody", "ollama:qwen3", "local:some/file.gguf"):
        with pytest.raises(openai.NotFoundError, match="name an agent: ferrule"):
            await client.chat.completions.create(model=name, messages=HI, stream=True)


async def test_an_agent_runs_its_own_tools_and_usage_is_summed(serve):
    used = Finish(usage=Usage(10, 2, requests=1))
    script = [[ReasoningEvent("Hm."), "Let me add.", call("add", a=2, b=3), used], ["It is 5.", used]]
    client = client_of(await serve(Agent(ScriptedModel(script * 2), tools=[add])))
    theirs = [{"type": "function", "function": {"name": "theirs"}}]

    whole = await client.chat.completions.create(model="ferrule", messages=HI, tools=theirs)
    pieces = await streamed(client, model="ferrule", messages=HI, stream_options={"include_usage": True})

    assert whole.choices[0].message.content == "It is 5."
    assert pieces.choices[0].message.content == "Let me add.\n\nIt is 5."
    for answer in (whole, pieces):
        assert (answer.choices[0].finish_reason, answer.choices[0].message.tool_calls) == ("stop", None)
        assert (answer.choices[0].message.reasoning_content, answer.usage.total_tokens) == ("Hm.", 24)


async def test_a_call_that_needs_approval_is_refused(serve):
    model = ScriptedModel([call("add", a=2, b=3), "I may not."])
    client = client_of(await serve(Agent(model, tools=[add], ask=["add"])))

    answer = await client.chat.completions.create(model="ferrule", messages=HI)

    assert answer.choices[0].message.content == "I may not."
    assert "did not run" in model.requests[1].messages[-1].text


async def test_instructions_history_images_and_settings_reach_the_model_for_that_request_only(serve):
    model = ScriptedModel(["A dot.", "Hello."])
    client = client_of(await serve(Agent(model, instructions="Be kind.")))
    image = {"type": "image_url", "image_url": {"url": "data:image/PNG;base64," + base64.b64encode(b"png").decode()}}
    messages = [
        {"role": "system", "content": "Be brief."},
        *HI,
        {"role": "assistant", "content": "Yes?"},
        {"role": "developer", "content": [{"type": "text", "text": "Be right."}]},
        {"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]},
    ]

    await client.chat.completions.create(
        model="ferrule", messages=messages, temperature=0, max_completion_tokens=9, stop="END", user="anyone"
    )
    await client.chat.completions.create(model="ferrule", messages=HI)

    first, second = model.requests
    assert (first.instructions, second.instructions) == ("Be kind.\n\nBe brief.\n\nBe right.", "Be kind.")
    assert [message.text for message in first.messages] == ["Hi.", "Yes?", "What is it?"]
    assert [(file.data, file.media_type) for file in first.messages[-1].files] == [(b"png", "image/png")]
    assert (first.settings.temperature, first.settings.max_tokens, first.settings.stop) == (0, 9, ("END",))
    assert second.settings.temperature is None


async def test_an_image_is_never_fetched_or_opened(serve, server, tmp_path):
    (picture := tmp_path / "a.png").write_bytes(b"png")
    model = ScriptedModel([])
    client = client_of(await serve(Agent(model)))

    for url in (f"{server.root}/a.png", picture.as_uri(), str(picture), "data:image/png;base64,?"):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        with pytest.raises(openai.BadRequestError) as raised:
            await client.chat.completions.create(model="ferrule", messages=[{"role": "user", "content": content}])
        assert raised.value.param == "messages[0].content[0].image_url"
    assert server.requests == model.requests == []


async def test_bad_requests_name_their_field(serve):
    served = await serve(Agent(ScriptedModel([])))
    asked = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}

    for fields, param in [
        ({"messages": []}, "messages"),
        ({"messages": ["Hi."]}, "messages[0]"),
        ({"messages": [{"role": "robot"}]}, "messages[0].role"),
        ({"messages": [*HI, asked, *HI]}, "messages"),
        ({"messages": [*HI, {"role": "tool", "tool_call_id": "a"}]}, "messages[1].tool_call_id"),
        ({"messages": [*HI, {"role": "assistant", "content": "So"}]}, "messages"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 2}, "n"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": [1]}, "tool_choice"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}}, "response_format"),
    ]:
        answer = await served.client.post("/v1/chat/completions", json={"model": "ferrule", "messages": HI} | fields)
        assert (answer.status_code, answer.json()["error"]["param"]) == (400, param)
    assert served.site.running == 0


class Total(BaseModel):
    total: int


async def test_only_a_valid_output_is_streamed(serve):
    client = client_of(await serve(Agent(ScriptedModel(["No idea.", "Here: {'total': '5'}"]))))

    answer = await streamed(client, model="ferrule", messages=HI, response_format=Total)

    assert answer.choices[0].message.content == '{"total": 5}'


async def test_the_sdk_does_not_repeat_a_run_that_failed(serve):
    model = ScriptedModel([call("add", a=1, b=2), ModelError("Down.", "outage")])
    client = client_of(await serve(Agent(model, tools=[add]))).with_options(max_retries=2)

    with pytest.raises(openai.InternalServerError, match="Down"):
        await client.chat.completions.create(model="ferrule", messages=HI, stream=True)
    assert len(model.requests) == 2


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


async def test_a_late_failure_is_an_error_event_and_silence_is_filled(serve, monkeypatch):
    monkeypatch.setattr(completion, "SECONDS_BETWEEN_PINGS", 0.02)
    served = await serve(Agent(Slow("It is", 0.1, ModelError("Down.", "outage"))))

    answer = await served.client.post("/v1/chat/completions", json={"model": "ferrule", "messages": HI, "stream": True})

    assert ": working\n\n" in answer.text and "[DONE]" not in answer.text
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
