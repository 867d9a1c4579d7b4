"""Keep the engine's reading of a prompt's opening on disk, so that the next process need not read it again.

The opening is the instructions and the tools. It is read by itself and saved before the engine sees any message,
so the files hold nothing of a conversation. All of this is a saving only: when it fails, the prompt is read as usual.
"""

import hashlib
import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from ferrule.atomic import replace_file
from ferrule.home import home
from ferrule.models.local import machine
from ferrule.models.local.server import Chunk, Server, import_engine

FORMAT = 1
MOST_BYTES = 1_000_000_000
"""A token takes 74 kB with SmolLM3-3B, so this holds about eight sets of the default tools."""
WORTH_SAVING = 400
"""Fewer new characters than this are read about as quickly as they are saved."""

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
    """Serves one loaded model. Each `NAME.state` has its opening beside it, as `NAME.txt`."""

    def __init__(self, folder: Path, model: Path) -> None:
        facts = model.stat()
        self._folder = folder
        self._model = _digest(f"{model.resolve()} {facts.st_size} {facts.st_mtime_ns} {import_engine().__version__}")
        self._seen: set[str] = set()

    def have_read(self, server: Server, opening: str, deliver: Callable[[Chunk], bool]) -> None:
        """Leave the engine with this opening read. `deliver` gets the progress, and returns True to stop."""
        name = f"{self._model}-{_digest(opening)}"
        if name in self._seen or len(opening) < WORTH_SAVING:
            return  # from here on the engine's own memory serves, which keeps the conversation too
        try:
            if len(opening) - self._restore_nearest(server, opening) >= WORTH_SAVING:
                if not _read(server, opening, deliver):
                    return
                self._save(server, name, opening)
        except OSError as error:
            log.debug("The prompt was not kept: %s", error)
        self._seen.add(name)

    def _restore_nearest(self, server: Server, opening: str) -> int:
        """How many characters are read now. Another folder's prompt differs only at its end, so it serves too."""
        wanted = _bytes(opening)
        known = self._folder.glob(f"{self._model}-*.txt")
        shared, label = max(((_common(wanted, path.read_bytes()), path) for path in known), default=(0, None))
        if label is None or shared < WORTH_SAVING:
            return 0
        state = label.with_suffix(".state")
        if not server.ask("/slots/0?action=restore", {"filename": state.name}):
            _remove(state)
            return 0
        os.utime(state)
        return len(wanted[:shared].decode(errors="ignore"))

    def _save(self, server: Server, name: str, opening: str) -> None:
        draft = self._folder / f"{os.urandom(8).hex()}.state"
        try:
            if machine.free_space(self._folder) < 2 * MOST_BYTES:
                return
            if server.ask("/slots/0?action=save", {"filename": draft.name}) and draft.stat().st_size <= MOST_BYTES:
                draft.chmod(0o600)
                draft.replace(self._folder / f"{name}.state")
                replace_file(self._folder / f"{name}.txt", _bytes(opening), new_mode=0o600)
        finally:
            draft.unlink(missing_ok=True)
        self._trim()

    def _trim(self) -> None:
        """Keep the ones used last. A draft that a killed process left behind goes in its turn."""
        size = 0
        for state in sorted(self._folder.glob("*.state"), key=lambda path: -path.stat().st_mtime_ns):
            if (size := size + state.stat().st_size) > MOST_BYTES:
                _remove(state)


def opening_of(server: Server, body: Chunk) -> str:
    """What a chat request's prompt holds before the first word of any message but the system's."""
    mark = os.urandom(16).hex()
    system = [message for message in body["messages"][:1] if message["role"] == "system"]
    rendered = server.ask("/apply-template", body | {"messages": [*system, {"role": "user", "content": mark}]})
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


def _remove(state: Path) -> None:
    for path in (state.with_suffix(".txt"), state):
        with suppress(FileNotFoundError):
            path.unlink()


def _common(one: bytes, other: bytes) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, one, other)))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _digest(text: str) -> str:
    return hashlib.sha256(_bytes(text)).hexdigest()[:20]
