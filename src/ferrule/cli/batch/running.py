"""Work through a batch's prompts, a few at a time, and stop when going on is pointless."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from ferrule.cli.batch.prompts import Prompt, Prompts
from ferrule.cli.batch.results import Results
from ferrule.errors import ApprovalPending, ConfigError, FerruleError, ModelError, StoreError
from ferrule.events import DoneEvent, Event
from ferrule.messages import AssistantMessage
from ferrule.runtime.rules import way_to_allow
from ferrule.sessions import Session, Store
from ferrule.support.redaction import describe, redact
from ferrule.support.threads import in_thread

log = logging.getLogger("ferrule")

MOST_FAILURES_IN_A_ROW = 20
_FAILS_ALL = ("key", "quota", "not_found", "no_tools", "unreachable")
_UNFINISHED = {
    "length": "The answer was cut off at the limit of tokens. Raise --max-tokens, or ask for less.",
    "filter": "The provider's content filter stopped the answer. Reword the prompt.",
}
_AGAIN = "Your answer was cut off. Give all of it again, from its start. Do not repeat the calls that you have made."


@dataclass(frozen=True, slots=True)
class Place:
    """Where the runs happen."""

    store: Store
    finish: Callable[[str, str], AsyncGenerator[Event, None]]
    """Given a session's name and its prompt, this begins the run or goes on with it."""


def next_prompt(session: Session, prompt: str) -> str | None:
    """None goes on with the run. One whose answer was cut off has ended, but its calls must not be made twice."""
    if not session.messages:
        return prompt
    last = session.messages[-1]
    return _AGAIN if isinstance(last, AssistantMessage) and last.finish_reason != "stop" and not last.calls else None


class Batch:
    def __init__(self, prompts: Prompts, results: Results, options: str, outdated: set[str]) -> None:
        self.total = len(prompts.lines)
        self.done = sum(results.answered.get(key, False) for key in prompts.lines) - len(outdated)
        self.failed = self.cut_off = 0
        self.outdated, self._options = outdated, options
        self.stopped = ""
        """Why no more runs were begun."""
        self._prompts, self._results, self._failures_in_a_row = prompts, results, 0
        self._failed_before = {key for key, is_answer in results.answered.items() if not is_answer}

    async def run(self, place: Place, concurrency: int, report: Callable[[int], None]) -> None:
        waiting, self._results.has_unfinished_runs = self._waiting(), True

        async def work() -> None:
            while not self.stopped and (prompt := next(waiting, None)):
                await self._settle(place, prompt)
                report(self.failed)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, self.total - self.done)):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _waiting(self) -> Iterator[Prompt]:
        """Those that failed before come last, so that they cannot keep the rest from its turn."""
        answered = self._results.answered
        yield from (prompt for prompt in self._prompts if prompt.key not in answered or prompt.key in self.outdated)
        yield from (prompt for prompt in self._prompts if prompt.key in self._failed_before)

    async def _settle(self, place: Place, prompt: Prompt) -> None:
        name = f"batch-{self._results.batch}-{sha256(json.dumps([prompt.key, prompt.text]).encode()).hexdigest()[:20]}"
        add, cut = partial(self._results.add, prompt.id, prompt=prompt.text, options=self._options), ""
        try:
            done = await _ending(place.finish(name, prompt.text))
            if done.finish_reason != "stop":
                cut, self.cut_off = done.text, self.cut_off + 1
                raise ModelError(_UNFINISHED[done.finish_reason])
            if not (done.text.strip() or _has_called(done.session)):
                raise ModelError("The model gave an empty answer.")
        except Exception as error:  # a hook or a model plugin may raise anything
            log.debug("The run of %r failed", prompt.id, exc_info=True)
            self._weigh(prompt, error)
            await in_thread(partial(add, "error", _explain(error), cut=cut))
            self.failed += 1
            self.outdated.discard(prompt.key)
            await in_thread(partial(_discard, place.store, name, unless_it_called=True))
        else:
            self._failures_in_a_row = 0
            await in_thread(partial(add, "text", done.text))
            self.done += 1
            self.outdated.discard(prompt.key)
            await in_thread(partial(_discard, place.store, name, unless_it_called=False))

    def _weigh(self, prompt: Prompt, error: Exception) -> None:
        self._failures_in_a_row += prompt.key not in self._failed_before
        if isinstance(error, ConfigError | StoreError) or (isinstance(error, ModelError) and error.kind in _FAILS_ALL):
            self.stopped = self.stopped or f"Stopped early, since the other prompts would fail too: {_explain(error)}"
        elif self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            self.stopped = (
                self.stopped or f"Stopped after {MOST_FAILURES_IN_A_ROW} failures in a row: {_explain(error)}"
            )


async def _ending(events: AsyncGenerator[Event, None]) -> DoneEvent:
    async with aclosing(events):
        async for event in events:
            last = event
    assert isinstance(last, DoneEvent)
    return last


def _has_called(session: Session) -> bool:
    return any(getattr(one, "calls", ()) for one in session.messages)


def _explain(error: Exception) -> str:
    if isinstance(error, ApprovalPending):
        needs = (f"approval of {one.name} ({one.reason}). {way_to_allow(one)}" for one in error.questions)
        return redact(f"A batch cannot ask for {' Nor for '.join(needs)} Run it again so, or with --deny.")
    return redact(str(error) if isinstance(error, FerruleError) else describe(error))


def _discard(store: Store, name: str, *, unless_it_called: bool) -> None:
    """A failed run's calls must be remembered, or the next try would repeat them."""
    try:
        if not (unless_it_called and _has_called(store.session(name))):
            store.delete(name)
    except StoreError as error:
        log.debug("The session %s stays: %s", name, error)
