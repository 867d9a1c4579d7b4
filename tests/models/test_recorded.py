"""Replies recorded from real providers, through the transport and each protocol's decoder."""

import json
import random

import pytest

from ferrule import ModelError
from ferrule.messages import RawCall, UserMessage
from ferrule.models.base import Request
from ferrule.models.failures import Slip
from ferrule.models.framing import Framer
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from ferrule.models.reply import Reply as Gathered
from ferrule.tools import tool
from tests.helpers import Reply, outside_data

PROVIDER_OF = {"chat": "groq", "responses": "openai-responses"}
KINDS = {400: "request", "invalid_request_error": "request", 404: "not_found"}


@tool
def get_something_by_name(name: str) -> str:
    """The tool that Groq's recorded slips name."""
    return name


@pytest.fixture
def recordings(server):
    folder = outside_data("providers/recorded")
    expected = json.loads((folder / "expected.json").read_text())
    files = {path.name for path in folder.iterdir() if path.suffix in (".sse", ".json")} - {"expected.json"}
    assert files and files == expected.keys()

    def model(name):
        word = name.removeprefix("error-").partition("-")[0]
        return RemoteModel(PROVIDERS[PROVIDER_OF.get(word, word)], "m", base_url=server.url, api_key="k")

    return [(name, model(name), (folder / name).read_bytes(), entry) for name, entry in expected.items()]


def split(body, seed):
    chance, start = random.Random(seed), 0
    while start < len(body):
        size = chance.randint(1, 4**seed)
        yield body[start : start + size]
        start += size


def assert_matches(parts, expected, name):
    reply = Gathered(10**7)
    for part in parts:
        reply.take(part)
    calls = [
        {"id": call.id or None, "name": call.name, "arguments": arguments_of(call), **given_problem(call)}
        for call in reply.calls
    ]
    assert (reply.text, calls, reply.finish.reason) == (expected["text"], expected["calls"], "stop"), name


def arguments_of(call):
    return json.loads(call.arguments or "{}") if isinstance(call.arguments, str) else call.arguments or {}


def given_problem(call):
    return {"problem": call.problem} if call.problem else {}


def decode(model, pieces):
    framer, decoder = Framer(), model.wire.new_decoder(Request([]))
    parts = [part for piece in pieces for chunk in framer.feed(piece) for part in decoder.read(chunk)]
    return parts + [part for chunk in framer.close() for part in decoder.read(chunk)] + decoder.finish()


@pytest.mark.parametrize("seed", range(6))
def test_each_reply_is_the_same_wherever_it_is_split(recordings, seed):
    for name, model, body, expected in recordings:
        if not expected["error"]:
            assert_matches(decode(model, split(body, seed)), expected, name)
            continue
        with pytest.raises(ModelError) as caught:
            decode(model, split(body, seed))
        assert isinstance(caught.value, Slip) == (expected["error"] == "tool_use_failed"), name


async def test_each_reply_arrives_over_http(recordings, server):
    for name, model, body, expected in recordings:
        server.replies[:] = [Reply([*split(body, 4)], expected["status"])]
        sent = len(server.requests)
        stream = model.stream(Request([UserMessage("Hi")], (get_something_by_name,)))
        if expected["error"] == "tool_use_failed":
            [call] = [part async for part in stream if isinstance(part, RawCall)]
            assert (call.name, call.problem) == ("get_something_by_name", None), name
            assert arguments_of(call) in ({"foo": "bar"}, {"invalid_param": "value"})
        elif expected["error"]:
            with pytest.raises(ModelError) as caught:
                [part async for part in stream]
            assert caught.value.kind == KINDS[expected["error"]], name
        else:
            assert_matches([part async for part in stream], expected, name)
        assert len(server.requests) == sent + 1, name
