"""Chat templates that lose part of a conversation, rendered by llama.cpp's real server."""

import json
from contextlib import contextmanager

import gguf
import pytest

from ferrule import Agent, AssistantMessage, ModelSettings, Session, ToolCall, ToolResult, UserMessage, load_model
from ferrule.models.local.server import import_engine
from tests.helpers import Reply, add, refuses, says

TOOLS = "{% for tool in tools or [] %}{{ tool.function | tojson }}{% endfor %}"
CALLS = (
    '{% for call in message.tool_calls or [] %}<tool_call>{"name": "{{ call.function.name }}", '
    '"arguments": {{ call.function.arguments | tojson }}}</tool_call>{% endfor %}'
)


def template(tools=TOOLS, calls=CALLS, result="{{ message.content }}"):
    content = f"{{% if message.role == 'tool' %}}{result}{{% else %}}{{{{ message.content or '' }}}}{{% endif %}}"
    turn = f"<|im_start|>{{{{ message.role }}}}\n{content}{calls}<|im_end|>\n"
    opening = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    return f"{tools}{{% for message in messages %}}{turn}{{% endfor %}}{opening}"


TEMPLATES = {
    "whole": template(),
    "drops tools": template(tools=""),
    "only mentions tools": template(tools="{# tools #}{% if tools %}You have tools.{% endif %}"),
    "drops calls": template(calls=""),
    "drops results": template(result=""),
    "raises at a result": template(result="{{ raise_exception('Roles must alternate') }}"),
}


async def ask_after_a_call(model):
    call = ToolCall("call_1", "add", {"a": 4711, "b": 1})
    history = [UserMessage("Add them."), AssistantMessage(calls=(call,)), ToolResult("call_1", "add", True, "4712")]
    agent = Agent(model, tools=[add], settings=ModelSettings(max_tokens=1, guided=False))
    async with agent:
        await agent.run("Thanks.", session=Session([*history, AssistantMessage("Done.")]))


@contextmanager
def llama_server(path, chat_template, prompts):
    engine = import_engine()
    params = engine.CommonParams()
    params.model.path, params.n_ctx, params.chat_template = str(path), 1024, chat_template
    params.verbosity, params.n_parallel, params.path_prompts_log_dir = -1, 1, str(prompts)
    server = engine.Server(params)
    yield f"{server.listening_address}/v1"
    del server


@pytest.mark.real_model
@pytest.mark.parametrize("kind", TEMPLATES)
async def test_behind_llama_server_the_model_sees_its_tools_calls_and_results(smol_gguf, tmp_path, kind):
    with llama_server(smol_gguf, TEMPLATES[kind], tmp_path) as url:
        for name in ("openai:smol", "llamacpp:smol"):
            await ask_after_a_call(load_model(name, base_url=url))

            prompt = max(tmp_path.iterdir()).read_text()
            assert "Add two integers." in prompt and "4711" in prompt and "4712" in prompt
            # What the template does well is left to it.
            assert ("<tools>" in prompt) == (kind in ("drops tools", "only mentions tools"))
            assert ("<tool_response>" in prompt) == (kind != "whole")


@pytest.mark.real_model
@pytest.mark.parametrize("kind", ["whole", "drops calls"])
async def test_the_embedded_engine_renders_its_template_to_find_out(smol_gguf, tmp_path, kind, caplog):
    old = gguf.GGUFReader(smol_gguf).fields["tokenizer.chat_template"].contents().encode()
    new = TEMPLATES[kind].encode().ljust(len(old) + 32 * 8)  # which keeps the tensors aligned
    data = smol_gguf.read_bytes().replace(len(old).to_bytes(8, "little") + old, len(new).to_bytes(8, "little") + new)
    (tmp_path / "other.gguf").write_bytes(data)

    await ask_after_a_call(model := load_model(f"local:{tmp_path / 'other.gguf'}"))

    assert model.profile.takes_tools and model.profile.shows_calls == (kind == "whole")
    assert "tool support" not in caplog.text


async def test_a_llama_server_that_will_not_render_is_taken_at_its_word(server):
    facts = {"chat_template_caps": {"supports_tools": True, "supports_tool_calls": False}, "model_path": "/m/minicpm5"}
    answers = {"/props": Reply([json.dumps(facts).encode()]), "/v1/chat/completions": says("Welcome.")}
    server.fallback = lambda path: answers.get(path.partition("?")[0]) or refuses(404, "not found")

    await ask_after_a_call(load_model("llamacpp:any", base_url=server.url))

    assert server.bodies[-1]["tools"] and '<param name="a">4711' in server.bodies[-1]["messages"][1]["content"]


async def test_no_other_server_is_asked_about_its_template(server):
    server.replies = [says("Welcome.")]

    await ask_after_a_call(load_model("openai:any"))

    assert [request["path"] for request in server.requests] == ["/v1/chat/completions"]
