"""Anthropic's Messages protocol: how a reply is read."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass

from ferrule.errors import ModelError
from ferrule.events import ReasoningEvent, TextEvent
from ferrule.messages import RawCall, Usage
from ferrule.models.base import Finish, Part
from ferrule.models.encoding import Json
from ferrule.models.endings import ending_of, finish_reason, notice_if_unknown
from ferrule.models.failures import error_in_stream
from ferrule.models.resent import distinct, is_blank, joined
from ferrule.models.signed import call_slot, text_slot

OPAQUE_KEY = "anthropic"
THINKING = ("thinking", "redacted_thinking")

_FIELD_OF_DELTA = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@dataclass(frozen=True, slots=True)
class Pause(Finish):
    """The turn is not over."""


class AnthropicDecoder:
    def __init__(self) -> None:
        self.size, self.ended = 0, False
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._pieces: dict[object, dict[str, list[str]]] = {}
        self._usage: dict[str, int] = {}
        self._stop: Json = {}

    @property
    def is_thinking(self) -> bool:
        return bool(self._blocks) and self._blocks[-1][0].get("type") in THINKING

    @property
    def is_filtered(self) -> bool:
        return ending_of(self._stop.get("stop_reason")) == "filter"

    def read(self, chunk: Json) -> list[Part]:
        kind = chunk.get("type")
        if kind == "content_block_delta":
            delta = chunk["delta"]
            field = _FIELD_OF_DELTA.get(delta.get("type"))
            return self._add(self._pieces[chunk.get("index")], field, delta.get(field)) if field else []
        if chunk.get("error"):
            raise error_in_stream(chunk)
        if kind == "content_block_start":
            return self._open(chunk.get("index"), chunk["content_block"])
        if kind in ("message_start", "message"):  # the second is a reply that was not streamed
            message = chunk.get("message", chunk)
            self._count(message)
            self._stop, self.ended = message, kind == "message"
            return [part for place in enumerate(message.get("content") or ()) for part in self._open(*place)]
        if kind == "message_delta":
            self._count(chunk)
            self._stop = self._stop | {key: value for key, value in chunk["delta"].items() if value}
        self.ended |= kind == "message_stop"
        return []

    def finish(self) -> list[Part]:
        reason = finish_reason(written_reason := self._stop.get("stop_reason"))
        calls: list[RawCall] = []
        layout: list[Json] = []
        for start, pieces in self._blocks:
            block = start | {field: "".join(texts) for field, texts in pieces.items()}
            arguments = block.pop("partial_json", None)
            if block["type"] == "text":
                layout.append(text_slot(block.get("text") or ""))
            elif block["type"] == "tool_use":
                if reason != "filter":
                    arguments = joined(pieces.get("partial_json", ()), cut_off=reason == "length")
                    arguments = (is_blank(arguments) and block.get("input")) or arguments
                    calls.append(RawCall(block["name"], arguments, block.get("id") or ""))
                    layout.append(call_slot())
            elif block["type"] != "thinking" or block.get("signature"):
                with suppress(ValueError):  # a server's own call that was cut off
                    layout.append(block | {"input": json.loads(arguments)} if arguments else block)
        if reason == "filter" and not any(entry.get("length") for entry in layout):
            why = (self._stop.get("stop_details") or {}).get("explanation") or "no cause given"
            raise ModelError(f"the model refused ({why})", "refusal")
        count = self._usage.get
        cached = count("cache_read_input_tokens", 0)
        written = count("cache_creation_input_tokens", 0)
        read = count("input_tokens", 0) + written + cached
        usage, opaque = Usage(read, count("output_tokens", 0), cached, 1, written), {OPAQUE_KEY: {"layout": layout}}
        if written_reason == "pause_turn" and not calls:
            return [Pause("length", usage, opaque)]
        return [*distinct(calls).values(), *notice_if_unknown(written_reason), Finish(reason, usage, opaque)]

    def _open(self, index: object, block: Json) -> list[Part]:
        pieces = self._pieces[index] = {}
        self._blocks.append((block, pieces))
        self.size += len(str(block))
        return self._add(pieces, "thinking", block.get("thinking")) + self._add(pieces, "text", block.get("text"))

    def _add(self, pieces: dict[str, list[str]], field: str, text: str | None) -> list[Part]:
        if not text:
            return []
        pieces.setdefault(field, []).append(text)
        self.size += len(text)
        return [TextEvent(text)] if field == "text" else [ReasoningEvent(text)] if field == "thinking" else []

    def _count(self, holder: Json) -> None:
        """Later counts are totals, not additions."""
        self._usage |= {key: value for key, value in (holder.get("usage") or {}).items() if type(value) is int}
