"""Carry a platform's history to the next process, as the file that its `save` writes, in the session's notes."""

from __future__ import annotations

import base64
import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ferrule.compat.jarvis.base_platform import BasePlatform
from ferrule.errors import ModelError
from ferrule.messages import Message
from ferrule.models import Request
from ferrule.support.redaction import redact

NOTE = "jarvis_platform"
_VERSION = 1


def saved(platform: BasePlatform, name: str, request: Request) -> dict[str, Any] | None:
    """The note for a platform that has just answered the request, if it can save. Blocks."""
    with tempfile.TemporaryDirectory(prefix="ferrule-chat-") as folder:
        path = Path(folder, "chat.json")
        if not platform.save(str(path)):
            return None
        content = path.read_bytes()
    if redact(text := content.decode(errors="replace")) != text:
        raise ModelError(f"What {name} saved holds a key, so it is not stored.")
    return {
        "version": _VERSION,
        "count": len(request.messages),
        "digest": _digest(name, request.instructions, request.messages),
        "file": base64.b64encode(content).decode(),
    }


def answered_in(note: object, name: str, request: Request) -> list[Message] | None:
    """The messages that the saved platform had answered, if the request begins with just those."""
    match note:
        case {"version": version, "count": int(count), "digest": digest, "file": str()} if version == _VERSION:
            start = list(request.messages[:count])
            return start if digest == _digest(name, request.instructions, start) else None
    return None


def restore(platform: BasePlatform, note: dict[str, Any]) -> bool:
    """Blocks."""
    with tempfile.TemporaryDirectory(prefix="ferrule-chat-") as folder:
        path = Path(folder, "chat.json")
        path.write_bytes(base64.b64decode(note["file"], validate=True))
        return bool(platform.restore(str(path)))


def _digest(name: str, instructions: str, messages: Sequence[Message]) -> str:
    told = [(one.role, one.text, [str(file) for file in getattr(one, "files", ())]) for one in messages]
    return hashlib.sha256(json.dumps([name, instructions, told]).encode()).hexdigest()
