"""A whole session as one JSON text, for an application that keeps it in a place of its own.

The content is JSON inside one string of that JSON. A database's JSON column refuses NUL, lone surrogates and NaN, and
reorders keys and respells numbers, but leaves a string alone. So a checksum can vouch for all of it, as in a store.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from ferrule.errors import StoreError
from ferrule.sessions.codec import Record, as_record, as_text, read_record, to_bytes
from ferrule.sessions.hiding import Hider
from ferrule.sessions.log import SessionLog

FORMAT, FORMAT_VERSION = "ferrule-session", 1


def to_json(log: SessionLog) -> str:
    hider = Hider(*log.keys)
    hider.refresh()
    content = as_text(_record(log, hider), ascii_only=True)
    checksum = crc32(content.encode())
    return json.dumps({"format": FORMAT, "version": FORMAT_VERSION, "checksum": checksum, "content": content})


def from_json(given: object) -> SessionLog:
    whole = _parsed(given)
    if not isinstance(whole, Mapping) or whole.get("format") != FORMAT:
        raise _unreadable("it is other JSON")
    version, content = whole.get("version"), whole.get("content")
    if type(version) is not int or version < 1:
        raise _unreadable("it has no format version")
    if version > FORMAT_VERSION:
        raise StoreError("This session's JSON was written by a newer ferrule. Upgrade ferrule.")
    if not isinstance(content, str) or whole.get("checksum") != crc32(to_bytes(content)):
        raise _unreadable("it has been changed")
    try:
        return _log(json.loads(content))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise _unreadable("its content is damaged") from None


def _record(log: SessionLog, hider: Hider) -> Record:
    state = dict(log.tool_state)
    for key, value in state.items():
        _check_state(key, value, hider)
    entries = [as_record(hider.entry(entry), lambda data: b64encode(data).decode()) for entry in log.entries]
    members = {id: log.find_child(id) for id in sorted(log.started)}
    return {
        "id": log.id,
        "entries": entries,
        "state": hider.clean(state),
        "ferrule": hider.clean(log.run_state.as_notes()),
        "model": hider.clean(log.conversation.notes),
        "members": {call: _record(member, hider) for call, member in members.items() if member.entries},
    }


def _log(record: Record) -> SessionLog:
    log = SessionLog()
    log.id = log.conversation.id = record["id"]
    for entry in record["entries"]:
        log.record(read_record(entry, b64decode))
    log.tool_state, log.conversation.notes = record["state"], record["model"]
    for name, value in record["ferrule"].items():
        log.run_state.take_note(name, value)
    log.children = {call: _log(member) for call, member in record["members"].items()}
    return log


def _check_state(key: object, value: object, hider: Hider) -> None:
    try:
        fault = _not_json({key: value})
    except RecursionError:
        fault = "itself, or is nested too deeply"
    if fault:
        raise StoreError(
            f"The session's state under {hider.text(repr(key))} is not JSON: it holds {fault}. "
            "Use dicts, lists, strings, numbers, booleans and None, and pass anything else in deps."
        )


def _not_json(value: object) -> str | None:
    """The first part that would not come back as it is. `json` itself would quietly change a tuple or a key."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            return "a key that is not a string"
        value = list(value.values())
    if isinstance(value, list):
        return next(filter(None, [_not_json(item) for item in value]), None)
    return None if isinstance(value, str | int | float | None) else f"a value of type {type(value).__name__}"


def _parsed(given: object) -> Any:
    if isinstance(given, Mapping):  # a driver has read a JSON column
        return given
    if not isinstance(given, str | bytes | bytearray | memoryview):
        raise _unreadable(f"it is of type {type(given).__name__}")
    try:
        return json.loads(given.removeprefix("\ufeff") if isinstance(given, str) else bytes(given))
    except (ValueError, RecursionError):
        raise _unreadable("it is cut off, or is not one JSON value") from None


def _unreadable(reason: str) -> StoreError:
    return StoreError(f"This cannot be read as a session: {reason}. Pass all that Session.to_json() gave, unchanged.")
