"""OpenAI's chat completions format, as pure functions, read as loosely as compatible servers write it."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ferrule.events import ReasoningEvent, TextEvent
from ferrule.messages import (
    AssistantMessage,
    File,
    FinishReason,
    Message,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    turns,
)
from ferrule.models.base import UNCOUNTED, Finish, ModelSettings, Part, Request
from ferrule.models.chat_calls import Calls
from ferrule.models.encoding import Json, dumps, given, strictness
from ferrule.models.endings import ending_of, finish_reason, notice_if_unknown
from ferrule.models.failures import error_in_stream
from ferrule.support.text import decode
from ferrule.tools import Tool

REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
_USUAL_KEYS = {"role", "content", "tool_calls"}


def chat_body(request: Request, model: str) -> Json:
    """A whole request as plain data."""
    messages = [item for turn in turns(request.messages) for item in write_turn(turn, model)]
    body = {"model": model, "messages": write_instructions(request) + messages}
    tools = {"tools": [write_tool(tool) for tool in request.tools]} if request.tools else {}
    return body | tools | write_settings(request.settings, has_tools=bool(tools))


def write_instructions(request: Request) -> list[Json]:
    return [{"role": "system", "content": request.instructions}] if request.instructions else []


def write_tool(tool: Tool) -> Json:
    return {"type": "function", "function": tool.spec() | strictness(tool)}


def write_settings(settings: ModelSettings, *, has_tools: bool, max_tokens_key: str = "max_tokens") -> Json:
    choice: Any = settings.tool_choice if has_tools else None
    if choice not in (None, "auto", "none", "required"):
        choice = {"type": "function", "function": {"name": choice}}
    return given(
        **settings.sampling(),
        **{max_tokens_key: settings.max_tokens},
        reasoning_effort=settings.reasoning_effort,
        tool_choice=choice,
        stop=settings.stop and list(settings.stop),
    )


def write_turn(turn: Sequence[Message], model: str | None) -> list[Json]:
    """One message, or all results of one step. `model` decides whose reasoning goes back."""
    first = turn[0]
    if isinstance(first, UserMessage):
        return [{"role": "user", "content": _content(first.text, first.files)}]
    if isinstance(first, AssistantMessage):
        return [_write_assistant(first, own=first.model == model)]
    items: list[Json] = []
    images: list[File] = []
    for result in turn:
        assert isinstance(result, ToolResult)
        items.append({"role": "tool", "tool_call_id": result.id, "content": result.text})
        if result.files:
            images += [file for file in result.files if file.is_image]
    if images:  # a tool message holds only text, and nothing may come between a step's results
        items.append({"role": "user", "content": _content("The images that the tools returned:", images)})
    return items


def _write_assistant(message: AssistantMessage, *, own: bool) -> Json:
    item: Json = {"role": "assistant", "content": message.text}
    if own and message.opaque:  # the same model may have written other keys through another protocol
        item |= {key: message.opaque[key] for key in REASONING_KEYS if key in message.opaque}
    if message.calls:
        item["tool_calls"] = [_write_call(call, own=own) for call in message.calls]
    return item


def _write_call(call: ToolCall, *, own: bool) -> Json:
    function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
    item: Json = {"id": call.id, "type": "function", "function": function}
    if own and call.opaque and "extra_content" in call.opaque:
        item["extra_content"] = call.opaque["extra_content"]
    return item


def _content(text: str, files: Sequence[File]) -> str | list[Json]:
    return [{"type": "text", "text": text}, *map(_write_file, files)] if files else text


def _write_file(file: File) -> Json:
    if not (file.is_image or file.media_type == "application/pdf"):
        return {"type": "text", "text": file_as_text(file)}
    url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": file.name or "file.pdf", "file_data": url}}


def file_as_text(file: File) -> str:
    """A text file's label and content; of any other file, only the label."""
    # The content decides: by its name, `.ts` is a video and `Makefile` is nothing.
    text = None if file.is_image or file.media_type == "application/pdf" else decode(file.data)
    return str(file) if text is None else f"{file}\n{text}"


class ChatDecoder:
    """Turns the chunks of one reply into parts. A reply that was not streamed is a single chunk."""

    is_thinking = False

    def __init__(self, tools: Sequence[Tool] = ()) -> None:
        self.size = 0
        """How much the model has written, in characters."""
        self.ended = False
        self._reason: FinishReason = "stop"
        self._notices: list[Part] = []
        self._usage = UNCOUNTED
        self._calls = Calls(tools)
        self._wrote = False
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []

    @property
    def is_filtered(self) -> bool:
        return self._reason == "filter"

    def read(self, chunk: Json) -> list[Part]:
        if chunk.get("error"):
            raise error_in_stream(chunk)
        if usage := chunk.get("usage"):
            self._read_usage(usage)
        if not (choices := chunk.get("choices")):
            if chunk.get("object") == "error":  # older vLLM
                raise error_in_stream({"error": chunk})
            if (status := chunk.get("base_resp") or {}).get("status_code"):  # MiniMax
                raise error_in_stream({"error": status.get("status_msg")})
            return []
        choice = choices[0]
        if choice.get("finish_reason"):
            self._end(choice)
        if not (delta := choice.get("delta")):
            if not (delta := choice.get("message")):
                return []
            if self._wrote:  # the last chunk sums up the reply
                delta = {"tool_calls": delta.get("tool_calls")}
        parts = [] if delta.keys() <= _USUAL_KEYS else self._read_extras(delta)
        if content := delta.get("content") or delta.get("refusal"):
            self._wrote = "delta" in choice
            if type(content) is str:
                self.size += len(content)
                parts.append(TextEvent(content))
            else:
                parts += self._read_blocks(content)
        for fragment in delta.get("tool_calls") or ():
            self.size += self._calls.read(fragment)
        return parts

    def finish(self) -> list[Part]:
        calls = self._calls.finish(cut_off=self._reason != "stop")
        opaque: Json = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        if self._details:
            opaque["reasoning_details"] = _merge_details(self._details)
        return [*calls, *self._notices, Finish(self._reason, self._usage, opaque or None)]

    def _end(self, choice: Json) -> None:
        written = choice["finish_reason"]
        if ending_of(native := choice.get("native_finish_reason")) in ("filter", "overflow"):  # OpenRouter's
            written = native
        elif choice.get("error"):
            raise error_in_stream(choice)
        self.ended = True
        if self._reason == "stop":  # some servers close every stream with one more `stop`
            self._reason = finish_reason(written)
            self._notices = self._notices or notice_if_unknown(written)

    def _read_extras(self, delta: Json) -> list[Part]:
        thought = ""
        for key in ("reasoning_content", "reasoning"):  # vLLM sends the same text under both
            if isinstance(delta.get(key), str) and delta[key]:
                thought = delta[key]
                self._reasoning.setdefault(key, []).append(thought)
        details = delta.get("reasoning_details") or ()
        self._details += details
        self.size += len(thought) or sum(len(str(detail)) for detail in details)
        if delta.get("refusal"):
            self.ended, self._reason = True, "filter"
        if (older := delta.get("function_call")) and not delta.get("tool_calls"):  # some proxies send both forms
            self.size += self._calls.read({"function": older})
        return [ReasoningEvent(thought)] if thought else []

    def _read_blocks(self, blocks: list[Json]) -> list[Part]:
        """Mistral's content is a list of thinking and text."""
        parts: list[TextEvent | ReasoningEvent] = []
        for block in blocks:
            parts += [ReasoningEvent(inner["text"]) for inner in block.get("thinking", ()) if inner.get("text")]
            parts += [TextEvent(block["text"])] if block.get("text") else []
        self.size += sum(len(part.text) for part in parts)
        return [*parts]

    def _read_usage(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
        read, written = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
        self._usage = Usage(read, written, cached, 1, int(details.get("cache_write_tokens") or 0))


def _merge_details(details: list[Json]) -> list[Json]:
    """OpenRouter streams each signed reasoning block in pieces, and wants it back whole."""
    merged: list[Json] = []
    for _, group in groupby(details, lambda piece: (piece.get("type"), piece.get("index"), piece.get("data"))):
        pieces = list(group)
        block = pieces[0] | {key: value for piece in pieces for key, value in piece.items() if value}
        merged.append(block | {k: "".join(p.get(k) or "" for p in pieces) for k in ("text", "summary") if k in block})
    return merged
