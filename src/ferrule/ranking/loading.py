"""Decide whether to use an embedding model, and fetch it.

A model that was asked for loads or raises. One that is merely possible never fails a search, nor holds it up for long.
"""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.ranking.embeddings import MODEL_FILE, TOKENIZER_FILE, Embedder
from ferrule.support.home import expand_user
from ferrule.support.packages import how_to_install
from ferrule.support.threads import in_thread, wait_for

log = logging.getLogger("ferrule")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
HUB_SECONDS = 3
PATIENCE_SECONDS = 10

_WORDS = {"": None, "auto": None} | dict.fromkeys(["on", "true", "yes", "1"], True)
_WORDS |= dict.fromkeys(["off", "false", "no", "0"], False)
_loading = threading.Lock()


def load_embedder(choice: bool | str | None = None) -> Embedder | None:
    """`choice` is off, on, a model's name on the hub or its folder. None leaves it to `FERRULE_EMBEDDINGS`."""
    if not isinstance(choice, bool | str | None):
        raise ConfigError(f"embeddings cannot be {choice!r}. Give True, False, None or a model's name.")
    if choice is None:
        choice = os.environ.get("FERRULE_EMBEDDINGS", "")
    if isinstance(choice, str):
        choice = _WORDS.get(choice.strip().lower(), choice.strip())
    if choice is False:
        return None
    with _loading:
        return _if_at_hand() if choice is None else _load(DEFAULT_MODEL if choice is True else choice)


@cache
def _if_at_hand() -> Embedder | None:
    if not _is_installed():
        return None
    try:
        if not _cached(DEFAULT_MODEL):
            # A slow download goes on in its thread, for the next process to find.
            wait_for(asyncio.wait_for(in_thread(lambda: _download(DEFAULT_MODEL)), PATIENCE_SECONDS))
        return _load(DEFAULT_MODEL)
    except TimeoutError:
        reason = f"{DEFAULT_MODEL} is still downloading. Set FERRULE_EMBEDDINGS=on to wait for it."
    except ConfigError as error:
        reason = str(error)
    log.warning("Searching by words only. %s FERRULE_EMBEDDINGS=off ends this notice.", reason)
    return None


@cache
def _load(model: str) -> Embedder:
    remedy = how_to_install("ferrule[embeddings]")
    if not _is_installed():
        raise ConfigError(f"Searching by meaning needs the extra `embeddings`. {remedy}")
    folder = expand_user(model)
    # A project's folder that is named like the default model must not take its place.
    if model == DEFAULT_MODEL or not folder.is_dir():
        folder = _cached(model) or _download(model)
    try:
        return Embedder(folder)
    except ImportError as error:
        raise ConfigError(f"The extra `embeddings` does not load: {error}. {remedy}") from error


def _is_installed() -> bool:
    try:  # before 1.0, tokenizers had another interface, and it is there for some other package
        return bool(find_spec("onnxruntime")) and not metadata.version("tokenizers").startswith("0.")
    except metadata.PackageNotFoundError:
        return False


def _cached(repo: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        tokenizer, weights = (try_to_load_from_cache(repo, name) for name in (TOKENIZER_FILE, MODEL_FILE))
    except (OSError, ValueError):  # the download names the cause
        return None
    return Path(tokenizer).parent if isinstance(tokenizer, str) and isinstance(weights, str) else None


def _download(repo: str) -> Path:
    import huggingface_hub as hub

    hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        # The download itself would try an unreachable hub again and again.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(repo, MODEL_FILE), timeout=HUB_SECONDS).size or 0
        log.warning("Downloading %s (%d MB), to search by meaning.", repo, size // 10**6)
        hub.hf_hub_download(repo, MODEL_FILE)
        return Path(hub.hf_hub_download(repo, TOKENIZER_FILE)).parent
    except Exception as error:  # the library passes on those of its HTTP client and of its transfer engine
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ConfigError(
            f"Could not download {repo}: {cause}. Check the name and the connection, or give a model's folder."
        ) from error
