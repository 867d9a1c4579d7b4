import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from ferrule import ConfigError
from ferrule.ranking.loading import load_embedder
from ferrule.ranking.vector_cache import embed_all
from ferrule.support.home import home
from tests.helpers import free_port, save, unavailable

SEARCH_TWICE = """from ferrule.tools import ToolIndex
for _ in range(2):
    print(ToolIndex([{"name": "tide"}, {"name": "moon"}]).search("tides"))
"""


class Lengths:
    """Embeds a text as its length, and keeps what it was asked."""

    dimensions = 2

    def __init__(self, identity="one"):
        self.identity, self.asked = identity, []

    def embed(self, text):
        self.asked.append(text)
        return np.array([len(text), 1], np.float32)


@pytest.fixture
def extra():
    if not (find_spec("onnxruntime") and find_spec("tokenizers")):
        unavailable("the extra `embeddings` is not installed")


def search_twice(tmp_path, port, **settings):
    """With an empty cache of models, and the hub on that port."""
    settings |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    settings.setdefault("FERRULE_EMBEDDINGS", "")
    command = [sys.executable, "-c", SEARCH_TWICE]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=60)


def test_a_text_is_embedded_once_for_each_model():
    first, again, other = Lengths(), Lengths(), Lengths("two")

    embed_all(first, ["a", "bb", "a"])
    vectors = embed_all(again, ["ccc", "bb", "a"])
    embed_all(other, ["a"])

    assert vectors.tolist() == [[3, 1], [2, 1], [1, 1]]
    assert (first.asked, again.asked, other.asked) == (["a", "bb"], ["ccc"], ["a"])


@pytest.mark.parametrize("in_the_way", ["cache", "cache/vectors-1.db"])
def test_an_unusable_cache_costs_only_a_notice(in_the_way, caplog):
    save(home() / in_the_way, "something else " * 100)

    assert embed_all(Lengths(), ["a"]).tolist() == [[1, 1]]
    assert len(caplog.messages) == 1 and "vectors-1.db cannot be used" in caplog.text


@pytest.mark.parametrize("word", ["off", " OFF\r", "0", "False", "no"])
def test_the_environment_turns_embeddings_off(word, monkeypatch):
    monkeypatch.setenv("FERRULE_EMBEDDINGS", word)

    assert load_embedder() is None


@pytest.mark.usefixtures("extra")
def test_without_the_hub_words_are_searched_with_one_notice(tmp_path):
    done = search_twice(tmp_path, free_port())

    assert done.stdout == "[<Tool tide()>]\n" * 2
    assert done.stderr.startswith("Searching by words only. Could not download") and done.stderr.count("\n") == 1


@pytest.mark.real_model
@pytest.mark.usefixtures("extra")
def test_a_hub_that_never_answers_does_not_hold_up_the_search(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = search_twice(tmp_path, silent.getsockname()[1])

    assert done.stdout == "[<Tool tide()>]\n" * 2
    assert done.stderr.count("Searching by words only") == 1


@pytest.mark.usefixtures("extra")
def test_a_model_that_was_asked_for_is_not_given_up_in_silence(tmp_path):
    done = search_twice(tmp_path, free_port(), FERRULE_EMBEDDINGS="on")

    assert done.stdout == "" and "ConfigError: Could not download" in done.stderr


def test_an_old_tokenizers_counts_as_no_extra(tmp_path):
    save(tmp_path / "tokenizers-0.21.0.dist-info/METADATA", "Name: tokenizers\nVersion: 0.21.0\n")

    left_open = search_twice(tmp_path, free_port(), PYTHONPATH=str(tmp_path))
    asked_for = search_twice(tmp_path, free_port(), PYTHONPATH=str(tmp_path), FERRULE_EMBEDDINGS="on")

    assert (left_open.stdout, left_open.stderr) == ("[<Tool tide()>]\n" * 2, "")
    assert "ferrule[embeddings]" in asked_for.stderr.splitlines()[-1]


@pytest.mark.usefixtures("extra")
def test_what_is_no_model_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="needs a sentence model's"):
        load_embedder(str(tmp_path))
    with pytest.raises(ConfigError, match="give a model's folder"):
        load_embedder(str(tmp_path / "missing"))
    with pytest.raises(ConfigError, match="Give True"):
        load_embedder(3)
