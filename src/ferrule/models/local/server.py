"""llama.cpp's server with one model loaded. Every method blocks."""

import http.client
import json
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from ferrule.errors import ConfigError, ModelError
from ferrule.models.local import machine
from ferrule.support.packages import how_to_install

SPINS = 300

Chunk = dict[str, Any]
Route = Literal["chat_completions", "completions"]


def import_engine() -> Any:
    try:
        with _little_spinning():
            import xllamacpp  # type: ignore[import-untyped]
    except ImportError as error:
        if "libgomp" in str(error):
            raise ConfigError(
                "The embedded engine needs the system's OpenMP library. "
                "Install it with `apt install libgomp1` or `dnf install libgomp`."
            ) from error
        raise ConfigError(
            f"The embedded engine is not available ({error}). Where it has no wheel, use a server such as Ollama "
            f"(-m ollama:NAME). {how_to_install('xllamacpp')}"
        ) from error
    return xllamacpp


@contextmanager
def _little_spinning() -> Iterator[None]:
    """By default a thread that waits for another spins for milliseconds. When a second program takes a core, the one
    that it waits for cannot run meanwhile, and writing gets up to fifty times slower. OpenMP reads this as it loads.
    """
    if "xllamacpp" in sys.modules or os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = str(SPINS)
    try:
        yield
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)


def total_memory() -> int:
    """In bytes."""
    return max(int(device["memory_total"]) for device in import_engine().get_device_info())


class Server:
    def __init__(self, path: Path, context_size: int, saved_prompts: Path | None) -> None:
        xllamacpp = import_engine()
        self.context_size, self._key = context_size, secrets.token_hex(32)
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx, params.n_parallel, params.cache_ram_mib = context_size, 1, 768  # room to set a full context aside
        params.n_batch = params.n_ubatch = 128  # a batch cannot be interrupted
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = machine.thread_count()
        params.verbosity, params.warmup = -1, False
        # The engine always opens a loopback port. Nobody else gets its key.
        params.api_keys, params.ui, params.endpoint_slots = [self._key], False, False
        if saved_prompts:
            params.slot_save_path = f"{saved_prompts}/"
        try:
            self._native = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ConfigError(
                f"The engine could not load {path}. If the file is incomplete, delete it and download it again; "
                f"if memory is short, lower context_size (now {context_size}); if the model is new, upgrade xllamacpp."
            ) from error
        self.address: str = self._native.listening_address

    def stream(self, route: Route, body: Chunk, deliver: Callable[[Chunk], bool]) -> None:
        """`deliver` gets each chunk, and returns True to stop."""

        def deliver_each(chunks: Chunk | list[Chunk]) -> bool:
            return any(map(deliver, chunks if isinstance(chunks, list) else [chunks]))

        # Progress chunks also give a chance to stop while a long prompt is still being read.
        body = body | {"stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
        try:
            getattr(self._native, f"handle_{route}")(body, deliver_each)
        except (ValueError, RuntimeError, TypeError) as error:
            raise ModelError(f"The local model refused the request: {error}") from None

    def ask(self, path: str, body: Chunk | None) -> Chunk:
        """For what the engine offers only on its port. The answer is empty if that failed."""
        try:
            with closing(http.client.HTTPConnection(self.address.removeprefix("http://"))) as connection:
                method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
                connection.request(method, path, data, {"Authorization": f"Bearer {self._key}"})
                response = connection.getresponse()
                return dict(json.load(response)) if response.status == 200 else {}
        except (OSError, http.client.HTTPException):
            return {}
