"""Write a reply as a response, whole or as events. Clients follow one item at a time, so only one is ever open."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ferrule.messages import AssistantMessage, ToolCall, Usage
from ferrule.models.encoding import Json, dumps
from ferrule.server.errors import HttpError, body_of
from ferrule.server.protocols.responses.tools import Tools

_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
}
_EVENTS = {
    "message": ("response.content_part", "response.output_text"),
    "reasoning": ("response.reasoning_summary_part", "response.reasoning_summary_text"),
}
"""How the names of the events begin, for an item's one part and for that part's text."""
_CALL_EVENTS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
_CUT_OFF = {"length": "max_output_tokens", "filter": "content_filter"}
_FINAL_CODES = ("context_length_exceeded", "insufficient_quota")
"""Codex repeats a request that failed in the stream, unless its code is one of these or `invalid_prompt`."""


class ResponsesWriter:
    def __init__(self, echo: Json, tools: Tools, keep: Callable[[str, list[Json]], None], *, streams: bool) -> None:
        self.streams, self._tools, self._keep = streams, tools, keep
        self._output: list[Json] = []
        self._response: Json = {"id": _new_id("resp"), "object": "response", "created_at": int(time.time()), **echo}
        self._response |= {"status": "in_progress", "error": None, "incomplete_details": None, "usage": None}
        self._response["output"] = self._output
        self._sequence_number = -1
        self._open: Json | None = None
        self._pieces: list[str] = []
        self._late_reasoning: list[str] = []

    def whole(self, reply: AssistantMessage) -> bytes:
        self.news(reply.text, reply.reasoning)
        self.ending(reply)
        return dumps(self._response)

    def opening(self, model: str) -> bytes:
        self._response["model"] = model
        return self._event("response.created", response=self._response) + self.ping()

    def ping(self) -> bytes:
        """Codex counts events and not comments."""
        return self._delta(self._open["type"], "") if self._open else self._state("in_progress")

    def news(self, text: str, reasoning: str) -> bytes:
        if reasoning and self._open and self._open["type"] == "message":
            self._late_reasoning.append(reasoning)  # clients take only the last message for the answer
            return self._delta("message", text)
        return b"".join(self._delta(kind, new) for kind, new in (("reasoning", reasoning), ("message", text)) if new)

    def ending(self, reply: AssistantMessage) -> bytes:
        reason = _CUT_OFF.get(reply.finish_reason)
        status = "incomplete" if reason else "completed"
        events = [] if reason or reply.calls else [self._delta("message", "")]
        events.append(self._close(status))
        if self._late_reasoning:
            events += [self._delta("reasoning", "".join(self._late_reasoning)), self._close("completed")]
        events += map(self._call, reply.calls)
        self._response |= {"model": reply.model, "usage": _usage(reply.usage)}
        self._response["incomplete_details"] = {"reason": reason} if reason else None
        self._keep(self._response["id"], self._output)
        return b"".join(events) + self._state(status)

    def failure(self, error: HttpError) -> bytes:
        """ferrule has retried already, and an agent would repeat what its tools did. The SDKs raise the outer error."""
        body = body_of(error)
        code = error.code if error.code in _FINAL_CODES else "invalid_prompt"
        self._response["error"] = {"code": code, "message": body["error"]["message"]}
        return self._state("failed", **body)

    def _delta(self, kind: str, text: str) -> bytes:
        start, (part, part_text) = b"", _EVENTS[kind]
        if not self._open or self._open["type"] != kind:
            start = self._close("completed")
            empty: Json = {"role": "assistant", "content": []} if kind == "message" else {"summary": []}
            self._open = {"id": _new_id(_PREFIXES[kind]), "type": kind, **empty}
            start += self._added(self._open) + self._in_part(f"{part}.added", part=_part(kind, ""))
        self._pieces.append(text)
        return start + self._in_part(f"{part_text}.delta", delta=text)

    def _close(self, status: str) -> bytes:
        if not (item := self._open):
            return b""
        text, (part, part_text) = "".join(self._pieces), _EVENTS[item["type"]]
        whole = _part(item["type"], text)
        events = self._in_part(f"{part_text}.done", text=text) + self._in_part(f"{part}.done", part=whole)
        item["content" if item["type"] == "message" else "summary"] = [whole]
        self._open, self._pieces = None, []
        return events + self._done(item, status)

    def _call(self, call: ToolCall) -> bytes:
        item = self._tools.item_of(call)
        item["id"] = _new_id(_PREFIXES[item["type"]])
        if item["type"] not in _CALL_EVENTS:
            return self._added(item) + self._done(item, "completed")
        (field, name), place = _CALL_EVENTS[item["type"]], {"item_id": item["id"], "output_index": len(self._output)}
        events = self._added(item | {field: ""}) + self._event(f"{name}.delta", **place, delta=item[field])
        return events + self._event(f"{name}.done", **place, **{field: item[field]}) + self._done(item, "completed")

    def _added(self, item: Json) -> bytes:
        item = item | {"status": "in_progress"}
        return self._event("response.output_item.added", output_index=len(self._output), item=item)

    def _done(self, item: Json, status: str) -> bytes:
        self._output.append(item := item | {"status": status})
        return self._event("response.output_item.done", output_index=len(self._output) - 1, item=item)

    def _in_part(self, name: str, **fields: object) -> bytes:
        assert self._open
        fields |= {"content_index" if self._open["type"] == "message" else "summary_index": 0}
        fields |= {"logprobs": []} if name.startswith("response.output_text") else {}
        return self._event(name, item_id=self._open["id"], output_index=len(self._output), **fields)

    def _state(self, status: str, **fields: object) -> bytes:
        self._response["status"] = status
        return self._event(f"response.{status}", response=self._response, **fields)

    def _event(self, name: str, **fields: object) -> bytes:
        if not self.streams:
            return b""
        self._sequence_number += 1
        data = dumps({"type": name, "sequence_number": self._sequence_number, **fields})
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


def _new_id(prefix: str) -> str:
    """It is the key to what is kept, so nobody must be able to guess it."""
    return f"{prefix}_{os.urandom(16).hex()}"


def _part(kind: str, text: str) -> Json:
    if kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.total_tokens,
    }
