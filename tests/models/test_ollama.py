import pytest

from ferrule import Agent, ModelError, ModelSettings, Tool, Usage
from ferrule.models.ollama import host_url
from tests.helpers import Reply, add, events_of, ollama_says


async def test_a_round_trip_in_ollamas_own_format(server):
    made = {"tool_calls": [{"function": {"name": "add", "arguments": {"a": 10**30, "b": 1}}}]}
    server.replies += [
        ollama_says({"thinking": "Hm."}, made),
        ollama_says({"content": "Big."}, prompt_eval_count=7, eval_count=2),
    ]

    events = await events_of(Agent("ollama:qwen3:4b", tools=[add]))

    first, second = server.bodies
    assert server.requests[0]["path"] == "/api/chat"
    assert (first["model"], first["options"]) == ("qwen3:4b", {"num_ctx": 16384})
    assert (first["truncate"], first["shift"], "think" in first) == (False, False, False)
    assert second["messages"][1]["thinking"] == "Hm."
    assert second["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"a": 10**30, "b": 1}
    assert (second["messages"][2]["tool_name"], second["messages"][2]["content"]) == ("add", str(10**30 + 1))
    assert (events[-1].text, events[-1].usage) == ("Big.", Usage(7, 2, 0, 2))


async def test_settings_are_translated_and_references_written_out(server):
    schema = {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "string"}}}
    settings = ModelSettings(temperature=0, max_tokens=5, context_size=512, reasoning_effort="none")
    server.replies.append(ollama_says("Hello."))

    await Agent("ollama:m", tools=[Tool("t", "", schema, print)], settings=settings).run("Hi")

    (body,) = server.bodies
    assert (body["options"], body["think"]) == ({"num_ctx": 512, "num_predict": 5, "temperature": 0}, False)
    assert body["tools"][0]["function"]["parameters"] == {"type": "object", "properties": {"a": {"type": "string"}}}


async def test_an_unknown_model_says_how_to_pull_it(server):
    server.replies.append(Reply([b'{"error": "model not found"}'], 404))

    with pytest.raises(ModelError, match="`ollama pull qwen3`"):
        await Agent("ollama:qwen3").run("Hi")


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("box/ollama/", "http://box:11434/ollama"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box/v1", "https://box"),
    ],
)
def test_ollama_host_is_completed(host, url):
    assert host_url(host) == url
