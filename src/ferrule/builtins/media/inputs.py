"""Find the attachment or the path that a call means. Paths follow the rules of the file tools."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ferrule.builtins.files.approvals import Approvals
from ferrule.builtins.files.disk import open_file
from ferrule.errors import ToolError
from ferrule.messages import File, media_type_of
from ferrule.support.text import printable
from ferrule.support.threads import in_thread
from ferrule.tools import Context
from ferrule.tools.concern import Concern


class Kind(NamedTuple):
    noun: str
    media_type: str
    endings: tuple[str, ...]
    max_bytes: int

    def fits(self, file: File) -> bool:
        return file.media_type.startswith(self.media_type) or Path(file.name).suffix[1:].lower() in self.endings


IMAGE = Kind("picture", "image/", ("png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff"), 50_000_000)
AUDIO = Kind("recording", "audio/", ("flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "ogg", "wav", "webm"), 25_000_000)


class Places(Approvals):
    def review_file(self, arguments: Mapping[str, Any], context: Context) -> Concern | None:
        given = arguments.get("path", "")
        return self.review(context, given, writing=False) if given and not _named(context, given) else None

    async def file(self, context: Context, given: str, kind: Kind) -> File:
        file = _named(context, given) if given else _latest(context, kind)
        if file is None:
            _, path = self.permit(context, given, writing=False)
            file = await in_thread(lambda: _read(path, printable(given), kind.max_bytes))
        if len(file.data) > kind.max_bytes:
            raise ToolError(f"{file.name} is over {kind.max_bytes // 10**6} MB. Give a smaller {kind.noun}.")
        return file

    def folder(self, context: Context, given: str) -> Path:
        """Made at once, so that nothing is paid for that could not be saved."""
        _, path = self.permit(context, given, writing=True)
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise ToolError(f"Nothing was made: the folder {given} cannot be created ({error.strerror}).") from None
        if not os.access(path, os.W_OK):
            raise ToolError(f"Nothing was made: the folder {given} is read-only.")
        return path


def _attached(context: Context) -> Iterator[tuple[File, ...]]:
    """Each prompt's files, the newest first: a second question is often about the first one's picture."""
    yield context.attachments
    for message in reversed(context.session.messages if context.session else ()):
        if message.role == "user":
            yield message.files


def _named(context: Context, name: str) -> File | None:
    return next((file for files in _attached(context) for file in files if file.name == name), None)


def _latest(context: Context, kind: Kind) -> File:
    for files in _attached(context):
        fitting = list(filter(kind.fits, files))
        if len(fitting) > 1:
            names = ", ".join(printable(file.name) or "(no name)" for file in fitting)
            raise ToolError(f"Several {kind.noun}s are attached. Give one as path: {names}.")
        if fitting:
            return fitting[0]
    raise ToolError(f"No {kind.noun} is attached. Give its path, or ask the user for one.")


def _read(path: Path, shown: str, limit: int) -> File:
    try:
        with open_file(path) as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise ToolError(f"{shown} does not exist, and no attachment has that name. URLs are not fetched.") from None
    except OSError as error:
        raise ToolError(f"Cannot read {shown}: {error.strerror}.") from None
    return File(data, media_type_of(path.name), printable(path.name))
