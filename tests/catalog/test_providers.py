"""Providers' names, the `providers` setting, and where a key goes."""

import json
import re

import pytest

from ferrule import Agent, ConfigError, ModelError, load_model
from ferrule.catalog.settings import load_settings
from ferrule.models.providers import PROVIDERS
from ferrule.support.home import home
from tests.helpers import ScriptedServer, ferrule, refuses, save, says


@pytest.fixture
def other():
    with ScriptedServer() as server:
        yield server
        server.shutdown()


def configure(text):
    save(home() / "config.yaml", text)


async def headers_sent(server, *arguments, **options):
    server.replies.append(says("ok"))
    assert (await Agent(load_model(*arguments, **options)).run("Hi")).text == "ok"
    return server.requests[-1]["headers"]


def test_every_provider_is_found_however_it_is_spelled():
    spellings = {"llama.cpp": "llamacpp", "LM-Studio": "lmstudio", "Google": "gemini", "azure_openai": "azure"}
    for written, name in (spellings | {name.upper(): name for name in PROVIDERS}).items():
        assert load_model(f"{written}:Org/Model:7b").name == f"{name}:Org/Model:7b"
    assert load_model("mistral", base_url="http://127.0.0.1:1").name == "openai:mistral"


@pytest.mark.parametrize(("name", "remedy"), [("antropic:m", "Did you mean anthropic?"), ("groq/m", "groq:MODEL")])
def test_a_wrong_name_gets_its_remedy(name, remedy):
    with pytest.raises(ConfigError, match=re.escape(remedy)):
        load_model(name)


def test_the_default_is_the_first_vendor_with_a_key(monkeypatch):
    assert load_model().name == "local:default"
    for variable, provider in [("GOOGLE", "gemini"), ("ANTHROPIC", "anthropic"), ("OPENAI", "openai")]:
        monkeypatch.setenv(f"{variable}_API_KEY", "k")
        assert Agent().model.name.startswith(f"{provider}:")
    configure("model: [groq:a, ollama:b]")
    assert load_model().name == "groq:a,ollama:b"


async def test_an_added_provider_sends_its_key_headers_and_body_to_its_url_alone(server, other, monkeypatch):
    monkeypatch.setenv("ACME_KEY", "acme-key")
    configure(
        f"providers:\n  Acme:\n    url: {server.url}\n    key_variable: ACME_KEY\n    headers: {{X-Team: red}}\n"
        "    body: {top_k: 20}\n    quirks: {stream_usage: no}"
    )

    sent = await headers_sent(server, "acme:m")
    elsewhere = await headers_sent(other, "acme:m", base_url=other.url)

    assert (sent["authorization"], sent["x-team"]) == ("Bearer acme-key", "red")
    assert (server.bodies[0]["top_k"], "stream_options" in server.bodies[0]) == (20, False)
    assert (elsewhere["authorization"], elsewhere["x-team"]) == (None, None)


async def test_a_vendors_key_follows_its_own_url_variable_and_no_other_url(server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-key")

    assert (await headers_sent(server, "openai:m"))["authorization"] == "Bearer vendor-key"
    assert (await headers_sent(other, "m", base_url=other.url))["authorization"] is None
    other.replies.append(refuses(401, "no key"))
    with pytest.raises(ModelError, match=r"not sent to this URL.*OPENAI_BASE_URL"):
        await Agent(load_model("m", base_url=other.url)).run("Hi")


@pytest.mark.parametrize(("more", "path"), [("", "/v1/chat/completions"), (", protocol: Responses", "/v1/responses")])
async def test_openai_at_a_custom_url_speaks_chat_unless_told_otherwise(server, other, monkeypatch, more, path):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-key")
    configure(f"providers: {{openai: {{base_url: '{other.url}'{more}}}}}")

    with pytest.raises(ModelError, match="the script has ended"):
        await Agent("openai:m").run("Hi")

    assert (other.requests[0]["path"], other.requests[0]["headers"]["authorization"]) == (path, None)


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("acme: {protocol: chat}", "needs a base_url"),
        ("acme: localhost:8000", "Give a URL"),
        ("groq: {protocol: grpc}", "chat, responses"),
        ("groq: {header: {}}", "Did you mean headers"),
        ("groq: {quirks: {max_tool: 3}}", "Did you mean max_tools"),
        ("groq: {key_variable: gsk_Secret123}", "variable's name"),
        ("groq: {}, Groq: {}", "Keep one"),
    ],
)
def test_a_mistake_names_its_line_and_remedy(entry, remedy):
    configure(f"providers: {{{entry}}}")

    with pytest.raises(ConfigError, match=f"line 1, providers.*{remedy}") as caught:
        load_settings()
    assert "Secret" not in str(caught.value)


def test_a_secret_header_is_neither_shown_nor_stored(server):
    configure(f"providers: {{acme: {{url: '{server.url}', headers: {{X-Auth: Bearer opensesame}}}}}}")
    server.replies.append(refuses(401, "opensesame is wrong"))

    done = ferrule("run", "-m", "acme:m", "Is it opensesame?")

    assert "[hidden] is wrong" in done.stderr
    stored = b"".join(path.read_bytes() for path in home().glob("*.db*"))
    assert b"Is it [hidden]?" in stored
    assert b"opensesame" not in stored


def test_models_lists_which_provider_has_its_key():
    configure("providers: {acme: {url: 'http://127.0.0.1:1', api_key: '${UNSET}'}}")

    rows = {row["name"]: row for row in json.loads(ferrule("models", "--json", env={"GROQ_API_KEY": "k"}).stdout)}

    assert [rows[name]["key"] for name in ("groq", "mistral", "vllm")] == ["set", "missing", "optional"]
    assert "UNSET is not set" in rows["acme"]["reason"]
