"""Run a GGUF file in this process with llama.cpp, and stream its replies to any event loop."""

import asyncio
import atexit
import logging
import threading
import weakref
from collections.abc import AsyncGenerator, Callable
from pathlib import Path
from typing import Any

from ferrule.errors import FerruleError, ModelError
from ferrule.models.local.prompt_cache import PromptCache, cache_folder, opening_of
from ferrule.models.local.server import Chunk, Route, Server
from ferrule.support.threads import in_thread

log = logging.getLogger("ferrule")

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
_exiting = threading.Event()


class Engine:
    """One model file. It is loaded on first use and answers one request at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._server: Server | None = None
        self._cache: PromptCache | None = None
        self._turn = threading.Lock()
        self._running = threading.Event()
        """The stop signal of the request that has the turn."""
        _engines.add(self)

    async def stream(
        self, route: Route, body: dict[str, Any], context_size: int, opening: str | int | None = None
    ) -> AsyncGenerator[Chunk, None]:
        """Yield the server's chunks. Closing the generator stops the work at the next one.

        `opening` may be kept on disk: the start of a raw prompt, or how many of a chat's messages are fixed examples.
        """
        loop, stop = asyncio.get_running_loop(), threading.Event()
        chunks: asyncio.Queue[Chunk | None] = asyncio.Queue()

        def deliver(chunk: Chunk) -> bool:
            try:
                loop.call_soon_threadsafe(chunks.put_nowait, chunk)
            except RuntimeError:  # the loop has closed
                return True
            return stop.is_set()

        log.debug("Request to the embedded engine: %s", body)
        work = asyncio.ensure_future(in_thread(lambda: self._serve(route, body, context_size, opening, deliver, stop)))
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

    async def ask(self, context_size: int, path: str, body: Chunk | None) -> Chunk:
        """As `Server.ask`."""

        def ask() -> Chunk:
            with self._turn:
                return self._loaded(context_size).ask(path, body)

        return await in_thread(ask)

    def close(self) -> None:
        """Stop the running request and free the model. Blocks until the engine has let go."""
        while not self._turn.acquire(timeout=0.02):
            self._running.set()
        self._server = None
        self._turn.release()

    def _serve(
        self,
        route: Route,
        body: Chunk,
        context_size: int,
        opening: str | int | None,
        deliver: Callable[[Chunk], bool],
        stop: threading.Event,
    ) -> None:
        with self._turn:
            self._running = stop
            if stop.is_set():
                return
            server = self._loaded(context_size)
            if self._cache and opening is not None:
                text = opening if isinstance(opening, str) else opening_of(server, body, opening)
                self._cache.have_read(server, text, deliver)
            if not stop.is_set():
                server.stream(route, body, deliver)

    def _loaded(self, context_size: int) -> Server:
        if _exiting.is_set():
            raise ModelError("The local model cannot run while Python is exiting.")
        if self._server is None or self._server.context_size != context_size:
            self._server, folder = None, cache_folder()  # free the old one first
            self._server = Server(self.path, context_size, folder)
            self._cache = PromptCache(folder, self.path) if folder else None
        return self._server


def _failure(error: dict[str, Any]) -> FerruleError:
    if error.get("type") == "exceed_context_size_error":
        return ModelError(
            f"The conversation takes {error.get('n_prompt_tokens')} tokens, and the local model's context holds "
            f"{error.get('n_ctx')}. Raise context_size, shorten the input or start a new session.",
            "overflow",
        )
    return ModelError(f"The local model failed: {error.get('message', error)}")


@atexit.register
def _close_all() -> None:
    """Native threads that call back into a finalising interpreter would crash it."""
    _exiting.set()
    for engine in list(_engines):
        engine.close()
