"""Agents as models, driven by the official client."""

from pydantic import BaseModel

from ferrule import Agent, Usage
from ferrule.events import NoticeEvent, ReasoningEvent
from ferrule.models import Finish
from ferrule.testing import ScriptedModel, call
from tests.helpers import add
from tests.server.gateway.support import HI, Slow, client_of, streamed


async def test_a_streamed_announcement_stays_as_a_remark_and_no_notice_is_sent(serve):
    class Hesitant(Slow):
        def stream(self, request):
            self.parts = ("5",) if len(request.messages) > 1 else (NoticeEvent("retry", "Again."), "Let me check:")
            return super().stream(request)

    client = client_of(await serve(Agent(Hesitant(), tools=[add])))

    assert (await streamed(client, model="ferrule", messages=HI)).choices[0].message.content == "Let me check:\n\n5"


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


class Total(BaseModel):
    total: int


async def test_only_a_valid_output_is_streamed(serve):
    client = client_of(await serve(Agent(ScriptedModel(["No idea.", "Here: {'total': '5'}"]))))

    answer = await streamed(client, model="ferrule", messages=HI, response_format=Total)

    assert answer.choices[0].message.content == '{"total": 5}'
