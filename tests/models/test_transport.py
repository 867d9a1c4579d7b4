import logging

import pytest

from ferrule import Agent, ConfigError, Limits, ModelError, load_model
from tests.helpers import DONE, Reply, add, calls, delta, event, events_of, free_port, refuses, says

NOW = {"retry_after": "0"}


async def failure(model="openai:m", **limits):
    with pytest.raises(ModelError) as caught:
        await Agent(model, limits=Limits(**limits)).run("Hi")
    assert "\n" not in str(caught.value)
    return caught.value


async def test_steps_share_one_connection(server):
    server.replies += [calls("add", a=1, b=2), calls("add", a=2, b=2), says("ok")]

    await Agent("openai:m", tools=[add]).run("Hi")

    assert len({request["client"] for request in server.requests}) == 1


async def test_passing_failures_are_retried_four_times(server):
    server.replies += [refuses(status, "busy", **NOW) for status in (429, 500, 503, 408)] + [says("ok")]
    assert (await Agent("openai:m").run("Hi")).text == "ok"

    server.replies += [refuses(503, "busy", **NOW)] * 6
    assert (await failure()).kind == "outage"
    assert len(server.replies) == 1


async def test_retry_after_sets_the_wait(server, caplog):
    caplog.set_level(logging.INFO, "ferrule")
    past = "Wed, 21 Oct 2015 07:28:00 GMT"
    server.replies += [refuses(429, "slow", retry_after_ms="100"), refuses(429, "slow", retry_after=past), says("ok")]

    await Agent("openai:m").run("Hi")

    assert [message.rpartition(" in ")[2] for message in caplog.messages] == ["0.1 s.", "0.0 s."]


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (refuses(401, "Incorrect API key sk-0123456789"), "key", "key [hidden]. Check the API key in OPENAI_API_KEY."),
        (refuses(404, "no such model"), "not_found", "Check the model's name, 'm'"),
        (refuses(429, "too many tokens", "insufficient_quota"), "quota", "Add credit"),
        (refuses(429, "slow down", retry_after="86400"), "rate_limit", "Try again in 86400 s"),
        (refuses(400, "This model's maximum context length is 8"), "overflow", "new session"),
        (refuses(400, "two\nlines"), "request", "answered 400: two lines."),
        (Reply([b"<html><title>Forbidden here</title>..."], 403), "key", "403: Forbidden here."),
        (Reply([b"<html>a web page</html>"]), "not_found", "not a model's reply"),
        (Reply([b'{"detail": "Not authenticated"}']), "not_found", "Not authenticated"),
        (Reply([b'{"error": "Unexpected endpoint or method."}']), "not_found", "ends in /v1"),
        (Reply([], 308, {"location": "/v2"}), "request", "moved to /v2"),
        (Reply([event({"error": {"message": "bad", "code": 400}})]), "request", "bad"),
    ],
)
async def test_what_waiting_cannot_fix_fails_at_once_in_one_line(server, monkeypatch, reply, kind, words):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789\r\n")
    server.replies.append(reply)

    error = await failure()

    assert (error.kind, len(server.requests)) == (kind, 1)
    assert words in str(error)
    assert server.requests[0]["headers"]["authorization"] == "Bearer sk-0123456789"


HALF = delta(content="half")
BROKEN = {
    "dropped": Reply([HALF, 0.05], drop=True),
    "no end marker": Reply([HALF]),
    "error in the stream": Reply([HALF, event({"error": {"message": "overloaded"}})]),
    "error as an object": Reply([HALF, event({"object": "error", "message": "no memory", "code": 500}), DONE]),
    "error as an event": Reply([HALF, b"event: error\n", event({"message": "no memory"}), DONE]),
    "error as a field": Reply([HALF, b'error: {"message": "no memory"}\n\n', DONE]),
    "aborted": Reply([HALF, delta("abort"), DONE]),
    "garbled event": Reply([HALF, b"data: {oops\n\n", DONE]),
    "wrong shape": Reply([HALF, event({"choices": [7]}), DONE]),
    "silent": Reply([HALF, 1.0]),
    "only keep-alives": Reply([HALF, *[0.05, b": waiting\n\n"] * 20, DONE]),
}


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
async def test_a_broken_stream_is_retracted_and_asked_again(server, broken):
    server.replies += [broken, says("whole")]

    events = await events_of(Agent("openai:m", limits=Limits(model_timeout=0.4)))

    assert [one.type for one in events] == ["text", "retract", "notice", "text", "done"]
    assert events[-1].text == "whole"


@pytest.mark.parametrize(
    "reply", [Reply([HALF, DONE, 600.0]), Reply([HALF, delta("stop"), 0.05], drop=True)], ids=["held", "dropped"]
)
async def test_a_finished_reply_counts_whatever_the_connection_does_next(server, reply):
    server.replies.append(reply)

    assert (await Agent("openai:m").run("Hi")).text == "half"


@pytest.mark.parametrize(
    "pieces", [[b"data: " + b"x" * 2000], [delta(tool_calls=[{"function": {"arguments": "x" * 99}}])] * 20]
)
async def test_an_oversized_reply_is_refused(server, pieces):
    server.replies.append(Reply([*pieces, 600.0]))

    assert "max_reply_size" in str(await failure(max_reply_size=1000))


async def test_an_unreachable_server_is_named_without_its_secrets():
    address = f"127.0.0.1:{free_port()}/v1"

    error = await failure(load_model("m", base_url=f"http://me:hunter2@{address}?key=abc"), retries=0)

    assert (
        str(error)
        == f"Cannot reach http://{address}: Connection refused. Check the URL and that the server is running."
    )


async def test_proxy_variables_are_honoured(server, monkeypatch):
    behind = f"http://127.0.0.1:{free_port()}/v1"
    server.replies += [says("proxied"), says("direct")]
    monkeypatch.setenv("http_proxy", server.root)

    await Agent("openai:m").run("Hi")
    monkeypatch.setenv("no_proxy", "")
    await Agent(load_model("m", base_url=behind)).run("Hi")

    assert [request["path"] for request in server.requests] == ["/v1/chat/completions", f"{behind}/chat/completions"]


@pytest.mark.parametrize(
    ("options", "remedy"), [({}, "Set OPENAI_API_KEY"), ({"base_url": "localhost:8000"}, "such as http://")]
)
async def test_what_cannot_work_is_not_sent(options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        await Agent(load_model("openai:m", **options)).run("Hi")
