"""Take a server's question (an elicitation) to the user whose call caused it, and never to another.

From protocol 2026-07-28 on, a question is the answer to a call. Before that it is a request of its own, which
streamable HTTP sends on the call's stream. Over stdio and SSE nothing ties it to a call.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import mcp_types as types
from pydantic import ValidationError

from ferrule.tools import Context
from ferrule.tools.definition import compile_schema

log = logging.getLogger("ferrule")

_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
_SEVERAL = object()
_UNCERTAIN = "The user was not asked, since calls of several users share this connection. Try again later."


def _user_of(context: Context) -> object:
    """Equal for the calls of one session. A stored session is a new object each time that it is opened."""
    if (session := context.lead_session) is None:
        return object()
    return (session.owner, session.name, session.id) if session.log.journal else session


def _with_every_field(form: dict[str, Any]) -> dict[str, Any]:
    """A field that is required but not defined is asked for as text, or the form could never be sent."""
    fields = form.get("properties") or {}
    missing = {name: {"type": "string"} for name in form.get("required") or () if name not in fields}
    return form | {"properties": fields | missing} if missing else form


class Caller:
    """One call's way back to its user. It is made on the run's event loop, and used on the background loop."""

    def __init__(self, context: Context, server: str) -> None:
        self.context, self._server, self._loop = context, server, asyncio.get_running_loop()
        self.user = _user_of(context)
        self.asking: set[asyncio.Future[types.ElicitResult]] = set()

    async def ask(self, question: types.ElicitRequestParams, others: Sequence[Caller] = ()) -> types.ElicitResult:
        """`others` are calls of the same user that may be the one that waits."""
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._ask(question, others), self._loop))
        self.asking.add(answer)
        try:
            await asyncio.wait([answer])
            return types.ElicitResult(action="cancel") if answer.cancelled() else answer.result()
        finally:
            self.asking.discard(answer)
            answer.cancel()

    async def send_to_pages(self, data: object) -> str:
        """Protocol 2025-11-25 can refuse a call until the user has been to some pages. Says how that went."""
        try:
            pages = types.ElicitationRequiredErrorData.model_validate(data).elicitations
        except ValidationError:
            return "Its server wants the user to visit a page, but does not say which."
        for page in pages:
            if (await self.ask(page)).action != "accept":
                return f"It needs the user to visit a page, and they did not: {page.message}"
        return "Its server first sent the user to a page. Call it again once they have finished there."

    async def _ask(self, question: types.ElicitRequestParams, others: Sequence[Caller]) -> types.ElicitResult:
        context, schema, url = self.context, None, None
        if isinstance(question, types.ElicitRequestFormParams):
            schema = _with_every_field(question.requested_schema)
        elif not (url := question.url).lower().startswith(("https://", "http://")):
            log.warning("The MCP server %s asked to open an address that is no web page. It was refused.", self._server)
            return types.ElicitResult(action="decline")
        for other in others:
            other.context.set_timer(False)
        try:
            compile_schema(schema or {})  # or the user would fill in a form that takes no answer
            answer = await context.elicit(question.message, schema, url=url, source=self._server)
            if answer is None:
                return types.ElicitResult(action="decline")
            return types.ElicitResult(action="accept", content=None if url else answer)
        except Exception:  # the user's callback, or the server's schema
            log.exception("The question of the MCP server %s could not be answered.", self._server)
            return types.ElicitResult(action="cancel")
        finally:
            for other in others:
                if not other.asking:
                    other.context.set_timer(True)


class Questions:
    """Those of one connection. `retire` asks for a new connection in its place."""

    def __init__(self, retire: Callable[[], None]) -> None:
        self._retire = retire
        self._calls: list[Caller | None] = []
        self._on_stream: dict[object, Caller | None] = {}
        self._left_by: object = None  # whose cancelled calls the server may still be working on

    @contextmanager
    def during(self, caller: Caller | None) -> Iterator[None]:
        token = _caller.set(caller)
        self._calls.append(caller)
        try:
            yield
        except asyncio.CancelledError:
            is_alone = caller and (self._left_by is None or self._left_by == caller.user)
            self._left_by = caller.user if caller and is_alone else _SEVERAL
            raise
        finally:
            self._calls.remove(caller)
            _caller.reset(token)
            for answer in caller.asking if caller else ():
                answer.cancel()

    def note(self, received: Any, stream: object) -> None:
        """The SDK reads a call's HTTP stream in that call's context, and hands the context on with each message."""
        message = getattr(received, "message", None)
        if not (isinstance(message, types.JSONRPCRequest) and message.method == "elicitation/create"):
            return
        self._on_stream[message.id] = (getattr(stream, "last_context", None) or {}).get(_caller)

    async def answer(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        if caller := _caller.get() or self._on_stream.pop(context.request_id, None):
            return await caller.ask(params) if caller in self._calls else types.ElicitResult(action="cancel")
        if not (callers := sorted(filter(None, self._calls), key=lambda one: len(one.asking))):
            return types.ElicitResult(action="cancel")
        first, *others = callers
        if self._left_by is not None and self._left_by != first.user:
            self._retire()  # or the doubt would last for ever
        elif all(one and one.user == first.user for one in self._calls):
            return await first.ask(params, others)
        log.warning("An MCP server's question was refused: its protocol does not tell whose call it belongs to.")
        return types.ErrorData(code=types.INVALID_REQUEST, message=_UNCERTAIN)
