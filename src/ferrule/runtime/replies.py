"""Fit the calls in a model's reply to the tools on offer. The loop and the gateway both check calls here.

Nothing here has an effect, and nothing knows the rules: `calls/checking.py` applies those afterwards.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from ferrule.limits import Limits
from ferrule.messages import RawCall, ToolCall
from ferrule.models import ModelSettings
from ferrule.models.reply import Reply
from ferrule.models.resent import is_blank
from ferrule.tools import Tool
from ferrule.tools.literals import CUT_OFF
from ferrule.tools.names import Names
from ferrule.tools.repair import fit_call


class Requirements(NamedTuple):
    """What a call is held to."""

    names: Names
    """Every tool that a call may name."""
    offered: Sequence[Tool]
    """Those that the model was told of. A call with an unknown name is answered with these."""
    settings: ModelSettings
    limits: Limits


class Checked(NamedTuple):
    call: ToolCall
    """As it is kept in the history, also when it has a problem."""
    tool: Tool | None
    problem: str | None
    """What to tell the model. None if the call fits its tool."""


def new_call_id(random_bytes: int = 6) -> str:
    return f"call_{os.urandom(random_bytes).hex()}"


def check_reply(
    reply: Reply, requirements: Requirements, used_ids: Container[str], new_id: Callable[[], str] = new_call_id
) -> list[Checked]:
    """Each call gets an id of its own, since models leave ids out and reuse them."""
    checked: dict[str, Checked] = {}
    for raw in reply.calls:
        if reply.finish.reason != "stop" and _may_lack_arguments(raw, requirements.names, raw is reply.calls[-1]):
            raw = replace(raw, problem=CUT_OFF)  # otherwise no arguments would mean {}
        id = raw.id
        while not id or id in used_ids or id in checked:
            id = new_id()
        checked[id] = check_call(raw, id, requirements)
    return list(checked.values())


def check_call(raw: RawCall, id: str, requirements: Requirements) -> Checked:
    tool, arguments, repairs, problem = fit_call(
        raw, requirements.names, requirements.offered, requirements.limits.max_depth
    )
    call = ToolCall(id, tool.name if tool else storable_name(raw.name), arguments, repairs, raw.dialect, raw.opaque)
    if requirements.settings.repair is False and tool and not problem and (repairs or raw.dialect):
        fault = "was written as text" if raw.dialect else "was malformed"
        problem = f"{tool.name} did not run: the call {fault}. Make a tool call that fits {tool.signature()} exactly."
    return Checked(call, tool, problem or None)


def storable_name(name: str) -> str:
    """Providers check the names in the history too."""
    return re.sub(r"[^\w.-]+", "_", name[:64]) or "unnamed"


def _may_lack_arguments(raw: RawCall, names: Names, is_last: bool) -> bool:
    """In a reply that was cut off. Some servers open a call with `{}`, and some name all calls before any arguments."""
    if raw.dialect or isinstance(raw.arguments, dict) or not is_blank(raw.arguments):
        return False
    schemas = (tool.parameters for tool in names.find(raw.name))
    takes_some = any(one.get("properties") or one.get("additionalProperties") is not False for one in schemas)
    ends_at_its_name = not str(raw.arguments or "").strip()
    return (is_last or ends_at_its_name) if takes_some else (is_last and ends_at_its_name)
