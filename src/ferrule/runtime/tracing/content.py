"""Messages as the GenAI conventions write them in a span, without keys and without the bytes of files."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from ferrule.limits import MAX_DEPTH
from ferrule.messages import AssistantMessage, Message, RawCall, ToolCall, ToolResult
from ferrule.support.key_shapes import is_named_secret
from ferrule.support.redaction import HIDDEN, redact

Json = dict[str, Any]


def is_wanted() -> bool:
    chosen = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return chosen.strip().lower() in ("true", "span_only", "span_and_event")


def encode(value: object) -> str:
    return json.dumps(_redacted(value), ensure_ascii=False)


def write_message(message: Message) -> Json:
    if isinstance(message, AssistantMessage):
        parts = [*text_parts(message.reasoning, "reasoning"), *text_parts(message.text)]
        return {"role": "assistant", "parts": [*parts, *map(call_part, message.calls)]}
    if isinstance(message, ToolResult):
        parts = [{"type": "tool_call_response", "id": message.id, "response": message.text}]
    else:
        parts = text_parts(message.text)
    return {"role": message.role, "parts": parts + text_parts("\n".join(map(str, message.files)))}


def text_parts(text: str, kind: str = "text") -> list[Json]:
    return [{"type": kind, "content": text}] if text else []


def call_part(call: ToolCall | RawCall) -> Json:
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}


def clean(text: str) -> str:
    """Half of a surrogate pair would make the exporter drop the whole batch."""
    return redact(text).encode(errors="replace").decode()


def _redacted(value: object, depth: int = 0) -> object:
    """Text by text, since JSON's escapes would hide a key from the search."""
    if depth > MAX_DEPTH:
        return "..."
    if isinstance(value, Mapping):
        members = {key: HIDDEN if is_named_secret(key, member) else member for key, member in value.items()}
        return {clean(str(key)): _redacted(member, depth + 1) for key, member in members.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item, depth + 1) for item in value]
    return value if isinstance(value, int | float | None) else clean(str(value))
