"""Write a reply as a chat completion, whole or in chunks."""

from __future__ import annotations

import os
import time
from collections.abc import Container

from ferrule.messages import AssistantMessage, ToolCall, Usage
from ferrule.models.encoding import Json, dumps
from ferrule.server.errors import HttpError, body_of
from ferrule.server.gateway.turn import arguments_text, input_text


class ChatWriter:
    def __init__(self, custom_tools: Container[str], *, streams: bool, wants_usage: bool) -> None:
        self.streams, self._wants_usage, self._custom_tools = streams, wants_usage, custom_tools
        self._head: Json = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time())}

    def whole(self, reply: AssistantMessage) -> bytes:
        self._head["model"] = reply.model
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else ""), "refusal": None}
        message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        message |= {"tool_calls": [*map(self._call, reply.calls)]} if reply.calls else {}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
        return dumps(self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)})

    def opening(self, model: str) -> bytes:
        self._head["model"] = model
        return self._chunk({"role": "assistant", "content": ""})

    def ping(self) -> bytes:
        return self._chunk({})  # clients count chunks, and no comments

    def news(self, text: str, reasoning: str) -> bytes:
        thought = self._chunk({"reasoning_content": reasoning}) if reasoning else b""
        return thought + self._chunk({"content": text}) if text else thought

    def failure(self, error: HttpError) -> bytes:
        return _event(body_of(error))

    def ending(self, reply: AssistantMessage) -> bytes:
        self._head["model"] = reply.model  # of a list of fallbacks, only now is it known which one answered
        events = [
            self._chunk({"tool_calls": [{"index": at, **self._call(call)}]}) for at, call in enumerate(reply.calls)
        ]
        events.append(self._chunk({}, _finish_reason(reply)))
        if self._wants_usage:
            usage = {"object": "chat.completion.chunk", "choices": [], "usage": _usage(reply.usage)}
            events.append(_event(self._head | usage))
        return b"".join(events) + b"data: [DONE]\n\n"

    def _call(self, call: ToolCall) -> Json:
        if call.name in self._custom_tools:
            return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": input_text(call)}}
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_text(call)}}

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event(self._head | {"object": "chat.completion.chunk", "choices": [choice]})


def _event(value: object) -> bytes:
    return b"data: %b\n\n" % dumps(value)


def _finish_reason(reply: AssistantMessage) -> str:
    if reply.finish_reason == "filter":
        return "content_filter"
    return "tool_calls" if reply.calls and reply.finish_reason == "stop" else reply.finish_reason


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
