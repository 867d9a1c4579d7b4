"""Errors by who can fix them, on every protocol."""

import json
import logging
from dataclasses import replace

import pytest

from ferrule import Agent, ConfigError, Limits, ModelError
from ferrule.models.failures import error_from_body
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from tests.helpers import Reply, add, delta, event, refuses, says

EACH_PROTOCOL = ["groq", "openai-responses", "anthropic", "gemini", "ollama"]
GEMINI_429 = "You exceeded your current quota, please check your plan and billing details."


def model(server, provider, name="m", **changes):
    return RemoteModel(replace(PROVIDERS[provider], base_url=server.root, **changes), name, api_key="key-0123456789")


def body(value, status=200):
    return Reply([json.dumps(value).encode()], status)


def google_quota(quota):
    return {"message": GEMINI_429, "details": [{"violations": [{"quotaId": quota}]}, {"retryDelay": "45.8s"}]}


def upstream(raw, **more):
    return {"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Acme", **more}}


async def failure(model, retries=1):
    with pytest.raises(ModelError) as caught:
        await Agent(model, limits=Limits(retries=retries)).run("Hi")
    return caught.value


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"message": "API key not valid. Please pass a valid API key."}, "key"),
        (400, {"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}, "key"),
        (400, {"message": "Your credit balance is too low to access the Anthropic API."}, "quota"),
        (400, {"message": "Access denied.", "code": "Arrearage"}, "quota"),
        (429, google_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "quota"),
        (429, google_quota("GenerateRequestsPerMinutePerProjectPerModel"), "rate_limit"),
        (429, {"message": "Rate limit exceeded: free-models-per-day"}, "quota"),
        (429, {"message": "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"}, "overflow"),
        (429, {"message": "Request too large for m on output tokens per min: Limit 300"}, "quota"),
        (429, {"message": "Free allocated quota exceeded.", "code": "insufficient_quota"}, "quota"),
        (400, {"message": "The input (9 tokens) is longer than the model's context length (8 tokens)."}, "overflow"),
        (400, {"message": "This model's maximum prompt length is 131072 but the request has 537812"}, "overflow"),
        (400, {"message": "Input is too long for requested model."}, "overflow"),
        (400, {"message": "invalid params, context window exceeds limit (2013)"}, "overflow"),
        (400, {"message": "Trying to keep the first 9000 tokens when context the overflows."}, "overflow"),
        (500, {"message": "Context size has been exceeded."}, "overflow"),
        (400, {"message": "prompt token count of 9 exceeds the limit of 8"}, "overflow"),
        (422, {"message": "`inputs` tokens + `max_new_tokens` must be <= 4096"}, "overflow"),
        (400, {"message": "Too many input tokens. Max input tokens: 8"}, "overflow"),
        (400, {"message": "You passed 9 input tokens. However, the model's context length is only 8"}, "overflow"),
        (400, {"message": "Cannot truncate prompt with n_keep (9) >= n_ctx (8)"}, "overflow"),
        (413, {"message": "Request body too large for gpt-4o model. Max size: 8000 tokens."}, "overflow"),
        (400, {"message": "Invalid schema for function 'check_content_filter'"}, "request"),
        (403, {"message": "Your team has used all available credits"}, "quota"),
        (451, {"message": "No.", "type": "censorship_blocked"}, "refusal"),
        (500, {"message": "context deadline exceeded"}, "outage"),
        (500, {"message": "Too many tokens, please wait before trying again."}, "outage"),
        (503, {"message": "Try again.", "code": "moderation_unavailable"}, "outage"),
        (429, {"message": "Slow down.", "code": "rate_limit_policy"}, "rate_limit"),
        (400, {"message": "Invalid 'tools[0].name': string too long."}, "request"),
        (500, {"message": "No.", "code": "image_too_large"}, "request"),
        (403, {"message": "No.", "code": "data_residency_mismatch"}, "request"),
        (500, {"message": "No.", "code": "image_content_policy_violation"}, "refusal"),
        (400, {"message": "No.", "innererror": {"code": "ResponsibleAIPolicyViolation"}}, "refusal"),
        (502, upstream('{"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}'), "overflow"),
        (502, upstream({"error": {"message": "No.", "code": "bio_policy"}}), "refusal"),
        (502, upstream("", error_type="context_length_exceeded"), "overflow"),
        (502, upstream("<title>Bad gateway</title>"), "outage"),
        (429, upstream("m is temporarily rate-limited upstream."), "rate_limit"),
        (429, {"message": "余额不足", "code": "1113"}, "quota"),
        (429, {"message": "Too many tokens: reduce the length of the messages"}, "rate_limit"),
        (400, {"message": "prompt is too long: 211301 tokens > 200000 maximum"}, "overflow"),
        (400, {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}, "overflow"),
        (400, {"message": "The response was filtered", "code": "content_filter"}, "refusal"),
        (403, {"message": "m requires moderation. Your input was flagged for violence"}, "refusal"),
        (529, {"message": "Overloaded", "type": "overloaded_error"}, "outage"),
        (400, {"message": "Odd", "details": "text"}, "request"),
    ],
)
def test_kinds(status, error, kind):
    assert error_from_body(status, {"error": error}, {}).kind == kind
    assert error_from_body(status, [{"error": error}], {}).kind == kind


async def test_openrouter_shows_the_vendors_words(server):
    server.replies.append(body({"error": upstream('{"error": {"message": "No such voice"}}')}, 400))

    assert "Acme said: No such voice." in str(await failure(model(server, "openrouter")))


@pytest.mark.parametrize(
    ("provider", "words", "kind", "wait"),
    [
        ("dashscope", "You exceeded your current quota.", "rate_limit", 15),
        ("dashscope", "Free allocated quota exceeded.", "quota", None),
        ("vllm", "Allocated quota exceeded, please increase your quota limit.", "rate_limit", 15),
        ("openai-responses", "You exceeded your current quota.", "quota", None),
    ],
)
async def test_alibabas_quota_is_a_limit_per_minute(server, provider, words, kind, wait):
    server.replies.append(refuses(429, words, "insufficient_quota"))

    error = await failure(model(server, provider), retries=0)

    assert (error.kind, error.retry_after) == (kind, wait)


async def test_a_key_of_another_region_names_the_regions(server, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_BASE_URL", server.url)
    monkeypatch.setenv("DASHSCOPE_API_KEY", "key-0123456789")
    server.replies.append(refuses(401, "Incorrect API key provided."))

    assert "for Singapore" in str(await failure("dashscope:m"))


async def test_a_request_over_the_allowance_goes_to_the_next_model(server):
    server.replies += [refuses(413, "Request too large for model `m` on tokens per minute (TPM)"), says("ok")]

    assert (await Agent([model(server, "groq"), model(server, "vllm")]).run("Hi")).text == "ok"


def test_geminis_wait_is_in_the_body():
    assert error_from_body(429, {"error": google_quota("PerMinute")}, {}).retry_after == 45.8


@pytest.mark.parametrize("provider", EACH_PROTOCOL)
@pytest.mark.parametrize(
    ("status", "advice", "tries"),
    [(529, "", 2), (429, "", 2), (401, "", 1), (402, "true", 1), (500, "false", 1), (400, "true", 2)],
)
async def test_only_what_can_pass_is_retried(server, provider, status, advice, tries):
    server.replies += [refuses(status, "no", retry_after="0", x_should_retry=advice, request_id="req_7")] * 3

    error = await failure(model(server, provider))

    assert (len(server.requests), error.status, error.request_id) == (tries, status, "req_7")
    assert "no (request req_7)." in str(error)


@pytest.mark.parametrize(
    ("provider", "chunk", "kind"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "outage"),
        ("minimax", {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}, "quota"),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error"}}, "rate_limit"),
        ("anthropic", {"type": "error", "error": {"type": "billing_error"}}, "quota"),
        ("anthropic", {"type": "error", "error": {"type": "permission_error"}}, "key"),
        ("openai-responses", {"type": "error", "code": "context_length_exceeded"}, "overflow"),
        ("openai-responses", {"type": "error", "code": "insufficient_quota"}, "quota"),
        ("openai-responses", {"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "outage"),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE"}}, "outage"),
        ("groq", {"error": {"code": "429"}}, "rate_limit"),
        ("ollama", {"error": "the runner stopped"}, "outage"),
    ],
)
async def test_errors_in_a_stream(server, provider, chunk, kind):
    server.replies.append(Reply([event(chunk)]))

    assert (await failure(model(server, provider), retries=0)).kind == kind


@pytest.mark.parametrize("mid_stream", [False, True])
@pytest.mark.parametrize(
    ("written", "result"),
    [
        ('<function=add{"a": 1, "b": 2}</function>', "3"),
        ('{"name": "add", "arguments": {"a": "1", "b": 2}}', "3"),
        ('{"name": "add", "arguments": {"a": 1}}', "b: missing"),
        ('{"name": "add", "arguments": {"a": 1, "b": 2', "did not run"),
        ('<function=add>{"a": 1, "b": 2', "did not run"),
        ("I would rather not.", "did not run: Failed to call a function"),
    ],
)
async def test_groqs_failed_call_is_the_models_slip(server, written, result, mid_stream):
    error = {
        "error": {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": written}
    }
    server.replies += [Reply([delta(reasoning="Hm"), event(error)]) if mid_stream else body(error, 400), says("ok")]
    groq = model(server, "groq")
    groq.profile.native_calls = True

    run = await Agent(groq, tools=[add]).run("Hi")

    told = server.bodies[1]["messages"][-1]["content"]
    assert told == result if result.isdigit() else result in told
    assert run.text == "ok"


@pytest.mark.parametrize("status", [401, 200])
async def test_secrets_in_headers_stay_out_of_errors_and_logs(server, caplog, status):
    caplog.set_level(logging.DEBUG, "ferrule")
    headers = {"X-Gate": "Bearer open-sesame-1", "X-Title": "my-own-title"}
    server.replies.append(Reply([b"bad open-sesame-1 from my-own-title"], status))

    error = await failure(model(server, "groq", headers=headers))

    assert server.requests[0]["headers"]["x-gate"] == "Bearer open-sesame-1"
    assert "bad [hidden] from my-own-title" in str(error)
    assert caplog.text and "sesame" not in caplog.text


async def test_a_header_that_cannot_be_sent_is_named_without_its_value(server):
    with pytest.raises(ConfigError, match="x-gate") as caught:
        await Agent(model(server, "groq", headers={"X-Gate": "open\nsesame"})).run("Hi")

    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(
    ("provider", "pages", "last_path"),
    [
        ("groq", [{"data": [{"id": "a"}, {"id": "m"}]}], "/models"),
        ("groq", [[{"id": "a"}, {"id": "m"}]], "/models"),
        ("openai-responses", [{"data": [{"id": "a"}, {"id": "m"}]}], "/models"),
        ("anthropic", [{"data": [{"id": "a"}], "has_more": True}, {"data": [{"id": "m-20251001"}]}], "after_id=a"),
        ("gemini", [{"models": [], "nextPageToken": "t+="}, {"models": [{"name": "models/m"}]}], "pageToken=t%2B%3D"),
        ("ollama", [{"models": [{"name": "m:latest"}]}], "/api/tags"),
    ],
)
async def test_the_check_reads_each_protocols_list(server, provider, pages, last_path):
    server.replies += map(body, pages)
    assert "is served" in await model(server, provider).check()
    assert server.requests[-1]["path"].endswith(last_path)

    for replies, kind in ([*map(body, pages)], "not_found"), ([refuses(400, "API key not valid")], "key"):
        server.replies[:] = replies
        with pytest.raises(ModelError) as caught:
            await model(server, provider, "mistyped").check()
        assert caught.value.kind == kind
