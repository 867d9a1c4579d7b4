"""Run a GGUF file in this process with llama.cpp, and stream its replies to any event loop."""

import asyncio
import atexit
import logging
import os
import secrets
import threading
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from ferrule.errors import ConfigError, FerruleError, ModelError
from ferrule.threads import in_thread

log = logging.getLogger("ferrule")

Chunk = dict[str, Any]
Route = Literal["chat_completions", "completions"]

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
_exiting = threading.Event()


def import_engine() -> Any:
    try:
        import xllamacpp  # type: ignore[import-untyped]
    except ImportError as error:
        if "libgomp" in str(error):
            raise ConfigError(
                "The embedded engine needs the system's OpenMP library. "
                "Install it with `apt install libgomp1` or `dnf install libgomp`."
            ) from error
        raise ConfigError(
            f"The embedded engine is not available ({error}). Install it with `pip install xllamacpp`; "
            "where it has no wheel, use a server such as Ollama (-m ollama:NAME)."
        ) from error
    return xllamacpp


class Engine:
    """One model file. It is loaded on first use and answers one request at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._server: Any = None
        self._context_size = 0
        self._turn = threading.Lock()
        self._running = threading.Event()
        """The stop signal of the request that has the turn."""
        _engines.add(self)

    async def stream(self, route: Route, body: dict[str, Any], context_size: int) -> AsyncGenerator[Chunk, None]:
        """Yield the server's chunks. Closing the generator stops the work at the next one."""
        loop, stop = asyncio.get_running_loop(), threading.Event()
        chunks: asyncio.Queue[Chunk | None] = asyncio.Queue()

        def deliver(chunk: Chunk | list[Chunk]) -> bool:
            try:
                for one in chunk if isinstance(chunk, list) else [chunk]:
                    loop.call_soon_threadsafe(chunks.put_nowait, one)
            except RuntimeError:  # the loop has closed
                return True
            return stop.is_set()

        log.debug("Request to the embedded engine: %s", body)
        # Progress chunks give a chance to stop while a long prompt is still being read.
        body = body | {"stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
        work = asyncio.ensure_future(in_thread(lambda: self._serve(route, body, context_size, deliver, stop)))
        work.add_done_callback(lambda _: chunks.put_nowait(None))
        try:
            while (chunk := await chunks.get()) is not None:
                if "error" in chunk:
                    raise _failure(chunk["error"])
                yield chunk
            await work
            if stop.is_set():
                if _exiting.is_set():  # only a daemon thread gets here, and its traceback would help nobody
                    await loop.create_future()
                raise ModelError("The local model was closed in the middle of its reply.")
        finally:
            stop.set()
            if not work.cancel() and not work.cancelled():
                work.exception()  # counts as seen, or asyncio would log it

    def close(self) -> None:
        """Stop the running request and free the model. Blocks until the engine has let go."""
        while not self._turn.acquire(timeout=0.02):
            self._running.set()
        self._server = None
        self._turn.release()

    def _serve(
        self, route: Route, body: Chunk, context_size: int, deliver: Callable[[Chunk], bool], stop: threading.Event
    ) -> None:
        with self._turn:
            self._running = stop
            if stop.is_set():
                return
            if _exiting.is_set():
                raise ModelError("The local model cannot run while Python is exiting.")
            if self._server is None or context_size != self._context_size:
                self._server = None  # free the old one first
                self._server, self._context_size = self._load(context_size), context_size
            try:
                getattr(self._server, f"handle_{route}")(body, deliver)
            except (ValueError, RuntimeError, TypeError) as error:
                raise ModelError(f"The local model refused the request: {error}") from None

    def _load(self, context_size: int) -> Any:
        xllamacpp = import_engine()
        params = xllamacpp.CommonParams()
        params.model.path = str(self.path)
        params.n_ctx, params.n_parallel, params.cache_ram_mib = context_size, 1, 256
        params.n_batch = params.n_ubatch = 128  # a batch cannot be interrupted
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _thread_count()
        params.verbosity, params.warmup = -1, False
        # The engine always opens a loopback port. Nobody gets the key; our own calls bypass HTTP.
        params.api_keys, params.ui, params.endpoint_slots = [secrets.token_hex(32)], False, False
        try:
            return xllamacpp.Server(params)
        except RuntimeError as error:
            raise ConfigError(
                f"The engine could not load {self.path}. If the file is incomplete, delete it and download it again; "
                f"if memory is short, lower context_size (now {context_size}); if the model is new, upgrade xllamacpp."
            ) from error


def _failure(error: dict[str, Any]) -> FerruleError:
    if error.get("type") == "exceed_context_size_error":
        return ModelError(
            f"The conversation takes {error.get('n_prompt_tokens')} tokens, and the local model's context holds "
            f"{error.get('n_ctx')}. Raise context_size, shorten the input or start a new session.",
            "overflow",
        )
    return ModelError(f"The local model failed: {error.get('message', error)}")


def _thread_count() -> int:
    """Half of the usable CPUs. The threads wait for each other by spinning, so one too many is ruinous."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota; "max" means none
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, int(quota) // int(period))
    return max(1, min(cpus // 2, 16))


@atexit.register
def _close_all() -> None:
    """Native threads that call back into a finalising interpreter would crash it."""
    _exiting.set()
    for engine in list(_engines):
        engine.close()
