"""What is refused in chat completions by Grok, OpenAI's reasoning models behind a proxy, and strict templates."""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from ferrule.errors import ModelError
from ferrule.models.base import Part, Request
from ferrule.models.failures import OUT_OF_TURN, says
from ferrule.models.stopping import stopped
from ferrule.models.wire import Wire

log = logging.getLogger("ferrule")

_NO_STOP = re.compile(r"(?:unsupported|not support)[\w ]{0,30}\W+stop\b", re.IGNORECASE)
_NO_MAX_TOKENS = re.compile(r"use \W?max_completion_tokens", re.IGNORECASE)
_NO_REASONING_WITH_TOOLS = re.compile("tools with reasoning_effort are not supported", re.IGNORECASE)


class ConcedingWire(Wire):
    """Learns from one model's refusals what to leave out, since behind a proxy its name may be anything."""

    _takes_stop = _reasons_with_tools = True
    alternates = False
    """Whether a user's message may follow neither another nor a result."""

    async def send(self, request: Request) -> AsyncGenerator[Part, None]:
        settings = request.settings
        while True:
            cuts = bool(settings.stop) and not self._takes_stop
            may_mute = bool(request.tools) and not settings.reasoning_effort
            mutes, alternated = may_mute and not self._reasons_with_tools, self.alternates
            limit_key = self.quirks.max_tokens_key
            try:
                async with aclosing(self._conceding(request, cuts=cuts, mutes=mutes)) as parts:
                    async for part in parts:
                        yield part
                return
            except ModelError as error:
                if error.kind == "refusal":
                    raise
                if not alternated and says(OUT_OF_TURN, error):
                    self.alternates, self.quirks = True, replace(self.quirks, answer_after_results=True)
                elif error.status != 400:
                    raise
                elif settings.stop and not cuts and _NO_STOP.search(str(error)):
                    self._takes_stop = False
                elif limit_key == "max_tokens" and _NO_MAX_TOKENS.search(str(error)):
                    self.quirks = replace(self.quirks, max_tokens_key="max_completion_tokens")
                elif may_mute and not mutes and _NO_REASONING_WITH_TOOLS.search(str(error)):
                    self._reasons_with_tools = False
                elif mutes and "reasoning_effort" in str(error):  # it cannot stop reasoning, so it takes no tools here
                    raise ModelError(str(error), "no_tools", status=error.status) from None
                else:
                    raise
                log.info("Asking again without what the model refused. %s", error)

    def _conceding(self, request: Request, *, cuts: bool, mutes: bool) -> AsyncGenerator[Part, None]:
        if mutes:
            request = replace(request, settings=replace(request.settings, reasoning_effort="none"))
        if not cuts:
            return super().send(request)
        parts = super().send(replace(request, settings=replace(request.settings, stop=None)))
        stop = [*filter(None, request.settings.stop or ())]
        return stopped(parts, stop) if stop else parts
