"""Tell when one run's conversation is about to outgrow the model's context."""

from __future__ import annotations

import json
import re

from ferrule.errors import ModelError
from ferrule.events import CompactionEvent
from ferrule.messages import AssistantMessage
from ferrule.models import Model, Request
from ferrule.runtime.budget import Budget
from ferrule.runtime.compaction.view import tokens_in, tokens_in_text, visible
from ferrule.sessions.log import SessionLog

FULL_AT, AIM = 0.8, 0.5
"""Shares of the context. Aiming well below full keeps compactions, which cost the prompt cache, rare."""
_USUAL_SIZE = 128_000
_STATED_SIZE = re.compile(
    r"(?:(?:context|prompt) length (?:is |of only |\()|tokens > |context size \(|tokens allowed \(|token limit: "
    r"|should be \[1, ?|\(TPM\): Limit )(\d[\d,]{2,10})",
    re.IGNORECASE,
)


class Window:
    def __init__(self, log: SessionLog, model: Model, known: Model) -> None:
        """`model` writes the summaries, and `known` is the same model unwrapped, which has the profile."""
        self._log, self._model, self._known = log, model, known
        self._counted, self._tokens = -1, 0
        self._learned = (Window, known.name)

    def is_full(self, request: Request) -> bool:
        size = self._size(request)
        return size is not None and self.tokens(request) > _room(size, request)

    def tokens(self, request: Request) -> int:
        """The provider's count at the last reply, plus an estimate of what came since."""
        messages = self._log.as_shown()
        since = max(self._counted, self._log.compacted_at)
        for place in reversed(range(since, len(messages))):
            if isinstance(message := messages[place], AssistantMessage) and message.usage.input_tokens:
                self._tokens = message.usage.input_tokens + tokens_in(messages[place:])
                break
        else:
            if self._counted < 0:
                self._tokens = fixed_tokens(request) + tokens_in(request.messages)
            else:
                self._tokens += tokens_in(messages[since:])
        self._counted = len(messages)
        return self._tokens

    async def room_for_files(self, request: Request) -> int:
        """The tokens that one prompt's files may take, such that there is room left to work on them."""
        sizes = self._size(request), await self._known.context_length(request.settings)
        return max(int(min(filter(None, sizes), default=_USUAL_SIZE) * AIM) - fixed_tokens(request), 0)

    def recount(self, request: Request) -> None:
        """After earlier messages have changed, the provider's last count is of no use."""
        self._counted, self._tokens = len(self._log.messages), fixed_tokens(request) + tokens_in(visible(self._log))

    async def shorten(self, request: Request, budget: Budget, overflow: ModelError | None) -> CompactionEvent | None:
        """None if nothing more can go."""
        from ferrule.runtime.compaction.plan import compact
        from ferrule.runtime.compaction.summary import Summariser

        log, used, size = self._log, self.tokens(request), self._size(request)
        if size is None or (overflow and used <= _room(size, request)):
            size = used  # the provider has just shown that this is too much
        if overflow and (stated := _STATED_SIZE.search(str(overflow))):
            size = min(size, int(stated[1].replace(",", "")))
        fixed = fixed_tokens(request)
        scale = used / max(fixed + tokens_in(request.messages), 1)
        most = max(int(_room(size, request) / scale) - fixed, 0)
        aim = max(int(most * AIM / FULL_AT), 200)
        plan = await compact(log, Summariser(self._model, request, budget, aim), aim, most)
        if plan is None:
            return None
        if overflow:
            log.conversation.memo[self._learned] = size
        log.record(plan)
        self._counted, self._tokens = len(log.messages), int((fixed + tokens_in(visible(log))) * scale)
        return CompactionEvent(used, self._tokens)

    def _size(self, request: Request) -> int | None:
        learned: int | None = self._log.conversation.memo.get(self._learned)
        return learned or request.settings.context_size or self._known.profile.context_size


def _room(size: int, request: Request) -> int:
    return max(min(int(size * FULL_AT), size - (request.settings.max_tokens or 0)), size // 2)


def fixed_tokens(request: Request) -> int:
    tools = json.dumps([tool.spec() for tool in request.tools], ensure_ascii=False)
    return tokens_in_text(request.instructions + tools)
