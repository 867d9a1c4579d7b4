"""Apply a run's rules to a checked call: it may go on, or it is refused with a reason. Nothing here has an effect."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ferrule.messages import RawCall, ToolCall
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.replies import Checked, Requirements, check_call
from ferrule.runtime.toolbox import Offer
from ferrule.support.redaction import HIDDEN
from ferrule.tools import Tool, Toolset

INTERRUPTED = "was interrupted. Its outcome is unknown, so check before you call it again."


class Valid(NamedTuple):
    call: ToolCall
    tool: Tool
    toolset: Toolset
    written: ToolCall | None = None
    """What the model wrote, if it went through tool search's `call_tool`. `call` is then the call inside it."""
    approved: bool = False
    instead_of_asking: str = ""
    """Why it is refused if it turns out to need an approval."""


class Refused(NamedTuple):
    call: ToolCall
    reason: str
    written: ToolCall | None = None


def requirements_of(offer: Offer, scope: Scope) -> Requirements:
    return Requirements(offer.names, offer.shown, scope.settings, scope.limits)


def permit(checked: Checked, offer: Offer, scope: Scope) -> Valid | Refused:
    call, tool, problem = checked
    if tool and tool is offer.caller and not problem:
        given = call.arguments
        inner = RawCall(given["name"], given.get("arguments"), "", call.opaque, None, call.repairs, call.dialect)
        return check(inner, call.id, replace(offer, caller=None), scope)._replace(written=call)
    if tool and (refusal := scope.rules.refusal(tool, offer.owners[tool.name])):
        problem = f"{tool.name} did not run: {refusal}. Do not call it again."
    return Refused(call, problem or "") if problem or not tool else Valid(call, tool, offer.owners[tool.name])


def check(raw: RawCall, id: str, offer: Offer, scope: Scope) -> Valid | Refused:
    """For a call that is not part of a fresh reply."""
    return permit(check_call(raw, id, requirements_of(offer, scope)), offer, scope)


def check_again(
    call: ToolCall, offer: Offer, scope: Scope, *, started: bool, delegated: bool, stale: str | None
) -> Valid | Refused:
    """For a call that an interrupted run left open. It runs if it changes nothing, or if it never began.

    `stale` says why the run cannot simply go on. Then nothing with an effect runs, nor a member that was at work,
    and nobody is asked: a question would hold up a new prompt.
    """
    raw = RawCall(call.name, call.arguments, opaque=call.opaque, repairs=call.repairs, dialect=call.dialect)
    one = check(raw, call.id, offer, scope)
    is_harmless = isinstance(one, Valid) and one.tool.read_only and not (one.tool.may_write or (delegated and stale))
    passed_over = f"{stale}. Call it again if it is still wanted." if stale else ""
    if started and not is_harmless:
        problem = INTERRUPTED
    elif stale and not is_harmless:
        problem = f"did not run: {passed_over}"
    elif HIDDEN in str(call.arguments):
        problem = "did not run: its arguments held a key, which is never stored. Call it again if you can."
    else:
        return one._replace(instead_of_asking=passed_over) if isinstance(one, Valid) else one
    return Refused(one.call, f"{one.call.name} {problem}")
