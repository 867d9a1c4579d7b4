"""One turn of a model with the caller's tools. Nothing runs here. A faulty reply goes back to the model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import NamedTuple

from ferrule.errors import ConfigError, ModelError
from ferrule.messages import NO_USAGE, AssistantMessage, Message
from ferrule.models import Model, Request
from ferrule.models.attachments import adapted
from ferrule.models.reply import Reply
from ferrule.runtime.output import Output
from ferrule.server.errors import HttpError
from ferrule.server.gateway.judging import Verdict, allowed_tools, demand_of, goes_in_circles, judge
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.turn import ToolChoice, Turn

_ABOUT_REASONING = re.compile(r"reasoning|\bthink|effort", re.IGNORECASE)


class Answer(NamedTuple):
    reply: AssistantMessage
    """As the caller gets it."""
    exchange: Sequence[Message]
    """The earlier tries, each with what the model was told of it, and last the reply as the model's history has it."""
    repaired: int
    """How many of its calls the caller would not have got as they are without the gateway."""


async def ask(model: Model, request: Request, turn: Turn, output: Output | None, outbox: Outbox) -> Answer:
    """The model is asked again up to `limits.output_retries` times, and each time told what was wrong.

    If that does not help, the caller gets the reply as the model wrote it, unless it asked for strictness.
    """
    request, start = _prepared(request, turn, output), len(request.messages)
    outbox.holds_text = bool(output or demand_of(turn))
    tries: list[Verdict] = []
    best: Verdict | None = None
    exchange: list[Message] = []
    while len(tries) <= request.limits.output_retries:
        try:
            request, reply = await _reply(adapted(model), request, turn, Outbox() if tries else outbox)
        except ModelError as error:
            if best and error.kind != "refusal":
                break
            raise
        tries.append(verdict := judge(reply, model.name, request, turn, output))
        if verdict.is_better_than(best) or reply.finish.reason == "filter":
            best, exchange = verdict, [*request.messages[start:], verdict.said]
        if verdict.is_final or (best and len(tries) > 1 and verdict.repeats(tries[-2])):
            break
        request = replace(request, messages=[*request.messages, verdict.said, *verdict.feedback])
        if output and verdict.fault == "output":
            request = replace(request, settings=replace(request.settings, tool_choice="none"))
            request, turn = replace(request, output_schema=output.schema), replace(turn, tool_choice=ToolChoice("none"))
    if not (best and best.handed) or goes_in_circles(best, turn):
        problem = f"{model.name} gave no valid reply in {len(tries)} tries. Use simpler schemas or a stronger model."
        # Clients send a request again after a 5xx, some of them dozens of times.
        raise HttpError(400, f"{problem} It was last told: {tries[-1].complaint}", "invalid_model_reply")
    handed = _after_first_remark(best.handed, tries[0].said.text, best is not tries[0], outbox)
    outbox.settle(handed.text, handed.reasoning)
    repaired = sum(bool(call.repairs or call.dialect or exchange[1:]) for call in handed.calls) * (best.fault != "call")
    return Answer(replace(handed, usage=sum((one.said.usage for one in tries), NO_USAGE)), exchange, repaired)


def _after_first_remark(reply: AssistantMessage, remark: str, is_later_try: bool, outbox: Outbox) -> AssistantMessage:
    """The first try's text may have been streamed, and a model that corrects a call tends to repeat it."""
    if outbox.holds_text or not remark.strip():
        return reply
    if (is_later_try and reply.calls) or reply.text.strip() == remark.strip():
        return replace(reply, text=remark)
    is_new = is_later_try or not outbox.is_continued_by(reply.text)
    return replace(reply, text=f"{remark}\n\n{reply.text}") if is_new else reply


def _prepared(request: Request, turn: Turn, output: Output | None) -> Request:
    """With the caller's settings, and with what it asks of the reply put into the instructions."""
    (mode, name), tools = turn.tool_choice, allowed_tools(request, turn)
    if mode == "required" and not tools:
        raise turn.invalid("tool_choice", f"tools holds no {repr(name[:200]) if name else 'tool'}. Add it there.")
    notes = [request.instructions]
    notes += ["Make at most one tool call at a time."] if turn.one_call and tools else []
    notes += [output.instructions] if output and mode != "required" else []
    if name in ("auto", "none", "required"):  # as a setting, such a name would be read as the word
        request, name = replace(request, tools=tools), None
    return replace(
        request,
        instructions="\n\n".join(filter(None, notes)),
        settings=replace(request.settings, **turn.settings, tool_choice=None if mode == "auto" else name or mode),
        output_schema=output.schema if output and not tools else None,
    )


async def _reply(model: Model, request: Request, turn: Turn, outbox: Outbox) -> tuple[Request, Reply]:
    """Servers refuse to force a call in many words, so after any refusal the model is asked in the prompt instead."""
    reply = Reply(request.limits.max_reply_size)
    try:
        async with aclosing(model.stream(request)) as parts:
            async for part in parts:
                outbox.show(reply.take(part))
    except (ConfigError, ModelError) as error:
        is_refusal = not isinstance(error, ModelError) or (error.kind in ("request", "no_tools") and error.status)
        if reply.has_begun or not is_refusal:
            raise
        has_callers_effort = "reasoning_effort" in turn.settings and request.settings.reasoning_effort
        if has_callers_effort and _ABOUT_REASONING.search(str(error)):  # coding clients ask every model to reason
            plain = replace(request, settings=replace(request.settings, reasoning_effort=None))
            return await _reply(model, plain, turn, outbox)
        if not (demand_of(turn) and request.settings.tool_choice):
            raise
        asking = replace(
            request,
            tools=allowed_tools(request, turn),
            instructions=f"{request.instructions}\n\n{demand_of(turn)}".lstrip(),
            settings=replace(request.settings, tool_choice=None),
        )
        return await _reply(model, asking, turn, outbox)
    return request, reply
