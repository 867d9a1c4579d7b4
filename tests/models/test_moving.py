"""One stored conversation moves between the protocols. Every request fits the provider's own types."""

import asyncio
import copy
import json
import re
from base64 import b64encode
from itertools import permutations

import pytest

from ferrule import Agent, AssistantMessage, File, ModelSettings, Session, Tool, ToolCall, ToolResult, UserMessage
from ferrule.models.portable import portable_name
from ferrule.models.providers import Provider
from ferrule.models.remote import RemoteModel
from ferrule.runtime.compaction.summary import INSTRUCTIONS
from ferrule.sessions import SqliteStore
from ferrule.testing import ScriptedModel, call
from tests.helpers import DONE, Reply, add, delta, event, ollama_says
from tests.models.sdk_types import fault_in

PICTURE, CHART, BIG = File(b"a photograph", "image/png"), File(b"a chart", "image/png"), 10**30
PLOT = Tool("图.plot it", "Plot.", {"oneOf": [{"properties": {"n": {"type": "integer"}}}]}, lambda n: CHART)


def chat(secret, text, calls):
    made = [
        {"index": n, "id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (id, name, arguments) in enumerate(calls)
    ]
    return Reply([delta(reasoning_content=secret), delta(content=text, tool_calls=made), delta("stop"), DONE])


def responses(secret, text, calls):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": secret},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": content},
    ]
    for n, (id, name, arguments) in enumerate(calls):
        items.append(
            {"type": "function_call", "id": f"fc_{n}", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        )
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return Reply([*map(event, done), event({"type": "response.completed", "response": {"output": items}})])


def anthropic(secret, text, calls):
    blocks = [
        ({"type": "thinking", "thinking": "Hm.", "signature": ""}, {"type": "signature_delta", "signature": secret}),
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": text}),
    ]
    for id, name, arguments in calls:
        piece = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, piece))
    events = [{"type": "message_start", "message": {"content": [], "usage": {}}}]
    for index, (block, piece) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": piece})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]
    return Reply([*map(event, events)])


def gemini(secret, text, calls):
    parts = [{"text": text}, *({"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in calls)]
    parts[1 if calls else 0]["thoughtSignature"] = secret
    return Reply([event({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]})])


def ollama(secret, text, calls):
    made = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in calls]
    return ollama_says({"thinking": secret}, {"content": text, "tool_calls": made})


REPLIES = {reply.__name__: reply for reply in (chat, responses, anthropic, gemini, ollama)}
PAIRS = list(permutations(REPLIES, 2))


def secret_of(protocol, model, turn):
    """Gemini's signatures are Base64."""
    return b64encode(f"{protocol} {model} {turn}".ljust(24).encode()).decode()


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(member)


def calls_and_results(body):
    """Each as what pairs them: an id, and for Gemini the name too."""
    calls, results = [], []
    for one in objects_in(body):
        calls += [call["id"] for call in one.get("tool_calls", ())]
        if one.get("type") in ("function_call", "tool_use"):
            calls.append(one.get("call_id") or one["id"])
        elif one.get("type") in ("function_call_output", "tool_result") or one.get("role") == "tool":
            results.append(one.get("call_id") or one.get("tool_use_id") or one["tool_call_id"])
        for key, found in (("functionCall", calls), ("functionResponse", results)):
            if key in one:
                found.append(one[key].get("id") or one[key]["name"][:40])
    return calls, results


def assert_is_sound(protocol, body):
    body = copy.deepcopy(body)
    for message in body["messages"] if protocol == "chat" else ():
        message.pop("reasoning_content", None)  # compatible servers add it; OpenAI never writes it
    assert fault_in(protocol, body) is None
    calls, results = calls_and_results(body)
    assert calls == results and all(re.fullmatch("[A-Za-z0-9_-]{1,40}", id) for id in calls)
    assert protocol == "gemini" or len(set(calls)) == len(calls)
    names = [one["name"] for one in objects_in(body) if isinstance(one.get("name"), str)]  # not a schema's property
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in names)


def agent_for(server, protocol, model="m", **settings):
    """All protocols share one provider's name, as OpenAI's two do, so the name alone keeps nothing apart."""
    provider = Provider(name="ollama" if protocol == "ollama" else "p", protocol=protocol, base_url=server.root)
    model = RemoteModel(provider, model)
    return Agent(model, instructions="Be brief.", tools=[PLOT, add], settings=ModelSettings(**settings))


async def converse(server, session, protocol, turn, model="m", said="Looking.", **settings):
    """Two calls at once, then an answer. Returns the requests, each checked."""
    calls = [("odd id|1", portable_name(PLOT.name), {"n": 1}), ("x" * 70, "add", {"a": BIG, "b": 1})]
    secret, start = secret_of(protocol, model, turn), len(server.bodies)
    script = [REPLIES[protocol](secret, said, calls), REPLIES[protocol](secret, f"Answer {turn}.", [])]

    def reply(path):
        summarises = INSTRUCTIONS[:30] in str(server.bodies[-1])
        return REPLIES[protocol](secret, "SUMMARY", []) if summarises else script.pop(0)

    server.fallback = reply
    agent = agent_for(server, protocol, model, **settings)
    run = await agent.run("Go.", session=session, attachments=[PICTURE])

    assert run.text == f"Answer {turn}."
    assert [(result.name, result.ok) for result in run.tool_results] == [(PLOT.name, True), ("add", True)]
    assert run.tool_results[1].text == str(BIG + 1)
    for body in server.bodies[start:]:
        assert_is_sound(protocol, body)
    return server.bodies[start:]


def secrets_in(body):
    text = json.dumps(body)
    known = [(protocol, model, turn) for protocol in REPLIES for model in ("m", "other") for turn in range(1, 6)]
    return {one for one in known if secret_of(*one) in text}


@pytest.mark.parametrize(("first", "second"), PAIRS)
async def test_a_conversation_moves_there_and_back(server, tmp_path, first, second):
    with SqliteStore(tmp_path / "store.db") as store:
        session = store.session("s")
        began = await converse(server, session, first, 1)
        moved = await converse(server, session, second, 2)
    with SqliteStore(tmp_path / "store.db") as store:
        back = await converse(server, store.session("s"), first, 3)
        sibling = await converse(server, store.session("s"), first, 4, model="other")

    assert [secrets_in(body) for body in (*began, *moved, *back, *sibling)] == [
        *(set(), {(first, "m", 1)}),
        *(set(), {(second, "m", 2)}),
        *({(first, "m", 1)}, {(first, "m", 1), (first, "m", 3)}),
        *(set(), {(first, "other", 4)}),
    ]
    history = {"responses": "input", "gemini": "contents"}.get(first, "messages")
    assert back[0][history][: len(began[1][history])] == began[1][history]
    for body, turns in ((moved[0], 1), (back[0], 2)):
        text = json.dumps(body)
        assert len(calls_and_results(body)[0]) == 2 * turns
        assert [text.count(b64encode(file.data).decode()) for file in (PICTURE, CHART)] == [turns + 1, turns]
        assert [text.count(words) for words in (str(BIG), str(BIG + 1), "Looking.", "Answer ")] == [turns] * 4


@pytest.mark.parametrize(("first", "second"), PAIRS)
async def test_a_shortened_conversation_moves(server, tmp_path, first, second):
    with SqliteStore(tmp_path / "store.db") as store:
        session = store.session("s")
        await converse(server, session, first, 1, said="Long. " * 3000)
        await converse(server, session, first, 2)
        moved = await converse(server, session, second, 3, context_size=6000)
    with SqliteStore(tmp_path / "store.db") as store:
        back = await converse(server, store.session("s"), first, 4)

    for body in (moved[-1], *back):
        assert "SUMMARY" in str(body) and "Long." not in str(body) and "Answer 2." in str(body)
        assert len(calls_and_results(body)[0]) >= 4
    assert set().union(*map(secrets_in, moved)) == {(second, "m", 3)}
    assert {(first, "m", 4)} <= secrets_in(back[-1]) <= {(first, "m", turn) for turn in (1, 2, 4)}


@pytest.mark.parametrize("protocol", REPLIES)
async def test_an_untidy_history_and_every_setting_fit(server, protocol):
    files = (File(b"%PDF-", "application/pdf", "a.pdf"), File(b"notes", "text/plain"))
    history = [UserMessage("", files), UserMessage("Well?"), AssistantMessage(), UserMessage("Hello?")]
    history += [AssistantMessage(calls=(ToolCall("0:é", "9 gone", {}),)), ToolResult("0:é", "9 gone", False, "")]
    choice = None if protocol == "ollama" else PLOT.name
    settings = {"max_tokens": 5000, "reasoning_effort": "low", "stop": ("END",), "tool_choice": choice}

    bodies = await converse(server, Session(history), protocol, 1, **settings)

    assert len(calls_and_results(bodies[1])[0]) == 3


@pytest.mark.parametrize("protocol", REPLIES)
async def test_the_check_finds_a_fault_deep_in_a_request(server, protocol):
    body = (await converse(server, Session(), protocol, 1))[1]
    for one in objects_in(body):
        one.pop("reasoning_content", None)
    call = next(
        one for one in objects_in(body) if one.get("name") == "add" and one.keys() & {"arguments", "input", "args"}
    )

    assert fault_in(protocol, body) is None
    assert "stray" in fault_in(protocol, body | {"stray": 1})
    call["name"] = 7
    assert fault_in(protocol, body)
    call.update(name="add", stray=1)
    assert fault_in(protocol, body)


@pytest.mark.parametrize("protocol", REPLIES)
async def test_with_tool_search_a_result_goes_by_the_name_of_its_call(server, protocol):
    secret, inner = secret_of(protocol, "m", 1), {"name": "add", "arguments": {"a": 1, "b": 2}}
    script = [[("one", "search_tools", {"query": "add integers"})], [("two", "call_tool", inner)], []]
    server.replies += [REPLIES[protocol](secret, "So.", calls) for calls in script]

    run = await Agent(agent_for(server, protocol).model, tools=[PLOT, add], tool_search=1).run("Go.")

    assert [(result.name, result.ok) for result in run.tool_results] == [("search_tools", True), ("add", True)]
    assert_is_sound(protocol, server.bodies[-1])
    sent = objects_in(server.bodies[-1])
    names = [name for one in sent if (name := one.get("tool_name") or one.get("functionResponse", {}).get("name"))]
    assert names == (["search_tools", "call_tool"] if protocol in ("ollama", "gemini") else [])


@pytest.mark.parametrize("protocol", REPLIES)
async def test_a_users_message_may_follow_another_or_a_result(server, protocol):
    made = AssistantMessage(calls=(ToolCall("a", "add", {"a": 1, "b": 2}),))
    history = [UserMessage("Context."), UserMessage("Go."), made, ToolResult("a", "add", True, "3")]
    server.replies.append(REPLIES[protocol]("c2ln", "ok", []))

    await agent_for(server, protocol).run("And?", session=Session([*history, UserMessage("Hurry.", automatic=True)]))

    assert_is_sound(protocol, server.bodies[0])
    assert re.findall("Context|Go|Hurry|And", json.dumps(server.bodies[0])) == ["Context", "Go", "Hurry", "And"]


@pytest.mark.parametrize("protocol", REPLIES)
async def test_a_new_prompt_may_follow_a_member_that_was_stopped(server, tmp_path, protocol):
    async def stop():
        asyncio.get_running_loop().call_soon(running.cancel)
        await asyncio.Future()

    member = Agent(ScriptedModel([call("stop")]), tools=[stop], name="ann")
    lead = Agent(agent_for(server, protocol).model, team=[member])
    handing = [("a", "call_agent", {"agent_name": "ann", "instruction": "Work."})]
    server.replies += [REPLIES[protocol]("c2ln", "", handing), REPLIES[protocol]("c2ln", "ok", [])]
    with SqliteStore(tmp_path / "sessions.db") as store:
        await asyncio.wait([running := asyncio.create_task(lead.run("Go.", session=store.session("s")))])
        await lead.run("Never mind.", session=store.session("s"))

    assert_is_sound(protocol, server.bodies[1])
    assert re.findall("was interrupted|Never mind", json.dumps(server.bodies[1])) == ["was interrupted", "Never mind"]
