"""The loop: ask the model, run its calls, repeat. It knows no vendor, and all that must last is in the session."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.errors import LimitError, ModelError, StoreError, ToolError
from ferrule.events import CompactionEvent, DoneEvent, Event, NoticeEvent, RetractEvent, TextEvent
from ferrule.messages import NO_USAGE, AssistantMessage, Usage, UserMessage, doubted
from ferrule.models import Model, Request
from ferrule.models.reply import Reply
from ferrule.runtime.calls.checking import Refused, Valid, check_again, permit, requirements_of
from ferrule.runtime.calls.pipeline import Pipeline
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.compaction import Window
from ferrule.runtime.compaction.view import tokens_in
from ferrule.runtime.config import AgentConfig, Briefing
from ferrule.runtime.nudging import insists_on_text, nudge_for, said_before_nudge
from ferrule.runtime.replies import check_reply
from ferrule.runtime.requests import new_outages, offer_for, request_for
from ferrule.runtime.toolbox import Offer
from ferrule.sessions import Session
from ferrule.sessions.log import SessionLog
from ferrule.support.threads import in_thread

if TYPE_CHECKING:
    from ferrule.runtime.attachments import Attachments

logger = logging.getLogger("ferrule")

_NO_BRIEFING = Briefing()
_CUT_BY = {"length": "token limit. Raise max_tokens or context_size", "filter": "content filter"}


class Loop:
    """`model` is the one to ask, and `bare_model` is the same without its hooks and adaptations."""

    def __init__(
        self,
        config: AgentConfig,
        scope: Scope,
        session: Session,
        pipeline: Pipeline,
        model: Model,
        bare_model: Model,
        workspace: Path,
    ) -> None:
        self._config, self._scope, self._pipeline, self._model = config, scope, pipeline, model
        self._session, self._log, self._workspace = session, session.log, workspace
        self._window = Window(session.log, model, bare_model)
        self._attachments: Attachments | None = None

    async def run(self, prompt: UserMessage | None, *, is_taken_over: bool) -> AsyncGenerator[Event, None]:
        """Without a prompt, this finishes the session's last run."""
        try:
            if any(isinstance(one, UserMessage) and one.files for one in (prompt, *self._log.messages)):
                from ferrule.runtime.attachments import Attachments

                has_tools = bool(self._config.toolbox.toolsets)
                self._attachments = Attachments(self._log, self._workspace, has_tools=has_tools)
                await self._attachments.open(prompt)
            async with aclosing(self._steps(prompt, is_taken_over)) as events:
                async for event in events:
                    if isinstance(event, DoneEvent) and self._attachments:
                        self._attachments.close()  # the reader may never ask for another event
                    yield event
        finally:
            if self._attachments:
                self._attachments.close()

    async def _steps(self, prompt: UserMessage | None, is_taken_over: bool) -> AsyncGenerator[Event, None]:
        config, log, limits, bad_outputs = self._config, self._log, self._scope.limits, 0
        steps = 0 if prompt else await self._count_earlier_work(is_taken_over)
        calls = await self._interrupted_calls(prompt)
        # A call that was killed may have changed files before the session could note that.
        may_have_changed = log.run_state.changed_turns or calls
        undone = await self._news_of_undo() if may_have_changed and (prompt or not log.finished) else ""
        log.run_state.workspace = str(self._workspace)
        briefing = config.brief(log.run_state, self._workspace, prompt is not None) if config.brief else _NO_BRIEFING
        while True:
            answer = None
            if calls:
                async with aclosing(self._pipeline.run(calls)) as events:
                    async for event in events:
                        yield event
                if (answer := self._pipeline.end_step()) is not None and not prompt:
                    # Some providers refuse a user's message straight after a result.
                    log.record(AssistantMessage(answer[: limits.max_result_chars]))
                    yield TextEvent(answer)
            if undone and (prompt or not log.finished):  # only now, since results must follow their calls
                log.record(UserMessage(undone, automatic=True))
            undone = ""
            if prompt:
                log.record(prompt)
                prompt = None
            elif log.finished:
                if done := self._conclude(answer, may_retry=bad_outputs < limits.output_retries):
                    await log.commit(durable=True)
                    yield done
                    return
                bad_outputs += 1
                yield RetractEvent("the output is not valid")
            await log.commit()

            if steps >= limits.max_steps:
                raise LimitError(f"No answer after {steps} steps. Raise max_steps, or give a smaller task.")
            offer, request = await self._next_request(briefing, steps)
            if self._model.profile.asks_context:
                await self._model.prepare()
            while (changes := await self._fitted(request)) is not None:
                for change in changes:
                    yield change
                offer, request = await self._next_request(briefing, steps)
                if changes and isinstance(changes[0], CompactionEvent):  # it has gained all that it can
                    break
            for outage in new_outages(log, offer) if offer.unavailable else ():
                yield outage
            reply, calls = Reply(limits.max_reply_size), []
            try:
                async with aclosing(self._model.stream(request)) as parts:
                    async for part in parts:
                        if said := reply.take(part):
                            yield said
            except ModelError as error:
                if error.kind != "overflow" or (shortened := await self._shorten(request, error)) is None:
                    raise
                if reply.has_begun:
                    yield RetractEvent("the context is full")
                for change in shortened:
                    yield change
                continue
            if repeated := self._repeat_if_silent(reply):
                yield repeated
            calls, steps = self._checked_calls(reply, offer), steps + 1
            if calls and self._takes_second_look(reply):
                async with aclosing(self._look_over(request, calls)) as notices:
                    async for notice in notices:
                        yield notice
            self._record_reply(request, reply, calls)
            if not calls and (nudged := self._nudge(request, limits.max_steps - steps)):
                yield nudged  # first, so that a reader who cannot take text back may keep it as a remark
                if reply.has_begun:
                    yield RetractEvent("the reply is no answer")

    async def _count_earlier_work(self, is_taken_over: bool) -> int:
        """Charge a resumed run with the tokens that it has used, and return the steps that it has taken."""
        # Limits go on counting after a takeover, and in an open step, as after an approval. Other resumes renew them.
        if not (is_taken_over or self._scope.parent or self._log.open_calls()):
            self._log.run_state.limits_renewed = len(self._log.messages)
        steps, usage = await _spent(self._log)
        self._scope.budget.carry(usage, self._model)
        return steps

    async def _news_of_undo(self) -> str:
        from ferrule.undo.history import news_for_the_model

        try:
            return await in_thread(partial(news_for_the_model, self._session))
        except StoreError as error:
            logger.warning("%s", error)
            return ""

    async def _interrupted_calls(self, prompt: UserMessage | None) -> list[Valid | Refused]:
        log = self._log
        if not (calls := log.open_calls()):
            return []
        offer, stale = await offer_for(self._config, log, self._pipeline.new_context), None
        if prompt:
            stale = "the run was interrupted, and the user has spoken since"
        elif log.run_state.workspace not in (None, str(self._workspace)):
            stale = "the run was interrupted, and goes on in another folder"
        checked = []
        for call in calls:
            delegated = bool(stale and (await log.child(call.id)).messages)
            if delegated:
                self._scope.budget.in_calls[call.id] = log.children[call.id].usage
            started = delegated or call.id in log.started
            checked.append(check_again(call, offer, self._scope, started=started, delegated=delegated, stale=stale))
        return checked

    async def _next_request(self, briefing: Briefing, step: int) -> tuple[Offer, Request]:
        self._scope.budget.check()
        if self._attachments:
            self._attachments.place()
        offer = await offer_for(self._config, self._log, self._pipeline.new_context)
        return offer, request_for(self._config, self._scope, self._log, offer, briefing, step)

    async def _fitted(self, request: Request) -> Sequence[Event] | None:
        """None if the request can go as it is. Otherwise it has to be made again, and these events tell why."""
        files = self._attachments
        if files and files.are_long() and (notices := files.fit(await self._window.room_for_files(request))):
            await self._log.commit()
            return notices
        return await self._shorten(request) if self._window.is_full(request) else None

    async def _shorten(self, request: Request, overflow: ModelError | None = None) -> Sequence[Event] | None:
        """None if nothing more can go. Attachments give way first if they are most of the conversation, else last."""
        files = self._attachments
        are_most = files and files.tokens() * 2 > tokens_in(request.messages)
        events: Sequence[Event] | None = await self._cut_files(request, overflow) if are_most else None
        if events is None and (compacted := await self._window.shorten(request, self._scope.budget, overflow)):
            events = [compacted]
        if events is None and overflow:
            events = await self._cut_files(request, overflow)
        await self._log.commit()
        return events

    async def _cut_files(self, request: Request, overflow: ModelError | None) -> Sequence[Event] | None:
        if not self._attachments:
            return None
        room = await self._window.room_for_files(request)
        if (notices := self._attachments.shorten(room, is_refused=bool(overflow))) is not None:
            self._window.recount(request)
        return notices

    def _checked_calls(self, reply: Reply, offer: Offer) -> list[Valid | Refused]:
        if not reply.calls or (reply.calls[0].problem and insists_on_text(reply.calls, self._log.messages[-1])):
            return []
        if doubt := self._model.profile_of(reply.finish.model).doubt:
            reply.calls = [replace(raw, opaque=doubted(raw.opaque, doubt)) for raw in reply.calls]
        checked = check_reply(reply, requirements_of(offer, self._scope), self._log.call_places)
        return [permit(one, offer, self._scope) for one in checked]

    def _takes_second_look(self, reply: Reply) -> bool:
        chosen = self._scope.settings.second_look
        return self._model.profile_of(reply.finish.model).is_hasty if chosen is None else chosen

    async def _look_over(self, request: Request, calls: list[Valid | Refused]) -> AsyncGenerator[Event, None]:
        """Replaces the calls that the model objects to."""
        from ferrule.runtime.calls.second_look import SecondLook

        look = SecondLook(self._model, request, self._scope.budget)
        is_slow = any(isinstance(one, Valid) and not one.tool.read_only for one in calls)
        if is_slow:
            yield NoticeEvent("second_look", "The model is checking its call.", 0.0)
        calls[:] = [await look.judge(one) for one in calls]
        if is_slow:
            yield NoticeEvent("second_look", "The model has checked its call.", 1.0)

    def _record_reply(self, request: Request, reply: Reply, calls: list[Valid | Refused]) -> None:
        budget = self._scope.budget
        message = reply.as_message(self._model.name, tuple([one.written or one.call for one in calls]))
        is_uncounted = budget.is_limited and not message.usage.total_tokens
        estimated = self._window.tokens(request) + tokens_in([message]) if is_uncounted else 0
        budget.spend(message.usage, self._model, estimated)
        self._log.record(message)

    def _nudge(self, request: Request, steps_left: int) -> NoticeEvent | None:
        """Ask once more after a slip, unless a limit would then end the run in an error."""
        if not request.tools or request.settings.tool_choice == "none":
            return None
        before, reply = self._log.messages[-2:]
        assert isinstance(reply, AssistantMessage)
        if self._config.output and not reply.text.strip():
            return None  # it is asked again for the output
        if not (nudge := nudge_for(reply, before)) or steps_left < nudge.steps or self._scope.budget.is_spent:
            return None
        self._log.record(UserMessage(nudge.to_model, automatic=True))
        return NoticeEvent("nudge", nudge.to_user)

    def _repeat_if_silent(self, reply: Reply) -> Event | None:
        """A model that adds nothing after a nudge stands by what it said."""
        if reply.calls or reply.finish.reason != "stop":
            return None
        if not (said := said_before_nudge(self._log.messages)).strip() or reply.text.strip():
            return None
        reply.finish = replace(reply.finish, text=said, opaque=None)
        return TextEvent(said)

    def _conclude(self, direct: str | None, *, may_retry: bool) -> DoneEvent | None:
        """The run's end, or None if the model has to be asked again. `direct` is a `return_direct` tool's answer."""
        answer = self._log.messages[-1]
        assert isinstance(answer, AssistantMessage)
        text, reason, value = answer.text if direct is None else direct, answer.finish_reason, None
        if self._config.output:
            if reason == "filter":
                raise ModelError(
                    f"The model or its provider's filter stopped the output at {text[-200:]!r}.", "refusal"
                )
            try:
                value, text = self._config.output.read(text, cut_off=reason != "stop")
            except ToolError as fault:
                self._log.record(UserMessage(str(fault), automatic=True))
                if may_retry:
                    return None
                raise ModelError(
                    f"The model gave no valid output. Use a simpler schema or a stronger model. It was told: {fault}"
                ) from None
        elif reason != "stop":
            logger.warning("The answer was cut short by the model's %s.", _CUT_BY[reason])
        elif not text.strip():
            logger.warning("The model gave an empty answer.")
        return DoneEvent(text, self._scope.budget.usage, self._session, reason, value)


async def _spent(log: SessionLog) -> tuple[int, Usage]:
    """Steps and usage. The usage includes that of team members that are still at work."""
    added = log.messages[max(log.prompt_place(), log.run_state.limits_renewed or 0) :]
    usage = sum((one.usage for one in added if not isinstance(one, UserMessage)), NO_USAGE)
    for id in list(log.started):
        usage += (await _spent(await log.child(id)))[1]
    return sum(isinstance(one, AssistantMessage) for one in added), usage
