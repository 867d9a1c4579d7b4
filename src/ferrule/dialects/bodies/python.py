"""Calls written as Python, or nearly: a name may hold `-`, and an argument may be `from`. Nothing is evaluated."""

from __future__ import annotations

import re
from typing import Any

from ferrule.dialects.dialect import NAME, Found, Written
from ferrule.dialects.source import Source
from ferrule.tools.literals import CUT_OFF, Invalid, LiteralReader, Raw, put

HEAD = rf"(?P<list>\[\s*)?(?P<print>print\(\s*)?{NAME}\("
_CALL = re.compile(rf"(?P<print>print\(\s*)?{NAME}\(")
_SIGNATURE = re.compile(r"[^\W\d][\w ,:|]{0,300}\)")
_KEYWORD = re.compile(r"([\w-]+)\s*=(?!=)")
_PIECE = re.compile(r"""[^"'()\[\]{},]+|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|.""", re.DOTALL)
_STATEMENT_ENDS = re.compile(r"[ \t]*(?:[\n\r;,#<`\]]|\Z)")
_NOT_LITERAL = "only literal values can be given, and no variables, calls or sums. Write the value itself"


def read_calls(source: Source, head: re.Match[str]) -> Found | None:
    """One call, or a list of them."""
    text, in_list = source.text, bool(head["list"])
    calls: list[Written] = []
    position = head.end("list") if in_list else head.start()
    if not source.is_call_of(_name(head, source)) and not in_list:
        return None
    if not (source.wrapped or in_list) and _SIGNATURE.match(text, head.end()):
        return None
    while found := _CALL.match(text, position):
        reader = LiteralReader(text, found.end(), python=True)
        calls.append(read_parenthesised(reader, _name(found, source)))
        position = reader.position
        if found["print"] and reader.take(")"):
            position = reader.position
        if not (in_list and reader.take(",")):
            break
        reader.peek()
        position = reader.position
    source.wait_at(after := source.skip_space(position))
    if in_list and text.startswith("]", after):
        position = after + 1
    elif in_list and re.fullmatch(r"[\w.-]+", text[after : after + 80]):
        source.wait_at(len(text))
        calls, position = [*calls, Written("", problem=CUT_OFF)], len(text)
    elif not source.call_may_end_at(after) and (in_list or not _STATEMENT_ENDS.match(text, position)):
        calls = [Written(calls[0].name, problem=_NOT_LITERAL)] if source.wrapped else []  # part of an expression
    if not any(source.is_call_of(call.name) for call in calls):
        source.data_until = position
        return None
    return Found(calls, position)


def _name(head: re.Match[str], source: Source) -> str:
    """Llama's built-in tools are called as `name.call(...)`."""
    name: str = head["name"]
    return name if source.names.find(name) else name.removesuffix(".call")


def read_parenthesised(reader: LiteralReader, name: str) -> Written:
    """The arguments after an opening parenthesis, and the closing one."""
    named: dict[str, Any] = {}
    positional: list[Any] = []
    while not reader.take(")"):
        keyword = _KEYWORD.match(reader.text, reader.position)
        reader.position = keyword.end() if keyword else reader.position
        value = _argument(reader)
        if reader.error or not (reader.take(",，") or reader.peek() == ")"):
            return Written(name, problem=reader.error or CUT_OFF)
        if keyword:
            put(named, keyword[1], value)
        else:
            positional.append(value)
    repairs = tuple(reader.repairs)
    if not positional:
        return Written(name, named, repairs=repairs)
    if len(positional) == 1 and not named and isinstance(value := positional[0], str | dict):
        return Written(name, Raw(value) if isinstance(value, str) else value, repairs=repairs)
    return Written(name, problem="give each argument with its name, as name=value")


def _argument(reader: LiteralReader) -> Any:
    start = reader.position
    value = reader.value()
    if reader.error == CUT_OFF or (not reader.error and reader.peek() in (",", "，", ")", "", "<")):
        return value
    depth = 0
    for piece in _PIECE.finditer(reader.text, start):  # step over the expression, for the sake of the next call
        if depth == 0 and piece[0] in (",", ")", "]", "}"):
            reader.position, reader.error = piece.start(), None
            return Invalid(_NOT_LITERAL)
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
    reader.position, reader.error = len(reader.text), CUT_OFF
    return None
