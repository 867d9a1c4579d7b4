"""How long a model's context is, by what its server or the price data says."""

import json

import pytest

from ferrule import Agent, AssistantMessage, ModelSettings, Session, UserMessage, load_model
from ferrule.models import remote
from ferrule.models.attachments import adapted
from ferrule.models.fallback import FallbackModel
from ferrule.models.providers import Provider
from ferrule.models.remote import RemoteModel
from tests.helpers import Reply, events_of, free_port, ollama_says, refuses, says

UNSET = ModelSettings()


def answers(body):
    return Reply([json.dumps(body).encode()])


def listing(**entry):
    return answers({"data": [{"id": "other", "context_length": 1}, {"id": "m", **entry}]})


def model_at(server, protocol="chat", name="m", **facts):
    return RemoteModel(Provider(name="p", protocol=protocol, base_url=server.url, **facts), name)


SHOWN = {"model_info": {"general.architecture": "llama", "llama.context_length": 4096}}
LOADED = {"data": [{"id": "m", "max_context_length": 131_072, "loaded_context_length": 4096}]}
SERVERS = {
    "vLLM": ("chat", [listing(max_model_len=4096)]),
    "OpenRouter": ("chat", [listing(context_length=8192, top_provider={"context_length": 4096})]),
    "Groq": ("chat", [listing(context_window=4096)]),
    "Mistral": ("chat", [listing(max_context_length=4096)]),
    "one model": ("chat", [answers({"data": [{"id": "/models/x", "max_model_len": 4096}]})]),
    "LM Studio": ("chat", [listing(owned_by="organization_owner")]),
    "Anthropic": ("anthropic", [listing(id="m-20250101", max_input_tokens=4096, max_tokens=5)]),
    "Gemini": ("gemini", [answers({"models": [{"name": "models/m", "inputTokenLimit": 4096}]})]),
}


@pytest.mark.parametrize(("protocol", "replies"), SERVERS.values(), ids=SERVERS)
async def test_the_server_is_asked_once(server, protocol, replies):
    model = model_at(server, protocol)
    server.replies += replies
    server.beside["/api/v0/models"] = LOADED

    assert [await model.context_length(UNSET), await adapted(model).context_length(UNSET)] == [4096, 4096]
    assert len(server.requests) == len(replies)


@pytest.mark.parametrize(
    "reply",
    [
        listing(),
        listing(context_length=0),
        listing(context_length="long", top_provider=3),
        listing(owned_by="llamacpp", meta={"n_ctx_train": 131_072}),
        listing(id="m2", context_length=4096),
        answers({"data": [1]}),
        Reply([b"<html>"]),
        Reply([5.0]),
        refuses(401, "No."),
        refuses(404, "No."),
    ],
)
async def test_it_is_none_where_the_server_does_not_say(server, monkeypatch, reply):
    monkeypatch.setattr(remote, "_LENGTH_TIMEOUT", 0.5)
    model = model_at(server)
    server.replies.append(reply)

    assert await model.context_length(UNSET) is None
    server.requests.clear()
    assert await model.context_length(UNSET) is None and not server.requests


async def test_the_setting_holds_but_ollama_may_grant_less(server):
    assert await model_at(server).context_length(ModelSettings(context_size=9000)) == 9000
    assert not server.requests

    ollama = model_at(server, "ollama")
    server.beside["/api/show"] = SHOWN
    assert [await ollama.context_length(ModelSettings(context_size=size)) for size in (9000, 512)] == [4096, 512]


LONG = {"model_info": {"general.architecture": "llama", "llama.context_length": 200_000}}


@pytest.mark.parametrize(
    ("name", "shown", "loaded", "size"),
    [
        ("m", LONG, 4096, 16_384),
        ("m", LONG, 65_536, 65_536),
        ("m", LONG | {"parameters": "top_k   5\nnum_ctx   32768"}, 4096, 32_768),
        ("m", SHOWN, 4096, 4096),
        ("other", LONG, 65_536, 16_384),
        ("m:cloud", LONG, 0, 200_000),
        ("m:120b-cloud", {}, 0, None),
    ],
)
async def test_ollama_keeps_a_larger_context_that_the_user_chose(server, name, shown, loaded, size):
    server.beside = {"/api/show": shown, "/api/ps": {"models": [{"name": "m:latest", "context_length": loaded}]}}
    server.replies.append(ollama_says("Hello."))
    model = model_at(server, "ollama", name)

    await Agent(model).run("Hi")

    assert server.bodies[0]["options"].get("num_ctx") == await model.context_length(UNSET) == size


@pytest.mark.parametrize("is_loaded", [True, False])
async def test_a_conversation_is_shortened_before_lm_studio_drops_its_middle(server, is_loaded):
    def lists(*instances):
        server.beside["/api/v1/models"] = {"models": [{"key": "acme/m", "loaded_instances": instances}]}

    server.fallback = lambda _: says("Noted.")
    agent, instance = Agent(load_model("lmstudio:m", base_url=server.url)), {"id": "acme/m"}
    if not is_loaded:
        lists()
        await agent.run("Hi")
    lists(instance | {"config": {"context_length": 4096}})

    events = await events_of(agent, session=Session([UserMessage("word " * 900), AssistantMessage("Yes.")] * 10))

    assert events[0].type == "compaction"
    assert max(len(json.dumps(body)) for body in server.bodies) < 4 * 4096


async def test_a_server_that_never_tells_its_context_is_not_asked_at_every_step(server):
    asked = []

    class Silent(dict):
        def __getitem__(self, path):
            asked.append(path)
            return {}

    server.beside, server.fallback = Silent(server.beside), lambda _: ollama_says("Noted.")
    agent = Agent("ollama:m")

    for _ in range(8):
        await agent.run("Hi")

    assert asked.count("/api/ps") == 4


async def test_an_ollama_that_is_down_has_the_size_that_it_will_be_asked_for():
    assert await load_model("ollama:m", base_url=f"127.0.0.1:{free_port()}").context_length(UNSET) == 16_384


async def test_the_price_data_knows_hosted_models(server):
    known, unknown = (model_at(server, name=name, prices="openai") for name in ("gpt-4o", "no-such-model"))

    assert [await known.context_length(UNSET), await unknown.context_length(UNSET)] == [128_000, None]


async def test_a_fallback_list_has_the_smallest_that_is_known_and_downloads_nothing(server):
    server.fallback = lambda _: listing(max_model_len=32_768)
    hosted, unknown, spare = model_at(server), model_at(server, name="unlisted"), load_model("local:nobody/nothing")

    assert await FallbackModel([hosted, unknown]).context_length(UNSET) == 32_768
    assert await FallbackModel([hosted, spare]).context_length(UNSET) == 8192
