"""Read the content blocks of a message."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ferrule.messages import File, ToolCall, ToolResult
from ferrule.models.encoding import Json
from ferrule.server.bodies import file_from_data_url
from ferrule.server.errors import invalid
from ferrule.server.gateway.history import earlier_call
from ferrule.server.protocols.messages.writer import UNREADABLE

T = TypeVar("T")
_KINDS = {str: "a string", dict: "an object", bool: "true or false"}
_DEEPEST = 3  # a message, a result in it, and a document in that
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)
_HOSTED = re.compile(r"\w+_tool_\w+|incomplete_\w+|redacted_thinking|fallback|browser_state|container_upload")
"""Blocks that only Anthropic's own servers can use."""


@dataclass(slots=True)
class Content:
    """What some blocks hold, by kind. Where a string comes with a value, it is the value's place in the request."""

    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[tuple[ToolResult, str]] = field(default_factory=list)
    tool_changes: list[tuple[str, Json, str]] = field(default_factory=list)
    """`tool_addition` or `tool_removal`, and the tool."""

    def read(self, blocks: object, where: str, depth: int = 1) -> Content:
        if depth > _DEEPEST:
            raise invalid(where, "the blocks are nested too deeply. Give text and pictures here.")
        if isinstance(blocks, str):
            self.texts.append(blocks)
        elif isinstance(blocks, list):
            for index, block in enumerate(blocks):
                if not isinstance(block, dict):
                    raise invalid(f"{where}[{index}]", "give an object with a type.")
                self._read_block(block, f"{where}[{index}]", depth)
        elif blocks is not None:
            raise invalid(where, "give a string or a list of blocks.")
        return self

    def joined(self, between: str) -> str:
        return between.join(filter(None, self.texts))

    def _read_block(self, block: Json, where: str, depth: int) -> None:
        match kind := value_of(block, "type", str, where):
            case "text":
                self.texts.append(value_of(block, "text", str, where))
            case "tool_use":
                self.calls.append(_call(block, where))
            case "tool_result":
                self._read_result(block, where, depth)
            case "thinking":
                self.thoughts.append(value_of(block, "thinking", str, where))
            case "image" | "document":
                self.texts += [value_of(block, name, str, where, "") for name in ("title", "context")]
                self._read_source(value_of(block, "source", dict, where), f"{where}.source", depth)
            case "search_result" | "compaction":
                self.texts += [value_of(block, name, str, where, "") for name in ("title", "source")]
                self.read(block.get("content"), f"{where}.content", depth + 1)
            case "tool_reference":
                name = value_of(block, "tool_name", str, where)
                self.texts.append(f"You can now call {name}.")
                self.tool_changes.append(("tool_addition", {"name": name}, where))
            case "tool_addition" | "tool_removal":
                self.tool_changes.append((kind, value_of(block, "tool", dict, where), f"{where}.tool"))
            case _ if not _HOSTED.fullmatch(kind[:200]):
                raise invalid(f"{where}.type", "there is no such block. Give text, image, document or a tool's block.")

    def _read_result(self, block: Json, where: str, depth: int) -> None:
        inner = Content().read(block.get("content"), f"{where}.content", depth + 1)
        failed = value_of(block, "is_error", bool, where, False) or block.get("status") == "failed"
        text = inner.joined("\n")
        if failed and "error" not in text[:40].lower():  # most models' servers have no place for the flag
            text = f"Error: {text}"
        result = ToolResult(value_of(block, "tool_use_id", str, where), "", not failed, text, tuple(inner.files))
        self.results.append((result, where))
        self.tool_changes += inner.tool_changes

    def _read_source(self, source: Json, where: str, depth: int) -> None:
        match source.get("type"):
            case "base64":
                if not _MEDIA_TYPE.fullmatch(media_type := value_of(source, "media_type", str, where)):
                    raise invalid(f"{where}.media_type", "give one such as image/png.")
                url = f"data:{media_type};base64,{value_of(source, 'data', str, where)}"
                self.files.append(file_from_data_url(url, "", f"{where}.data"))
            case "text":
                self.texts.append(value_of(source, "data", str, where))
            case "content":
                self.read(source.get("content"), f"{where}.content", depth + 1)
            case _:
                raise invalid(f"{where}.type", "this server fetches no URL and keeps no file. Send it as base64.")


def value_of(block: Json, name: str, kind: type[T], where: str, default: T | None = None) -> T:
    value = default if block.get(name) is None else block[name]
    if not isinstance(value, kind):
        raise invalid(f"{where}.{name}", f"give {_KINDS[kind]}.")
    return value


def _call(block: Json, where: str) -> ToolCall:
    arguments: Any = block.get("input")
    if isinstance(arguments, dict) and arguments.keys() == {UNREADABLE}:
        arguments = arguments[UNREADABLE]
    return earlier_call(value_of(block, "id", str, where), value_of(block, "name", str, where), arguments)
