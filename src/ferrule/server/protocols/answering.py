"""One turn over HTTP, whole or streamed, in any protocol. The work stops when its client goes away."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ferrule.errors import FerruleError
from ferrule.messages import AssistantMessage
from ferrule.models.encoding import Json
from ferrule.server.bodies import read_json
from ferrule.server.errors import HttpError, as_http, response_to
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.routing import Gateway
from ferrule.server.gateway.turn import Turn
from ferrule.server.guard import has_token

SECONDS_BEFORE_PINGS, SECONDS_BETWEEN_PINGS = 10.0, 2.0
"""The first ping waits longer, since it gives up the chance of a real status for a failure."""
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class Writer(Protocol):
    """The bytes of one reply: `whole`, or `opening`, any number of `ping` and `news`, and `ending` or `failure`.

    They are asked for in the order in which they are sent. Either text of `news` may be empty, or both.
    """

    streams: bool

    def whole(self, reply: AssistantMessage) -> bytes: ...
    def opening(self, model: str) -> bytes: ...
    def ping(self) -> bytes: ...
    def news(self, text: str, reasoning: str) -> bytes: ...
    def ending(self, reply: AssistantMessage) -> bytes: ...
    def failure(self, error: HttpError) -> bytes: ...


Reader = Callable[[Json], tuple[Turn, Writer]]
ErrorBody = Callable[[HttpError], Json]
_Work = Callable[[Outbox], Coroutine[Any, Any, AssistantMessage]]


async def answer(gateway: Gateway, read: Reader, error_body: ErrorBody, request: Request) -> Response:
    """With the first three given, this is a route's endpoint."""
    try:
        turn, writer = read(await read_json(request))
        return _Answer(partial(gateway.answer, turn, has_token=has_token(request)), writer, error_body)
    except HttpError as error:
        return _refusal(error, error_body)


class _Answer(Response):
    """Nothing is sent until there is something to say, so an early failure gets its real status."""

    def __init__(self, work: _Work, writer: Writer, error_body: ErrorBody) -> None:
        super().__init__()
        self._writer, self._error_body, self._outbox = writer, error_body, Outbox()
        self._work = partial(work, self._outbox)
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        work, leaving = asyncio.create_task(self._work()), asyncio.create_task(_gone(receive))
        leaving.add_done_callback(lambda _: work.cancel())
        try:
            if self._writer.streams:
                await self._stream(work, send)
            else:
                await asyncio.wait([work])
                if not work.cancelled():
                    whole = self._writer.whole(work.result())
                    await Response(whole, media_type="application/json")(scope, receive, send)
        except FerruleError as error:
            refusal = _refusal(error, self._error_body)
            if "x-should-retry" in refusal.headers and "codex" in Request(scope).headers.get("user-agent", "").lower():
                refusal.status_code = 400  # Codex ignores the header, and asks up to 30 times after another status
            await refusal(scope, receive, send)
        finally:
            leaving.cancel()
            if not work.done():
                await asyncio.wait([work])

    async def _stream(self, work: asyncio.Task[AssistantMessage], send: Send) -> None:
        writer, outbox = self._writer, self._outbox
        work.add_done_callback(lambda _: outbox.has_news.set())
        while not work.done():
            try:
                async with asyncio.timeout(SECONDS_BETWEEN_PINGS if self._has_begun else SECONDS_BEFORE_PINGS):
                    await outbox.has_news.wait()
            except TimeoutError:
                await self._send(send, writer.ping)  # proxies and clients close a silent connection
            if not work.done() and any(news := outbox.take()):
                await self._send(send, partial(writer.news, *news))
        if work.cancelled():
            return
        if (error := work.exception()) is None:
            await self._send(send, lambda: writer.news(*outbox.take()) + writer.ending(work.result()), is_last=True)
        elif self._has_begun and isinstance(error, Exception):
            await self._send(send, partial(writer.failure, as_http(error)), is_last=True)
        else:
            raise error

    async def _send(self, send: Send, write: Callable[[], bytes], *, is_last: bool = False) -> None:
        data = write() if self._has_begun else self._writer.opening(self._outbox.model) + write()
        if not self._has_begun:
            self._has_begun = True
            await send({"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS]})
        await send({"type": "http.response.body", "body": data, "more_body": not is_last})


def _refusal(error: FerruleError, error_body: ErrorBody) -> Response:
    """The providers' SDKs would send the request again by themselves, and an agent would repeat what its tools did."""
    response = response_to(error, error_body)
    if not (isinstance(error, HttpError) and error.code in ("too_many_runs", "draining")):
        response.headers["x-should-retry"] = "false"
    return response


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
