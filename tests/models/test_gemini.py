"""Gemini's protocol: what is sent, and how its replies are read."""

import json
from dataclasses import replace

import pytest

from ferrule import Agent, File, Limits, ModelError, ModelSettings, Usage
from ferrule.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from ferrule.models.base import Request
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from ferrule.tools import tool
from tests.helpers import Reply, add, event, events_of

PLACEHOLDER = "skip_thought_signature_validator"
PNG = File(b"png", "image/png")
INLINE = {"inlineData": {"mimeType": "image/png", "data": "cG5n"}}


def gemini(server, name="gemini-3-pro"):
    model = RemoteModel(PROVIDERS["gemini"], name, base_url=server.root, api_key="key-0123456789")
    model.profile.native_calls = True
    return model


def chunk(*parts, reason=None, usage=None, **more):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason, **more}], "usageMetadata": usage}


def answers(*parts, reason="STOP", **more):
    return Reply([*(event(chunk(part)) for part in parts), event(chunk(reason=reason, **more))])


def adding(a, b, **more):
    return {"functionCall": {"name": "add", **more, "args": {"a": a, "b": b}}}


OK = answers({"text": "ok"})


async def sent(server, *messages, model="gemini-3-pro", **request):
    server.replies.append(OK)
    [part async for part in gemini(server, model).stream(Request(messages or [UserMessage("Hi")], **request))]
    return server.bodies[-1]


@pytest.mark.parametrize(
    ("suffix", "version"), [("", "v1beta"), ("/", "v1beta"), ("/v1beta/", "v1beta"), ("/v1", "v1")]
)
async def test_the_vendors_variables_are_read(server, monkeypatch, suffix, version):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.root + suffix)
    monkeypatch.setenv("GEMINI_API_KEY", "key-0123456789")
    server.replies.append(OK)

    await Agent(RemoteModel(PROVIDERS["gemini"], "models/m")).run("Hi")

    assert server.requests[0]["path"] == f"/{version}/models/m:streamGenerateContent?alt=sse"
    assert server.requests[0]["headers"]["x-goog-api-key"] == "key-0123456789"
    assert server.bodies == [{"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}]


async def test_signatures_go_back_on_the_parts_that_carried_them(server):
    parts = [
        {"text": "Plan", "thought": True, "thoughtSignature": "AAAA"},
        {"text": "One. "},
        {"text": "Two.", "thoughtSignature": "BBBB"},
        adding(2**70, 1, id="x") | {"thoughtSignature": "CCCC"},
        adding(3, 4),
        {"text": "", "thoughtSignature": "DDDD"},
    ]
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 3, "cachedContentTokenCount": 4}
    server.replies += [answers(*parts, usage=usage), OK]

    run = await Agent(gemini(server), tools=[add]).run("Hi")

    _, reply, results = server.bodies[1]["contents"]
    assert reply == {"role": "model", "parts": parts}
    assert [part["functionResponse"] for part in results["parts"]] == [
        {"name": "add", "id": "x", "response": {"output": str(2**70 + 1)}},
        {"name": "add", "response": {"output": "7"}},
    ]
    assert run.usage == Usage(9, 5, 4, 2)
    first, message, *rest = run.session.messages[:4]
    assert (message.text, message.reasoning) == ("One. Two.", "Plan")

    changed = (await sent(server, first, replace(message, text="New"), *rest))["contents"][1]["parts"]
    assert [part.get("text") for part in changed] == ["Plan", "New", "", None, None, ""]
    elsewhere = (await sent(server, first, message, *rest, model="another"))["contents"][1]["parts"]
    assert [part.get("thoughtSignature") for part in elsewhere] == [None, PLACEHOLDER, PLACEHOLDER]


async def test_results_carry_their_calls_name_and_their_images(server):
    asked = AssistantMessage("", (ToolCall("1", "call_tool", {}),), model="other")
    history = [UserMessage("", (PNG,)), AssistantMessage(), asked, ToolResult("1", "inner", False, "no", (PNG,))]
    response = {"name": "call_tool", "response": {"error": "no"}}

    prompt, _, results = (await sent(server, *history))["contents"]
    *_, older, images = (await sent(server, *history, model="gemini-2.5-pro"))["contents"]

    assert prompt["parts"] == [INLINE]
    assert results["parts"] == [{"functionResponse": response | {"parts": [INLINE]}}]
    assert (older["parts"], images["parts"][1:]) == ([{"functionResponse": response}], [INLINE])


@pytest.mark.parametrize(
    ("model", "effort", "config"),
    [
        ("gemini-3-pro", "Low", {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ("gemini-2.5-pro", "low", {"includeThoughts": True, "thinkingBudget": 1024}),
        ("gemini-2.5-pro", "300", {"includeThoughts": True, "thinkingBudget": 300}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
    ],
)
async def test_thinking(server, model, effort, config):
    body = await sent(server, model=model, settings=ModelSettings(reasoning_effort=effort))

    assert body["generationConfig"] == {"thinkingConfig": config}


async def test_settings_tools_and_the_outputs_schema(server):
    settings = ModelSettings(temperature=0, max_tokens=5, stop="x", tool_choice="add")

    body = await sent(server, tools=(tool(add),), instructions="Be brief.", settings=settings)
    typed = await sent(server, output_schema={"type": "integer"})

    assert body["systemInstruction"] == {"parts": [{"text": "Be brief."}]}
    assert body["generationConfig"] == {"temperature": 0, "maxOutputTokens": 5, "stopSequences": ["x"]}
    assert body["toolConfig"] == {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["add"]}}
    assert body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["required"] == ["a", "b"]
    assert typed["generationConfig"]["responseJsonSchema"] == {"type": "integer"}


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply([event({"promptFeedback": {"blockReason": "SAFETY"}})]), "refusal"),
        (answers(reason="RECITATION"), "refusal"),
        (answers(reason="MISSING_THOUGHT_SIGNATURE"), "request"),
        (answers(reason="PUP_LIMITED_DISABLED"), "key"),
        (answers(reason="OTHER"), "outage"),
        (answers(reason="NOT_INVENTED_YET"), "outage"),
        (Reply([event(chunk({"text": "half"}))]), "outage"),
        (Reply([json.dumps([chunk({"text": "half"})]).encode()]), "outage"),
        (Reply([json.dumps([chunk({"text": "half"})]).encode()[:-9]]), "outage"),
        (
            Reply([event(chunk({"text": "half"})), json.dumps({"error": {"code": 429}}, indent=1).encode()]),
            "rate_limit",
        ),
    ],
)
async def test_replies_that_are_no_answer(server, reply, kind):
    server.replies.append(reply)

    with pytest.raises(ModelError) as caught:
        await Agent(gemini(server), limits=Limits(retries=0)).run("Hi")

    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("reason", "ours"), [("MAX_TOKENS", "length"), ("SAFETY", "filter"), ("CONTINUATION", "length")]
)
async def test_a_reply_that_was_cut_says_so(server, reason, ours):
    server.replies.append(answers({"text": "half"}, reason=reason))

    parts = [part async for part in gemini(server).stream(Request([UserMessage("Hi")]))]

    assert parts[-1].reason == ours


async def test_a_long_reply_is_continued_even_across_a_retry(server):
    first = answers({"text": "One. "}, reason="CONTINUATION", continuationToken="AAAA")
    busy = Reply([event(chunk({"text": "lost"})), event({"error": {"code": 503, "details": [{"retryDelay": "0s"}]}})])
    server.replies += [first, busy, answers({"text": "Two."})]

    events = await events_of(Agent(gemini(server)))

    assert events[-1].text == "One. Two."
    assert [body.get("continuationToken") for body in server.bodies] == [None, "AAAA", "AAAA"]


@pytest.mark.parametrize(
    ("said", "result"),
    [
        ("Malformed function call: print(default_api.add(a=1, b=2))", "3"),
        ("Malformed function call: call:add{a:1,b:2}", "3"),
        ("Malformed function call: print(default_api.add(a=1, b=2", "did not run"),
        (None, "did not run: the call was malformed"),
    ],
)
async def test_a_malformed_call_is_read_or_reported(server, said, result):
    server.replies += [answers(reason="MALFORMED_FUNCTION_CALL", finishMessage=said), OK]

    run = await Agent(gemini(server), tools=[add]).run("Hi")

    _, reply, results = server.bodies[1]["contents"]
    [told] = results["parts"][0]["functionResponse"]["response"].values()
    assert told == result if result.isdigit() else result in told
    assert (run.text, reply["parts"][0]["thoughtSignature"]) == ("ok", PLACEHOLDER)


@pytest.mark.parametrize(
    ("name", "resource"),
    [
        ("a/../../b?c=d#e", "models/a%2F..%2F..%2Fb%3Fc%3Dd%23e"),
        ("models/../files", "models/..%2Ffiles"),
        ("tunedModels/mine", "tunedModels/mine"),
        ("%2e%2e", "models/%252e%252e"),
        ("..", "models/.."),
    ],
)
async def test_a_models_name_stays_text_in_the_path(server, name, resource):
    await sent(server, model=name)

    assert server.requests[0]["path"] == f"/v1beta/{resource}:streamGenerateContent?alt=sse"
