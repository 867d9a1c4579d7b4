"""Write a reply as a message, whole or in events, and a failure as Anthropic's error."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

import orjson

from ferrule.messages import NO_USAGE, AssistantMessage, ToolCall, Usage
from ferrule.models.encoding import Json, dumps
from ferrule.server.errors import HttpError
from ferrule.server.gateway.turn import DeclaredTool, arguments_text
from ferrule.support.redaction import redact

UNREADABLE = "INVALID_JSON"
"""The key under which an input holds arguments that are no JSON object."""
# Clients drop thinking that has no signature. A provider's own is kept by the gateway, under the call's id.
_SIGNATURE = "ZmVycnVsZQ=="
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class MessagesWriter:
    def __init__(self, tools: Sequence[DeclaredTool], prefill: str, *, streams: bool, shows_thinking: bool) -> None:
        self.streams, self._tools, self._shows_thinking = streams, tools, shows_thinking
        self._prefill, self._held = prefill, ""
        self._index, self._open = -1, ""

    def whole(self, reply: AssistantMessage) -> bytes:
        content: list[Json] = []
        if reply.reasoning and self._shows_thinking:
            content.append({"type": "thinking", "thinking": reply.reasoning, "signature": _SIGNATURE})
        if text := self._after_prefill(reply.text) or self._held:
            content.append({"type": "text", "text": text})
        content += [_tool_use(call, orjson.Fragment(self._input(call))) for call in reply.calls]
        return dumps(_message(reply.model, content, _stop_reason(reply), reply.usage))

    def opening(self, model: str) -> bytes:
        return _event("message_start", message=_message(model, [], None, NO_USAGE))

    def ping(self) -> bytes:
        """The SDKs hide a ping from a program that waits for events, so it comes with an empty piece of a block."""
        kind = self._open or ("thinking" if self._shows_thinking or self._tools else "text")
        return _event("ping") + self._piece(kind, "")

    def news(self, text: str, reasoning: str) -> bytes:
        events = self._more("thinking", reasoning if self._shows_thinking else "")
        events += self._more("text", self._after_prefill(text))
        return events or (self.ping() if text or reasoning else b"")  # what is not shown must not be silence

    def ending(self, reply: AssistantMessage) -> bytes:
        events = [self._more("text", self._held)]
        for call in reply.calls:
            events.append(self._start(_tool_use(call, {})))
            events.append(self._delta("input_json_delta", partial_json=self._input(call).decode()))
        delta = {"stop_reason": _stop_reason(reply), "stop_sequence": None}
        events += [self._stop(), _event("message_delta", delta=delta, usage=_usage(reply.usage))]
        return b"".join(events) + _event("message_stop")

    def failure(self, error: HttpError) -> bytes:
        return _event("error", error=error_body(error)["error"])

    def _after_prefill(self, text: str) -> str:
        """The client has the reply's beginning already. Text is held for as long as it may be that."""
        if not self._prefill:
            return text
        self._held += text
        start = self._held.lstrip()
        if len(start) < len(self._prefill) and self._prefill.startswith(start):
            return ""
        rest = start[len(self._prefill) :] if start.startswith(self._prefill) else self._held
        self._prefill = self._held = ""
        return rest

    def _input(self, call: ToolCall) -> bytes:
        """Clients complete broken JSON or read it as `{}`, and run the tool. So it goes in a form that they refuse."""
        text = arguments_text(call).encode(errors="replace")
        with suppress(ValueError):
            if isinstance(orjson.loads(text), dict):
                return text
        takes_any_object = any(tool.name == call.name and not tool.parameters.get("required") for tool in self._tools)
        return dumps(text.decode() if takes_any_object else {UNREADABLE: text.decode()})

    def _more(self, kind: str, text: str) -> bytes:
        return self._piece(kind, text) if text else b""

    def _piece(self, kind: str, text: str) -> bytes:
        start = b""
        if self._open != kind:
            start = self._start({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))
        return start + self._delta(f"{kind}_delta", **{kind: text})

    def _start(self, block: Json) -> bytes:
        before = self._stop()
        self._index, self._open = self._index + 1, block["type"]
        return before + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, kind: str, **fields: str) -> bytes:
        return _event("content_block_delta", index=self._index, delta={"type": kind, **fields})

    def _stop(self) -> bytes:
        signature = self._delta("signature_delta", signature=_SIGNATURE) if self._open == "thinking" else b""
        return signature + _event("content_block_stop", index=self._index) if self._open else b""


def error_body(error: HttpError) -> Json:
    message = redact(str(error))
    if error.code == "context_length_exceeded":  # clients look for these words, and then shorten the conversation
        message = f"prompt is too long: {message}"
    kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message, "details": {"error_code": error.code}}}


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


def _message(model: str, content: list[Json], stop_reason: str | None, usage: Usage) -> Json:
    head = {"id": f"msg_{os.urandom(12).hex()}", "type": "message", "role": "assistant", "model": model}
    return head | {"content": content, "stop_reason": stop_reason, "stop_sequence": None, "usage": _usage(usage)}


def _tool_use(call: ToolCall, input: object) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": input}


def _stop_reason(reply: AssistantMessage) -> str:
    return "tool_use" if reply.calls and reply.finish_reason == "stop" else _STOP_REASONS[reply.finish_reason]


def _usage(usage: Usage) -> Json:
    """Here the three kinds of input add up to the whole."""
    return {
        "input_tokens": max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0),
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
    }
