"""What is wrong with a model's reply, what the model is told of that, and what the caller may get all the same."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import orjson

from ferrule.errors import ToolError
from ferrule.messages import AssistantMessage, Message, RawCall, ToolCall, ToolResult, UserMessage
from ferrule.models import Request
from ferrule.models.reply import Reply
from ferrule.runtime.nudging import nudge_for
from ferrule.runtime.output import Output
from ferrule.runtime.replies import Checked, Requirements, check_reply, new_call_id
from ferrule.server.gateway.history import CALL_ID_BYTES, as_sent_back, gist_of
from ferrule.server.gateway.turn import UNREAD_ARGUMENTS, Turn
from ferrule.tools import Tool
from ferrule.tools.literals import CUT_OFF, UNCLEAR, Invalid, Raw, read_whole
from ferrule.tools.names import Names

MOST_TIMES_HANDED_ON = 3
_HELD_BACK = "This call is valid, but did not run, because another was not. Send it again with the corrected one."


class Verdict(NamedTuple):
    said: AssistantMessage
    """The reply, as the model is shown it again."""
    handed: AssistantMessage | None
    """What the caller gets if no better reply comes. None if that would break a promise of strictness."""
    fault: Literal["", "call", "unclear", "no call", "output", "slip"] = ""
    feedback: tuple[Message, ...] = ()
    held_back: tuple[ToolCall, ...] = ()
    """The valid calls that stand beside a faulty one."""

    @property
    def is_final(self) -> bool:
        """Beside a valid call, what only may have been another is taken for text."""
        return not self.fault or (self.fault == "unclear" and bool(self.handed and self.handed.calls))

    @property
    def complaint(self) -> str:
        return next(one.text for one in self.feedback if one.text != _HELD_BACK)

    def is_better_than(self, other: Verdict | None) -> bool:
        """A model that was asked whether its text is a call, and gives no valid one, has meant that text."""
        if not (self.handed and other):
            return bool(self.handed)
        if self._drops_a_call_of(other):
            return False
        if other.fault == "unclear":
            return bool(self.handed.calls) and self.fault != "call"
        return bool(self.handed.calls or (not self.fault and self.handed.text.strip()))

    def repeats(self, other: Verdict) -> bool:
        return self.fault == other.fault and _gist(self.said) == _gist(other.said)

    def _drops_a_call_of(self, other: Verdict) -> bool:
        """A model that corrects one call may forget to send the valid ones again."""
        made = gist_of(self.said.calls)
        is_missing = any(one not in made for one in gist_of(other.held_back))
        return is_missing and len(made) < len(other.said.calls)


def goes_in_circles(verdict: Verdict, turn: Turn) -> bool:
    """Whether the caller has had this very faulty call several times in a row. Some clients would go on for ever."""
    if not (verdict.fault == "call" and verdict.handed and (calls := verdict.handed.calls)):
        return False
    now = as_sent_back(calls)
    earlier: list[ToolCall] = []
    for message in turn.messages:
        if isinstance(message, AssistantMessage):
            earlier += [replace(call, id="") for call in message.calls]
        elif isinstance(message, UserMessage) and not message.automatic:
            earlier.clear()
    return earlier[-MOST_TIMES_HANDED_ON * len(now) :] == now * MOST_TIMES_HANDED_ON


def allowed_tools(request: Request, turn: Turn) -> tuple[Tool, ...]:
    mode, name = turn.tool_choice
    return () if mode == "none" else tuple(tool for tool in request.tools if name in (None, tool.name))


def demand_of(turn: Turn) -> str:
    """What to tell a model that has to call a tool. Empty if it need not."""
    return f"Call {turn.tool_choice.name or 'a tool'} now." if turn.tool_choice.mode == "required" else ""


def judge(reply: Reply, model: str, request: Request, turn: Turn, output: Output | None) -> Verdict:
    is_cut_off, tools = reply.finish.reason != "stop", allowed_tools(request, turn)
    pairs = list(zip(reply.calls, _checked(reply, request, tools), strict=True))[: 1 if turn.one_call else None]
    if is_cut_off or (not tools and reply.text.strip()):  # the token limit is the caller's, so it has to know
        pairs = [(raw, one) for raw, one in pairs if not one.problem]
    said = reply.as_message(model, tuple(one.call for _, one in pairs))
    if not any(one.problem for _, one in pairs):
        return Verdict(said, said) if is_cut_off else _judge_without_faulty_calls(said, request, turn, output)
    feedback = tuple(ToolResult(call.id, call.name, False, problem or _HELD_BACK) for _, (call, _, problem) in pairs)
    clear = [(raw, one) for raw, one in pairs if raw.problem != UNCLEAR]
    if not any(one.problem for _, one in clear):
        plain = replace(said, calls=tuple(one.call for _, one in clear))
        rest = _judge_without_faulty_calls(plain, request, turn, output)
        return Verdict(said, rest.handed, "unclear" if rest.fault in ("", "slip") else "call", feedback)
    if any(one.problem and one.tool and one.tool.is_strict for _, one in clear) or _demands_strict_tool(request, turn):
        return Verdict(said, None, "call", feedback)
    repairs = request.settings.repair is not False
    barred = {*turn.excluded, *(tool.name for tool in request.tools)} - {tool.name for tool in tools}
    open_to_caller = [(raw, one) for raw, one in clear if tools and (one.tool or raw.name not in barred)]
    calls = [_as_written(raw, one, repairs) if one.problem else one.call for raw, one in open_to_caller]
    handed = replace(said, calls=tuple(filter(None, calls)))
    if not handed.calls:
        is_lost = not reply.finish.written and any(_is_cut_off(raw) for raw, _ in clear)
        handed = replace(handed, text=reply.finish.written or said.text, finish_reason="length" if is_lost else "stop")
    return Verdict(said, handed, "call", feedback, tuple(one.call for _, one in clear if not one.problem))


def _checked(reply: Reply, request: Request, tools: tuple[Tool, ...]) -> list[Checked]:
    if not reply.calls:
        return []
    requirements = Requirements(Names(tools), tools, request.settings, request.limits)
    used_ids = {call.id for message in request.messages for call in getattr(message, "calls", ())}
    return check_reply(reply, requirements, used_ids, partial(new_call_id, CALL_ID_BYTES))


def _judge_without_faulty_calls(said: AssistantMessage, request: Request, turn: Turn, output: Output | None) -> Verdict:
    def faulty(fault: Literal["no call", "output", "slip"], told: str, is_strict: bool = False) -> Verdict:
        return Verdict(said, None if is_strict else said, fault, (UserMessage(told, automatic=True),))

    if said.calls:
        return Verdict(said, replace(said, text="") if output else said)  # clients parse any content as the format
    if demand := demand_of(turn):
        return faulty("no call", demand, _demands_strict_tool(request, turn))
    if output:
        try:
            return Verdict(said, replace(said, text=output.read(said.text, cut_off=False)[1]))
        except ToolError as fault:
            return faulty("output", str(fault), turn.output_is_strict)
    nudge = nudge_for(said, request.messages[-1]) if request.tools and turn.tool_choice.mode != "none" else None
    return faulty("slip", nudge.to_model) if nudge else Verdict(said, said)


def _demands_strict_tool(request: Request, turn: Turn) -> bool:
    return turn.tool_choice.mode == "required" and all(tool.is_strict for tool in allowed_tools(request, turn))


def _as_written(raw: RawCall, checked: Checked, repairs: bool) -> ToolCall | None:
    """A faulty call, for the client to mend or refuse. None if it is cut off, or is text that cannot be read."""
    if not raw.name or _is_cut_off(raw) or (raw.dialect and (raw.problem or not repairs)):
        return None
    fitted, written = checked.call, raw.arguments or {}
    name = fitted.name if repairs and checked.tool and raw.name in checked.tool.aliases else raw.name
    if isinstance(written, str):
        arguments = _json_object(written)
        return ToolCall(
            fitted.id, name, arguments or {}, opaque=None if arguments is not None else {UNREAD_ARGUMENTS: written}
        )
    # In a dialect without types, only the schema tells 3 from "3".
    is_typed = not any(isinstance(value, Raw) for value in written.values())
    try:
        arguments = _json_object(json.dumps(written)) if is_typed else fitted.arguments
    except (TypeError, RecursionError):  # a part of it could not be read
        return None
    return None if arguments is None else ToolCall(fitted.id, name, arguments)


def _is_cut_off(raw: RawCall) -> bool:
    value = read_whole(raw.arguments)[0] if type(raw.arguments) is str and raw.arguments.strip() else None
    return raw.problem == CUT_OFF or (isinstance(value, Invalid) and value.reason == CUT_OFF)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = orjson.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _gist(reply: AssistantMessage) -> object:
    return gist_of(reply.calls) or reply.text
