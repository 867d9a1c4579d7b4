import gc
import itertools
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from ferrule import FerruleError
from tests.helpers import ScriptedServer, unavailable

MODEL_CACHE = os.environ.get("HF_HOME") or str(
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
)

# Without cached bytecode, each of the many processes would compile ferrule and the tests anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["NO_GCE_CHECK"] = "true"  # google-auth reads it on import, and would else ask a metadata server

# Hypothesis would also draw from the constants of whichever modules are loaded, which differs from run to run.
providers._get_local_constants = providers.Constants
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imported modules stay for good, and each search for garbage among them would take half a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """Numbered here, since `mktemp` would list all the earlier ones each time."""
    folder = tmp_path_factory.mktemp("homes")
    return (folder / f"home{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch, homes):
    """A developer's own keys and settings must not reach a test."""
    for name in list(os.environ):
        if name.startswith(
            (
                *("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "OPENROUTER_", "GROQ_", "MISTRAL_"),
                *("DEEPSEEK_", "DASHSCOPE_", "ZHIPUAI_", "ZAI_", "MOONSHOT", "VLLM_", "LLAMA_", "LM_API_"),
                *("AWS_", "CLOUD_ML_", "CLOUDSDK_", "GCLOUD_", "XAI_", "TOGETHER_", "FIREWORKS_", "CEREBRAS_"),
                *("MINIMAX_", "SGLANG_", "OLLAMA_"),
                "FERRULE_",
                "JARVIS_",
                "CHATCHAT_",
                "OMICOS_",
                "OTEL_",
                "SEARXNG_",
                "BRAVE_",
                "TAVILY_",
                "AMAP_",
                "SENIVERSE_",
                "WOLFRAM_",
                "YOUTUBE_",
            )
        ) and not name.startswith("FERRULE_TEST_"):
            monkeypatch.delenv(name)
    home = next(homes)
    home.mkdir(mode=0o700)
    monkeypatch.setenv("HF_HOME", MODEL_CACHE)
    for name, path in {"HOME": home, "USERPROFILE": home, "FERRULE_HOME": home / ".ferrule"}.items():
        monkeypatch.setenv(name, str(path))
    monkeypatch.setenv("FERRULE_EMBEDDINGS", "off")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("ferrule.models.transport.FIRST_DELAY", 0)


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OLLAMA_HOST", server.root)
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def smol_gguf():
    from ferrule.models.local.server import import_engine
    from ferrule.models.local.weights import FALLBACK, Fetcher

    try:
        import_engine()
        return Fetcher().fetch(FALLBACK).path
    except FerruleError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def postgres_process():
    from tests.postgres import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_process):
    """An empty database."""
    with postgres_process.database() as url:
        yield url
