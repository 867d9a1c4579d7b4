"""Work out whether a call needs a yes, and get one."""

from __future__ import annotations

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import ferrule.support.threads as threads
from ferrule.events import Answer, ApprovalEvent
from ferrule.runtime.rules import Permissions
from ferrule.sessions import Session
from ferrule.sessions.questions import Questions
from ferrule.tools import Concern, Context

if TYPE_CHECKING:
    from ferrule.runtime.calls.checking import Valid

log = logging.getLogger("ferrule")

Approver = Callable[[ApprovalEvent], bool | str | Answer | Awaitable[bool | str | Answer]]
"""Answers True for yes, or with an `Answer`. Anything else is no, and a string is the reason that the model gets."""


class Approvals:
    """Serves a lead and its whole team, one question at a time. The answers are kept in the lead's session."""

    def __init__(self, session: Session, approver: Approver | None) -> None:
        self.questions = Questions(session._notes)
        self.can_ask = approver is not None
        self._approver = approver
        self._turn = asyncio.Lock()
        self._warned: set[str] = set()

    async def examine(
        self, valid: Valid, permissions: Permissions, context: Context
    ) -> tuple[Valid, ApprovalEvent | None]:
        """The call as it is to run if it may, and the question that comes first, if any."""
        call, tool = valid.call, valid.tool
        reason, every_time = permissions.question(tool, call.doubt), False
        if tool.review and permissions.mode != "full":
            found = await threads.call(tool.review, copy.deepcopy(call.arguments), context)
            if concern := found if isinstance(found, Concern) else found and Concern(str(found)):
                valid = valid._replace(approved=True)
                if reason or concern.every_time or not permissions.allows(tool):
                    reason, every_time = concern.reason, concern.every_time
                elif concern.reason not in self._warned:
                    self._warned.add(concern.reason)
                    log.warning("An allow rule lets %s run unasked, although %s", tool.name, concern.reason)
        if not reason:
            return valid, None
        preview = await threads.call(tool.preview, copy.deepcopy(call.arguments), context) if tool.preview else ""
        return valid, ApprovalEvent(call.id, call.name, call.arguments, reason, str(preview or ""), every_time)

    async def ask(self, question: ApprovalEvent) -> bool | str | None:
        """None if the answer is to come later."""
        assert self._approver
        async with self._turn:
            if (answer := self.questions.answer_to(question)) is not None:  # another member was just told "always"
                return answer
            return self.questions.note(question, await threads.call(self._approver, question))
