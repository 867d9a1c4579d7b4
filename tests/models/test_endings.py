"""A reply that was stopped, or ran out of room, is no success, and a safety stop is final."""

import pytest

from ferrule import Agent, AssistantMessage, Limits, ModelError, Session, UserMessage
from tests.helpers import DONE, Reply, add, calls, delta, event, events_of, ollama_says, refuses, says
from tests.models.test_failures import EACH_PROTOCOL, model


def anthropic(text, reason, *thinking):
    start = {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": text}}
    end = [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]
    return Reply([*thinking, *map(event, [start, *end])])


def responses(text, reason):
    ended = {"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}
    return Reply([event({"type": "response.output_text.delta", "delta": text}), event(ended)])


def gemini(text, reason):
    return Reply([event({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason}]})])


ENDS = {
    "groq": lambda text, reason: says(text, finish=reason),
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": lambda text, reason: ollama_says(text, done_reason=reason),
}


async def failure(agent):
    with pytest.raises(ModelError) as caught:
        await agent.run("Hi")
    return caught.value


@pytest.mark.parametrize("provider", EACH_PROTOCOL)
@pytest.mark.parametrize(
    ("status", "code"),
    [(200, "misalignment_policy_violation"), (403, "bio_policy"), (429, "cyber_policy"), (503, "content_filter")],
)
async def test_a_safety_stop_is_final(server, provider, status, code):
    in_stream = Reply([event({"error": {"message": "Stopped.", "code": code, "type": "invalid_request_error"}})])
    server.replies.append(in_stream if status == 200 else refuses(status, "Stopped.", code, x_should_retry="true"))

    error = await failure(Agent([model(server, provider), model(server, "vllm")], output=int))

    assert (error.kind, len(server.requests)) == ("refusal", 1)
    assert "what the agent has done" in str(error)


@pytest.mark.parametrize("provider", ["groq", "openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize("last", [event({"error": {"message": "Overloaded", "code": 503}}), b"data: {torn\n\n"])
async def test_a_filters_stop_stands_when_the_stream_then_fails(server, provider, last):
    pieces = [piece for piece in ENDS[provider]("Half", "SAFETY").pieces if piece != DONE]
    server.replies.append(Reply([*pieces, last]))

    error = await failure(Agent([model(server, provider), model(server, "vllm")], output=int))

    assert (error.kind, len(server.requests)) == ("refusal", 1)


@pytest.mark.parametrize("provider", EACH_PROTOCOL)
async def test_every_protocol_knows_the_others_words(server, provider):
    agent, ends = Agent(model(server, provider)), ENDS[provider]
    reasons = {"sensitive": "filter", "guardrail_intervened": "filter", "SPII": "filter", "MAX_TOKENS": "length"}
    server.replies += [ends("Half", reason) for reason in (*reasons, "model_context_window_exceeded")]

    assert [(await agent.run("Hi")).finish_reason for _ in reasons] == [*reasons.values()]
    assert (await failure(agent)).kind == "overflow"


@pytest.mark.parametrize("provider", ["groq", "anthropic", "ollama"])
@pytest.mark.parametrize(("reason", "notices"), [("tired", 1), ("eos", 0), ("end_turn", 0)])
async def test_an_unknown_reason_is_told(server, provider, reason, notices):
    server.replies.append(ENDS[provider]("Half", reason))

    events = await events_of(Agent(model(server, provider)))

    assert ["'tired'" in one.text for one in events if one.type == "notice"] == [True] * notices
    assert events[-1].text == "Half"


@pytest.mark.parametrize(
    "pieces",
    [
        [delta(content="4"), delta("content_filter"), delta("stop")],
        [delta("content_filter"), event({"error": "the stream was closed"})],
        [delta(refusal="I cannot."), delta("stop")],
        [event({"choices": [{"finish_reason": "error", "native_finish_reason": "SAFETY"}]})],
    ],
)
async def test_a_filtered_output_is_not_asked_for_again(server, pieces):
    server.replies.append(Reply([*pieces, DONE]))

    assert ((await failure(Agent("openai:m", output=int))).kind, len(server.requests)) == ("refusal", 1)


@pytest.mark.parametrize(
    "full", [says(finish="model_context_window_exceeded"), refuses(500, "Context size has been exceeded.")]
)
async def test_a_full_context_is_shortened_and_asked_again(server, full):
    server.replies.append(full)
    server.fallback = lambda _: says("Fine.")

    events = await events_of(
        Agent("openai:m"), session=Session([UserMessage("word " * 400), AssistantMessage("Yes.")] * 6)
    )

    assert [one.type for one in events] == ["compaction", "text", "done"]


async def test_a_filtered_reply_runs_no_call(server):
    written = '<tool_call>{"name": "add", "arguments": {"a": 3, "b": 4}}</tool_call>'
    server.replies.append(Reply([calls("add", a=1, b=2).pieces[0], *says("So.", written, finish="sensitive").pieces]))

    run = await Agent("openai:m", tools=[add]).run("Hi")

    assert (run.finish_reason, list(run.tool_results), len(server.requests)) == ("filter", [], 1)


async def test_a_filter_after_a_nudge_is_not_taken_for_silence(server):
    server.replies += [says("I will add them now."), says(finish="content_filter")]

    assert (await failure(Agent("openai:m", tools=[add]))).kind == "refusal"


async def test_a_reply_that_broke_its_schema_is_discarded(server):
    server.replies += [anthropic("Bad", "schema_enforcement_failed"), anthropic("Good", "end_turn")]

    assert (await Agent(model(server, "anthropic")).run("Hi")).text == "Good"


async def test_pings_during_hidden_thinking_are_no_silence(server):
    opened = event({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}})
    server.replies.append(anthropic("Done", "end_turn", opened, *[0.05, event({"type": "ping"})] * 16))

    agent = Agent(model(server, "anthropic"), limits=Limits(model_timeout=0.5, retries=0))

    assert (await agent.run("Hi")).text == "Done"
