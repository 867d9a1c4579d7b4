"""Turn what a server returned into text and files."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from typing import Any

import mcp_types as types

from ferrule.messages import File

Part = str | File
Contents = types.TextResourceContents | types.BlobResourceContents


def result_parts(result: types.CallToolResult) -> list[Part]:
    parts = [content_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, [part for part in parts if isinstance(part, str)]):
        parts.append(json.dumps(data, ensure_ascii=False))
    return parts


def resource_part(contents: Contents) -> Part:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    return File(base64.b64decode(contents.blob), contents.mime_type or "application/octet-stream", contents.uri)


def as_text(parts: Iterable[Part]) -> str:
    return "\n".join(map(str, parts))


def as_output(parts: list[Part]) -> list[Part] | str | None:
    return parts if any(isinstance(part, File) for part in parts) else as_text(parts) or None


def content_part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource():
            return resource_part(block.resource)
        case types.ResourceLink():
            return " ".join(filter(None, [f"[{block.name}: resource {block.uri}]", block.description]))
        case _:
            return File(base64.b64decode(block.data), block.mime_type, block.type)


def _repeats(data: Any, texts: list[str]) -> bool:
    """Whether the text already says it. Servers send both, and wrap a value that is no object as `{"result": ...}`."""
    values = [_as_json(text) for text in texts]
    forms = [*texts, *values, texts, values]
    return data in forms or (isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in forms)


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
