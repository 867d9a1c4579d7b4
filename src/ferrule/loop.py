"""The loop: ask the model, run its calls, repeat. It knows no vendor, and all its state is in the session."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from ferrule.calls.checking import Refused, Valid, check
from ferrule.calls.pipeline import Pipeline
from ferrule.errors import ConfigError, LimitError, ModelError
from ferrule.events import DoneEvent, Event, ReasoningEvent, RetractEvent, TextEvent
from ferrule.limits import Limits
from ferrule.messages import AssistantMessage, ToolResult, Usage, UserMessage
from ferrule.models import Finish, Model, ModelSettings, Part, RawCall, Request
from ferrule.paging import paging_toolset
from ferrule.sessions import Session
from ferrule.toolbox import Offer, Toolbox

log = logging.getLogger("ferrule")

_PLAIN_FINISH = Finish()


@dataclass(frozen=True, slots=True)
class Run:
    model: Model
    instructions: str
    settings: ModelSettings
    limits: Limits
    toolbox: Toolbox
    pipeline: Pipeline
    session: Session


async def run_loop(run: Run, prompt: UserMessage) -> AsyncGenerator[Event, None]:
    session, usage = run.session, Usage()
    for call in session.open_calls():
        session.append(ToolResult(call.id, call.name, False, f"{call.name} was interrupted. Its outcome is unknown."))
    session.append(prompt)

    for step in range(run.limits.max_steps):
        offer = await (run.toolbox.offer(paging_toolset()) if session.has_cut_result else run.toolbox.offer())
        settings = _settings_for(step, run.settings, offer)
        request = Request(session.messages, offer.shown, run.instructions, settings, run.limits, session.conversation)
        reply = _Reply(run.limits.max_reply_size)
        async with aclosing(run.model.stream(request)) as parts:
            async for part in parts:
                if event := reply.take(part):
                    yield event

        calls = _check_calls(reply, offer, run)
        message = reply.as_message(run.model.name, calls)
        session.append(message)
        usage += message.usage
        if not calls:
            if reply.finish.reason != "stop":
                log.warning("The answer was cut short by the model's %s.", _CUT_BY[reply.finish.reason])
            elif not message.text.strip():
                log.warning("The model gave an empty answer.")
            yield DoneEvent(message.text, usage, session, reply.finish.reason)
            return

        async with aclosing(run.pipeline.run(calls)) as events:
            async for call_event in events:
                yield call_event
        if (answer := run.pipeline.direct_answer) is not None:
            # Some providers refuse a user's message straight after a result.
            session.append(AssistantMessage(answer[: run.limits.max_result_chars]))
            yield TextEvent(answer)
            yield DoneEvent(answer, usage, session)
            return
        run.pipeline.repeats.end_step()
    raise LimitError(f"No answer after {run.limits.max_steps} steps. Raise max_steps, or give a smaller task.")


_CUT_BY = {"length": "token limit. Raise max_tokens or context_size", "filter": "content filter"}


@dataclass(slots=True)
class _Reply:
    """The parts of one reply, gathered."""

    room: int
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[RawCall] = field(default_factory=list)
    finish: Finish = _PLAIN_FINISH
    size: int = 0

    def take(self, part: Part) -> Event | None:
        """Keep a part, and return it if it is an event too."""
        if isinstance(part, TextEvent):
            self.text.append(part.text)
        elif isinstance(part, ReasoningEvent):
            self.reasoning.append(part.text)
        elif isinstance(part, RetractEvent):
            self.text, self.reasoning, self.calls, self.size = [], [], [], 0
            return part
        elif isinstance(part, RawCall):
            self.calls.append(part)
            return None
        elif isinstance(part, Finish):
            self.finish = part
            return None
        else:
            raise ConfigError(f"A model yielded {type(part).__name__}. Yield a Part, such as TextEvent(text).")
        self.size += len(part.text)
        if self.size > self.room:
            raise ModelError(f"The reply is over {self.room:,} characters. Set max_tokens, or raise max_reply_size.")
        return part

    def as_message(self, model: str, calls: list[Valid | Refused]) -> AssistantMessage:
        finish = self.finish
        text = "".join(self.text) if finish.text is None else finish.text
        if finish.reason == "filter" and not (text or calls):
            raise ModelError("The provider's content filter blocked the reply. Reword the request.", "refusal")
        made = tuple(one.call for one in calls)
        return AssistantMessage(text, made, "".join(self.reasoning), model, finish.usage, finish.opaque)


def _check_calls(reply: _Reply, offer: Offer, run: Run) -> list[Valid | Refused]:
    last = reply.calls[-1] if reply.calls and reply.finish.reason != "stop" else None
    return [
        check(raw, run.session._unique_id(raw.id), offer, run.toolbox.permissions, run.limits, cut_off=raw is last)
        for raw in reply.calls
    ]


def _settings_for(step: int, settings: ModelSettings, offer: Offer) -> ModelSettings:
    choice = settings.tool_choice
    if choice in (None, "auto", "none"):
        return settings
    if step:
        return replace(settings, tool_choice=None)
    names = [tool.name for tool in offer.shown]
    if not names or choice not in ("required", *names):
        raise ConfigError(f"tool_choice is {choice!r}, but the tools on offer are: {', '.join(names) or 'none'}.")
    return settings
