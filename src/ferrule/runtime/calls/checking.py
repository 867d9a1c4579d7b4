"""From what a model wrote to a call that may run, or to the reason why it may not. Nothing here has an effect."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from ferrule.messages import RawCall, ToolCall
from ferrule.runtime.calls.scope import Scope
from ferrule.runtime.toolbox import Offer
from ferrule.support.redaction import HIDDEN
from ferrule.tools import Tool, Toolset
from ferrule.tools.literals import CUT_OFF
from ferrule.tools.repair import fit_call


class Valid(NamedTuple):
    call: ToolCall
    tool: Tool
    toolset: Toolset
    written: ToolCall | None = None
    """The call for the history, if that is the search pair's, and `call` the one inside it."""
    approved: bool = False


class Refused(NamedTuple):
    call: ToolCall
    reason: str
    written: ToolCall | None = None


def check(raw: RawCall, id: str, offer: Offer, scope: Scope, *, cut_off: bool = False) -> Valid | Refused:
    """`cut_off` says that the model reached its token limit while writing this call."""
    if cut_off and not raw.dialect and not str(raw.arguments or "").strip() and not isinstance(raw.arguments, dict):
        raw = replace(raw, problem=CUT_OFF)  # otherwise no arguments mean {}
    tool, arguments, repairs, problem = fit_call(raw, offer.names, offer.shown, scope.limits.max_depth)
    call = ToolCall(id, tool.name if tool else storable_name(raw.name), arguments, repairs, raw.dialect, raw.opaque)
    if scope.settings.repair is False and tool and not problem and (repairs or raw.dialect):
        fault = "was written as text" if raw.dialect else "was malformed"
        problem = f"{tool.name} did not run: the call {fault}. Make a tool call that fits {tool.signature()} exactly."
    if tool and tool is offer.caller and not problem:
        inner = RawCall(arguments["name"], arguments.get("arguments"), "", raw.opaque, None, repairs, raw.dialect)
        return check(inner, id, replace(offer, caller=None), scope)._replace(written=call)
    if tool and (refusal := scope.permissions.refusal(tool)):
        problem = f"{tool.name} did not run: {refusal}. Do not call it again."
    return Refused(call, problem or "") if problem or not tool else Valid(call, tool, offer.owners[tool.name])


def check_again(
    call: ToolCall, offer: Offer, scope: Scope, *, started: bool, delegated: bool, stale: str | None
) -> Valid | Refused:
    """For a call that an interrupted run left open. It runs if it changes nothing, or if it never began.

    `stale` says why the run cannot simply go on. Then nothing with an effect runs, nor a member that was at work.
    """
    raw = RawCall(call.name, call.arguments, opaque=call.opaque, repairs=call.repairs, dialect=call.dialect)
    one = check(raw, call.id, offer, scope)
    is_harmless = isinstance(one, Valid) and one.tool.read_only and not (one.tool._may_write or (delegated and stale))
    if started and not is_harmless:
        problem = "was interrupted. Its outcome is unknown, so check before you call it again."
    elif stale and not is_harmless:
        problem = f"did not run: {stale}. Call it again if it is still wanted."
    elif HIDDEN in str(call.arguments):
        problem = "did not run: its arguments held a key, which is never stored. Call it again if you can."
    else:
        return one
    return Refused(one.call, f"{one.call.name} {problem}")


def storable_name(name: str) -> str:
    """Providers check the names in the history too."""
    return re.sub(r"[^\w.-]+", "_", name[:64]) or "unnamed"
