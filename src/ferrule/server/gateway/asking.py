"""One turn of a model with the caller's tools. Nothing runs here, and no call leaves that misses its schema."""

from __future__ import annotations

from contextlib import aclosing
from copy import copy
from dataclasses import replace
from functools import partial

from ferrule.errors import ConfigError, ModelError, ToolError
from ferrule.messages import NO_USAGE, AssistantMessage, Message, ToolResult, UserMessage
from ferrule.models import Model, Request
from ferrule.models.attachments import adapted
from ferrule.models.reply import Reply
from ferrule.runtime.output import Output
from ferrule.runtime.replies import Requirements, check_reply, new_call_id
from ferrule.server.errors import HttpError
from ferrule.server.gateway.history import CALL_ID_BYTES
from ferrule.server.gateway.outbox import Outbox
from ferrule.server.gateway.turn import ToolChoice, Turn
from ferrule.tools import Tool
from ferrule.tools.literals import UNCLEAR
from ferrule.tools.names import Names

_HELD_BACK = "This call is valid, but did not run, because another was not. Send it again with the corrected one."


async def ask(model: Model, request: Request, turn: Turn, output: Output | None, outbox: Outbox) -> AssistantMessage:
    """The model is asked again up to `limits.output_retries` times, and each time told what was wrong.

    A reply whose only fault is an unclear call is handed on as text, unless asking again brings a valid call.
    """
    request, demand = _prepared(request, turn, output), _demand(turn)
    outbox.holds_text = bool(output or demand)
    usage, first, standing = NO_USAGE, None, None
    for _ in range(request.limits.output_retries + 1):
        try:
            request, reply = await _reply(adapted(model), request, turn, outbox if first is None else Outbox())
        except ModelError:
            if standing:
                break
            raise
        said, feedback = _judged(reply, model.name, request, turn, output)
        plain = _without_unclear_calls(reply, model.name, request, turn, output) if feedback else said
        usage, first = usage + said.usage, first or said
        if plain and (plain.calls or not standing):
            standing = plain
            if said is not first and first.text.strip() and not outbox.holds_text:
                # The first remark may have been streamed, and a model that corrects a call tends to repeat it.
                standing = replace(plain, text=first.text if plain.calls else f"{first.text}\n\n{plain.text}")
        if not feedback or (standing and standing.calls):
            break
        request = replace(request, messages=[*request.messages, said, *feedback])
        if output and not (said.calls or demand):
            request = replace(request, settings=replace(request.settings, tool_choice="none"))
            request, turn = replace(request, output_schema=output.schema), replace(turn, tool_choice=ToolChoice("none"))
    if standing:
        outbox.settle(standing.text, standing.reasoning)
        return replace(standing, usage=usage)
    told = next(one.text for one in feedback if one.text != _HELD_BACK)
    tries = request.limits.output_retries + 1
    problem = f"{model.name} gave no valid reply in {tries} tries. Use simpler schemas or a stronger model."
    raise HttpError(502, f"{problem} It was last told: {told}", "invalid_model_reply")


def _allowed_tools(request: Request, turn: Turn) -> tuple[Tool, ...]:
    mode, name = turn.tool_choice
    return () if mode == "none" else tuple(tool for tool in request.tools if name in (None, tool.name))


def _demand(turn: Turn) -> str:
    """What to tell a model that has to call a tool. Empty if it need not."""
    return f"Call {turn.tool_choice.name or 'a tool'} now." if turn.tool_choice.mode == "required" else ""


def _prepared(request: Request, turn: Turn, output: Output | None) -> Request:
    """With the caller's settings, and with what it asks of the reply put into the instructions."""
    (mode, name), tools = turn.tool_choice, _allowed_tools(request, turn)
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
        if reply.has_begun or not (is_refusal and _demand(turn) and request.settings.tool_choice):
            raise
        asking = replace(
            request,
            tools=_allowed_tools(request, turn),
            instructions=f"{request.instructions}\n\n{_demand(turn)}".lstrip(),
            settings=replace(request.settings, tool_choice=None),
        )
        return await _reply(model, asking, turn, outbox)
    return request, reply


def _judged(
    reply: Reply, model: str, request: Request, turn: Turn, output: Output | None
) -> tuple[AssistantMessage, list[Message]]:
    """The reply as it can be handed on or shown to the model again, and what to tell the model if it will not do."""
    is_cut_off, tools, checked = reply.finish.reason != "stop", _allowed_tools(request, turn), []
    if reply.calls:
        standard = Requirements(Names(tools), tools, request.settings, request.limits)
        used_ids = {call.id for message in request.messages for call in getattr(message, "calls", ())}
        checked = check_reply(reply, standard, used_ids, partial(new_call_id, CALL_ID_BYTES))
    if turn.one_call:
        checked = checked[:1]
    if is_cut_off or (not tools and reply.text.strip()):  # the token limit is the caller's, so it has to know
        checked = [one for one in checked if not one.problem]
    said = reply.as_message(model, tuple(one.call for one in checked))
    if any(one.problem for one in checked):
        return said, [ToolResult(call.id, call.name, False, problem or _HELD_BACK) for call, _, problem in checked]
    if is_cut_off:
        return said, []
    if said.calls:
        return replace(said, text="") if output else said, []  # clients parse any content as the format
    if demand := _demand(turn):
        return said, [UserMessage(demand, automatic=True)]
    try:
        return replace(said, text=output.read(said.text, cut_off=False)[1]) if output else said, []
    except ToolError as fault:
        return said, [UserMessage(str(fault), automatic=True)]


def _without_unclear_calls(
    reply: Reply, model: str, request: Request, turn: Turn, output: Output | None
) -> AssistantMessage | None:
    """The reply, if it will do once what may have been a call is taken as mere text."""
    clear = copy(reply)
    clear.calls = [call for call in reply.calls if call.problem != UNCLEAR]
    if len(clear.calls) == len(reply.calls):
        return None
    said, feedback = _judged(clear, model, request, turn, output)
    return None if feedback else said
