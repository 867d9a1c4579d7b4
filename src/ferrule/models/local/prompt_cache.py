"""Keep the engine's reading of a prompt's opening on disk, so that the next process need not read it again.

The opening is the instructions and the tools. It is read by itself and saved before the engine sees any message,
so the files hold nothing of a conversation. All of this is a saving only: when it fails, the prompt is read as usual.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

from ferrule.models.local import machine
from ferrule.models.local.server import Chunk, Server, import_engine
from ferrule.support.home import home

FORMAT = 1
MOST_BYTES = 1_000_000_000
"""A token takes 74 kB with SmolLM3-3B, so this holds about eight sets of the default tools."""
WORTH_SAVING = 400
"""Fewer characters than this are read about as quickly as they are saved."""

log = logging.getLogger("ferrule")


def cache_folder() -> Path | None:
    folder = home() / "cache" / f"prompts-{FORMAT}"
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        log.debug("Prompts are not kept: %s", error)
        return None
    return folder


class PromptCache:
    """Serves one loaded model."""

    def __init__(self, folder: Path, model: Path) -> None:
        facts = model.stat()
        self._folder = folder
        self._model = f"{model.resolve()} {facts.st_size} {facts.st_mtime_ns} {import_engine().__version__}"
        self._seen: set[str] = set()

    def have_read(self, server: Server, opening: str, deliver: Callable[[Chunk], bool]) -> None:
        """Leave the engine with this opening read. `deliver` gets the progress, and returns True to stop."""
        name = hashlib.sha256(f"{self._model}\n{opening}".encode(errors="replace")).hexdigest()[:32]
        if name in self._seen or len(opening) < WORTH_SAVING:
            return  # from here on the engine's own memory serves, which keeps the conversation too
        try:
            if not self._restore(server, name):
                if not _read(server, opening, deliver):
                    return
                self._save(server, name)
        except OSError as error:
            log.debug("The prompt was not kept: %s", error)
        self._seen.add(name)

    def _restore(self, server: Server, name: str) -> bool:
        if not (state := next(self._folder.glob(f"{name}-*.state"), None)):
            return False
        if state.stem != f"{name}-{_checksum(state)}":  # the engine aborts the process on a damaged file
            state.unlink()
            return False
        os.utime(state)
        _read(server, ".", lambda _: False)  # a new prompt makes the engine set its last one aside; restoring does not
        return bool(server.ask("/slots/0?action=restore", {"filename": state.name}))

    def _save(self, server: Server, name: str) -> None:
        draft = self._folder / f"{os.urandom(8).hex()}.state"
        try:
            if machine.free_space(self._folder) < 2 * MOST_BYTES:
                return
            if server.ask("/slots/0?action=save", {"filename": draft.name}) and draft.stat().st_size <= MOST_BYTES:
                draft.chmod(0o600)
                draft.replace(self._folder / f"{name}-{_checksum(draft)}.state")
        finally:
            draft.unlink(missing_ok=True)
        self._trim()

    def _trim(self) -> None:
        """Keep the ones used last. A draft that a killed process left behind goes in its turn."""
        size = 0
        for state in sorted(self._folder.glob("*.state"), key=lambda path: -path.stat().st_mtime_ns):
            if (size := size + state.stat().st_size) > MOST_BYTES:
                state.unlink(missing_ok=True)


def opening_of(server: Server, body: Chunk, examples: int) -> str:
    """What a chat request's prompt holds before the first word of the conversation."""
    mark = os.urandom(16).hex()
    messages = body["messages"]
    fixed = messages[: examples + sum(message["role"] == "system" for message in messages[:1])]
    rendered = server.ask("/apply-template", body | {"messages": [*fixed, {"role": "user", "content": mark}]})
    opening, found, _ = str(rendered.get("prompt")).partition(mark)
    return opening if found else ""


def _read(server: Server, opening: str, deliver: Callable[[Chunk], bool]) -> bool:
    """Whether the engine got to the end, and so holds this text and no other."""
    last: Chunk = {}

    def watch(chunk: Chunk) -> bool:
        nonlocal last
        last = chunk
        return "prompt_progress" in chunk and deliver({"prompt_progress": chunk["prompt_progress"]})

    server.stream("completions", {"prompt": opening, "max_tokens": 0}, watch)
    return "usage" in last


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
