"""One turn of a model with the caller's tools. Nothing runs here, and no call leaves that misses its schema."""

from __future__ import annotations

from contextlib import aclosing
from copy import copy
from dataclasses import dataclass, replace

from ferrule.errors import ConfigError, ModelError, ToolError
from ferrule.messages import NO_USAGE, AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from ferrule.models import Model, Request
from ferrule.models.attachments import adapted
from ferrule.models.reply import Reply
from ferrule.runtime.output import Output
from ferrule.runtime.replies import storable_name
from ferrule.server.errors import HttpError
from ferrule.server.openai.body import Body, invalid
from ferrule.server.openai.history import new_call_id
from ferrule.server.openai.outbox import Outbox
from ferrule.tools import Tool
from ferrule.tools.literals import CUT_OFF, UNCLEAR
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call

_HELD_BACK = "This call is valid, but did not run, because another was not. Send it again with the corrected one."


@dataclass(frozen=True, slots=True)
class _Rules:
    """What the caller asked of the reply."""

    tools: tuple[Tool, ...]
    """Those that may be called."""
    demand: str
    """What to tell a model that has to call one. Empty if it need not."""
    one_call: bool
    output: Output | None


async def ask(model: Model, request: Request, body: Body, output: Output | None, outbox: Outbox) -> AssistantMessage:
    """The model is asked again up to `limits.output_retries` times, and each time told what was wrong.

    A reply whose only fault is an unclear call is handed on as text, unless asking again brings a valid call.
    """
    request, rules = _with_rules(request, body, output)
    outbox.holds_text = bool(output or rules.demand)
    usage, first, standing = NO_USAGE, None, None
    for _ in range(request.limits.output_retries + 1):
        try:
            request, reply = await _reply(adapted(model), request, rules, outbox if first is None else Outbox())
        except ModelError:
            if standing:
                break
            raise
        said, feedback = _judged(reply, model.name, request, rules)
        plain = _without_unclear_calls(reply, model.name, request, rules) if feedback else said
        usage, first = usage + said.usage, first or said
        if plain and (plain.calls or not standing):
            standing = plain
            if said is not first and first.text.strip() and not outbox.holds_text:
                # The first remark may have been streamed, and a model that corrects a call tends to repeat it.
                standing = replace(plain, text=first.text if plain.calls else f"{first.text}\n\n{plain.text}")
        if not feedback or (standing and standing.calls):
            break
        request = replace(request, messages=[*request.messages, said, *feedback])
        if output and not (said.calls or rules.demand):
            request = replace(request, settings=replace(request.settings, tool_choice="none"))
            request, rules = replace(request, output_schema=output.schema), replace(rules, tools=())
    if standing:
        outbox.settle(standing.text, standing.reasoning)
        return replace(standing, usage=usage)
    told = next(one.text for one in feedback if one.text != _HELD_BACK)
    tries = request.limits.output_retries + 1
    problem = f"{model.name} gave no valid reply in {tries} tries. Use simpler schemas or a stronger model."
    raise HttpError(502, f"{problem} It was last told: {told}", "invalid_model_reply")


def _with_rules(request: Request, body: Body, output: Output | None) -> tuple[Request, _Rules]:
    choice, name = body.choice()
    tools = () if choice == "none" else tuple(tool for tool in request.tools if name in (None, tool.name))
    if choice == "required" and not tools:
        raise invalid("tool_choice", f"tools holds no {repr(name[:200]) if name else 'tool'}. Add it there.")
    demand = f"Call {name or 'a tool'} now." if choice == "required" else ""
    rules = _Rules(tools, demand, body.parallel_tool_calls is False, output)
    notes = [request.instructions]
    notes += ["Make at most one tool call at a time."] if rules.one_call and tools else []
    notes += [output.instructions] if output and not demand else []
    if name in ("auto", "none", "required"):  # as a setting, such a name would be read as the word
        request, name = replace(request, tools=tools), None
    return replace(
        request,
        instructions="\n\n".join(filter(None, notes)),
        settings=replace(request.settings, tool_choice=None if choice == "auto" else name or choice),
        output_schema=output.schema if output and not tools else None,
    ), rules


async def _reply(model: Model, request: Request, rules: _Rules, outbox: Outbox) -> tuple[Request, Reply]:
    """Servers refuse to force a call in many words, so after any refusal the model is asked in the prompt instead."""
    reply = Reply(request.limits.max_reply_size)
    try:
        async with aclosing(model.stream(request)) as parts:
            async for part in parts:
                outbox.show(reply.take(part))
    except (ConfigError, ModelError) as error:
        is_refusal = not isinstance(error, ModelError) or (error.kind in ("request", "no_tools") and error.status)
        if reply.has_begun or not (is_refusal and rules.demand and request.settings.tool_choice):
            raise
        asking = replace(
            request,
            tools=rules.tools,
            instructions=f"{request.instructions}\n\n{rules.demand}".lstrip(),
            settings=replace(request.settings, tool_choice=None),
        )
        return await _reply(model, asking, rules, outbox)
    return request, reply


def _judged(reply: Reply, model: str, request: Request, rules: _Rules) -> tuple[AssistantMessage, list[Message]]:
    """The reply as it can be handed on or shown to the model again, and what to tell the model if it will not do."""
    is_cut_off = reply.finish.reason != "stop"
    checked = _checked_calls(reply, request, rules)
    if is_cut_off or (not rules.tools and reply.text.strip()):  # the token limit is the caller's, so it has to know
        checked = [(call, problem) for call, problem in checked if not problem]
    said = reply.as_message(model, tuple(call for call, _ in checked))
    if any(problem for _, problem in checked):
        return said, [ToolResult(call.id, call.name, False, problem or _HELD_BACK) for call, problem in checked]
    if is_cut_off:
        return said, []
    if said.calls:
        return replace(said, text="") if rules.output else said, []  # clients parse any content as the format
    if rules.demand:
        return said, [UserMessage(rules.demand, automatic=True)]
    try:
        return replace(said, text=rules.output.read(said.text, cut_off=False)[1]) if rules.output else said, []
    except ToolError as fault:
        return said, [UserMessage(str(fault), automatic=True)]


def _without_unclear_calls(reply: Reply, model: str, request: Request, rules: _Rules) -> AssistantMessage | None:
    """The reply, if it will do once what may have been a call is taken as mere text."""
    clear = copy(reply)
    clear.calls = [call for call in reply.calls if call.problem != UNCLEAR]
    if len(clear.calls) == len(reply.calls):
        return None
    said, feedback = _judged(clear, model, request, rules)
    return None if feedback else said


def _checked_calls(reply: Reply, request: Request, rules: _Rules) -> list[tuple[ToolCall, str | None]]:
    if not reply.calls:
        return []
    names, checked = Names(rules.tools), []
    used_ids = {call.id for message in request.messages for call in getattr(message, "calls", ())}
    for raw in reply.calls[:1] if rules.one_call else reply.calls:
        if raw is reply.calls[-1] and reply.finish.reason != "stop" and not raw.dialect and raw.arguments in (None, ""):
            raw = replace(raw, problem=CUT_OFF)  # otherwise no arguments mean {}
        tool, arguments, repairs, problem = fit_call(raw, names, rules.tools, request.limits.max_depth)
        id = raw.id if raw.id and raw.id not in used_ids else new_call_id()
        used_ids.add(id)
        name = tool.name if tool else storable_name(raw.name)
        checked.append((ToolCall(id, name, arguments, repairs, raw.dialect, raw.opaque), problem))
    return checked
