"""From a call as a model wrote it, natively or as text, to one that fits its tool, or to the reason why none does."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ferrule.limits import MAX_DEPTH
from ferrule.messages import RawCall
from ferrule.tools.argument_names import aliases_among, takes_all
from ferrule.tools.coercion import Coercion
from ferrule.tools.definition import Tool
from ferrule.tools.faults import MAX_FAULTS, ArgumentError, show
from ferrule.tools.literals import CUT_OFF, DEEPEST, TOO_DEEP, UNCLEAR, Invalid, members_of, read_whole
from ferrule.tools.names import Names
from ferrule.tools.schema import follow, types_of

SEND_AGAIN = " Send the call again."
_MAX_NAMES_LISTED = 50
_WRAPPERS = ("params", "parameters", "arguments", "args", "kwargs", "input")
_UNESCAPED = re.compile(r"(?<!\\)_|\\\\_")


class Fitted(NamedTuple):
    """With a `problem`, which is written for the model, the call must not run. `arguments` is always plain JSON."""

    tool: Tool | None
    arguments: dict[str, Any]
    repairs: tuple[str, ...] = ()
    problem: str | None = None


def fit_call(call: RawCall, names: Names, offered: Sequence[Tool], max_depth: int = MAX_DEPTH) -> Fitted:
    found = names.find(call.name)
    tool = found[0] if len(found) == 1 else None
    if tool and tool.name == call.name and not (call.problem or call.repairs):
        arguments = _read_strictly(call.arguments, max_depth)
        if arguments is not None and not _may_be_misnamed(arguments, tool) and tool.accepts(arguments):
            return Fitted(tool, arguments)

    value, repairs = (Invalid(call.problem), []) if call.problem else _read_loosely(call.arguments, tool)
    if _deeper_than(value, max_depth):
        value = Invalid(TOO_DEEP)
    if tool and isinstance(value, Mapping):
        if any("\\_" in str(name) for name in (call.name, *value) if name not in tool.parameters["properties"]):
            value = _without_markdown(value, repairs)
        value = _with_own_names(_unwrapped(value, tool, repairs), tool, repairs)
    coercion = Coercion(tool.parameters if tool else {})
    arguments = coercion.fit(value, [tool.parameters if tool else {}]) if isinstance(value, Mapping) else {}
    if _deeper_than(arguments, max_depth):  # a string may have held more levels
        value, arguments = Invalid(TOO_DEEP), {}
    if tool is None:
        return Fitted(None, arguments, (), _no_such_tool(call, found, offered))
    renamed = [f"read the name {show(call.name)} as {tool.name}"] if tool.name != call.name else []
    made = (*renamed, *call.repairs, *repairs, *coercion.repairs)
    if not isinstance(value, Mapping):
        why = _unreadable(value, min(max_depth, DEEPEST))
        return Fitted(tool, {}, (), f"{tool.name} did not run: {why}\nSignature: {tool.signature()}")
    try:
        if coercion.faults:
            raise ArgumentError(coercion.faults[:MAX_FAULTS])
        tool.check(arguments)
    except ArgumentError as error:
        return Fitted(tool, arguments, made, tool.refusal(error))
    return Fitted(tool, arguments, made)


def _read_strictly(written: object, max_depth: int) -> dict[str, Any] | None:
    """Most calls are sound JSON, and need none of the slower reading."""
    if type(written) is not str:
        return None
    written = written.strip(" \t\r\n")
    try:
        value, end = _STRICT.raw_decode(written)
    except (ValueError, RecursionError):
        return None
    shallow = len(written) < 2 * max_depth or not _deeper_than(value, max_depth)
    return value if type(value) is dict and shallow and end == len(written) else None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


_STRICT = json.JSONDecoder(parse_constant=_finite, parse_float=_finite, object_pairs_hook=_without_repeats)


def _read_loosely(written: Any, tool: Tool | None) -> tuple[Any, list[str]]:
    """A `str` is the arguments' source text, and a `Raw` is one bare value."""
    value, repairs = written, []
    if type(value) is str:
        value, repairs = read_whole(value) if value.strip() else (None, [])
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value, inner = read_whole(value)
            repairs += ["decoded arguments that were sent as a string", *inner]
    if value is None or value == "":
        return {}, repairs
    if isinstance(value, str) and tool and (key := tool.bare_parameter or _only_string_parameter(tool)):
        return {key: str(value)}, [*repairs, f"{key}: took the bare value"]
    return value, repairs


def _may_be_misnamed(arguments: Mapping[str, Any], tool: Tool) -> bool:
    """An open schema accepts a misnamed argument too, which the tool would then overlook."""
    declared = tool.parameters["properties"]
    return bool(declared) and not arguments.keys() <= declared.keys()


def _without_markdown(arguments: Mapping[str, Any], repairs: list[str]) -> Any:
    """A model that escapes the underscores of names does so in values too. A text with a plain one is left alone."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return members_of((plain(key), plain(member)) for key, member in value.items())
        if isinstance(value, str) and not _UNESCAPED.search(value):
            return type(value)(value.replace("\\_", "_"))
        return [plain(item) for item in value] if isinstance(value, list) else value

    repairs.append("removed Markdown's backslashes before underscores")
    return plain(arguments)


def _unwrapped(arguments: Mapping[str, Any], tool: Tool, repairs: list[str]) -> Mapping[str, Any]:
    """The arguments out of one `params` that the tool does not declare, if each of them is the tool's."""
    if len(arguments) != 1:
        return arguments
    ((key, inner),) = arguments.items()
    if key not in _WRAPPERS or key in tool.parameters["properties"] or key in tool.parameter_aliases:
        return arguments
    if isinstance(inner, str) and inner.lstrip().startswith("{"):
        inner = read_whole(inner)[0]
    if not (isinstance(inner, Mapping) and takes_all(tool, inner)):
        return arguments
    repairs.append(f"took the arguments out of {key}")
    return dict(inner)


def _with_own_names(arguments: Mapping[str, Any], tool: Tool, repairs: list[str]) -> dict[str, Any]:
    """An alias beside the name that it stands for stays, to be refused: neither value may be dropped."""
    renamed: dict[str, Any] = {}
    aliases = aliases_among(tool, arguments)
    for key, value in arguments.items():
        if (own := aliases.get(key)) and own not in arguments and own not in renamed:
            repairs.append(f"read {key} as {own}")
            key = own
        renamed[key] = value
    return renamed


def _only_string_parameter(tool: Tool) -> str | None:
    required: list[str] = tool.parameters.get("required", [])
    if len(required) != 1:
        return None
    schema = follow(tool.parameters["properties"].get(required[0]), tool.parameters)
    return required[0] if "string" in types_of(schema) else None


def _unreadable(value: Any, max_depth: int) -> str:
    if not isinstance(value, Invalid):
        return f"its arguments must be one JSON object, each with its name, not {show(value)}."
    if value.reason == CUT_OFF:
        return "the call was cut off before its end. Send it again, whole; if it is long, in several smaller calls."
    if value.reason == UNCLEAR:
        return (
            f"{UNCLEAR}. To make the call, write it alone, with no other words, in the usual form or as "
            '{"name": ..., "arguments": {...}}. If it was only an example, or has already run, '
            "answer again with the call inside `backticks`."
        )
    if value.reason == TOO_DEEP:
        return f"its arguments are nested more than {max_depth} levels deep. Send flatter ones."
    return f"its arguments cannot be read: {value.reason}.{SEND_AGAIN}"


def _no_such_tool(call: RawCall, found: list[Tool], offered: Sequence[Tool]) -> str:
    if found:
        return f"Nothing ran: {show(call.name)} could mean {' or '.join(t.name for t in found)}. Use the exact name."
    names = ", ".join(tool.name for tool in offered[:_MAX_NAMES_LISTED])
    names += ", or another listed tool" if len(offered) > _MAX_NAMES_LISTED else ""
    advice = f"Call one of: {names}." if names else "Answer without tools."
    if not call.name:
        return f"A tool call did not run: {call.problem or 'it names no tool'}. {advice}"
    return f"{unknown_tool(call.name)} {advice}"


def unknown_tool(name: str) -> str:
    return f"There is no tool named {show(name)}."


def _deeper_than(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(child, levels - 1) for child in children)
