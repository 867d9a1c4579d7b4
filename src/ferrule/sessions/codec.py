"""The stored form of an entry, whatever the database: one JSON object, with files and oversized results beside it.

A field that holds its default is left out, and a field that is not known is ignored, so adding one needs no new
format version. Adding a kind of entry does. `json` is used because `orjson` refuses big integers and lone surrogates.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import Any

from ferrule.errors import StoreError
from ferrule.messages import (
    NO_USAGE,
    AssistantMessage,
    File,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    charged,
    charges_of,
)
from ferrule.prices import Charge
from ferrule.sessions.entries import Compaction, Entry, Started

Record = dict[str, Any]
Keep = Callable[[bytes], str]
"""Puts bytes aside, and returns the text that stands for them in the record."""
Fetch = Callable[[str], bytes]


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def encode(entry: Entry, keep: Keep) -> bytes:
    return to_bytes(as_text(as_record(entry, keep)))


def as_text(record: Record, *, ascii_only: bool = False) -> str:
    try:
        return (_ascii_encoder if ascii_only else _encoder).encode(record)
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(f"A message cannot be stored: {error}. Arguments and opaque data must be JSON.") from None


def decode(bodies: Iterable[bytes], fetch: Fetch) -> list[Entry]:
    """Raises `ValueError`, `TypeError` or `KeyError` for what `encode` did not write."""
    return [read_record(record, fetch) for record in json.loads(to_text(b"[%b]" % b",".join(bodies)))]


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return dict(value)


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_dict)
_ascii_encoder = json.JSONEncoder(separators=(",", ":"), default=_as_dict)


def as_record(entry: Entry, keep: Keep) -> Record:
    if isinstance(entry, Started):
        return {"kind": "started", "id": entry.id}
    if isinstance(entry, Compaction):
        return _set(
            kind="compaction",
            start=entry.start or None,
            summary=entry.summary or None,
            abridged=entry.abridged or None,
            kept=entry.kept or None,
            usage=usage_as_json(entry.usage),
        )
    if isinstance(entry, AssistantMessage):
        return _set(
            kind="assistant",
            text=entry.text or None,
            calls=[_call_record(call) for call in entry.calls] or None,
            reasoning=entry.reasoning or None,
            model=entry.model or None,
            usage=usage_as_json(entry.usage),
            opaque=entry.opaque,
            finish_reason=None if entry.finish_reason == "stop" else entry.finish_reason,
        )
    files = [{"name": file.name, "media_type": file.media_type, "data": keep(file.data)} for file in entry.files]
    if isinstance(entry, UserMessage):
        return _set(kind="user", text=entry.text, files=files or None, automatic=entry.automatic or None)
    return _set(
        kind="tool",
        id=entry.id,
        name=entry.name,
        ok=entry.ok,
        text=entry.text,
        files=files or None,
        seconds=entry.seconds or None,
        full_text=None if entry.full_text is None else keep(to_bytes(entry.full_text)),
        usage=usage_as_json(entry.usage),
    )


def _call_record(call: ToolCall) -> Record:
    return _set(
        id=call.id,
        name=call.name,
        arguments=call.arguments,
        repairs=call.repairs or None,
        dialect=call.dialect,
        opaque=call.opaque,
    )


def usage_as_json(usage: Usage) -> Record | None:
    if usage == NO_USAGE:
        return None
    return _set(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        requests=usage.requests,
        cache_write_tokens=usage.cache_write_tokens or None,
        charges=charges_of(usage) or None,
    )


def _set(**fields: Any) -> Record:
    return {name: value for name, value in fields.items() if value is not None}


def read_record(record: Record, fetch: Fetch) -> Entry:
    kind, get = record["kind"], record.get
    if kind == "started":
        return Started(record["id"])
    if kind == "assistant":
        calls, usage = tuple(map(_call, get("calls", ()))), read_usage(get("usage"))
        text, reasoning, reason = get("text", ""), get("reasoning", ""), get("finish_reason", "stop")
        return AssistantMessage(text, calls, reasoning, get("model", ""), usage, get("opaque"), reason)
    if kind == "compaction":
        abridged = tuple((place, length) for place, length in get("abridged", ()))
        return Compaction(
            get("start", 0), get("summary", ""), abridged, read_usage(get("usage")), tuple(get("kept", ()))
        )
    files = tuple(_file(file, fetch) for file in record["files"]) if "files" in record else ()
    if kind == "user":
        return UserMessage(record["text"], files, get("automatic", False))
    if kind == "tool":
        whole = to_text(fetch(record["full_text"])) if "full_text" in record else None
        seconds, usage = get("seconds", 0.0), read_usage(get("usage"))
        return ToolResult(record["id"], record["name"], record["ok"], record["text"], files, seconds, whole, usage)
    raise ValueError(f"no entry is of the kind {kind!r}")


def _call(record: Record) -> ToolCall:
    repairs, get = tuple(record.get("repairs", ())), record.get
    return ToolCall(record["id"], record["name"], record["arguments"], repairs, get("dialect"), get("opaque"))


def _file(record: Record, fetch: Fetch) -> File:
    return File(fetch(record["data"]), record["media_type"], record["name"])


def read_usage(counts: Record | None) -> Usage:
    if counts is None:
        return NO_USAGE
    first = counts["input_tokens"], counts["output_tokens"], counts["cached_tokens"], counts["requests"]
    return charged((*first, counts.get("cache_write_tokens", 0)), [Charge(*one) for one in counts.get("charges", ())])
