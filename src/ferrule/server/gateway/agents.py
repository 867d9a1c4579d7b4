"""An agent as a model: it runs its own tools, and the caller sees what it says."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace

from ferrule.agents.choice import Choice
from ferrule.agents.jobs import Job, Runner
from ferrule.errors import StoreError
from ferrule.events import DoneEvent, Event, ReasoningEvent, RetractEvent, TextEvent, ToolCallEvent
from ferrule.messages import AssistantMessage, Message, UserMessage
from ferrule.models.reply import Reply
from ferrule.runtime.output import Output
from ferrule.runtime.run import Run
from ferrule.server.gateway.history import Originals, history_of, is_later_instruction
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.turn import Turn
from ferrule.server.site import Site
from ferrule.sessions import Session, Store
from ferrule.support.threads import in_thread


async def run_agent(site: Site, turn: Turn, output: Output | None, outbox: Outbox) -> AssistantMessage:
    """Chat front ends send their own tools with every request, so those are left out and not refused."""
    if turn.tool_choice.mode == "required":
        raise turn.invalid(
            "tool_choice", "an agent calls only its own tools. For yours, name a model as provider:model."
        )
    later = [one.text for one in turn.messages if is_later_instruction(one)]
    turn = replace(turn, instructions="\n\n".join(filter(None, [turn.instructions, *later])))
    messages = history_of(turn, Originals(), keeps_later_instructions=False)
    if not isinstance(prompt := messages[-1], UserMessage):
        raise turn.invalid("messages", "an agent answers the user. End with a user message.")
    choice = Choice(turn.model, instructions=turn.instructions, settings=turn.settings, output=output)
    config = await site.host.config(choice)
    outbox.model, outbox.holds_text = turn.model, config.output is not None
    if site.workers:
        job = Job(choice, f"completion-{os.urandom(12).hex()}", prompt.text, prompt.files, can_wait=False)
        events = _submitted(site.workers.runner, site.store, job, messages[:-1])
    else:
        events = Run(config, Session(messages[:-1])).stream(prompt.text, prompt.files)

    step, thoughts = Reply(config.limits.max_reply_size), []
    async with aclosing(events):
        async for event in events:
            if event.agent:
                continue
            if isinstance(event, TextEvent | ReasoningEvent | RetractEvent):
                outbox.show(step.take(event))
            elif isinstance(event, ToolCallEvent | DoneEvent) or (event.type == "notice" and event.kind == "nudge"):
                said = step.as_message("", ())
                remark = "" if outbox.holds_text else said.text.rstrip()
                outbox.settle(event.text if isinstance(event, DoneEvent) else remark, said.reasoning)
                thoughts += [said.reasoning] if said.reasoning else []
                step = Reply(config.limits.max_reply_size)
    assert isinstance(event, DoneEvent)
    return AssistantMessage(
        event.text, (), "\n\n".join(thoughts), turn.model, usage=event.usage, finish_reason=event.finish_reason
    )


async def _submitted(runner: Runner, store: Store, job: Job, history: list[Message]) -> AsyncGenerator[Event, None]:
    """Workers need the conversation in the store, and it is there only for as long."""
    try:
        async with await in_thread(lambda: store.session(job.session)) as session:
            for message in history:
                session.append(message)
        async with aclosing(runner(job)) as events:
            async for event in events:
                yield event
    finally:
        with suppress(StoreError):  # the caller's answer or error matters more
            await in_thread(lambda: store.delete(job.session))
