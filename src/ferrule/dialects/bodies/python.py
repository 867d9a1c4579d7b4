"""Calls written as Python, or nearly: a name may hold `-`, and an argument may be `from`. Nothing is evaluated."""

from __future__ import annotations

import re
from typing import Any

from ferrule.dialects.dialect import NAME, Found, Written
from ferrule.dialects.source import Source
from ferrule.tools.literals import CUT_OFF, Invalid, LiteralReader, Raw, put

# In a list, some models put each call in quotes, in braces or in both, and may leave out the closing quote.
_DRESSING = r"""(?P<brace>\{\s*)?(?P<quote>["'])?"""
HEAD = rf"(?:(?P<list>\[\s*){_DRESSING})?(?P<print>print\(\s*)?{NAME}\("
_ITEM = re.compile(rf"{_DRESSING}(?P<print>print\(\s*)?{NAME}\(")
_CALL = re.compile(rf"(?P<print>print\(\s*)?{NAME}\(")
_DRESSING_ENDS = re.compile(r"""["']?(?:\s*\}["']?)?""")
_HALF_ITEM = re.compile(r"""(?=.)\{?\s*["']?[\w.\\-]*""")
_ESCAPE = re.compile(r"\\(?!_)")
_PRINT_ENDS = re.compile(r"\s*\)")
_SIGNATURE = re.compile(r"[^\W\d][\w ,:|]{0,300}\)|\w{1,80}: ?(?:str|int|float|bool|list|dict)\b")
_KEYWORD = re.compile(r"((?:[\w-]|\\_)+)\s*=(?!=)")
_PLACEHOLDER = re.compile(r" ?<[\w\\ -]{1,80}>(?= ?(?:[,)]|\Z))")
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
    dressed = bool(head["quote"] or head["brace"])
    while found := (_ITEM if dressed else _CALL).match(text, position):
        if dressed and not source.wrapped and _SIGNATURE.match(text, found.end()):
            return None  # a list of what there is to call
        call, reader = _read_item(source, found, dressed=dressed)
        calls.append(call)
        position = reader.position
        if not (in_list and reader.take(",;")):
            break
        reader.peek()
        position = reader.position
    source.wait_at(after := source.skip_space(position))
    if in_list and text.startswith("]", after):
        position = after + 1
    elif in_list and _HALF_ITEM.fullmatch(text, after, after + 80):
        source.wait_at(len(text))
        calls, position = [*calls, Written("", problem=CUT_OFF)], len(text)
    elif not source.call_may_end_at(after) and (in_list or not _STATEMENT_ENDS.match(text, position)):
        calls = [Written(calls[0].name, problem=_NOT_LITERAL)] if source.wrapped else []  # part of an expression
    only_names = dressed and len(calls) > 1 and all(call.arguments == {} for call in calls) and not source.wrapped
    if only_names or not any(source.is_call_of(call.name) for call in calls):
        source.data_until = position
        return None
    return Found(calls, position)


def _read_item(source: Source, head: re.Match[str], *, dressed: bool) -> tuple[Written, LiteralReader]:
    """One call, and a reader that stands at its end."""
    name = _name(head, source)
    reader = LiteralReader(source.text, head.end(), python=True)
    call = _read_string(reader, head, name) if dressed and head["quote"] else None
    if call is None:
        call = read_parenthesised(reader, name)
        # In a string that is not well formed, a backslash may be the string's or the value's.
        if dressed and not call.problem and _ESCAPE.search(source.text, head.end(), reader.position):
            call = Written(name, problem="write the call without quotes around it")
    if head["print"] and (closer := _PRINT_ENDS.match(source.text, reader.position)):
        reader.position = closer.end()
    if dressed and (closer := _DRESSING_ENDS.match(source.text, reader.position)):
        reader.position = closer.end()
        call = call._replace(repairs=(*call.repairs, "took the call out of its quotes or braces"))
    return call, reader


def _read_string(reader: LiteralReader, head: re.Match[str], name: str) -> Written | None:
    """The call in a well-formed string, whose escapes come off first. The reader moves only if there is one."""
    outer = LiteralReader(reader.text, head.start("quote"), python=True)
    if not isinstance(written := outer.value(), str):
        return None
    inner = LiteralReader(written, written.find("(") + 1, python=True)
    call = read_parenthesised(inner, name)
    if call.problem or inner.peek():
        return None
    reader.position = outer.position
    return call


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
    if placeholder := _PLACEHOLDER.match(reader.text, start):
        reader.position = placeholder.end()
        return Invalid(_NOT_LITERAL)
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
