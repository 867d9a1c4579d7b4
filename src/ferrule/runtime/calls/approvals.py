"""Work out whether a call needs a yes, and get one."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import ferrule.support.threads as threads
from ferrule.errors import ToolError
from ferrule.events import Answer, ApprovalEvent, ElicitationEvent
from ferrule.messages import ToolCall
from ferrule.runtime.calls.elicitation import Elicitor, answer_of
from ferrule.runtime.rules import ASK_RULE, Rules
from ferrule.sessions.state import RunState
from ferrule.support.redaction import describe
from ferrule.tools import Concern, Context, Tool, Toolset

log = logging.getLogger("ferrule")

Approver = Callable[[ApprovalEvent], bool | str | Answer | Awaitable[bool | str | Answer]]
"""Answers True for yes, or with an `Answer`. Anything else is no, and a string is the reason that the model gets."""


async def answer_later(_: ApprovalEvent) -> Answer:
    """The approver that leaves each question waiting in the session."""
    return Answer.LATER


class Approvals:
    """Serves a lead and its whole team, one question at a time. The answers are kept in the lead's session."""

    def __init__(
        self, state: RunState, approver: Approver | None, elicit: Elicitor | None, *, over_http: bool = False
    ) -> None:
        self.state = state
        self.can_ask = approver is not None
        self._approver, self._elicit, self._over_http = approver, elicit, over_http
        self._turn = asyncio.Lock()
        self._warned: set[str] = set()
        self.shows_questions = True
        """False where the approver says yes for a caller who never saw the question."""
        self._on_yes: dict[tuple[str, str], Callable[[], object] | None] = {}

    async def examine(
        self, call: ToolCall, tool: Tool, toolset: Toolset, rules: Rules, context: Context
    ) -> tuple[bool, ApprovalEvent | None]:
        """Whether the tool's review has a concern, and the question that must be answered before the call, if any."""
        reason, every_time, has_concern = rules.question(tool, toolset, call.doubt), False, False
        if tool.review and rules.mode != "full":
            found = await threads.call(tool.review, copy.deepcopy(call.arguments), context)
            if concern := found if isinstance(found, Concern) else found and Concern(str(found)):
                has_concern = True
                if reason or concern.every_time or not rules.allows(tool, toolset):
                    if self._over_http and isinstance(found, Concern):  # before the preview, which may quote a key
                        raise _not_over_http(concern, tool, is_ask_rule=reason == ASK_RULE)
                    reason = f"{concern.reason}, and {reason}" if reason == ASK_RULE else concern.reason
                    every_time = concern.every_time
                    self._on_yes[call.name, reason] = concern.on_yes
                elif concern.reason not in self._warned:
                    self._warned.add(concern.reason)
                    log.warning("An allow rule lets %s run unasked, although %s", tool.name, concern.reason)
        if not reason:
            return has_concern, None
        preview = await threads.call(tool.preview, copy.deepcopy(call.arguments), context) if tool.preview else ""
        return has_concern, ApprovalEvent(call.id, call.name, call.arguments, reason, str(preview or ""), every_time)

    async def approved(self, question: ApprovalEvent) -> None:
        """Tell the tool of a yes, which may have been given in another process."""
        if (on_yes := self._on_yes.get((question.name, question.reason))) and self.shows_questions:
            try:
                await threads.call(on_yes)
            except Exception as error:
                log.warning("The yes to %s holds for this call only: %s", question.name, describe(error))

    async def ask(self, question: ApprovalEvent) -> bool | str | None:
        """None if the answer is to come later."""
        assert self._approver
        async with self._turn:
            if (answer := self.state.answer_to(question)) is not None:  # another member was just told "always"
                return answer
            return self.state.note_answer(question, await threads.call(self._approver, question))

    async def elicit(self, question: ElicitationEvent, show: Callable[[], Awaitable[None]]) -> dict[str, Any] | None:
        """A running tool's own question. It is shown when its turn has come."""
        async with self._turn:
            await show()
            return await answer_of(self._elicit, question)


def _not_over_http(concern: Concern, tool: Tool, *, is_ask_rule: bool) -> ToolError:
    rule = "" if concern.every_time or is_ask_rule else f", or start the server with --allow {tool.name}"
    return ToolError(
        f"{concern.reason}. A call over HTTP cannot approve that. The user can make it with `ferrule tools call`{rule}."
    )
