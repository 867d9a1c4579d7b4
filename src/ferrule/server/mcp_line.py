"""The way from a running call back to its MCP client, for progress and questions."""

from __future__ import annotations

import asyncio
import json
from typing import Any, NamedTuple

import mcp_types as types
from mcp.server.session import ServerSession
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ferrule.events import ApprovalEvent, ElicitationEvent
from ferrule.server.mcp_tools import encodable

_YES_OR_NO = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["approve"],
}
_LEAST_STEP = 1e-6


class Question(NamedTuple):
    params: types.ElicitRequestParams
    answer: asyncio.Future[types.ElicitResult]


class Line:
    """A call may outlive the request that began it, so questions wait here for whichever request attends it."""

    def __init__(self, session: ServerSession) -> None:
        self.session: ServerSession | None = session
        """None between two requests."""
        self.asks_in_rounds = session.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.takes_forms = self._takes(session, types.ElicitationCapability(form=types.FormElicitationCapability()))
        self.takes_urls = self._takes(session, types.ElicitationCapability(url=types.UrlElicitationCapability()))
        self.questions: list[Question] = []
        self.news = asyncio.Event()
        self._done = 0.0

    async def report(self, text: str, fraction: float | None) -> None:
        """MCP wants a number that rises with each report, also where the tool gave none."""
        self._done = max(self._done + _LEAST_STEP, min(fraction or 0, 1))
        if self.session:
            await self.session.report_progress(self._done, None if fraction is None else 1, encodable(text))

    async def approve(self, question: ApprovalEvent) -> bool:
        details = question.preview or json.dumps(question.arguments, ensure_ascii=False)
        message = encodable(f"Run {question.name}? Asked because {question.reason}.\n\n{details}")
        answer = await self._ask(types.ElicitRequestFormParams(message=message, requested_schema=_YES_OR_NO))
        return answer.action == "accept" and (answer.content or {}).get("approve") is True

    def can_ask(self, question: ElicitationEvent) -> bool:
        return self.takes_forms if question.url is None else self.takes_urls

    async def elicit(self, question: ElicitationEvent) -> dict[str, Any] | None:
        if not self.can_ask(question):
            return None
        message = encodable(f"{question.source or question.name} asks: {question.message}")
        if question.url is not None:
            answer = await self._ask(types.ElicitRequestURLParams(message=message, url=question.url))
        else:
            schema = {"type": "object", "properties": {}} | (question.schema or {})
            answer = await self._ask(types.ElicitRequestFormParams(message=message, requested_schema=schema))
        values = {name: value for name, value in (answer.content or {}).items() if value is not None}
        return values if answer.action == "accept" else None

    async def _ask(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        question = Question(params, asyncio.get_running_loop().create_future())
        self.questions.append(question)
        self.news.set()
        return await question.answer

    def _takes(self, session: ServerSession, mode: types.ElicitationCapability) -> bool:
        can_reach = self.asks_in_rounds or session.can_send_request
        return can_reach and session.check_client_capability(types.ClientCapabilities(elicitation=mode))
