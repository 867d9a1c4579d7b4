"""From what a model wrote to a call that may run, or to the reason why it may not. Nothing here has an effect."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ferrule.limits import Limits
from ferrule.messages import ToolCall
from ferrule.models import RawCall
from ferrule.permissions import Permissions
from ferrule.toolbox import Offer
from ferrule.tools import Tool, Toolset
from ferrule.tools.faults import ArgumentError, show

_MAX_NAMES_LISTED = 50


class Valid(NamedTuple):
    call: ToolCall
    tool: Tool
    toolset: Toolset


class Refused(NamedTuple):
    call: ToolCall
    reason: str


def check(
    raw: RawCall, id: str, offer: Offer, permissions: Permissions, limits: Limits, *, cut_off: bool = False
) -> Valid | Refused:
    """`cut_off` says that the model reached its token limit while writing this call."""
    arguments, unreadable = _read_arguments(raw.arguments, limits.max_depth, cut_off=cut_off)
    call = ToolCall(id, raw.name or "unnamed", arguments, raw.opaque)
    if raw.name not in offer.known:
        names = ", ".join(tool.name for tool in offer.shown[:_MAX_NAMES_LISTED])
        names += ", or another listed tool" if len(offer.shown) > _MAX_NAMES_LISTED else ""
        advice = f"Call one of: {names}." if names else "Answer without tools."
        return Refused(call, f"There is no tool named {show(raw.name)}. {advice}")
    tool, toolset = offer.known[raw.name]
    if refusal := permissions.refusal(tool):
        return Refused(call, f"{tool.name} did not run: {refusal}. Do not call it again.")
    if unreadable:
        return Refused(call, f"{tool.name} did not run: {unreadable}\nSignature: {tool.signature()}")
    try:
        tool.check(arguments)
    except ArgumentError as error:
        return Refused(call, tool.refusal(error))
    return Valid(call, tool, toolset)


def _read_arguments(
    written: str | Mapping[str, Any] | None, max_depth: int, *, cut_off: bool
) -> tuple[dict[str, Any], str | None]:
    too_deep = f"its arguments are nested more than {max_depth} levels deep. Send flatter ones."
    value: Any = written
    try:
        if isinstance(written, str):
            value = _DECODER.decode(written) if written.strip() or cut_off else {}
    except RecursionError:
        return {}, too_deep
    except ValueError as error:
        if cut_off:
            return {}, "the call was cut off at the output limit. Send it again, shorter or in several calls."
        return {}, f"its arguments are not valid JSON ({error}). Send them again as one JSON object."
    if not isinstance(value, Mapping | None):
        return {}, f"its arguments must be one JSON object, not {show(value)}."
    return ({}, too_deep) if _deeper_than(value, max_depth) else (dict(value or {}), None)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def _deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list):
        return False
    children = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(_deeper_than(child, levels - 1) for child in children)
