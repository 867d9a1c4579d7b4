"""One completion as an HTTP response. The work stops when its client goes away."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ferrule.errors import FerruleError
from ferrule.messages import AssistantMessage, Usage
from ferrule.models.encoding import Json, dumps
from ferrule.server.errors import HttpError, as_http, body_of, response_to
from ferrule.server.openai.body import Body
from ferrule.server.openai.outbox import Outbox

SECONDS_BETWEEN_PINGS = 15.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]

Work = Callable[[Outbox], Coroutine[Any, Any, AssistantMessage]]


class Completion(Response):
    """Nothing is sent until there is something to say, so an early failure gets its real status."""

    def __init__(self, body: Body, work: Work) -> None:
        super().__init__()
        self._asked, self._work, self._outbox = body, work, Outbox()
        self._head: Json = {"id": f"chatcmpl-{os.urandom(12).hex()}", "created": int(time.time()), "model": body.model}
        self._wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work, leaving = asyncio.create_task(self._work(self._outbox)), asyncio.create_task(_gone(receive))
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            if self._asked.stream:
                await self._stream(work, send)
            else:
                await asyncio.wait([work])
                if not work.cancelled():
                    await Response(self._whole(work.result()), media_type="application/json")(scope, receive, send)
        except FerruleError as error:
            await _refusal(error)(scope, receive, send)
        finally:
            leaving.cancel()
            if not work.done():
                await asyncio.wait([work])

    def _whole(self, reply: AssistantMessage) -> bytes:
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else ""), "refusal": None}
        message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        message |= {"tool_calls": _calls(reply)} if reply.calls else {}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
        return dumps(self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)})

    async def _stream(self, work: asyncio.Task[AssistantMessage], send: Send) -> None:
        work.add_done_callback(lambda _: self._outbox.has_news.set())
        while not work.done():
            try:
                async with asyncio.timeout(SECONDS_BETWEEN_PINGS):
                    await self._outbox.has_news.wait()
            except TimeoutError:
                await self._send(send, b": working\n\n")  # proxies close a silent connection
            if not work.done() and (news := self._news()):
                await self._send(send, news)
        if work.cancelled():
            return
        if (error := work.exception()) is None:
            await self._send(send, self._news() + self._ending(work.result()), is_last=True)
        elif self._has_begun and isinstance(error, Exception):
            await self._send(send, _event(body_of(as_http(error))), is_last=True)
        else:
            raise error

    async def _send(self, send: Send, data: bytes, *, is_last: bool = False) -> None:
        if not self._has_begun:
            self._has_begun, data = True, self._chunk({"role": "assistant", "content": ""}) + data
            await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS]})
        await send({"type": "http.response.body", "body": data, "more_body": not is_last})

    def _news(self) -> bytes:
        text, reasoning = self._outbox.take()
        thought = self._chunk({"reasoning_content": reasoning}) if reasoning else b""
        return thought + self._chunk({"content": text}) if text else thought

    def _ending(self, reply: AssistantMessage) -> bytes:
        events = [self._chunk({"tool_calls": [{"index": index, **call}]}) for index, call in enumerate(_calls(reply))]
        events.append(self._chunk({}, _finish_reason(reply)))
        if self._wants_usage:
            usage = {"object": "chat.completion.chunk", "choices": [], "usage": _usage(reply.usage)}
            events.append(_event(self._head | usage))
        return b"".join(events) + b"data: [DONE]\n\n"

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event(self._head | {"object": "chat.completion.chunk", "choices": [choice]})


def _refusal(error: FerruleError) -> Response:
    """OpenAI's SDKs would send the request again by themselves, and an agent would repeat what its tools did."""
    response = response_to(error)
    if not (isinstance(error, HttpError) and error.code in ("too_many_runs", "draining")):
        response.headers["x-should-retry"] = "false"
    return response


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _event(value: object) -> bytes:
    return b"data: %b\n\n" % dumps(value)


def _calls(reply: AssistantMessage) -> list[Json]:
    return [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": dumps(call.arguments).decode()},
        }
        for call in reply.calls
    ]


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
