"""Several models as one: the first that is not down answers."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent, RetractEvent
from ferrule.messages import Usage
from ferrule.models.attachments import adapted
from ferrule.models.base import Finish, Model, ModelSettings, Part, Profile, Request
from ferrule.models.failures import OVER_ALLOWANCE, says
from ferrule.models.notices import logged_notice

FIRST_REST, LONGEST_REST = 60.0, 3600.0
_DOWN = ("unreachable", "outage", "rate_limit", "quota")  # going on after any other failure would hide a mistake


@dataclass(eq=False)
class _Member:
    model: Model
    rest: float = 0.0
    rests_until: float = 0.0

    def failed(self, error: ModelError, seconds_lost: float) -> None:
        """A model that fails slowly rests longer, so that trying it again takes a small share of the time."""
        now = time.monotonic()
        if self.rests_until <= now:  # requests that fail together count once
            self.rest = min(max(FIRST_REST, 2 * self.rest, 10 * seconds_lost, error.retry_after or 0), LONGEST_REST)
            self.rests_until = now + self.rest


class FallbackModel(Model):
    reads_own_text = True

    def __init__(self, models: Sequence[Model]) -> None:
        self.models = tuple(models)
        self._members = [_Member(model) for model in models]

    @property
    def name(self) -> str:  # type: ignore[override]
        return ",".join(model.name for model in self.models)

    @property
    def profile(self) -> Profile:
        return self._ready()[0].model.profile

    def profile_of(self, answerer: str) -> Profile:
        return next((model.profile for model in self.models if model.name == answerer), None) or self.profile

    def is_guided(self, settings: ModelSettings) -> bool:
        return self._ready()[0].model.is_guided(settings)

    async def context_length(self, settings: ModelSettings) -> int | None:
        """Any of them may have to take the conversation over."""
        lengths = await asyncio.gather(*(model.context_length(settings) for model in self.models))
        return min(filter(None, lengths), default=None)

    def cost_of(self, usage: Usage) -> float | None:
        """That of the dearest, since any of them may have answered."""
        costs = [model.cost_of(usage) for model in self.models]
        return None if None in costs else max(filter(None, costs), default=0.0)

    async def prepare(self) -> None:
        """A spare is not downloaded before it is needed."""
        await self._ready()[0].model.prepare()

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for model in self.models:
                closing.push_async_callback(model.aclose)

    async def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        ready = self._ready()
        queue = [*ready, *(member for member in self._members if member not in ready)]
        while True:
            member, began, has_begun, finish = queue.pop(0), time.monotonic(), False, Finish()
            # Retries are worth their wait only where no other model stands ready.
            sent = request if member is ready[-1] else replace(request, limits=replace(request.limits, retries=0))
            try:
                await member.model.prepare()
                async with aclosing(adapted(member.model).stream(sent)) as parts:
                    async for part in parts:
                        if isinstance(part, Finish):
                            finish = part
                            continue
                        if not isinstance(part, NoticeEvent):
                            has_begun = not isinstance(part, RetractEvent)
                        yield part
            except ModelError as error:
                if error.kind not in _DOWN and not (error.kind == "overflow" and says(OVER_ALLOWANCE, error)):
                    raise
                member.failed(error, time.monotonic() - began)
                if not queue:
                    raise
                if has_begun:
                    yield RetractEvent("another model takes over")
                change = f"{member.model.name} failed, so {queue[0].model.name} takes over."
                yield logged_notice("fallback", f"{change} {error}")
            else:
                member.rest = member.rests_until = 0.0
                yield replace(finish, model=finish.model or member.model.name)
                return

    def _ready(self) -> list[_Member]:
        now = time.monotonic()
        return [member for member in self._members if member.rests_until <= now] or self._members
