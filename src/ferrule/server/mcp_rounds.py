"""Attend an MCP call until it ends, and put its questions to the client.

A client with a handshake is asked during its request. From version 2026-07-28 on, the request ends with
`input_required`, and the client repeats it with the answer. The call itself stays here meanwhile, so nothing in it runs
twice. The client's `requestState` is only a random ticket, good for one answer to one question.
"""

from __future__ import annotations

import asyncio
import json
import secrets
from dataclasses import dataclass
from typing import NamedTuple

import mcp_types as types
from mcp import MCPError

from ferrule.runtime.config import AgentConfig
from ferrule.server.mcp_calls import Caller, Request
from ferrule.server.mcp_line import Line, Question
from ferrule.server.mcp_tools import result

Reply = types.CallToolResult | types.InputRequiredResult

MOST_WAITING, WAITING_SECONDS = 1000, 600.0
_KEY = "question"
_NOT_WAITING = (
    "No such call waits for this answer, so this request ran nothing. The answer was given already, came too late, or "
    "belongs to another call. Check what has been done before you call the tool again."
)


@dataclass(frozen=True, slots=True)
class _Call:
    caller: Caller
    wording: str
    line: Line
    task: asyncio.Task[types.CallToolResult]


class _Waiting(NamedTuple):
    call: _Call
    question: Question
    timer: asyncio.TimerHandle


class Rounds:
    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}
        self._tasks: set[asyncio.Task[types.CallToolResult]] = set()

    async def serve(
        self, lead: AgentConfig, caller: Caller, request: Request, params: types.CallToolRequestParams
    ) -> Reply:
        wording = json.dumps([params.name, params.arguments or {}], sort_keys=True)
        if (ticket := params.request_state) is None:
            line = Line(request.session)
            task = asyncio.create_task(caller.call(lead, line, params.name, params.arguments))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: line.news.set())
            return await self._attend(_Call(caller, wording, line, task), request)
        waiting = self._waiting.get(ticket)
        if not waiting or (waiting.call.caller, waiting.call.wording) != (caller, wording):
            return result(False, _NOT_WAITING)
        call, question, timer = self._waiting.pop(ticket)
        timer.cancel()
        answer = (params.input_responses or {}).get(_KEY)
        if isinstance(answer, types.ElicitResult) and not question.answer.done():  # or else it is asked again
            question.answer.set_result(answer)
        return await self._attend(call, request)

    async def aclose(self) -> None:
        for ticket in list(self._waiting):
            self._give_up(ticket)
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _attend(self, call: _Call, request: Request) -> Reply:
        line = call.line
        line.session = request.session
        try:
            while not call.task.done():
                line.news.clear()
                if not (question := next((one for one in line.questions if not one.answer.done()), None)):
                    await line.news.wait()
                elif line.asks_in_rounds:
                    return self._put_aside(call, question)
                else:
                    await _ask_now(question, request)
            return call.task.result()
        except BaseException:
            call.task.cancel()
            raise
        finally:
            line.session = None

    def _put_aside(self, call: _Call, question: Question) -> types.InputRequiredResult:
        if len(self._waiting) >= MOST_WAITING:
            self._give_up(next(iter(self._waiting)))
        ticket = secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(WAITING_SECONDS, self._give_up, ticket)
        self._waiting[ticket] = _Waiting(call, question, timer)
        requests: types.InputRequests = {_KEY: types.ElicitRequest(params=question.params)}
        return types.InputRequiredResult(input_requests=requests, request_state=ticket)

    def _give_up(self, ticket: str) -> None:
        call, _, timer = self._waiting.pop(ticket)
        timer.cancel()
        call.task.cancel()


async def _ask_now(question: Question, request: Request) -> None:
    params, session = question.params, request.session
    try:
        if isinstance(params, types.ElicitRequestURLParams):
            answer = await session.elicit_url(params.message, params.url, secrets.token_hex(12), request.request_id)
        else:
            answer = await session.elicit_form(params.message, params.requested_schema, request.request_id)
    except (MCPError, ValueError) as error:  # the client's refusal, or an answer that is none
        if not question.answer.done():
            question.answer.set_exception(error)
    else:
        if not question.answer.done():
            question.answer.set_result(answer)
