"""OpenAI's Responses protocol, against a scripted server."""

import json
from dataclasses import replace

import pytest

from ferrule import Agent, File, Limits, ModelError, ModelSettings, Session, Usage, UserMessage
from ferrule.models.encoding import dumps
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from tests.helpers import Reply, add, event, refuses

pytestmark = pytest.mark.usefixtures("quick_retries")

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]}
SIGNED = REASONING | {"encrypted_content": "secret"}


def gpt(server, name="m"):
    return RemoteModel(PROVIDERS["openai-responses"], name, base_url=server.url, api_key="the-key")


def message(words, **fields):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content, **fields}


def call(id, name="add", **arguments):
    written = dumps(arguments).decode()
    return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": written}


def response(items, status="completed", **fields):
    details = {"cached_tokens": 7, "cache_write_tokens": 2}
    usage = {"input_tokens": 10, "input_tokens_details": details, "output_tokens": 5}
    return {"object": "response", "status": status, "error": None, "output": items, "usage": usage, **fields}


def answers(*items, status="completed", **fields):
    chunks = [{"type": "response.created", "response": response([], "in_progress")}]
    for item in items:
        chunks += [{"type": "response.output_text.delta", "delta": part["text"]} for part in item.get("content", ())]
        chunks.append({"type": "response.output_item.done", "item": item})
    chunks.append({"type": f"response.{status}", "response": response(items, status, **fields)})
    return Reply([*map(event, chunks)])


async def test_only_what_was_set_is_sent(server):
    server.fallback = lambda _: answers(message("Hello"))
    settings = ModelSettings(temperature=0, max_tokens=99, reasoning_effort="low", tool_choice="add")

    run = await Agent(gpt(server)).run("Hi")
    await Agent(gpt(server), tools=[add], instructions="Be brief.", settings=settings).run("Hi")

    plain, full = server.bodies
    assert (run.text, run.usage, run.messages[-1].opaque) == ("Hello", Usage(10, 5, 7, 1, 2), None)
    assert plain == {
        "model": "m",
        "input": [{"role": "user", "content": "Hi"}],
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    assert full.pop("tools")[0]["strict"] is False
    assert full == plain | {
        "instructions": "Be brief.",
        "temperature": 0,
        "max_output_tokens": 99,
        "reasoning": {"effort": "low", "summary": "auto"},
        "tool_choice": {"type": "function", "name": "add"},
    }


@pytest.mark.parametrize(
    "path", ["", "/", "/openai", "/openai/v1/", "/openai/v1/responses", "/openai/deployments/m?api-version=2025-04-01"]
)
async def test_azures_endpoint_in_each_form(server, path):
    server.replies.append(answers(message("ok")))

    await Agent(RemoteModel(PROVIDERS["azure"], "m", base_url=server.root + path, api_key="the-key")).run("Hi")

    assert (server.requests[0]["path"], server.requests[0]["headers"]["api-key"]) == ("/openai/v1/responses", "the-key")


async def test_a_turn_goes_back_in_its_order_and_only_to_its_model(server):
    turn = [SIGNED, message("Adding.", phase="commentary"), call("a", a=10**30, b=1), call("b", a=1, b=2)]
    server.replies += [answers(*turn), answers(message("ok")), answers(message("ok"))]

    run = await Agent(gpt(server), tools=[add]).run("Hi")
    await Agent(gpt(server, "other"), tools=[add]).run("More", session=run.session)

    own, foreign = (body["input"] for body in server.bodies[1:])
    assert own[1:5] == turn and run.messages[1].reasoning == "Hm."
    assert [(item["call_id"], item["output"]) for item in own[5:]] == [("a", str(10**30 + 1)), ("b", "3")]
    assert not any("id" in item for item in foreign)


async def test_a_repaired_call_goes_back_as_the_session_has_it(server):
    server.replies += [answers(SIGNED, call("a", a="1", b=2), call("a", a=3, b=4)), answers(message("ok"))]

    await Agent(gpt(server), tools=[add]).run("Hi")

    _, _, first, second, *results = server.bodies[1]["input"]
    assert first["arguments"] == '{"a":1,"b":2}' and first["call_id"] != second["call_id"]
    assert [result["call_id"] for result in results] == [first["call_id"], second["call_id"]]


@pytest.mark.parametrize("case", ["no follower", "not encrypted", "follower emptied"])
async def test_reasoning_that_the_server_would_refuse_stays_out(server, case):
    turn = [REASONING if case == "not encrypted" else SIGNED, message("So")]
    server.replies += [answers(*(turn[::-1] if case == "no follower" else turn)), answers(message("ok"))]
    agent = Agent(gpt(server))
    question, answer = (await agent.run("Hi")).session.messages

    answer = replace(answer, text="") if case == "follower emptied" else answer
    await agent.run("More", session=Session([question, answer]))

    assert "rs_1" not in str(server.bodies[1])
    assert case == "no follower" or "msg_1" not in str(server.bodies[1])


async def test_reasoning_of_another_account_is_left_out_for_good(server):
    stale = refuses(400, "The encrypted content for item rs_1 could not be verified.", "invalid_encrypted_content")
    server.replies += [answers(SIGNED, call("a", a=1, b=2)), stale, answers(call("b", a=1, b=3)), answers(message("k"))]

    await Agent(gpt(server), tools=[add]).run("Hi")

    assert ["secret" in str(body) for body in server.bodies] == [False, True, False, False]


async def test_extras_that_a_model_or_an_account_lacks_are_asked_for_once(server):
    server.replies += [
        refuses(400, "Encrypted content is not supported with this model."),
        refuses(400, "Your organization must be verified to generate reasoning summaries."),
    ]
    server.fallback = lambda _: answers(message("ok"))
    agent = Agent(gpt(server), settings=ModelSettings(reasoning_effort="low"))

    await agent.run("Hi")
    await agent.run("Hi")

    assert len(server.bodies) == 4
    assert "include" not in server.bodies[3] and server.bodies[3]["reasoning"] == {"effort": "low"}


async def test_files_in_prompts_and_results(server):
    def chart():
        return File(b"png", "image/png")

    server.replies += [answers(call("a", "chart")), answers(message("ok"))]
    session = Session([UserMessage("Read", (File(b"%PDF", "application/pdf", "a.pdf"), File(b"x,y", "text/csv")))])

    await Agent(gpt(server), tools=[chart]).run("Hi", session=session)

    prompt, *_, result = server.bodies[1]["input"]
    assert [part["type"] for part in prompt["content"]] == ["input_text", "input_file", "input_text"]
    assert result["output"][1]["image_url"] == "data:image/png;base64,cG5n"


async def test_a_typed_answer(server):
    server.replies.append(answers(message('{"value": [1, 2]}')))

    run = await Agent(gpt(server), output=list[int]).run("Hi")

    assert run.output == [1, 2] and server.bodies[0]["text"]["format"]["strict"] is True


@pytest.mark.parametrize(("cause", "reason"), [("max_output_tokens", "length"), ("max_messages", "length")])
async def test_an_incomplete_reply_says_why_and_a_cut_call_does_not_run(server, cause, reason):
    how = {"status": "incomplete", "incomplete_details": {"reason": cause}}
    server.replies += [answers(call("a") | {"arguments": '{"a": 1, "b": 2'}, **how), answers(message("Half"), **how)]

    run = await Agent(gpt(server), tools=[add]).run("Hi")

    assert (run.text, run.finish_reason, [result.ok for result in run.tool_results]) == ("Half", reason, [False])


async def test_a_stream_cut_at_any_event_is_an_error(server):
    pieces = answers(SIGNED, message("Hello"), call("a", a=1, b=2)).pieces
    agent = Agent(gpt(server), tools=[add], limits=Limits(retries=0))

    for end in range(1, len(pieces)):
        server.replies.append(Reply(pieces[:end]))
        with pytest.raises(ModelError, match="stopped before its end"):
            await agent.run("Hi")


@pytest.mark.parametrize("shape", ["flat", "nested", "failed"])
@pytest.mark.parametrize(
    ("code", "kind"),
    [("server_error", "outage"), ("context_length_exceeded", "overflow"), ("insufficient_quota", "quota")],
)
async def test_an_error_in_mid_stream_keeps_its_kind(server, shape, code, kind):
    error = {"code": code, "message": "In its own words"}
    chunk = {
        "flat": {"type": "error", **error},
        "nested": {"type": "error", "error": error},
        "failed": {"type": "response.failed", "response": response([], "failed", error=error)},
    }[shape]
    server.replies.append(Reply([*answers(message("Lost")).pieces[:2], event(chunk)]))

    with pytest.raises(ModelError, match="In its own words") as caught:
        await Agent(gpt(server), limits=Limits(retries=0)).run("Hi")

    assert caught.value.kind == kind


async def test_a_retry_starts_the_reply_afresh(server):
    server.replies += [Reply(answers(message("Lost"), call("a", a=1, b=2)).pieces[:-1]), answers(message("ok"))]

    run = await Agent(gpt(server), tools=[add]).run("Hi")

    assert (run.text, list(run.tool_results)) == ("ok", [])


async def test_a_reply_that_was_not_streamed(server):
    server.replies += [Reply([json.dumps(response([item])).encode()]) for item in (call("a", a=1, b=2), message("3"))]

    run = await Agent(gpt(server), tools=[add]).run("Hi")

    assert (run.text, run.tool_results[0].text) == ("3", "3")


@pytest.mark.parametrize("protocol", ["responses", "chat"])
async def test_a_check_does_not_seek_a_deployment_among_azures_models(server, protocol):
    server.fallback = lambda path: Reply([b'{"data": [{"id": "gpt-4o"}, {"id": "gpt-5"}]}'])
    azure = RemoteModel(replace(PROVIDERS["azure"], protocol=protocol), "m", base_url=server.url, api_key="the-key")

    assert "takes the key" in await azure.check()
    with pytest.raises(ModelError, match="does not list m"):
        await gpt(server).check()
