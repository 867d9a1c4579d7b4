"""One MCP client's calls: through the pipeline, with progress and questions sent back to it."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack, aclosing
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession

from ferrule.events import ApprovalEvent, ToolCallEvent, ToolProgressEvent, ToolResultEvent
from ferrule.messages import RawCall, ToolResult
from ferrule.runtime.config import AgentConfig
from ferrule.runtime.replies import new_call_id
from ferrule.runtime.rules import unasked
from ferrule.runtime.run import Run
from ferrule.server.mcp_line import Line
from ferrule.server.mcp_tools import result
from ferrule.sessions import Session
from ferrule.sessions.entries import Entry
from ferrule.sessions.log import SessionLog

Request = ServerRequestContext[Any, Any]


class _Stateful(SessionLog):
    """Holds what tools keep between calls. It has no history, so it does not grow, and calls may overlap."""

    def record(self, entry: Entry) -> None:
        if isinstance(entry, ToolResult):
            self.children.pop(entry.id, None)


class Caller:
    def __init__(self, *, over_http: bool = True) -> None:
        self._over_http = over_http
        self.channel: ServerSession | None = None
        """For list changes, if the client made a handshake. Later clients subscribe to them."""
        self._session, self._exclusive = Session.of(_Stateful()), asyncio.Lock()

    async def call(self, lead: AgentConfig, line: Line, name: str, arguments: Any) -> types.CallToolResult:
        offer = await lead.toolbox.offer()
        is_exclusive = any(tool.exclusive for tool in offer.shown if name in (tool.name, *tool.aliases))
        turn = AsyncExitStack()

        async def take_turn() -> None:
            if is_exclusive:
                await turn.enter_async_context(self._exclusive)

        async def approve(question: ApprovalEvent) -> bool:
            if question.parent:
                return await line.approve(question)
            await turn.aclose()  # the call has not begun, and a client may never come back to it
            if is_approved := await line.approve(question):
                await take_turn()
            return is_approved

        config = lead.replace(approve=approve if line.takes_forms else None, elicit=line.elicit)
        run = Run(config, self._session, over_http=self._over_http)
        events = run.call(RawCall(name, arguments or {}), new_call_id())
        remedies = dict[str, None]()
        async with turn, aclosing(events):
            await take_turn()
            async for event in events:
                if isinstance(event, ToolProgressEvent):
                    await line.report(event.text, None if event.parent else event.fraction)
                elif isinstance(event, ToolCallEvent) and event.parent:
                    await line.report(f"{event.agent} calls {event.name}", None)
                elif isinstance(event, ApprovalEvent) and event.parent and not line.takes_forms:
                    remedies[f"{event.name} did not run: {unasked(event)}"] = None  # a member may not pass it on
                elif event.type == "elicitation" and not line.can_ask(event):
                    remedies[f"A question of {event.name} was declined, since this client cannot show it."] = None
        assert isinstance(event, ToolResultEvent)
        return result(event.ok, "\n".join([event.text, *remedies]), event.files)
