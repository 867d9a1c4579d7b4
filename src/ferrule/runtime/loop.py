"""The loop: ask the model, run its calls, repeat. It knows no vendor, and all its state is in the session."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ferrule.errors import ConfigError, LimitError, ModelError, ToolError
from ferrule.events import DoneEvent, Event, NoticeEvent, RetractEvent, TextEvent
from ferrule.messages import AssistantMessage, UserMessage, doubted
from ferrule.models import Model, ModelSettings, Request
from ferrule.models.reply import Reply
from ferrule.runtime.calls.checking import Refused, Valid, check_again, permit, standard_of
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.compaction import Window, visible
from ferrule.runtime.compaction.view import tokens_in
from ferrule.runtime.nudging import insists_on_text, is_nudge, nudge_for, said_before_nudge
from ferrule.runtime.paging import paging_toolset
from ferrule.runtime.replies import check_reply
from ferrule.runtime.toolbox import Offer, Toolbox, outage_text
from ferrule.sessions import Session

if TYPE_CHECKING:
    from ferrule.runtime.output import Output

log = logging.getLogger("ferrule")


@dataclass(frozen=True, slots=True)
class Run:
    model: Model
    instructions: str
    scope: Scope
    toolbox: Toolbox
    pipeline: Pipeline
    session: Session
    window: Window
    output: Output | None
    tool_search: int | None
    workspace: str
    brief: Callable[[Run, bool], Run] | None = None
    """Fills in `advice` and `facts`, given whether the run is a new one."""
    advice: str = ""
    """On tools. It stands in for `instructions` when there are none."""
    facts: str = ""


async def run_loop(run: Run, prompt: UserMessage | None) -> AsyncGenerator[Event, None]:
    """Without a prompt, this finishes the session's last run."""
    session, limits, bad_outputs = run.session, run.scope.limits, 0
    # Limits go on counting after a takeover, and in an open step, as after an approval. Other resumes renew them.
    if not (prompt or session._is_taken_over or run.scope.parent or session.open_calls()):
        session._notes["limits_renewed"] = len(session._messages)
    steps, run.scope.budget.carried = (0, 0) if prompt else await _spent(session)
    calls = await _interrupted_calls(run, prompt)
    session._notes["workspace"] = run.workspace
    run = run.brief(run, prompt is not None) if run.brief else run
    while True:
        answer = None
        if calls:
            async with aclosing(run.pipeline.run(calls)) as events:
                async for event in events:
                    yield event
            if (answer := run.pipeline.end_step()) is not None and not prompt:
                # Some providers refuse a user's message straight after a result.
                session._record(AssistantMessage(answer[: limits.max_result_chars]))
                yield TextEvent(answer)
        if prompt:
            session._record(prompt)
            prompt = None
        elif session.finished:
            if done := _conclude(run, answer, may_retry=bad_outputs < limits.output_retries):
                await session._commit(durable=True)
                yield done
                return
            bad_outputs += 1
            yield RetractEvent("the output is not valid")
        await session._commit()

        if steps >= limits.max_steps:
            raise LimitError(f"No answer after {steps} steps. Raise max_steps, or give a smaller task.")
        run.scope.budget.check()
        offer, request = await _next_request(run, steps)
        if run.window.is_full(request) and (shortened := await _shorten(run, request)):
            yield shortened
            run.scope.budget.check()
            offer, request = await _next_request(run, steps)
        for outage in _new_outages(session, offer) if offer.unavailable else ():
            yield outage
        reply, calls = Reply(limits.max_reply_size), []
        try:
            async with aclosing(run.model.stream(request)) as parts:
                async for part in parts:
                    if said := reply.take(part):
                        yield said
        except ModelError as error:
            if error.kind != "overflow" or not (shortened := await _shorten(run, request, error)):
                raise
            if reply.has_begun:
                yield RetractEvent("the context is full")
            yield shortened
            continue
        if repeated := _repeat_if_silent(session, reply):
            yield repeated
        calls, steps = _checked_calls(run, reply, offer), steps + 1
        if calls and _takes_second_look(run, reply):
            async with aclosing(_look_over(run, request, calls)) as notices:
                async for notice in notices:
                    yield notice
        _record_reply(run, request, reply, calls)
        if not calls and (nudged := _nudge(run, request, limits.max_steps - steps)):
            yield nudged  # first, so that a reader who cannot take text back may keep it as a remark
            if reply.has_begun:
                yield RetractEvent("the reply is no answer")


async def _spent(session: Session) -> tuple[int, int]:
    """Steps and tokens. Those include the tokens of team members that are still at work."""
    added = session._messages[max(session._task_place(), session._notes.get("limits_renewed", 0)) :]
    tokens = sum(one.usage.total_tokens for one in added if not isinstance(one, UserMessage))
    for call in session.open_calls():
        tokens += (await _spent(await session._child(call.id)))[1]
    return sum(isinstance(one, AssistantMessage) for one in added), tokens


async def _offer(run: Run) -> Offer:
    offer = await (run.toolbox.offer(paging_toolset()) if run.session._has_cut_result else run.toolbox.offer())
    if run.tool_search and len(offer.shown) > run.tool_search + run.session._has_cut_result:
        from ferrule.runtime.toolsearch import narrowed

        return await narrowed(offer, run.session)
    return offer


def _new_outages(session: Session, offer: Offer) -> list[NoticeEvent]:
    """Each conversation hears of each once. The log has it only once for the whole agent."""
    told = session.conversation.memo.setdefault(_new_outages, set())
    news = [problem for problem, _ in offer.unavailable if not (problem.expected or problem in told)]
    told.update(news)
    return [NoticeEvent("toolset", outage_text(problem)) for problem in news]


async def _interrupted_calls(run: Run, prompt: UserMessage | None) -> list[Valid | Refused]:
    session = run.session
    if not (calls := session.open_calls()):
        return []
    offer, stale = await _offer(run), None
    if prompt:
        stale = "the run was interrupted, and the user has spoken since"
    elif session._notes.get("workspace", run.workspace) != run.workspace:
        stale = "the run was interrupted, and goes on in another folder"
    checked = []
    for call in calls:
        delegated = bool(stale and (await session._child(call.id)).messages)
        started = delegated or call.id in session._started
        checked.append(check_again(call, offer, run.scope, started=started, delegated=delegated, stale=stale))
    return checked


async def _next_request(run: Run, step: int) -> tuple[Offer, Request]:
    session, offer = run.session, await _offer(run)
    settings, schema = _settings_for(step, run.scope.settings, offer), None
    if run.output:
        asks_again = isinstance(last := session._messages[-1], UserMessage) and last.automatic and not is_nudge(last)
        if asks_again and offer.shown:
            settings = replace(settings, tool_choice="none")
        if not offer.shown or settings.tool_choice == "none":
            schema = run.output.schema
    own = run.instructions or (run.advice if offer.shown else "")
    parts = own, offer.instructions, run.output.instructions if run.output else "", run.facts
    instructions, messages = "\n\n".join(filter(None, parts)), visible(session)
    limits, conversation = run.scope.limits, session.conversation
    return offer, Request(messages, offer.shown, instructions, settings, limits, conversation, schema, cacheable=0)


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


async def _shorten(run: Run, request: Request, overflow: ModelError | None = None) -> Event | None:
    event = await run.window.shorten(request, run.scope.budget, overflow)
    await run.session._commit()
    return event


def _checked_calls(run: Run, reply: Reply, offer: Offer) -> list[Valid | Refused]:
    if reply.calls and reply.calls[0].problem and insists_on_text(reply.calls, run.session._messages[-1]):
        reply.calls = []
    if reply.calls and (doubt := run.model.profile_of(reply.finish.model).doubt):
        reply.calls = [replace(raw, opaque=doubted(raw.opaque, doubt)) for raw in reply.calls]
    checked = check_reply(reply, standard_of(offer, run.scope), run.session._places)
    return [permit(one, offer, run.scope) for one in checked]


def _takes_second_look(run: Run, reply: Reply) -> bool:
    chosen = run.scope.settings.second_look
    return run.model.profile_of(reply.finish.model).is_hasty if chosen is None else chosen


async def _look_over(run: Run, request: Request, calls: list[Valid | Refused]) -> AsyncGenerator[Event, None]:
    """Replaces the calls that the model objects to."""
    from ferrule.runtime.calls.second_look import SecondLook

    look = SecondLook(run.model, request, run.scope.budget)
    is_slow = any(isinstance(one, Valid) and not one.tool.read_only for one in calls)
    if is_slow:
        yield NoticeEvent("second_look", "The model is checking its call.", 0.0)
    calls[:] = [await look.judge(one) for one in calls]
    if is_slow:
        yield NoticeEvent("second_look", "The model has checked its call.", 1.0)


def _record_reply(run: Run, request: Request, reply: Reply, calls: list[Valid | Refused]) -> None:
    message = reply.as_message(run.model.name, tuple([one.written or one.call for one in calls]))
    is_uncounted = run.scope.budget.is_limited and not message.usage.total_tokens
    run.scope.budget.spend(message.usage, run.window.tokens(request) + tokens_in([message]) if is_uncounted else 0)
    run.session._record(message)


def _nudge(run: Run, request: Request, steps_left: int) -> NoticeEvent | None:
    """Ask once more after a slip, unless a limit would then end the run in an error."""
    if not request.tools or request.settings.tool_choice == "none":
        return None
    before, reply = run.session._messages[-2:]
    assert isinstance(reply, AssistantMessage)
    if run.output and not reply.text.strip():
        return None  # it is asked again for the output
    if not (nudge := nudge_for(reply, before)) or steps_left < nudge.steps or run.scope.budget.is_spent:
        return None
    run.session._record(UserMessage(nudge.to_model, automatic=True))
    return NoticeEvent("nudge", nudge.to_user)


def _repeat_if_silent(session: Session, reply: Reply) -> Event | None:
    """A model that adds nothing after a nudge stands by what it said."""
    if reply.calls or not (said := said_before_nudge(session._messages)).strip() or reply.text.strip():
        return None
    reply.finish = replace(reply.finish, reason="stop", text=said, opaque=None)
    return TextEvent(said)


def _conclude(run: Run, direct: str | None, *, may_retry: bool) -> DoneEvent | None:
    """The run's end, or None if the model has to be asked again."""
    answer = run.session._messages[-1]
    assert isinstance(answer, AssistantMessage)
    text, reason, value = answer.text if direct is None else direct, answer.finish_reason, None
    if run.output:
        try:
            value, text = run.output.read(text, cut_off=reason != "stop")
        except ToolError as fault:
            run.session._record(UserMessage(str(fault), automatic=True))
            if may_retry:
                return None
            raise ModelError(
                f"The model gave no valid output. Use a simpler schema or a stronger model. It was told: {fault}"
            ) from None
    elif reason != "stop":
        log.warning("The answer was cut short by the model's %s.", _CUT_BY[reason])
    elif not text.strip():
        log.warning("The model gave an empty answer.")
    return DoneEvent(text, run.scope.budget.usage, run.session, reason, value)


_CUT_BY = {"length": "token limit. Raise max_tokens or context_size", "filter": "content filter"}
