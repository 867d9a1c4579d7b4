"""Files that go with a prompt."""

from __future__ import annotations

import logging
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ferrule.builtins import versions
from ferrule.errors import ConfigError
from ferrule.messages import File
from ferrule.sessions import Session
from ferrule.support.home import expand_user
from ferrule.support.tables import is_workbook
from ferrule.support.text import decode

log = logging.getLogger("ferrule")

MAX_BYTES = 20_000_000
_MENTION = re.compile(r'(?<![A-Za-z0-9_.@`])@(?:"([^"\n]+)"|((?:\\ |\S){1,1000}))')
_PATH_END = re.compile(r"$|(?=[^\x00-\x7f])|(?=[,;:!?)\]'\"])|(?=\.+\W*$)")


def attachment(path: Path, session: Session) -> File:
    """The model sees this version of the file, so it must not write over a later one unread."""
    version = versions.version_of(path)
    file = _read(path)
    if not session.log.journal:
        _exit_on_signals()
    versions.note(session, path.resolve(), version)
    return file


def _read(path: Path) -> File:
    """Whether a file is text is told by its content: by name, `.ts` is a video and `Makefile` is nothing."""
    try:
        if not path.is_file():
            raise ConfigError(f"Cannot attach {path}: {'it is not a file' if path.exists() else 'no such file'}.")
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"Cannot attach {path}: it is over {MAX_BYTES // 10**6} MB. Attach a part of it.")
        file = File.from_path(path)
    except OSError as error:
        raise ConfigError(f"Cannot attach {path}: {error.strerror}.") from None
    if file.is_image or file.media_type == "application/pdf" or is_workbook(file.name, file.media_type):
        return file
    is_text = file.media_type.startswith("text/")
    if (text := decode(file.data)) is not None:
        return replace(file, data=text.encode(), media_type=file.media_type if is_text else "text/plain")
    if is_text:
        raise ConfigError(f"Cannot attach {path}: it is binary, not text. Save it as UTF-8.")
    log.warning("%s is not text, xlsx, an image or a PDF. Tools get it, but the model sees only its name.", path.name)
    return file


def _exit_on_signals() -> None:
    """An unrecorded session has no later run and no `delete` to remove its copies, so the process must clean up."""
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def named_paths(argument: str) -> list[Path]:
    """One path as it is, or several as a shell would read them, which is how a terminal pastes dropped files."""
    if not _is_file(argument):
        with suppress(ValueError):
            words = shlex.split(argument, posix=os.name != "nt")
            if len(words) == 1 or any(map(_is_file, words)):
                return [expand_user(word.strip('"').removeprefix("@")) for word in words]
    return [expand_user(argument)]


def mentioned_paths(prompt: str) -> list[Path]:
    """The files that `@path` names. A mention of anything else, such as a decorator or a person, is only text."""
    paths = []
    for quoted, bare in _MENTION.findall(prompt):
        word = bare.replace("\\ ", " ")
        readings = [quoted] if quoted else [word[: end.start()] for end in _PATH_END.finditer(word)]
        if found := next(filter(_is_file, reversed(readings)), None):
            paths.append(expand_user(found))
        elif "\n" not in prompt and re.search(r"/|\.\w", quoted or word):
            log.warning("%s is not a file, so it is not attached.", quoted or word)
    return list(dict.fromkeys(paths))


def _is_file(path: str) -> bool:
    return os.path.isfile(expand_user(path))  # noqa: PTH113 - Path.is_file raises for a name that is too long
