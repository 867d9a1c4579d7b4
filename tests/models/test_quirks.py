"""Chat completions as each compatible server wants them."""

import json
import re
from dataclasses import replace

import pytest

from ferrule import (
    Agent,
    AssistantMessage,
    ConfigError,
    File,
    ModelSettings,
    Session,
    Tool,
    ToolCall,
    ToolResult,
    UserMessage,
)
from ferrule.models import Request
from ferrule.models.chat import chat_body
from ferrule.models.portable import portable_name
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from tests.helpers import DONE, Reply, add, calls, delta, refuses, says

ODD = Tool("天气.look up", "Weather.", {"properties": {"city": {}}}, lambda city: f"Sun in {city}", aliases=["sky"])
SENT = portable_name(ODD.name)


def model(server, provider, name="m", **quirks):
    facts = PROVIDERS[provider]
    return RemoteModel(replace(facts, quirks=replace(facts.quirks, **quirks)), name, base_url=server.url, api_key="k")


def step(*ids, files=(), **fields):
    made = AssistantMessage(calls=tuple(ToolCall(id, ODD.name, {}) for id in ids), **fields)
    return [UserMessage("Hi"), made, *(ToolResult(id, ODD.name, True, "ok", files) for id in ids)]


async def sent(server, model, history=(), **settings):
    server.replies.append(says("ok"))
    agent = Agent(model, tools=[ODD, add], settings=ModelSettings(**settings))
    await agent.run("And?", session=Session(history))
    return server.bodies[-1]


def ids_in(body):
    made = [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())]
    assert made == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    return made


async def test_names_and_ids_are_portable_except_for_the_embedded_model(server):
    history = step("a|b", "x" * 90, "fine")

    body = await sent(server, model(server, "vllm"), history, tool_choice=ODD.name)
    embedded = chat_body(Request(history, (ODD,)), "local:m")

    assert ODD.name not in json.dumps(body, ensure_ascii=False)
    assert body["tool_choice"]["function"]["name"] == body["messages"][1]["tool_calls"][0]["function"]["name"] == SENT
    assert all(re.fullmatch(r"[\w-]{1,40}", id) for id in ids_in(body)) and ids_in(body)[2] == "fine"
    assert SENT not in json.dumps(embedded) and ids_in(embedded)[0] == "a|b"


async def test_kimi_keeps_its_own_ids(server):
    body = await sent(server, model(server, "vllm", "moonshotai/Kimi-K2"), step("functions.add:0"))

    assert ids_in(body) == ["functions.add:0"]


async def test_mistral_gets_its_ids_its_order_and_no_unknown_field(server):
    first = step("call_1", "Abc123xyz", model="mistral:m", opaque={"reasoning_content": "Hm."})
    history = [*first, *step("call_2", files=(File(b"png", "image/png"),)), AssistantMessage()]

    body = await sent(server, model(server, "mistral"), history, max_tokens=5)

    roles = " ".join(message["role"] for message in body["messages"])
    assert roles == "user assistant tool tool assistant user assistant tool assistant user assistant user"
    assert all(message["content"] or message["tool_calls"] for message in body["messages"])
    assert all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in ids_in(body)) and len(set(ids_in(body))) == 3
    assert ids_in(body)[1] == "Abc123xyz"
    assert body.keys() == {"model", "messages", "stream", "tools", "max_tokens"} and "Hm." not in str(body)


@pytest.mark.parametrize(
    ("provider", "expected"), [("deepseek", ["Mine.", " "]), ("zai", ["Mine.", None]), ("mistral", [None, None])]
)
async def test_reasoning_goes_back_as_the_provider_wants(server, provider, expected):
    own = step("a", model=f"{provider}:m", opaque={"reasoning_content": "Mine.", "of_another_protocol": 1})
    history = own + step("b", model="other:m", opaque={"reasoning_content": "Theirs."})

    body = await sent(server, model(server, provider), history)

    assert [one.get("reasoning_content") for one in body["messages"] if "tool_calls" in one] == expected
    assert "of_another_protocol" not in str(body)


@pytest.mark.parametrize(
    ("provider", "name", "cache", "marked"),
    [
        ("openrouter", "anthropic/claude-x", True, True),
        ("openrouter", "anthropic/claude-x", False, False),
        ("openrouter", "qwen/x", True, False),
        ("vllm", "claude-distill", True, False),
    ],
)
async def test_only_claude_on_openrouter_gets_a_cache_mark(server, provider, name, cache, marked):
    assert ("cache_control" in await sent(server, model(server, provider, name, cache=cache))) == marked


async def test_a_template_that_wants_turns_to_alternate_gets_them_so_from_then_on(server):
    strict, history = model(server, "vllm"), [*step("a"), UserMessage("Be brief.", automatic=True)]
    server.replies.append(refuses(500, "Jinja Exception: Conversation roles must alternate user/assistant/user/..."))

    first, again = await sent(server, strict, history), await sent(server, strict, history)

    assert [message["role"] for message in first["messages"]] == ["user", "assistant", "tool", "assistant", "user"]
    assert first["messages"][-1]["content"] == "Be brief.\n\nAnd?"
    assert first == again and len(server.bodies) == 3


async def test_tool_choice_is_honoured_or_refused(server):
    named = await sent(server, model(server, "lmstudio"), tool_choice=ODD.name)
    none = await sent(server, model(server, "moonshot"), tool_choice="none")

    assert (named["tool_choice"], [tool["function"]["name"] for tool in named["tools"]]) == ("required", [SENT])
    assert not none.keys() & {"tools", "tool_choice"}
    for choice in ("required", "add"):
        with pytest.raises(ConfigError, match="moonshot:m cannot force a tool call"):
            await sent(server, model(server, "moonshot"), tool_choice=choice)
    assert len(server.bodies) == 2


TAGGED = '<tool_call>{"name": "%s", "arguments": {"city": "Oslo"}}</tool_call>'
WRITTEN = {
    "tagged": says(*TAGGED % SENT),
    "with a namespace": says(TAGGED % f"functions.{SENT}"),
    "under the real name": says(TAGGED % ODD.name),
    "under an alias": says(json.dumps({"name": "sky", "arguments": {"city": "Oslo"}})),
    "bare JSON": says(json.dumps({"name": SENT, "arguments": {"city": "Oslo"}})),
    "as Python": says(*f'[{SENT}(city="Oslo")]'),
    "also as a call": Reply([delta(content=TAGGED % SENT), *calls(SENT, city="Oslo").pieces[:-1], DONE]),
}


@pytest.mark.parametrize("reply", WRITTEN.values(), ids=WRITTEN)
async def test_a_call_written_as_text_lands_once_under_the_real_name(server, reply):
    server.replies += [reply, says("ok")]

    run = await Agent(model(server, "vllm"), tools=[ODD]).run("Hi")

    assert [(result.name, result.text) for result in run.tool_results] == [(ODD.name, "Sun in Oslo")]
