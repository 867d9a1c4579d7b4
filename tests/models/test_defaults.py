"""The models that ferrule chooses by itself are alive, and take what it sends."""

import re
from dataclasses import asdict
from importlib.metadata import distribution

import pytest

from ferrule import Agent, ModelSettings, load_model
from ferrule.builtins.media.options import MediaOptions
from ferrule.catalog.models import DEFAULT_MODELS, DEFAULT_OPENAI_MODEL
from ferrule.models.retirement import retirement
from tests.helpers import ROOT, Reply, add, calls, refuses, says

NO_STOP = refuses(400, "Unsupported parameter: 'stop' is not supported with this model.", "unsupported_parameter")
NO_TOOLS_WHILE_REASONING = refuses(
    400,
    "Function tools with reasoning_effort are not supported for gpt-6-luna in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


def sdk_source(package, path):
    """OpenAI has its lists only in docstrings, and the SDKs take seconds to import."""
    return distribution(package).locate_file(path).read_text(encoding="utf-8")


def names_in(source):
    return set(re.findall(r'"([a-z][\w.-]+)"', source))


def known_and_deprecated():
    known = names_in(sdk_source("anthropic", "anthropic/types/model.py"))
    known |= names_in(sdk_source("google-genai", "google/genai/_gaos/types/interactions/model.py"))
    deprecated = names_in(sdk_source("anthropic", "anthropic/_data/deprecated_models.py"))
    for kind in ("shared/chat", "image", "audio"):
        every, _, ending = sdk_source("openai", f"openai/types/{kind}_model.py").partition("Deprecated values:")
        known, deprecated = known | names_in(every), deprecated | names_in(ending)
    assert {"gpt-4.1-mini", "dall-e-2", "whisper-1"} <= deprecated, "the SDK words its lists in another way now"
    return known, deprecated


def test_no_default_is_deprecated():
    known, deprecated = known_and_deprecated()
    media = [name for key, name in asdict(MediaOptions()).items() if key.endswith("_model") and name]

    assert {*DEFAULT_MODELS.values(), *media} - (known - deprecated) == set()


def test_no_example_names_a_deprecated_model():
    _, deprecated = known_and_deprecated()
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.md")]

    named = {name for page in pages for name in re.findall(r"\w:([\w.-]*\w)", page.read_text(encoding="utf-8"))}

    assert DEFAULT_MODELS["openai"] in named and not named & deprecated


async def test_behind_a_proxy_the_default_calls_tools_without_reasoning(server):
    server.replies += [NO_TOOLS_WHILE_REASONING, calls("add", a=2, b=3), says("5")]

    assert (await Agent(DEFAULT_OPENAI_MODEL, tools=[add]).run("Add.")).text == "5"

    assert [body.get("reasoning_effort") for body in server.bodies] == [None, "none", "none"]
    assert server.bodies[0].keys() == {"model", "messages", "tools", "stream", "stream_options"}


@pytest.mark.parametrize("effort", [None, "high"])
async def test_a_model_that_must_reason_gets_its_tools_in_the_prompt(server, effort):
    always_reasons = refuses(400, "Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
    server.replies += [NO_TOOLS_WHILE_REASONING, *([] if effort else [always_reasons]), says("Hi.")]
    agent = Agent(DEFAULT_OPENAI_MODEL, tools=[add], settings=ModelSettings(reasoning_effort=effort))

    assert (await agent.run("Hi.")).text == "Hi."

    last = server.bodies[-1]
    assert last.get("reasoning_effort") == effort and "Add two integers." in last["messages"][0]["content"]


async def test_a_reply_is_cut_here_when_the_model_takes_no_stop(server):
    server.replies += [NO_STOP, says("one EN", "D two"), says("three END")]
    agent = Agent(DEFAULT_OPENAI_MODEL, settings=ModelSettings(stop=[" END"]))

    assert [(await agent.run("Count.")).text for _ in range(2)] == ["one", "three"]

    assert ["stop" in body for body in server.bodies] == [True, False, False]


async def test_an_alias_has_the_last_day_of_its_model(server):
    entry = b'{"retires_at": "2026-01-22T00:00:00Z", "lifecycle": "retired"}'
    server.replies += [Reply([b'{"data": []}']), Reply([entry])]

    day, has_happened = await retirement(load_model("anthropic:alias", base_url=server.url))

    assert (str(day), has_happened, server.requests[-1]["path"]) == ("2026-01-22", True, "/v1/models/alias")


@pytest.mark.parametrize("sent", [b"<html>", b"[1]", b'{"data": [{"id": "m", "shutdown_date": null}]}'])
async def test_a_server_that_tells_no_day_is_no_fault(server, sent):
    server.fallback = lambda _: Reply([sent])

    assert await retirement(load_model("openai:m")) is None
