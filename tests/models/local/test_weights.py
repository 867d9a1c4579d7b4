"""Finding and downloading weights, against a scripted hub on the loopback interface."""

import asyncio
import hashlib
import json
import os
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

from ferrule.errors import ConfigError
from ferrule.models import ModelSettings
from ferrule.models.local import LocalModel, machine, weights
from ferrule.models.local.weights import DEFAULT, DEFAULT_FILE, FALLBACK, SECOND, SECOND_COPY, pick
from tests.models.local.checkpoints import checkpoint

pytest.importorskip("xllamacpp")

COMMIT = "c0ffee" * 6 + "abcd"


def gguf(name="Some model"):
    """A file with a GGUF header and nothing to run."""
    fields = {"general.architecture": "llama", "general.name": name}

    def string(text):
        return struct.pack("<Q", len(text)) + text.encode()

    body = b"".join(string(key) + struct.pack("<I", 8) + string(value) for key, value in fields.items())
    return struct.pack("<4sIQQ", b"GGUF", 3, 0, len(fields)) + body + bytes(range(256)) * 400


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        hub, steps = self.server, self.path.partition("?")[0].strip("/").split("/")
        hub.requests.append((self.command, self.path, self.headers["Range"]))
        is_listing = steps[0] == "api"
        files = hub.repos.get("/".join(steps[2:4] if is_listing else steps[:2]))
        if files is None:
            return self.answer(403, b"")
        if is_listing:
            listing = {"id": "x", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, json.dumps(listing).encode())
        data = files[unquote("/".join(steps[4:]))]
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(data).hexdigest()}
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.takes_ranges else 0
        return self.answer(206 if start else 200, data[start:], headers, hub.spoil)

    do_HEAD = do_GET

    def answer(self, status, data, headers=(), spoil=lambda data: data):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(spoil(data))


class Hub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.cache = f"http://127.0.0.1:{self.server_port}", cache
        self.repos = {"acme/chat": {"chat-Q8_0.gguf": gguf("large"), "chat-Q4_K_M.gguf": gguf()}}
        self.requests, self.takes_ranges, self.spoil = [], True, lambda data: data

    def finished(self):
        return {path.name: path.read_bytes() for path in self.cache.rglob("*.gguf")}

    def transfers(self):
        return [span for method, path, span in self.requests if method == "GET" and "/resolve/" in path]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub(tmp_path / "cache") as hub:
        # The library reads HF_ENDPOINT and HF_HUB_CACHE once, when it is imported.
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


async def test_repository_is_downloaded_once_and_then_needs_no_hub(hub, capsys):
    await asyncio.gather(*(LocalModel("acme/chat").prepare() for _ in range(3)))

    assert hub.finished() == {"chat-Q4_K_M.gguf": gguf()}
    assert hub.transfers() == [None]
    assert capsys.readouterr().err == "Downloading acme/chat (102.5 kB)\n"
    hub.requests.clear()
    await LocalModel("acme/chat").prepare()
    assert hub.requests == []


@pytest.mark.parametrize("takes_ranges", [True, False])
async def test_broken_download_is_not_used_and_another_process_finishes_it(hub, takes_ranges):
    hub.spoil, hub.takes_ranges = lambda data: data[:1000], takes_ranges
    with pytest.raises(ConfigError, match="continue where it stopped"):
        await LocalModel("acme/chat").prepare()
    assert hub.finished() == {}

    hub.spoil, hub.requests = lambda data: data, []
    script = "import asyncio, ferrule.models.local as m; asyncio.run(m.LocalModel('acme/chat').prepare())"
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(hub.cache), "HF_HUB_OFFLINE": "0"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)

    assert hub.transfers() == ["bytes=4000-" if takes_ranges else "bytes=1000-"]
    assert hub.finished() == {"chat-Q4_K_M.gguf": gguf()}
    assert all(path.startswith(("/acme/chat/", "/api/models/acme/chat")) for _, path, _ in hub.requests)


async def test_damaged_download_is_discarded(hub):
    hub.spoil = lambda data: data[:-1] + b"!"
    with pytest.raises(ConfigError, match="arrived damaged"):
        await LocalModel("acme/chat").prepare()
    assert hub.finished() == {}

    hub.spoil = lambda data: data
    await LocalModel("acme/chat").prepare()
    assert hub.finished() == {"chat-Q4_K_M.gguf": gguf()}


@pytest.mark.parametrize("source", ["acme/chat:q8_0", "acme/chat/chat-Q8_0.gguf"])
async def test_quantisation_or_file_can_be_chosen(hub, source):
    await LocalModel(source).prepare()

    assert list(hub.finished()) == ["chat-Q8_0.gguf"]


def test_split_model_gives_all_parts_and_a_projector_is_no_model():
    parts = ["Q4_K_M/m-00001-of-00002.gguf", "Q4_K_M/m-00002-of-00002.gguf"]

    assert pick(["mmproj-Q4_K_M.gguf", "m-Q8_0.gguf", *reversed(parts)], "") == parts
    assert pick(["m-BF16.gguf"], "F16") == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("acme/chat:Q2_K", "It has: chat-Q8_0.gguf, chat-Q4_K_M.gguf"),
        ("acme/secret", "answered 403.*HF_TOKEN"),
        ("acme/onnx", "has no GGUF file"),
        ("acme/other", "converts only"),
        ("acme/climber", "unusable"),
        ("models/missing.gguf", "no model file at"),
        ("~no-such-user/m.gguf", "no model file at"),
        ("qwen3", "OWNER/REPO"),
    ],
)
async def test_unusable_source_is_explained_before_any_large_download(hub, source, message):
    hub.repos["acme/onnx"] = {"model.onnx": b"x"}
    hub.repos["acme/other"] = dict.fromkeys([*weights.DESCRIBING_FILES, "model.safetensors"], b"{}")
    hub.repos["acme/climber"] = {"a\\b.gguf": b"x"}

    with pytest.raises(ConfigError, match=message):
        await LocalModel(source).prepare()

    assert not list(hub.cache.rglob("*.safetensors"))


async def test_default_is_the_recommended_model(hub, caplog):
    hub.repos[DEFAULT] = {DEFAULT_FILE: gguf()}
    model = LocalModel()

    await model.prepare()

    assert (model.name, model.is_guided(ModelSettings()), caplog.messages) == (f"local:{DEFAULT}", False, [])
    assert model.is_guided(ModelSettings(guided=True))


@pytest.fixture
def stocked(hub, monkeypatch):
    """A hub with every model that can be the default. Each download counts as large."""
    hub.repos[DEFAULT] = {DEFAULT_FILE: gguf()}
    hub.repos[SECOND_COPY] = {"SmolLM3-f16.gguf": gguf("large"), "SmolLM3-Q4_K_M.gguf": gguf()}
    hub.repos[SECOND] = checkpoint()
    hub.repos[FALLBACK] = {"smol-Q8_0.gguf": gguf("SmolLM2 135M")[:900]}
    monkeypatch.setattr(weights, "ASK_ABOVE_BYTES", 1000)
    return hub


async def default(**options):
    model = LocalModel(**options)
    await model.prepare()
    return model


@pytest.mark.parametrize("has_tiny", [False, True])
@pytest.mark.parametrize("missing", range(4))
async def test_default_is_the_best_that_can_be_fetched_even_beside_a_cached_tiny_one(stocked, missing, has_tiny):
    order = [DEFAULT, SECOND_COPY, SECOND, FALLBACK]
    if has_tiny:
        assert not (await default(source=FALLBACK)).profile.doubt
    for repo in order[:missing]:
        del stocked.repos[repo]

    model = await default()

    assert model.name == f"local:{order[missing]}"
    assert model.is_guided(ModelSettings()) == bool(model.profile.doubt) == (missing == 3)
    stocked.requests.clear()
    assert (await default()).name == model.name
    assert bool(stocked.requests) == (missing == 3)


@pytest.mark.parametrize("reason", ["answered 403", "declined", "HF_HUB_OFFLINE", "of memory", "of disk space"])
async def test_default_falls_back_and_says_why(stocked, caplog, monkeypatch, reason):
    await LocalModel(FALLBACK).prepare()
    stocked.requests.clear()
    if reason == "answered 403":
        stocked.repos.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", reason == "HF_HUB_OFFLINE")
    if reason == "of memory":
        monkeypatch.setattr(weights, "total_memory", lambda: 2_000_000_000)
    if reason == "of disk space":
        monkeypatch.setattr(machine, "free_space", lambda folder: weights.SPARE_BYTES + 1000)

    model = await default(confirm_download=lambda name, size: reason != "declined")

    (notice,) = caplog.messages
    assert reason in notice and "for a better model" in notice and "\n" not in notice
    assert model.name == f"local:{FALLBACK}"
    assert model.is_guided(ModelSettings()) and not model.is_guided(ModelSettings(guided=False))
    assert not [path for method, path, _ in stocked.requests if method == "GET" and path.endswith(("gguf", "tensors"))]


async def test_who_declines_is_shown_the_alternatives_and_asked_nothing_more(stocked):
    asked = []

    with pytest.raises(ConfigError, match=f"declined.*-m ollama:NAME.*API key.*-m local:{FALLBACK}"):
        await default(confirm_download=lambda name, size: bool(asked.append(name)))

    assert (asked, stocked.transfers()) == ([DEFAULT], [])


async def test_space_for_the_converted_file_is_checked_before_the_download(stocked, monkeypatch):
    shards = sum(len(data) for name, data in stocked.repos[SECOND].items() if name.endswith(".safetensors"))
    monkeypatch.setattr(machine, "free_space", lambda folder: weights.SPARE_BYTES + shards)

    with pytest.raises(ConfigError, match=r"disk space.*HF_HOME"):
        await default(source=SECOND)

    assert not list(stocked.cache.rglob("*.safetensors"))


async def test_weights_fetched_only_to_convert_are_removed_and_anothers_stay(stocked, capsys):
    name = "model-00001-of-00002.safetensors"
    theirs = stocked.cache / "models--HuggingFaceTB--SmolLM3-3B" / "snapshots" / COMMIT / name
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(stocked.repos[SECOND][name])

    await default(source=SECOND)

    kept = {path.name for path in theirs.parents[2].rglob("*") if path.is_file()}
    assert kept == {name, "SmolLM3-3B-Q8_0.gguf"}
    assert not [path for method, path, _ in stocked.requests if method == "GET" and path.endswith(name)]
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == ["Downloading", "Converting"]


async def test_failed_conversion_leaves_no_model_and_its_download_is_not_repeated(stocked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gguf.GGUFWriter.write_tensor_data", lambda *_: os.stat("/no/space"))  # noqa: PTH116
        with pytest.raises(ConfigError, match="Check the disk"):
            await default(source=SECOND)
    assert stocked.finished() == {} and not list(stocked.cache.rglob("*.partial"))
    stocked.requests.clear()

    await default(source=SECOND)

    assert stocked.transfers() == [] and not list(stocked.cache.rglob("*.safetensors"))


async def test_declined_download_of_a_named_model_is_an_error(hub, monkeypatch):
    monkeypatch.setattr(weights, "ASK_ABOVE_BYTES", 1000)
    asked = []

    with pytest.raises(ConfigError, match="declined"):
        await LocalModel("acme/chat", confirm_download=lambda *question: bool(asked.append(question))).prepare()

    assert (asked, hub.transfers()) == ([("acme/chat", len(gguf()))], [])


@pytest.mark.parametrize("data", [b"", b"<html>not found</html>" * 9, gguf()[:40]])
async def test_file_that_is_no_model_is_refused(tmp_path, data):
    (tmp_path / "bad.gguf").write_bytes(data)

    with pytest.raises(ConfigError, match="not a GGUF model"):
        await LocalModel(str(tmp_path / "bad.gguf")).prepare()


@pytest.mark.parametrize(("cause", "remedy"), [("libgomp.so.1: not found", "libgomp1"), ("gone", "pip install")])
async def test_engine_that_cannot_be_imported_names_the_remedy(hub, tmp_path, monkeypatch, cause, remedy):
    (tmp_path / "xllamacpp.py").write_text(f"raise ImportError({cause!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xllamacpp")

    with pytest.raises(ConfigError, match=remedy):
        await LocalModel("acme/chat").prepare()

    assert hub.requests == []


def test_building_a_model_imports_nothing_heavy():
    script = "import sys, ferrule.models.local as m; m.LocalModel(); print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert not {"xllamacpp", "huggingface_hub", "numpy", "gguf"} & set(loaded)
