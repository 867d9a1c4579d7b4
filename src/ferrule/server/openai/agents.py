"""An agent as a model: it runs its own tools, and the caller sees what it says."""

from __future__ import annotations

import copy
from contextlib import aclosing

from ferrule.agent import Agent
from ferrule.events import DoneEvent, ReasoningEvent, RetractEvent, TextEvent, ToolCallEvent
from ferrule.messages import AssistantMessage, Message, UserMessage
from ferrule.models.reply import Reply
from ferrule.output import Output
from ferrule.server.openai.body import Body, invalid
from ferrule.server.openai.outbox import Outbox
from ferrule.sessions import Session


async def run_agent(
    shared: Agent, body: Body, instructions: str, messages: list[Message], output: Output | None, outbox: Outbox
) -> AssistantMessage:
    """Chat front ends send their own tools with every request, so those are left out and not refused."""
    if body.choice()[0] == "required":
        raise invalid("tool_choice", "an agent calls only its own tools. For yours, name a model as provider:model.")
    if not isinstance(prompt := messages[-1], UserMessage):
        raise invalid("messages", "an agent answers the user. End with a user message.")
    agent = copy.copy(shared)
    agent.instructions = "\n\n".join(filter(None, (shared.instructions, instructions)))
    agent.settings, agent._output = body.laid_over(shared.settings), output or shared._output
    outbox.holds_text = agent._output is not None

    step, thoughts = Reply(agent.limits.max_reply_size), []
    async with aclosing(agent.stream(prompt.text, session=Session(messages[:-1]), attachments=prompt.files)) as events:
        async for event in events:
            if event.agent:
                continue
            if isinstance(event, TextEvent | ReasoningEvent | RetractEvent):
                outbox.show(step.take(event))
            elif isinstance(event, ToolCallEvent | DoneEvent):
                said = step.as_message("", ())
                remark = "" if outbox.holds_text else said.text.rstrip()
                outbox.settle(event.text if isinstance(event, DoneEvent) else remark, said.reasoning)
                thoughts += [said.reasoning] if said.reasoning else []
                step = Reply(agent.limits.max_reply_size)
    assert isinstance(event, DoneEvent)
    return AssistantMessage(event.text, (), "\n\n".join(thoughts), usage=event.usage, finish_reason=event.finish_reason)
