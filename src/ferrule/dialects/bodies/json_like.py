"""Calls whose arguments are JSON, or nearly: after the tool's name, or in an envelope that holds the name too."""

from __future__ import annotations

import json
import re
from typing import Any

from ferrule.dialects.dialect import Found, Written
from ferrule.dialects.source import NeedMore, Source
from ferrule.dialects.syntax import Role
from ferrule.tools import Tool
from ferrule.tools.argument_names import takes_all
from ferrule.tools.literals import CUT_OFF, Invalid, LiteralReader, OpenDict, OpenList, Raw

_NAME_KEYS = ("name", "tool", "tool_name", "action", "function", "function_name", "func", "func_name", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input", "params")
_REMARK_KEYS = ("id", "type", "want", "index", "call_id", "tool_call_id", "thought")
_NESTING_KEYS = ("function", "function_call", "tool_call", "tool_calls", "tool_uses")
_ENVELOPE_KEYS = {*_NAME_KEYS, *_ARGUMENT_KEYS, *_REMARK_KEYS, *_NESTING_KEYS}
_TYPE_NAMES = ("string", "str", "integer", "int", "number", "float", "boolean", "bool", "array", "object")
_FINAL_ANSWER = re.compile(r"final[ _]?answer", re.IGNORECASE)

_FENCE = re.compile(r"\s*(```\w*)?\s*")
_SURPLUS = re.compile(r"(?:\s*[}\]](?!<\]))*")
_CLOSING_FENCE = re.compile(r"\s*```(?!\w)")
# What follows an object that closed too early, perhaps on a quote that was not escaped.
_STRAY_REST = re.compile(r"""["']|\s*,\s*["'][^"'\n]{1,80}["']\s*:|[^\n<{]{0,500}?["']\s?\}""")
_STRAY = "the arguments go on after their closing brace. Escape the quotes inside strings"
_STOPS = re.compile(r"[<\[✿\n]")


def read_after_separator(source: Source, head: re.Match[str]) -> Found | None:
    """The head holds a marker between the name and the arguments, which is as good as one before them."""
    source.wrapped = True
    return read_named(source, head)


def read_named(source: Source, head: re.Match[str], *, bare_text: bool = False) -> Found | None:
    """The head has given the name, and the arguments follow."""
    name = head["name"]
    return read_arguments(source, name, head.end(), bare_text=bare_text) if source.is_call_of(name) else None


def read_arguments(source: Source, name: str, position: int, *, bare_text: bool = False) -> Found:
    text = source.text
    fence = _FENCE.match(text, position)
    assert fence
    source.wait_at(start := fence.end())
    if start == len(text) or not text[start : start + 4].strip("`"):
        return Found([Written(name, problem=CUT_OFF)], len(text))
    if (mark := source.marker_at(start)) and mark.role in (Role.CLOSER, Role.END, Role.RESULT):
        return Found([Written(name)], start)
    reader = LiteralReader(text, start, bare_text=bare_text)
    value = reader.value()
    end, error = _after(source, reader)
    if _is_schema(value) and not source.wrapped:
        return Found([], end)
    call = Written(name, _as_arguments(value), error, repairs=tuple(reader.repairs))
    return Found([call], skip_closing_fence(source, end) if fence[1] else end)


def skip_closing_fence(source: Source, position: int) -> int:
    source.wait_at(source.skip_space(position))
    closing = _CLOSING_FENCE.match(source.text, position)
    return closing.end() if closing else position


def read_envelopes(source: Source, head: re.Match[str]) -> Found | None:
    """One envelope, such as `{"name": ..., "arguments": ...}`, or a list of them."""
    reader = LiteralReader(source.text, head.end())
    value = reader.value()
    envelopes = _unwrap(value)
    if (answer := _final_answer(envelopes, source)) is not None:
        return Found([], _after(source, reader)[0], answer)
    calls = [_flat(envelope, source, reader.error) or open_envelope(envelope, reader.error) for envelope in envelopes]
    if isinstance(value, list) and not source.wrapped:
        calls = [call or _keyed(envelope, source) for call, envelope in zip(calls, envelopes, strict=True)]
    named = [call for call in calls if call and (source.names.find(call.name) or is_final_answer(call.name))]
    are_calls = named and all(calls[:-1]) and (calls[-1] or reader.error) and not _lists_names(envelopes)
    if not (source.wrapped or are_calls):
        if is_unfinished_call := reader.error == CUT_OFF and _may_become_a_call(envelopes, source):
            source.wait_at(reader.position)
        source.data_until, source.data_is_whole = reader.position, is_unfinished_call or not reader.error
        return None
    if source.final and any(is_final_answer(call.name) and not source.names.find(call.name) for call in named):
        return None  # an answer that was cut off is still worth showing
    end, error = _after(source, reader)
    made = [call or _misshapen(envelope, reader.error) for call, envelope in zip(calls, envelopes, strict=True)]
    if error == _STRAY:
        made[-1:] = [call._replace(problem=error) for call in made[-1:]]
    repairs = tuple(reader.repairs)
    return Found(
        [call._replace(repairs=(*repairs, *call.repairs)) for call in made]
        or [Written("", problem=error or "it is empty")],
        end,
    )


def open_envelope(envelope: Any, error: str | None = None) -> Written | None:
    """The call in a mapping, or None if that is data, a definition or a result."""
    if not isinstance(envelope, dict):
        return None
    is_open = isinstance(envelope, OpenDict)
    keys = {key for key, value in envelope.items() if key not in _REMARK_KEYS}
    name_keys, argument_keys = keys.intersection(_NAME_KEYS), keys.intersection(_ARGUMENT_KEYS)
    if len(name_keys) != 1 or len(argument_keys) > 1 or keys - name_keys - argument_keys:
        return None
    name = envelope[name_keys.pop()]
    arguments = envelope[argument_keys.pop()] if argument_keys else Invalid(CUT_OFF) if is_open else None
    if not isinstance(name, str) or _is_schema(arguments):
        return None
    unfinished = isinstance(arguments, OpenDict | OpenList) or (is_open and not _closes_itself(arguments, error))
    return Written(str(name), _as_arguments(arguments), (error or CUT_OFF) if unfinished else None)


def _flat(envelope: Any, source: Source, error: str | None) -> Written | None:
    """A call whose arguments stand beside its name, if each of them is the tool's."""
    if not isinstance(envelope, dict):
        return None
    key = next((key for key in _NAME_KEYS if _tool_named(envelope.get(key), source)), None)
    if key is None or not (tool := _tool_named(envelope[key], source)):
        return None
    arguments = {
        name: value
        for name, value in envelope.items()
        if name != key and (name not in _REMARK_KEYS or (name in tool.parameters["properties"] and value != "function"))
    }
    # Alone, these would be an ordinary envelope, or the tool's definition.
    if not arguments.keys() - {*_ARGUMENT_KEYS, *_REMARK_KEYS, "description"} and arguments.keys() != {"id"}:
        return None
    if not takes_all(tool, arguments) or all(value in _TYPE_NAMES for value in arguments.values()):
        return None
    problem = (error or CUT_OFF) if isinstance(envelope, OpenDict) else None
    return Written(envelope[key], arguments, problem, repairs=("took the arguments from beside the name",))


def _keyed(envelope: Any, source: Source) -> Written | None:
    """Apertus' form with no markers: the name is the key. Settings look alike, but lack the required arguments."""
    if not isinstance(envelope, dict) or len(envelope) != 1:
        return None
    ((name, arguments),) = envelope.items()
    tool = _tool_named(name, source)
    if not (tool and type(arguments) is dict and arguments and takes_all(tool, arguments)):
        return None
    return Written(name, arguments) if arguments.keys() >= set(tool.parameters.get("required", ())) else None


def _lists_names(envelopes: list[Any]) -> bool:
    """Several tools with nothing but their names are a list of what there is to call."""
    return len(envelopes) > 1 and all(type(one) is dict and one.keys() <= {*_NAME_KEYS} for one in envelopes)


def _tool_named(name: Any, source: Source) -> Tool | None:
    found = source.names.find(name) if isinstance(name, str) else []
    return found[0] if len(found) == 1 else None


def _closes_itself(arguments: Any, error: str | None) -> bool:
    """Whether the arguments are whole although their envelope is not."""
    return isinstance(arguments, dict) or (type(arguments) is str and error == CUT_OFF)


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "object" and isinstance(value.get("properties"), dict)


def _as_arguments(value: Any) -> Any:
    """A string is the arguments' JSON if it looks so, and otherwise one bare value."""
    if type(value) is str and not value.lstrip().startswith("{"):
        return Raw(value)
    return Raw(value) if type(value) is int else value


def _unwrap(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [envelope for item in value for envelope in _unwrap(item)]
    if isinstance(value, dict):
        keys = [key for key in value if key not in _REMARK_KEYS]
        if len(keys) == 1 and keys[0] in _NESTING_KEYS and isinstance(value[keys[0]], dict | list):
            return _unwrap(value[keys[0]])
    return [value]


def _misshapen(envelope: Any, error: str | None) -> Written:
    """Inside a marker, what is no envelope was still meant as a call."""
    members = envelope if isinstance(envelope, dict) else {}
    if len(members) == 1 and not members.keys() & _ENVELOPE_KEYS:  # Apertus: the name is the key
        ((name, arguments),) = members.items()
        if type(arguments) is dict:
            return Written(name, arguments)
    name = next((str(members[key]) for key in _NAME_KEYS if isinstance(members.get(key), str)), "")
    if error and isinstance(envelope, OpenDict | Invalid):
        return Written(name, problem=error)
    return Written(name, problem='write it as {"name": ..., "arguments": {...}}, with each argument inside "arguments"')


def is_final_answer(name: str) -> bool:
    return bool(_FINAL_ANSWER.fullmatch(name.strip()))


def _final_answer(envelopes: list[Any], source: Source) -> str | None:
    call = open_envelope(envelopes[0], CUT_OFF) if len(envelopes) == 1 else None
    if not call or call.problem or not is_final_answer(call.name) or source.names.find(call.name):
        return None
    answer = call.arguments
    return str(answer) if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, default=str)


def _may_become_a_call(envelopes: list[Any], source: Source) -> bool:
    """Whether JSON that is still arriving must be held back. Other JSON streams like prose."""
    first = envelopes[0] if envelopes else None
    if not isinstance(first, OpenDict):
        return isinstance(first, Invalid) and len(envelopes) == 1
    keys = [key for key, value in first.items() if value != Invalid(CUT_OFF)]
    names = [first[key] for key in keys if key in _NAME_KEYS and isinstance(first[key], str)]
    if len(first) == 1 and _tool_named(next(iter(first)), source):
        return True
    if tool := _tool_named(names[0] if names else None, source):
        return takes_all(tool, set(keys) - _ENVELOPE_KEYS)
    last = str(next(reversed(first), ""))
    if not any(known.startswith(last) for known in _ENVELOPE_KEYS) and not source.names.any_starts_with(last):
        return False  # a long value under a key of the data's own, as in {"story": "...
    return _ENVELOPE_KEYS.issuperset(keys) and all(source.names.find(name) or is_final_answer(name) for name in names)


def _after(source: Source, reader: LiteralReader) -> tuple[int, str | None]:
    """Where the call's text ends, and what was wrong with it."""
    text, position, error = source.text, reader.position, reader.error
    if error != CUT_OFF and _STRAY_REST.match(text, position):
        error = _STRAY
    if error:
        return position if error == CUT_OFF or not source.wrapped else skip_unreadable(source, position), error
    surplus = _SURPLUS.match(text, position)
    assert surplus
    if surplus[0]:
        reader.repairs["dropped surplus closing brackets"] = None
    return surplus.end(), None


def skip_unreadable(source: Source, position: int) -> int:
    """The rest of a broken call is not prose, and holds no calls. It runs to the next marker."""
    text = source.text
    while stop := _STOPS.search(text, position):
        position = stop.start()
        if stop[0] == "\n":
            if _CLOSING_FENCE.match(text, position + 1, position + 9) or source.syntax.label_at(text, position + 1):
                return position
        elif source.marker_at(position):
            return position
        position += 1
    if not source.final:
        raise NeedMore
    return len(text)
