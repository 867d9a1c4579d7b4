"""What ferrule and a file's process say to each other: a line of JSON for each message.

A message has the `id` of the request that it belongs to, and a `kind`. ferrule sends a request, such as `call`. The
process may send `progress`, `timer` and questions of its own, and ends the request with `done` or `failed`.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ferrule.messages import File

Message = dict[str, Any]

LOADING = 0
"""The id of what is said while the file is imported."""
OPTIONS = (
    *("read_only", "needs_approval", "timeout", "return_direct", "exclusive"),
    *("examples", "use_when", "title", "aliases", "parameter_aliases"),
)
"""The options of a `Tool` that are plain data."""
_FILE = "\0file"


def encode(message: Message) -> bytes:
    return b"\n" + json.dumps(message, default=_encode_file).encode() + b"\n"


def messages(lines: Iterable[bytes]) -> Iterator[Message]:
    """Other lines are skipped: a package may print as Python starts, and a crash may cut a message off."""
    for line in lines:
        if line.startswith(b'{"id": ') and line.endswith(b"}\n"):
            yield json.loads(line, object_hook=_decode_file)


def portable(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of those values that arrive as they were sent."""
    kept = {}
    for key, value in values.items():
        with suppress(TypeError, ValueError, RecursionError):
            if isinstance(key, str) and (copy := json.loads(json.dumps(value))) == value:
                kept[key] = copy
    return kept


def _encode_file(value: object) -> Message:
    if not isinstance(value, File):
        raise TypeError(f"a {type(value).__name__} cannot leave the tool's process. Use plain data.")
    return {_FILE: [base64.b64encode(value.data).decode(), value.media_type, value.name]}


def _decode_file(value: Message) -> Message | File:
    return File(base64.b64decode(file[0]), *file[1:]) if (file := value.get(_FILE)) else value
