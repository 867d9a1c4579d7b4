"""A real model over HTTP: llama.cpp's server, which the embedded engine carries, and Ollama."""

import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from typing import Literal

import pytest

from ferrule import (
    Agent,
    AssistantMessage,
    ModelError,
    ModelSettings,
    Session,
    Tool,
    ToolCall,
    ToolResult,
    UserMessage,
    load_model,
)
from ferrule.models import Request
from ferrule.models.local import LocalModel
from ferrule.models.local.server import import_engine
from ferrule.models.providers import PROVIDERS
from ferrule.models.remote import RemoteModel
from ferrule.models.reply import whole_reply
from tests.helpers import add, free_port, unavailable

pytestmark = pytest.mark.real_model

# SmolLM2's own template has no place for tools.
JINJA = """
{%- if tools %}<|im_start|>system
Functions:
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
GO_TEMPLATE = """{{ if .Tools }}<|im_start|>system
Functions:
{{ range .Tools }}{{ json .Function }}
{{ end }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": \
{{ json .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


@pytest.fixture(scope="module")
def llama_cpp(smol_gguf):
    engine = import_engine()
    params = engine.CommonParams()
    params.model.path, params.n_ctx, params.chat_template = str(smol_gguf), 1024, JINJA
    params.verbosity, params.api_keys, params.n_parallel = -1, ["the-right-key"], 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = engine.Server(params)
    yield {"name": "openai:smol", "base_url": f"{server.listening_address}/v1", "api_key": "the-right-key"}
    del server


@pytest.fixture(scope="module")
def ollama(smol_gguf, tmp_path_factory):
    if not shutil.which("ollama"):
        unavailable("the program ollama is not installed")
    home, host = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    (home / "Modelfile").write_text(
        f'FROM {smol_gguf}\nPARAMETER num_thread 1\nPARAMETER repeat_penalty 1\nTEMPLATE """{GO_TEMPLATE}"""\n'
    )
    with subprocess.Popen(
        ["ollama", "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as serving:
        try:
            for _ in range(100):
                if subprocess.run(["ollama", "list"], env=env, capture_output=True).returncode == 0:
                    break
                time.sleep(0.2)
            subprocess.run(["ollama", "create", "smol"], cwd=home, env=env, capture_output=True, check=True)
            yield {"name": "ollama:smol", "base_url": host}
        finally:
            serving.terminate()


@pytest.fixture(params=["llama_cpp", "ollama"])
def served(request):
    return request.getfixturevalue(request.param)


def earlier_sums():
    """A model this small calls a tool only after it has seen that done."""
    for a, b in ((1, 2), (40, 17)):
        yield UserMessage(f"What is {a} + {b}?")
        yield AssistantMessage(calls=(ToolCall(f"call_{a}", "add", {"a": a, "b": b}),))
        yield ToolResult(f"call_{a}", "add", True, str(a + b))
        yield AssistantMessage(str(a + b))


async def test_a_tool_round_trip(served):
    agent = Agent(load_model(**served), tools=[add], settings=ModelSettings(temperature=0, max_tokens=80))

    run = await agent.run("What is 12345 + 67890?", session=Session(earlier_sums()))

    assert [(result.name, result.text) for result in run.tool_results] == [("add", "80235")]
    assert run.text
    assert run.usage.requests == 2 and run.usage.input_tokens > run.usage.output_tokens > 0


@pytest.fixture(params=["llamacpp", "openai-responses", "anthropic"])
def by_protocol(request, llama_cpp):
    return RemoteModel(PROVIDERS[request.param], "smol", base_url=llama_cpp["base_url"], api_key=llama_cpp["api_key"])


async def test_each_protocol_completes_a_tool_round_trip(by_protocol):
    agent = Agent(by_protocol, tools=[add], settings=ModelSettings(temperature=0, max_tokens=80, dialect="native"))

    run = await agent.run("What is 12345 + 67890?", session=Session(earlier_sums()))

    assert [(result.name, result.text) for result in run.tool_results] == [("add", "80235")]
    assert run.text and run.finish_reason == "stop"
    assert run.usage.requests == 2 and run.usage.input_tokens > run.usage.cached_tokens > 0


async def test_each_protocol_reports_an_overflow(by_protocol):
    with pytest.raises(ModelError) as caught:
        await Agent(by_protocol, instructions="Be brief.").run("word " * 3000)

    assert caught.value.kind == "overflow"


async def test_too_long_a_conversation_is_an_error_and_never_truncated(served):
    """The model is asked directly, since an agent would shorten the conversation first."""
    messages = [UserMessage("word " * 3000), AssistantMessage("ok"), UserMessage("Hello?")]
    request = Request(messages, settings=ModelSettings(context_size=1024, max_tokens=5))

    with pytest.raises(ModelError) as caught:
        [part async for part in load_model(**served).stream(request)]

    assert caught.value.kind == "overflow"


@dataclass
class Verdict:
    colour: Literal["red", "green"]
    sure: bool


@pytest.mark.parametrize("kind", [Verdict, Literal["red", "green"]], ids=["object", "text"])
@pytest.mark.parametrize("tools", [[], [add]], ids=["no tools", "tools"])
async def test_the_server_holds_an_answer_to_its_schema(served, kind, tools):
    model, settings = load_model(**served), ModelSettings(temperature=0, max_tokens=60, tool_choice="none")

    run = await Agent(model, tools=tools, output=kind, settings=settings).run("Tell me a story.")

    assert getattr(run.output, "colour", run.output) in ("red", "green")
    assert run.usage.requests == 1 and model.profile.takes_schema


async def test_each_protocol_names_a_wrong_key(by_protocol, llama_cpp):
    provider = PROVIDERS[by_protocol.name.partition(":")[0]]

    with pytest.raises(ModelError, match=r"401.*Check api_key"):
        await Agent(RemoteModel(provider, "smol", base_url=llama_cpp["base_url"], api_key="wrong")).run("Hi")


@dataclass
class Sum:
    total: int


async def test_a_typed_value_after_a_call(served):
    agent = Agent(load_model(**served), tools=[add], output=Sum, settings=ModelSettings(temperature=0, max_tokens=80))

    run = await agent.run("What is 12345 + 67890?", session=Session(earlier_sums()))

    assert [result.text for result in run.tool_results] == ["80235"]
    assert type(run.output.total) is int


async def test_ollama_context_is_the_models_own_length_where_that_is_less(ollama):
    model = load_model(**ollama)

    await Agent(model, settings=ModelSettings(max_tokens=1)).run("word " * 1000)

    assert model.profile.context_size == 8192


async def test_each_protocol_learns_the_context_that_llama_cpp_was_started_with(by_protocol):
    assert await by_protocol.context_length(ModelSettings()) == 1024


@pytest.fixture(params=["llamacpp", "openai-responses", "anthropic", "ollama", "embedded"])
async def any_model(request, smol_gguf):
    if request.param == "embedded":
        model = LocalModel(str(smol_gguf))
    elif request.param == "ollama":
        model = load_model(**request.getfixturevalue("ollama"))
    else:
        server = request.getfixturevalue("llama_cpp")
        model = RemoteModel(PROVIDERS[request.param], "smol", base_url=server["base_url"], api_key=server["api_key"])
    yield model
    await model.aclose()


@pytest.mark.parametrize("any_model", ["ollama", "embedded"], indirect=True)
async def test_a_context_is_never_longer_than_the_models_own(any_model):
    sizes = [await any_model.context_length(ModelSettings(context_size=size)) for size in (None, 512, 50_000)]

    assert sizes == [8192, 512, 8192]


async def test_top_k_takes_effect_and_the_other_extras_do_no_harm(any_model):
    messages = [UserMessage("Hello."), UserMessage("Tell me a story.")]
    extra = {"top_k": 1, "min_p": 0, "chat_template_kwargs": {"enable_thinking": True}, "prompt_cache_key": "k"}
    wild = Request(messages, settings=ModelSettings(temperature=50, max_tokens=16), extra=extra)

    assert (await whole_reply(any_model, wild)).text == (await whole_reply(any_model, wild)).text != ""


async def test_a_strict_tool_and_a_users_message_after_a_result_are_taken(any_model):
    strict = Tool(function=add)
    strict.is_strict = True
    messages = [*list(earlier_sums())[:3], UserMessage("Be brief.", automatic=True)]

    reply = await whole_reply(any_model, Request(messages, (strict,), settings=ModelSettings(max_tokens=16)))

    assert reply.finish.usage.output_tokens > 0


async def test_a_wrong_key(llama_cpp):
    with pytest.raises(ModelError, match=r"401.*Check api_key"):
        await Agent(load_model(**llama_cpp | {"api_key": "wrong"})).run("Hi")


async def test_a_model_that_was_not_pulled(ollama):
    with pytest.raises(ModelError, match="ollama pull absent"):
        await Agent(load_model(**ollama | {"name": "ollama:absent"})).run("Hi")
