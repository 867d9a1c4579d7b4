"""Which version of each file a session's model knows, so that it does not write over a change that it has not seen."""

from __future__ import annotations

import hashlib
import re
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.support import places
from ferrule.tools import Context

if TYPE_CHECKING:
    from ferrule.sessions import Session

_MAX_HASHED_BYTES = 20_000_000
_MAX_WORDS = 200
_SHORT_SECONDS = 5
_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'";|&<>()=]+)""")
_noting = threading.Lock()


def version_of(path: Path) -> str:
    """Goes by content, since editors and git touch files that they do not change. Empty where there is no file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return ""
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except (OSError, ValueError):
        return ""


def is_unseen(session: Session | None, path: Path, version: str) -> bool:
    """Whether the model knew another version when it wrote its last reply. One that it never knew does not count."""
    if not (session and version and (known := (session.log.run_state.files or {}).get(str(path)))):
        return False
    return bool(version != known[0] or known[1] == _last_reply(session))


def note(session: Session | None, path: Path, version: str, *, is_shown: bool = False) -> None:
    """Without `is_shown`, the model made this version itself, or knew no other."""
    if not session:
        return
    with _noting:
        files = session.log.run_state.files or {}
        is_news = is_shown and is_unseen(session, path, version)
        session.log.run_state.files = files | {str(path): [version, _last_reply(session) if is_news else None]}


@contextmanager
def following(context: Context, command: str) -> Iterator[None]:
    """A command may show or change the files that it names, as `cat` and `sed -i` do.

    A change counts as the model's own only after a short command: during a long one, the user goes on working.
    """
    words = list(dict.fromkeys("".join(found) for found in _WORD.findall(command)))[:_MAX_WORDS]
    before = {path: version_of(path) for path in (places.real(word, context.workspace) for word in words)}
    started = time.monotonic()
    try:
        yield
    finally:
        is_short = time.monotonic() - started < _SHORT_SECONDS
        for path, old in before.items():
            if not is_unseen(context.session, path, old) and (version := version_of(path) if is_short else old):
                note(context.session, path, version)


def _last_reply(session: Session) -> int:
    messages = session.log.messages
    return next((place for place in reversed(range(len(messages))) if messages[place].role == "assistant"), -1)
