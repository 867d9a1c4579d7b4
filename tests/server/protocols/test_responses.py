"""The Responses API, through the official SDK, which is told to check all that it gets against its types."""

import base64
import json

import openai
import pytest
from pydantic import BaseModel

from ferrule import Agent
from ferrule.errors import ModelError
from ferrule.events import ReasoningEvent
from ferrule.server.protocols import answering
from ferrule.server.protocols.responses import kept
from ferrule.testing import ScriptedModel, call
from tests.helpers import DONE, Reply, add, delta, outside_data, refuses, says
from tests.server.gateway.support import Slow, natively
from tests.server.support import GATEWAY_KEY

HI = {"role": "user", "content": "Hi."}
PATCH = '*** Begin Patch\n*** Add File: out.txt\n+print("a < b")\n*** End Patch'
PICTURE = f"data:image/png;base64,{base64.b64encode(b'a picture').decode()}"


def function(name, *texts, **more):
    properties = {text: {"type": "string"} for text in texts}
    parameters = {"type": "object", "properties": properties, "required": list(texts), "additionalProperties": False}
    return {"type": "function", "name": name, "parameters": parameters, **more}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": f"Tools of {name}.", "tools": list(tools)}


READ, COUNT = function("read", "path"), function("count", "text")
CUSTOM = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": function("", "query")["parameters"]}


def client_of(served):
    options = {"max_retries": 0, "http_client": served.client, "_strict_response_validation": True}
    return openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key=served.token, **options)


@pytest.fixture
async def client(serve, server):
    return client_of(await serve(Agent("openai:m")))


@pytest.fixture(params=["whole", "streamed"])
def ask(client, request):
    async def ask(input="Hi.", **fields):
        fields = {"model": "openai:m", "input": input} | fields
        if request.param == "whole":
            return await client.responses.create(**fields)
        events = [event async for event in await client.responses.create(**fields, stream=True)]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [one.item for one in events if one.type == "response.output_item.done"] == events[-1].response.output
        assert events[-1].type == f"response.{events[-1].response.status}"
        return events[-1].response

    return ask


def items_of(response):
    return [item.to_dict() for item in response.output]


def tool_names(body):
    return [tool["function"]["name"] for tool in body.get("tools", ())]


def texts(body):
    return [(message["role"], message["content"]) for message in body["messages"]]


async def test_the_sdk_reads_writes_and_answers_with_a_model_that_writes_broken_calls(client, server):
    server.replies += [
        says("I will ", "look.\n", "<tool_call>\n{'name': 'read', 'arguments': {'path': 'note.txt'}}"),
        says("<function=write>\n<parameter=text>\na < b\n</parameter>\n</function>\n</tool_call>"),
        says("It says ", "hello."),
    ]
    history, made = [HI], []
    for _ in range(3):
        request = {"model": "openai:m", "input": history, "tools": [READ, function("write", "text")]}
        async with client.responses.stream(**request) as stream:
            response = await stream.get_final_response()
        history += response.output
        for item in response.output:
            if item.type == "function_call":
                made.append((item.name, json.loads(item.arguments)))
                history.append({"type": "function_call_output", "call_id": item.call_id, "output": "hello"})

    assert made == [("read", {"path": "note.txt"}), ("write", {"text": "a < b"})]
    assert (response.output_text, response.model, response.usage.total_tokens) == ("It says hello.", "openai:m", 15)
    first, second, third = (body["messages"] for body in server.bodies)
    assert [message["role"] for message in third] == ["user", "assistant", "tool", "assistant", "tool"]
    assert (third[:1], third[:3]) == (first, second)


async def test_instructions_and_settings_reach_the_model(serve):
    client = client_of(await serve(Agent(model := ScriptedModel(["Hello."]))))
    items = [{"role": "developer", "content": "Two."}, HI, {"role": "developer", "content": "Later."}]
    fields = {"temperature": 0.5, "reasoning": {"effort": "low"}, "extra_body": {"top_k": 20}}

    await client.responses.create(model="scripted", input=items, instructions="One.", **fields)

    (request,) = model.requests
    assert request.instructions == "One.\n\nTwo." and "Later." in request.messages[-1].text
    assert (request.settings.temperature, request.settings.reasoning_effort) == (0.5, "low")
    assert request.extra == {"top_k": 20}


@pytest.mark.parametrize("written", ["count", "words.count", "words__count"])
async def test_a_call_in_a_namespace_comes_in_two_parts_and_goes_back_in_one(ask, server, written):
    server.replies += [natively((written, '{"text": "a b"}')), says("Two.")]
    tools = [READ, namespace("words", COUNT)]

    (made,) = (await ask(tools=tools)).output
    await ask([HI, made, {"type": "function_call_output", "call_id": made.call_id, "output": "2"}], tools=tools)

    assert (made.name, made.namespace, json.loads(made.arguments)) == ("count", "words", {"text": "a b"})
    assert tool_names(server.bodies[1]) == ["read", "words__count"]
    assert server.bodies[1]["messages"][1]["tool_calls"][0]["function"]["name"] == "words__count"
    assert "Tools of words." in server.bodies[1]["tools"][1]["function"]["description"]


async def test_a_short_name_that_two_namespaces_share_is_not_guessed(ask, server):
    server.replies += [natively(("count", '{"text": "a"}')), natively(("b__count", '{"text": "a"}'))]

    (made,) = (await ask(tools=[namespace("a", COUNT), namespace("b", COUNT)])).output

    assert made.namespace == "b"


@pytest.mark.parametrize(
    "reply",
    [natively(("patch", json.dumps({"input": PATCH}))), natively(("patch", json.dumps(PATCH)))],
    ids=["in an object", "bare"],
)
async def test_a_custom_tool_gets_its_text(ask, server, reply):
    server.replies += [reply, says("Done.")]

    (made,) = (await ask(tools=[CUSTOM])).output
    await ask([HI, made, {"type": "custom_tool_call_output", "call_id": made.call_id, "output": "Ok."}], tools=[CUSTOM])

    assert (made.type, made.name, made.input) == ("custom_tool_call", "patch", PATCH)
    _, earlier, result = server.bodies[1]["messages"]
    assert json.loads(earlier["tool_calls"][0]["function"]["arguments"]) == {"input": PATCH}
    assert result["content"] == "Ok." and "start: X" in json.dumps(server.bodies[0]["tools"])


async def test_found_tools_are_added_last_and_once(ask, server):
    search = natively(("tool_search", '{"query": "count"}'))
    server.replies += [search, search, natively(("count", '{"text": "a"}'))]
    tools, history = [READ, function("hidden", defer_loading=True), SEARCH], [HI]
    finds = [[namespace("words", COUNT | {"defer_loading": True})], [function("a"), READ, namespace("words", COUNT)]]

    for found in finds:
        (made,) = (await ask(history, tools=tools)).output
        assert (made.type, made.execution, made.arguments) == ("tool_search_call", "client", {"query": "count"})
        history += [made, {"type": "tool_search_output", "call_id": made.call_id, "tools": found}]
    (made,) = (await ask(history, tools=tools)).output

    assert (made.namespace, made.name) == ("words", "count")
    first, second, third = server.bodies
    assert tool_names(third) == ["read", "tool_search", "words__count", "a"]
    assert (third["tools"][:2], third["tools"][:3]) == (first["tools"], second["tools"])
    assert third["messages"][:3] == second["messages"] and "words__count" in second["messages"][2]["content"]


async def test_hosted_tools_and_their_items_are_left_out(ask, server):
    server.replies += [says("Hello.")]
    hosted = [
        {"type": "web_search"},
        {"type": "tool_search"},
        {"type": "mcp", "server_label": "a", "authorization": "k"},
    ]
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [COUNT, {"type": "image_generation"}]},
        HI,
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        {"type": "local_shell_call", "call_id": "c", "action": {}},
        {"type": "function_call_output", "call_id": "c", "output": "Ok."},
        {"type": "tool_search_call", "execution": "server", "arguments": {}},
        {"type": "tool_search_output", "execution": "server", "tools": [READ]},
    ]

    response = await ask(items, tools=[*hosted, READ | {"defer_loading": True}])

    assert (tool_names(server.bodies[0]), texts(server.bodies[0])) == (["read", "count"], [("user", "Hi.")])
    assert [tool.type for tool in response.tools] == ["function"]


@pytest.mark.parametrize(
    ("choice", "offered", "forced"),
    [
        ({"type": "function", "name": "count"}, ["read", "words__count"], "words__count"),
        ({"type": "allowed_tools", "mode": "required", "tools": [COUNT]}, ["words__count"], "required"),
    ],
)
async def test_tool_choice_is_passed_on(ask, server, choice, offered, forced):
    server.replies += [natively(("words__count", '{"text": "a"}'))]

    await ask(tools=[READ, namespace("words", COUNT)], tool_choice=choice)

    assert tool_names(server.bodies[0]) == offered and forced in json.dumps(server.bodies[0]["tool_choice"])


async def test_allowing_a_tool_does_not_allow_its_namesake_in_a_namespace(ask, server):
    server.replies += [says("Hello.")]

    await ask(
        tools=[READ, namespace("a", READ)], tool_choice={"type": "allowed_tools", "mode": "auto", "tools": [READ]}
    )

    assert tool_names(server.bodies[0]) == ["read"]


async def test_a_hopeless_call_is_handed_on_as_it_was_written(ask, server):
    server.replies += [natively(("nothing", '{"a": 1}'))] * 4

    (made,) = (await ask(tools=[READ])).output

    assert (made.type, made.name, json.loads(made.arguments)) == ("function_call", "nothing", {"a": 1})


async def test_reasoning_comes_as_an_item_and_is_read_back(serve):
    model = ScriptedModel([[ReasoningEvent("Let me see."), "I will look.", call("read", path="a")], "Done."])
    client, request = client_of(await serve(Agent(model))), {"model": "scripted", "tools": [READ]}

    async with client.responses.stream(input=[HI], **request) as stream:
        thought, _, made = output = (await stream.get_final_response()).output
    result = {"type": "function_call_output", "call_id": made.call_id, "output": "Ok."}
    await client.responses.create(input=[HI, *output, result], **request)

    assert thought.summary[0].text == "Let me see."
    _, earlier, _ = model.requests[1].messages
    assert (earlier.reasoning, earlier.text, len(earlier.calls)) == ("Let me see.", "I will look.", 1)


async def test_late_reasoning_and_pings_do_not_split_the_answer(serve, monkeypatch):
    monkeypatch.setattr(answering, "SECONDS_BEFORE_PINGS", 0.01)
    monkeypatch.setattr(answering, "SECONDS_BETWEEN_PINGS", 0.01)
    client = client_of(await serve(Agent(Slow(0.05, "It is", ReasoningEvent("Hm."), 0.05, " five."))))

    async with client.responses.stream(model="slow", input="Hi.") as stream:
        events = [event async for event in stream]

    message, thought = events[-1].response.output
    assert (message.content[0].text, thought.summary[0].text) == ("It is five.", "Hm.")
    assert [event.type for event in events].count("response.in_progress") > 1
    assert [event.delta for event in events if event.type == "response.output_text.delta"].count("") > 1


async def test_pictures_and_files_reach_the_model_from_messages_and_outputs(serve):
    client = client_of(await serve(Agent(model := ScriptedModel(["Seen."]))))
    parts = [
        {"type": "input_image", "image_url": PICTURE},
        {"type": "input_file", "filename": "a.pdf", "file_data": base64.b64encode(b"a page").decode()},
    ]
    made = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": parts}

    await client.responses.create(model="scripted", input=[{"role": "user", "content": parts}, made, result])

    prompt, _, output = model.requests[0].messages
    assert [(one.media_type, one.data) for one in prompt.files] == [
        ("image/png", b"a picture"),
        ("application/pdf", b"a page"),
    ]
    assert output.files == prompt.files


@pytest.mark.parametrize("name", ["openai:m", "ferrule"])
async def test_the_sdk_parses_structured_output(client, server, name):
    class Sum(BaseModel):
        value: int

    server.replies += [says("Five."), says('```json\n{"value": 5}\n```')]

    assert (await client.responses.parse(model=name, input="Add.", text_format=Sum)).output_parsed == Sum(value=5)


async def test_an_agent_runs_its_own_tools(serve):
    client = client_of(await serve(Agent(ScriptedModel([call("add", a=2, b=3), "It is 5."]), tools=[add])))

    async with client.responses.stream(model="ferrule", input="Add.") as stream:
        response = await stream.get_final_response()

    assert ([item.type for item in response.output], response.output_text) == (["message"], "It is 5.")


async def test_a_reply_that_was_cut_off_is_incomplete_and_has_no_call(ask, server):
    fragment = {"index": 0, "id": "c", "function": {"name": "read", "arguments": '{"path": "no'}}
    server.replies += [Reply([delta(content="I will"), delta(tool_calls=[fragment]), delta("length"), DONE])]

    response = await ask(tools=[READ], max_output_tokens=5)

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [(item.type, item.status) for item in response.output] == [("message", "incomplete")]


async def test_an_overflow_has_the_code_that_clients_know(ask, server):
    server.replies += [refuses(400, "This model's maximum context length is 8 tokens.", "context_length_exceeded")]

    with pytest.raises(openai.BadRequestError) as refused:
        await ask()

    assert refused.value.code == "context_length_exceeded"


@pytest.mark.parametrize(("kind", "code"), [("overflow", "context_length_exceeded"), ("outage", "invalid_prompt")])
async def test_a_late_failure_is_raised_by_the_sdk_and_has_a_code_that_codex_does_not_retry(serve, kind, code):
    served = await serve(Agent(Slow("It is", ModelError("Down.", kind))))
    request = {"model": "slow", "input": "Hi."}

    last = json.loads(
        (await served.client.post("/v1/responses", json=request | {"stream": True})).text.split("data:")[-1]
    )

    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", code)
    with pytest.raises(openai.APIError, match="Down"):
        async with client_of(served).responses.stream(**request) as stream:
            await stream.until_done()


@pytest.mark.parametrize(("sender", "status"), [("codex_exec/0.177.3", 400), ("OpenAI/Python", 502)])
async def test_codex_is_refused_with_the_one_status_that_it_does_not_retry(serve, sender, status):
    served = await serve(Agent(ScriptedModel([ModelError("Down.", "outage")])))
    body = {"model": "ferrule", "input": "Hi.", "stream": True}

    reply = await served.client.post("/v1/responses", json=body, headers={"user-agent": sender})

    assert (reply.status_code, reply.json()["error"]["code"]) == (status, "provider_outage")


async def test_a_strict_tool_never_gets_an_invalid_call(ask, server):
    server.replies += [natively(("read", "{}"))] * 4

    with pytest.raises(openai.BadRequestError) as refused:
        await ask(tools=[READ | {"strict": True}])

    assert refused.value.code == "invalid_model_reply"


async def test_ids_stand_for_a_conversation_or_an_item(ask, server):
    server.replies += [says("One."), natively(("read", '{"path": "a"}')), says("Three."), says("Four.")]

    first = await ask(instructions="Only once.")
    second = await ask("Again.", previous_response_id=first.id, tools=[READ])
    result = {"type": "function_call_output", "call_id": second.output[0].call_id, "output": "Ok."}
    await ask([result], previous_response_id=second.id, tools=[READ])
    await ask([HI, {"type": "item_reference", "id": first.output[0].id}, {"role": "user", "content": "Again."}])

    start = [("user", "Hi."), ("assistant", "One."), ("user", "Again.")]
    assert texts(server.bodies[1]) == texts(server.bodies[2])[:3] == texts(server.bodies[3]) == start
    assert texts(server.bodies[2])[4:] == [("tool", "Ok.")]


async def assert_is_gone(client, response):
    with pytest.raises(openai.BadRequestError) as refused:
        await client.responses.create(model="openai:m", input="Hi.", previous_response_id=response.id)
    assert (refused.value.code, refused.value.param) == ("previous_response_not_found", "previous_response_id")
    with pytest.raises(openai.NotFoundError, match="Item with id"):
        await client.responses.create(model="openai:m", input=[HI, {"id": response.output[0].id}])


async def test_nothing_is_kept_without_store(ask, client, server):
    server.replies += [says("Hello.")]

    await assert_is_gone(client, await ask(store=False))


async def test_the_gateway_key_reaches_only_what_was_made_with_it(client, server):
    server.replies += [says("Hello.")] * 3
    limited = client.with_options(api_key=GATEWAY_KEY)

    await assert_is_gone(limited, await client.responses.create(model="ferrule", input="Hi."))

    own = await limited.responses.create(model="openai:m", input="Hi.")
    assert await limited.responses.create(model="openai:m", input="Hi.", previous_response_id=own.id)


async def test_a_repeated_history_takes_its_room_once_and_old_responses_give_way(serve, server, monkeypatch):
    monkeypatch.setattr(kept, "ROOM", 200_000)
    client, server.fallback = client_of(await serve(Agent("openai:m"))), lambda _: says("Hello.")
    first, history = await client.responses.create(model="openai:m", input="Hi."), []

    for _ in range(8):
        history += [{"role": "user", "content": "a" * 10_000}]
        history += items_of(await client.responses.create(model="openai:m", input=history))
    assert await client.responses.create(model="openai:m", input="Hi.", previous_response_id=first.id)

    await client.responses.create(model="openai:m", input="b" * 195_000)
    await assert_is_gone(client, first)


async def test_references_cannot_multiply_an_item_without_end(client, server):
    server.replies += [says("a" * 100_000)]
    (item,) = (await client.responses.create(model="openai:m", input="Hi.")).output

    with pytest.raises(openai.BadRequestError, match="over 32 MiB"):
        await client.responses.create(model="openai:m", input=[{"id": item.id}] * 400)


async def test_what_real_clients_send_is_answered(serve, server):
    served, server.fallback = await serve(Agent("openai:m")), lambda _: says("Hello.")
    paths = sorted(outside_data("clients/requests").glob("responses-*.json"))

    for path in paths:
        body = json.loads(path.read_text())["body"]
        body["input"] = [item for item in body["input"] if item.get("type") != "item_reference"]
        assert "event: response.completed" in (await served.client.post("/v1/responses", json=body)).text, path.name
    assert paths


async def test_a_tool_that_is_not_allowed_is_never_handed_on(ask, server):
    server.fallback = lambda _: natively(("count", '{"text": "a"}'))
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "read"}]}

    response = await ask(tools=[READ, COUNT], tool_choice=choice)

    assert "function_call" not in [item.type for item in response.output]


@pytest.mark.parametrize("choice", ["required", {"type": "web_search"}])
async def test_a_choice_of_a_hosted_tool_is_not_refused(ask, server, choice):
    server.replies += [says("Hello.")]

    assert (await ask(tools=[{"type": "web_search"}], tool_choice=choice)).output_text == "Hello."


async def test_a_faulty_call_by_a_short_name_keeps_its_namespace(ask, server):
    server.fallback = lambda _: natively(("count", "{}"))

    [item] = (await ask(tools=[namespace("words", COUNT)])).output

    assert (item.namespace, item.name, item.arguments) == ("words", "count", "{}")


async def test_a_text_part_without_its_text_is_refused(ask):
    with pytest.raises(openai.BadRequestError, match=r"input\[0\].content\[0\].*give its text"):
        await ask([{"role": "user", "content": [{"type": "input_text"}]}])
