"""Turn what a server returned into text and files. The tool has run by then, so an odd part costs only itself."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from ferrule.messages import File

Part = str | File
Contents = types.TextResourceContents | types.BlobResourceContents

_UNUSED = ("annotations", "icons", "_meta")
_KNOWN = ("content", "structuredContent", "isError", "resultType", "_meta")
_BASE64 = re.compile(r"(?:data:[^,]*;base64,)?([\w\s+/-]*+)[=\s]*", re.ASCII)


async def mend_result(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """A middleware, since the SDK refuses a whole result over one part that it does not know."""
    result = await send(message)
    if message.method != "tools/call" or result.get("resultType", "complete") != "complete":
        return result

    def is_valid(candidate: dict[str, Any]) -> bool:
        with suppress(ValidationError):
            validate_server_result(message.method, message.context.protocol_version, candidate)
            return True
        return False

    if is_valid(result):
        return result
    content, data = result.get("content"), result.get("structuredContent")
    if content is None:  # older servers put their answer in a key of their own
        content = {key: value for key, value in result.items() if key not in _KNOWN} or []
    bare = {"resultType": "complete", "isError": result.get("isError") in (True, "true")}
    blocks = [_tidied(block) for block in (content if isinstance(content, list) else [content]) if block is not None]
    blocks = [block if is_valid(bare | {"content": [block]}) else _as_text_block(block) for block in blocks]
    if data not in (None, []):  # before protocol 2026-07-28 it has to be an object
        if isinstance(data, dict):
            bare["structuredContent"] = data
        elif data not in _forms([block["text"] for block in blocks if block["type"] == "text"]):
            blocks.append(_as_text_block(data))
    return bare | {"content": blocks}


def _tidied(block: Any) -> Any:
    if not (isinstance(block, dict) and "type" in block):
        return block
    tidy = {key: value for key, value in block.items() if key not in _UNUSED and value is not None}
    if tidy["type"] in ("image", "audio"):
        tidy.setdefault("mimeType", tidy.get("mime_type") or "application/octet-stream")
    return tidy


def _as_text_block(block: Any) -> dict[str, str]:
    said = block["text"] if isinstance(block, dict) and block.keys() - {"type"} == {"text"} else block
    return {"type": "text", "text": said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)}


def result_parts(result: types.CallToolResult) -> list[Part]:
    parts = [content_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and data not in (forms := _forms(parts)) and not _wraps(data, forms):
        parts.append(json.dumps(data, ensure_ascii=False))
    return parts


def structured(result: types.CallToolResult, parts: list[Part]) -> Any:
    """The result for a program: the structured one alone, without the wrapper around a value that is no object."""
    data, forms = result.structured_content, _forms(parts)
    if data is None or any(isinstance(part, File) for part in parts):
        return as_output(parts)
    return next(iter(data.values())) if data not in forms and _wraps(data, forms) else data


def resource_part(contents: Contents) -> Part:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    return _file(contents.blob, contents.mime_type or "application/octet-stream", contents.uri)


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
            return _file(block.data, block.mime_type, block.type)


def _file(encoded: str, media_type: str, name: str) -> Part:
    """Servers also send a data URL, the URL-safe alphabet, or no padding."""
    if found := _BASE64.fullmatch(encoded):
        with suppress(ValueError):
            return File(base64.urlsafe_b64decode(found[1] + "=="), media_type, name)
    return f"[{name}: {media_type}, left out because it is not base64: {encoded[:200]}]"


def _forms(parts: list[Part]) -> list[Any]:
    """The values that the text already gives. Servers send a structured result as text too."""
    texts = [part for part in parts if isinstance(part, str)]
    values = [_as_json(text) for text in texts]
    return [*texts, *values, texts, values]


def _wraps(data: Any, forms: list[Any]) -> bool:
    """Servers wrap a value that is no object, as in `{"result": ...}`."""
    return isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in forms


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
