"""A caller's `top_k` and the like, and a tool's `strict`, reach the server unless it refuses them."""

import json

import pytest

from ferrule import ModelError, Tool, UserMessage
from ferrule.models import Request
from ferrule.models.attachments import adapted
from ferrule.models.providers import Provider
from ferrule.models.remote import RemoteModel
from ferrule.models.reply import whole_reply
from tests.helpers import add, refuses
from tests.models.sdk_types import fault_in
from tests.models.test_moving import REPLIES

EXTRA = {"top_k": 20, "min_p": 0.1, "chat_template_kwargs": {"enable_thinking": False}, "prompt_cache_key": "k"}
FIELDS = {*EXTRA, "strict"}
STRICT = Tool(function=add)
STRICT.is_strict = True


def served(server, protocol="chat", refusal=lambda body: None):
    server.fallback = lambda _: refusal(server.bodies[-1]) or REPLIES[protocol]("c2ln", "ok", [])
    return RemoteModel(Provider(name="p", protocol=protocol, base_url=server.root), "m")


async def ask(model, extra=EXTRA, tool=STRICT):
    return (await whole_reply(adapted(model), Request([UserMessage("Hi")], (tool,), extra=extra))).text


def fields_in(body):
    return {name for name in FIELDS if f'"{name}"' in json.dumps(body).replace('"strict": false', "")}


def difference(new, old, path=""):
    if isinstance(new, list) and isinstance(old, list):
        new, old = dict(enumerate(new)), dict(enumerate(old))
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return {} if new == old else {path[1:]: new}
    parts = (difference(new.get(key), old.get(key), f"{path}.{key}") for key in new | old)
    return {place: value for part in parts for place, value in part.items()}


SPELLINGS = {
    "chat": EXTRA | {"tools.0.function.strict": True},
    "responses": EXTRA | {"tools.0.strict": True},
    "anthropic": {name: EXTRA[name] for name in ("top_k", "min_p", "chat_template_kwargs")} | {"tools.0.strict": True},
    "gemini": {"generationConfig": {"topK": 20}, "toolConfig": {"functionCallingConfig": {"mode": "VALIDATED"}}},
    "ollama": {"options.top_k": 20, "options.min_p": 0.1, "think": False},
}


@pytest.mark.parametrize("protocol", SPELLINGS)
async def test_each_protocol_spells_them_in_its_own_way(server, protocol):
    model = served(server, protocol)

    await ask(model)
    await ask(model, None, Tool(function=add))
    await ask(model, {"prompt_cache_key": "k"})

    with_them, without, as_codex_asks = server.bodies
    assert difference(with_them, without) == SPELLINGS[protocol]
    assert not fields_in(without)
    assert fault_in(protocol, as_codex_asks) is None


@pytest.mark.parametrize(
    ("protocol", "field", "status", "words"),
    [
        ("chat", "prompt_cache_key", 400, "property 'prompt_cache_key' is unsupported"),
        ("chat", "min_p", 422, "[{'type': 'extra_forbidden', 'loc': ['body', 'min_p']}]"),
        ("chat", "strict", 400, "This model does not support strict tools"),
        ("responses", "top_k", 400, "Unknown parameter: 'top_k'."),
        ("anthropic", "strict", 400, "tools.0.custom.strict: Extra inputs are not permitted"),
    ],
)
async def test_only_the_field_that_is_refused_goes_and_that_is_remembered(server, protocol, field, status, words):
    model = served(server, protocol, lambda body: field in fields_in(body) and refuses(status, words))

    assert [await ask(model), await ask(model, EXTRA | {"prompt_cache_key": "another"})] == ["ok", "ok"]

    first, *later = map(fields_in, server.bodies)
    assert later == [first - {field}] * 2
    assert model.profile.takes_tools


@pytest.mark.parametrize(("field", "kept"), [("strict", {"top_k", "min_p", "chat_template_kwargs"}), ("min_p", set())])
async def test_a_refusal_that_names_nothing_costs_first_what_the_user_did_not_ask_for(server, field, kept):
    model = served(server, refusal=lambda body: field in fields_in(body) and refuses(400, "Bad request"))

    await ask(model)
    server.bodies.clear()
    await ask(model)

    assert list(map(fields_in, server.bodies)) == [kept]


async def test_one_callers_bad_value_does_not_cost_the_others_the_field(server):
    model = served(server, refusal=lambda body: body.get("top_k") == -5 and refuses(400, "top_k must be at least 1"))

    for top_k in (-5, -5, 20):
        await ask(model, {"top_k": top_k})

    assert [body.get("top_k") for body in server.bodies] == [-5, None, None, 20]


@pytest.mark.parametrize(("status", "words", "requests"), [(400, "Bad request", 3), (401, "No such key", 1)])
async def test_another_fault_is_raised_and_teaches_nothing(server, status, words, requests):
    model = served(server)
    server.replies += [refuses(status, words)] * requests

    with pytest.raises(ModelError, match=words):
        await ask(model)
    await ask(model)

    assert len(server.bodies) == requests + 1 and fields_in(server.bodies[-1]) == FIELDS
