"""Notice a reply that plainly tries to call a tool, in a shape that no dialect has. Nothing found here ever runs."""

from __future__ import annotations

import re
from itertools import islice

from ferrule.tools import Tool
from ferrule.tools.argument_names import takes_all
from ferrule.tools.names import Names

# A name, then its first argument: `name(key=`, `'name': {'key':`, `"name", "params": {"key":` and the like.
_SHAPE = re.compile(
    r"""(?<![\w\\])(?P<name>\w(?:[\w.-]|\\_){0,199}+)["'`]?\]?"""
    r"""\s{0,9}[,:]?\s{0,20}(?:["']?\w{0,9}(?:arg|param|input)\w{0,9}["']?: ?)?[({]{1,2}\s{0,40}"""
    r"""["']?(?P<key>(?:[\w-]|\\_){1,80})["']?(?: ?=|(?<=["']) ?:) ?(?=[-\d"'\[({]|[tT]rue|[fF]alse)"""
)
_CHINESE_LEAD = re.compile(r".*[\u3400-\u9fff]")
# All that may stand before a call that opens the reply: brackets, a list's bullet, an envelope's key or a label.
_OPENING = re.compile(
    r"""\s*(?:```\w*\s*(?=[\[{]))?"""
    r"""(?:[-*•] |1\. |(?:(?:function|tool)s?[ _])?(?:calls?|function|tool|action)(?: section)?: ?)?"""
    r"""(?:[\s\\\[({"']|(?<=\[)`|\w{0,9}(?:name|function|func|tool|action|call)s?["']?:)*+""",
    re.IGNORECASE,
)
_BRACKET = re.compile(r"[()\[\]{}]")
_LINE_ENDS = re.compile(r"""[ \t\\\])}"'`.。;]*(?:[\r\n]|\Z|,(?! [a-z]+[ ,])|[+|*] ?\[?[\w.]+\(|(?<=\])\[)""")
_RECORD = re.compile(r"""["'](?:results?|output|response|status|error|description|timestamp)["'] ?:""")
_MOST_TRIED, _HEARD = 20, 600


def attempted(text: str, names: Names) -> list[str]:
    """The tool, if any, of a call that the reply opens with, or that it announces and then ends with."""
    if "(" not in text and "{" not in text:
        return []
    for shape in islice(_SHAPE.finditer(text), _MOST_TRIED):
        start = shape.start()
        if not names.find(shape["name"]) and (lead := _CHINESE_LEAD.match(shape["name"])):  # it has no spaces
            start += lead.end()
        tools = names.find(text[start : shape.end("name")])
        if len(tools) == 1 and takes_all(tools[0], [shape["key"].replace("\\", "")]):
            return [tools[0].name] if _is_meant(text, start, shape.start("key"), tools[0]) else []
    return []


def _is_meant(text: str, start: int, inside: int, tool: Tool) -> bool:
    from ferrule.dialects.quoting import is_attempt

    end = _end_of_arguments(text, inside)
    written = text[start:end].replace("\\", "")
    # Settings for a tool leave out its required arguments, and a record of a call says how it went.
    if end < len(text) and not all(name in written for name in tool.parameters.get("required", ())):
        return False
    if not (rest := _LINE_ENDS.match(text, end)) or _RECORD.search(text, end, end + _HEARD):
        return False
    before, after = text[:start], text[rest.end() : rest.end() + _HEARD]
    opens = len(before) < _HEARD and _OPENING.fullmatch(before)
    return is_attempt("" if opens else before[-_HEARD:], after)


def _end_of_arguments(text: str, inside: int) -> int:
    """Quotes are not followed, as they are often what is wrong."""
    depth = 1
    for bracket in _BRACKET.finditer(text, inside):
        depth += 1 if bracket[0] in "([{" else -1
        if not depth:
            return bracket.end()
    return len(text)
