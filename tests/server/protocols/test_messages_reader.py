import copy
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.messages import AssistantMessage, File, ToolResult, UserMessage
from ferrule.server.errors import HttpError
from ferrule.server.gateway.history import Originals, history_of, later_instructions
from ferrule.server.protocols.messages.reader import read_request


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words):
    return {"type": "text", "text": words}


def use(name="read"):
    return {"type": "tool_use", "id": "1", "name": name, "input": {"path": "a"}}


def result(*blocks, **fields):
    return {"type": "tool_result", "tool_use_id": "1", "content": list(blocks), **fields}


def tool(name, **fields):
    return {"name": name, "input_schema": {"type": "object"}, **fields}


def turn_of(*messages, **fields):
    return read_request({"model": "m", "messages": list(messages) or [user(text("Hi."))], **fields})[0]


def offered(*messages, **fields):
    return [one.name for one in turn_of(*messages, **fields).tools]


PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}}
NOTE = {"type": "document", "title": "Note", "source": {"type": "text", "media_type": "text/plain", "data": "Milk."}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "x"}
FOUND = {"type": "tool_reference", "tool_name": "late"}
DEFERRED = [tool("late", defer_loading=True), tool("never", defer_loading=True), tool("read")]


@pytest.mark.parametrize(
    "system",
    [
        [text("x-anthropic-billing-header: cc_version=2.1; cch=a1;"), text("Be brief."), text("Be kind.")],
        "x-anthropic-billing-header: cch=b2;\nBe brief.\n\nBe kind.",
    ],
)
def test_the_billing_header_is_no_part_of_the_instructions(system):
    assert turn_of(system=system).instructions == "Be brief.\n\nBe kind."


def test_a_later_system_message_stays_in_its_place():
    first, later = ({"role": "system", "content": words} for words in ("Be brief.", "9 tokens left."))

    turn = turn_of(first, user(text("Hi.")), later, {"role": "system", "output_config": {"effort": "low"}})

    assert (turn.instructions, turn.messages) == (
        "Be brief.",
        [UserMessage("Hi."), later_instructions("9 tokens left.")],
    )


def test_results_hold_documents_and_say_that_they_failed():
    turn = turn_of(assistant(THOUGHT, use()), user(text("And?"), result(NOTE, PDF, is_error=True)))

    assert turn.messages[0].reasoning == "Hm."
    assert turn.messages[1:] == [
        ToolResult("1", "", False, "Error: Note\nMilk.", (File(b"%PDF", "application/pdf"),)),
        UserMessage("And?"),
    ]


def test_the_blocks_of_server_tools_are_passed_over():
    searched = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"error_code": "unavailable"}}

    turn = turn_of(assistant(searched, found, text("It is "), text("so.")), user(text("Why?")))

    assert turn.messages[0] == AssistantMessage("It is so.")


def test_a_deferred_tool_is_offered_once_it_is_found_used_or_chosen():
    assert offered(tools=DEFERRED) == ["read"]
    assert offered(assistant(use()), user(result(FOUND)), tools=DEFERRED) == ["read", "late"]
    assert offered(assistant(use("late")), user(result()), tools=DEFERRED) == ["read", "late"]
    assert offered(tools=DEFERRED, tool_choice={"type": "tool", "name": "late"}) == ["read", "late"]


def test_all_that_the_servers_search_could_find_is_offered():
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}

    assert offered(tools=[search, *DEFERRED]) == ["late", "never", "read"]


def test_a_system_message_adds_and_removes_tools():
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("new")}}
    removed = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "read"}}

    assert offered(user(text("Hi.")), {"role": "system", "content": [added, removed]}, tools=DEFERRED) == ["new"]


@pytest.mark.parametrize(
    ("fields", "effort"),
    [
        ({"thinking": {"type": "adaptive"}}, None),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}, "high"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "low"),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}}, "none"),
    ],
)
def test_thinking_becomes_an_effort(fields, effort):
    assert turn_of(**fields).settings.get("reasoning_effort") == effort


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"max_tokens": "many"}, "max_tokens"),
        ({"system": [{"type": "text"}]}, "system[0].text"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [user(use())]}, "messages[0].content"),
        ({"messages": [user(text("Hi.")), user(text("So."), result())]}, "messages[1].content[1].tool_use_id"),
        ({"messages": [user({"type": "image", "source": {"type": "url"}})]}, "messages[0].content[0].source.type"),
        ({"tools": [{"name": "read"}]}, "tools[0].input_schema"),
        ({"tools": [tool("read"), tool("read")]}, "tools[1].name"),
        ({"tool_choice": {"type": "tool"}}, "tool_choice.name"),
    ],
)
def test_a_fault_names_its_field(fields, param):
    with pytest.raises(HttpError) as caught:
        history_of(turn_of(**fields), Originals())

    assert (caught.value.status, caught.value.param) == (400, param)


FULL = {
    "model": "m",
    "system": [text("Be brief.")],
    "messages": [user(PDF), assistant(THOUGHT, use()), user(result(NOTE, FOUND)), assistant(text("So"))],
    "tools": [*DEFERRED, {"type": "web_search_20250305", "name": "web_search"}],
    "tool_choice": {"type": "tool", "name": "read"},
    "thinking": {"type": "enabled", "budget_tokens": 2000},
    "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "user", "text", "tool_use", "content", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "content", "name"]), inner),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.data())
def test_any_value_anywhere_is_read_or_refused_by_name(data):
    body = copy.deepcopy(FULL)
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(body))), min_size=1, max_size=3)):
        holder[key] = data.draw(VALUES)

    try:
        history_of(read_request(body)[0], Originals())
    except HttpError as error:
        assert (error.status, re.split(r"\W", error.param)[0] in FULL) == (400, True)


def test_what_has_another_protocols_shape_is_refused_rather_than_dropped():
    with pytest.raises(HttpError, match=r"content\[1\].type"):
        turn_of(user(text("What is this?"), {"type": "image_url", "image_url": {"url": "data:,"}}))
    with pytest.raises(HttpError, match="OpenAI's shape"):
        turn_of(tools=[{"type": "function", "function": {"name": "read"}}])
