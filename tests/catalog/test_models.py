"""Which server and key a model gets, and what is said of plugins that cannot work."""

import os
import shutil
from pathlib import Path

import pytest

from ferrule import Agent, ConfigError, load_model
from ferrule.catalog.model_plugins import model_plugins
from ferrule.catalog.models import choose_model
from ferrule.catalog.settings import load_settings
from ferrule.support.home import home
from ferrule.support.redaction import redact
from tests.catalog.test_folders import MODEL
from tests.helpers import ROOT, ferrule, save, says


@pytest.fixture
def asked(server):
    """The path and the key of a model's request."""

    async def asked(name, base_url=None):
        server.replies.append(says("ok"))
        async with Agent(choose_model(load_settings(), name, base_url, None, None)) as agent:
            await agent.run("Hi")
        request = server.requests[-1]
        return request["path"].removesuffix("/chat/completions"), request["headers"]["authorization"]

    yield asked
    for name in ("OPENAI_API_KEY", "OPENAI_API_BASE"):  # the settings export them
        os.environ.pop(name, None)


@pytest.mark.parametrize("model", ["", "model: openai:set", "model: set"])
async def test_the_configured_server_is_for_every_model_of_its_provider(server, asked, model, monkeypatch):
    save(home() / "config.yaml", f"{model}\nbase_url: {server.root}/own\napi_key: own-key")

    assert (
        await asked("openai:other") == await asked("openai:other", f"{server.root}/own") == ("/own", "Bearer own-key")
    )
    assert await asked("openai:other", server.url) == ("/v1", None)
    monkeypatch.setenv("FERRULE_MODEL", "openai:other")
    assert await asked(None) == ("/own", "Bearer own-key")


async def test_another_providers_server_is_left_alone(server, asked):
    save(home() / "config.yaml", f"model: ollama:set\nbase_url: {server.root}/own\napi_key: own-key")

    assert await asked("openai:other") == ("/v1", None)


async def test_a_model_with_its_own_key_does_not_go_to_a_lower_layers_server(server, asked, monkeypatch):
    save(home() / "config.yaml", f"model: set\nbase_url: {server.root}/own")
    monkeypatch.setenv("FERRULE_MODEL", "openai:other")
    monkeypatch.setenv("FERRULE_API_KEY", "other-key")

    assert await asked(None) == ("/v1", "Bearer other-key")


async def test_a_key_alone_is_used_or_warned_of(server, asked, caplog):
    save(home() / "config.yaml", "api_key: own-key")

    assert await asked(None) == ("/v1", "Bearer own-key")
    assert await asked("openai:m", f"{server.root}/else") == ("/else", None)
    assert "api_key is not sent" in caplog.text


async def test_jarvis_key_stays_with_its_url(server, asked, monkeypatch):
    env = f"ENV: {{OPENAI_API_BASE: '{server.root}/jarvis', OPENAI_API_KEY: jarvis-key}}"
    path = save(Path.home() / ".jarvis/config.yaml", env)

    assert await asked("openai:m") == ("/v1", None)
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert load_settings().env["OPENAI_BASE_URL"] == f"{server.root}/jarvis"
    assert await asked("openai:m") == ("/jarvis", "Bearer jarvis-key")
    assert await asked("openai:m", server.url) == ("/v1", None)
    save(path, f"JARVIS_PLATFORM: openai\n{env}")
    os.environ["OPENAI_API_KEY"] = "for-elsewhere"
    assert await asked(None) == ("/jarvis", "Bearer jarvis-key")


def test_a_model_that_exits_when_built_is_a_config_error():
    save(home() / "models/parrot.py", MODEL.replace("self.word = word", "raise SystemExit('no key')"))

    with pytest.raises(ConfigError, match="SystemExit: no key"):
        load_model("parrot")


def test_the_second_model_of_a_name_is_reported():
    paths = [save(home() / f"models/{name}.py", MODEL + f"    name = '{name[1:]}'") for name in ("aPolly", "bpolly")]

    first, second = model_plugins(load_settings())

    assert first.source == str(paths[0])
    assert all(str(path) in second.reason for path in paths)


def test_doctor_builds_a_platform_and_points_out_settings_for_nothing():
    shutil.copytree(ROOT / "tests/compat/plugins/jarvis/platforms", home() / "models")
    save(home() / "config.yaml", "use_when: {calculat: X, calculate: Y}\ntools: {nothing: {a: 1}, calculate: {a: 1}}")

    done = ferrule("doctor", "-m", "scripted")

    assert (done.returncode, done.stdout.count("no effect")) == (1, 2)
    assert "✗ model: scripted failed with KeyError: 'SCRIPTED_PREFIX'" in done.stdout
    assert "use_when.calculat names no tool, so it has no effect. Did you mean calculate?" in done.stdout
    assert "tools.nothing names no toolset" in done.stdout


async def test_each_of_jarviss_llms_keeps_its_key_headers_and_body_to_itself(server, asked):
    text = f"""
        llm_group: daily
        llm_groups: {{daily: {{normal_llm: big}}, quick: {{normal_llm: small}}}}
        llms:
          big:
            platform: openai
            model: m
            max_input_token_count: 32000
            llm_config:
              openai_api_base: {server.root}/big
              openai_api_key: sesame-8271, sesame-9382
              openai_extra_headers: '{{"X-Team": "docs"}}'
              openai_extra_body: {{top_k: 3}}
              openai_reasoning_effort: low
          small: {{model: s, llm_config: {{openai_api_base: "{server.root}/small", openai_api_key: other}}}}
    """
    save(Path.home() / ".jarvis/config.yaml", text)

    assert await asked(None) == ("/big", "Bearer sesame-8271")
    request = server.requests[-1]
    assert (request["headers"]["x-team"], server.bodies[-1]["top_k"]) == ("docs", 3)
    assert server.bodies[-1]["reasoning_effort"] == "low"
    assert await asked("small") == await asked("quick") == ("/small", "Bearer other")
    assert await asked(None, server.url) == ("/v1", None)
    assert "x-team" not in server.requests[-1]["headers"]
    assert load_model().profile.context_size == 32000
    assert "sesame" not in f"{os.environ} {load_settings()} {redact('sesame-8271 sesame-9382')}"
