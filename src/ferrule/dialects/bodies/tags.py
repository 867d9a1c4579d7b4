"""Calls whose arguments stand in tags. Values are raw text: nothing is escaped, so this is no job for an XML parser.

A closing tag ends a value only where the call's markup goes on after it. Anywhere else it is part of the value.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ferrule.dialects.bodies.json_like import read_arguments, skip_unreadable
from ferrule.dialects.dialect import Found, Written
from ferrule.dialects.source import Source
from ferrule.dialects.syntax import Role
from ferrule.tools import Tool
from ferrule.tools.argument_names import takes_all
from ferrule.tools.literals import CUT_OFF, Invalid, Raw, put

NAMESPACE = r"(?:[|｜]{1,2} ?[A-Z]{2,8} ?[|｜]{1,2} ?|\w{1,20}[:|])?"
"""What may stand between `<` and a tag's name."""
_BODY_BEGINS = re.compile(r"[ \t]*\r?\n|[\w*]", re.ASCII)  # and not the rest of a sentence about the tag
_LABEL = re.compile(r"(\w+) ?[:=]")


def attribute(key: str, group: str) -> str:
    """The expression for `key="value"`, with any quotes or none."""
    return rf"""{key}\s{{0,9}}=\s{{0,9}}["'“]?(?P<{group}>[^"'”<>\n]{{1,200}}?)["'”]?(?=[\s>/<])"""


@dataclass(frozen=True, kw_only=True)
class Tags:
    """One family's tags, as regular expressions. `argument` has the group `key`."""

    argument: str
    argument_end: str
    """`{key}` stands for the argument's own name."""
    call: str
    call_end: str
    value: Callable[[str, re.Match[str]], Any] = lambda text, opener: Raw(text)
    ends_may_be_missing: bool = False
    verbatim: tuple[str, re.Pattern[str]] | None = None
    """What opens and closes a value in which no tag counts."""

    def read(self, source: Source, head: re.Match[str]) -> Found | None:
        name, text = head["name"].strip(), source.text
        source.wait_at(position := source.skip_space(head.end()))
        if text.startswith(("{", "```"), position):
            found = read_arguments(source, name, position)
            closer = self._call_end.match(text, source.skip_space(found.end))
            return found._replace(end=closer.end()) if closer else found
        arguments: dict[str, Any] = {}
        value_closed = True
        while opener := self._argument.match(text, position):
            span = self._value_span(source, opener, name, arguments)
            if span is None:
                return Found([Written(name, problem=CUT_OFF)], len(text))
            key, value = opener["key"].strip(), text[opener.end() : span[0]]
            if self._holds_an_argument(value, source.names.find(name), {*arguments, key}):
                put(arguments, key, Invalid("its closing tag is missing. Close each argument before the next"))
            else:
                put(arguments, key, self.value(value, opener))
            value_closed = span[1] > span[0]
            source.wait_at(position := source.skip_space(span[1]))
        if closer := self._call_end.match(text, position):
            # Where the value was not closed, a tag at the very end may be part of it.
            closed = value_closed or source.skip_space(closer.end()) < len(text)
            return Found([Written(name, arguments, closed=closed)], closer.end())
        if source.call_may_end_at(position) or self._call.match(text, position):
            mark = source.marker_at(position)
            closed = mark is not None and mark.role is not Role.WRAPPER
            return Found([Written(name, arguments, closed=closed)], position)
        if not text.startswith("<", position):
            return None if arguments else self._read_bare(source, head)
        end = skip_unreadable(source, position + 1)
        return Found([Written(name, problem=CUT_OFF if end == len(text) else "an argument's tag is malformed")], end)

    def _read_bare(self, source: Source, head: re.Match[str]) -> Found | None:
        """The whole body is the value, for a tool that takes a bare text. None for prose that mentions the tag."""
        name, text = head["name"].strip(), source.text
        tools = source.names.find(name)
        if not (len(tools) == 1 and tools[0].bare_parameter and _BODY_BEGINS.match(text, head.end())):
            return None
        for closer in self._call_end.finditer(text, head.end()):
            after = source.skip_space(closer.end())
            if closer[0] and (source.call_may_end_at(after) or self._call.match(text, after)):
                break
        else:
            return Found([Written(name, problem=CUT_OFF)], len(text))
        body = text[head.end() : closer.start()].lstrip(" \t")
        label = _LABEL.match(body.lstrip())
        if self._argument.search(body) or self._call.search(body) or (label and takes_all(tools[0], [label[1]])):
            return Found([Written(name, problem="each argument needs a tag of its own")], closer.end())
        return Found([Written(name, self.value(body, head), closed=after < len(text))], closer.end())

    def _value_span(
        self, source: Source, opener: re.Match[str], name: str, given: dict[str, Any]
    ) -> tuple[int, int] | None:
        """Where the value ends, and where its closing tag does."""
        text, start, depth = source.text, opener.end(), 0
        if self.verbatim and text.startswith(self.verbatim[0], start):
            if not (closer := self.verbatim[1].search(text, start)):
                return None
            start = closer.end()
        for found in self._landmarks(opener["key"]).finditer(text, start):
            kind = found.lastgroup
            if kind == "nested":  # a whole call inside the value brings its own closing tags
                depth += 1
            elif depth:
                depth -= kind == "call_end"
            elif kind == "argument_end":
                after = source.skip_space(found.end())
                if self._goes_on.match(text, after) or source.call_may_end_at(after):
                    return found.span()
            elif not self.ends_may_be_missing:
                continue
            elif kind == "call_end":
                after = source.skip_space(found.end())
                if source.call_may_end_at(after) or self._call.match(text, after):
                    return found.start(), found.start()
            elif self._is_next_argument(source, found.start(), name, {*given, opener["key"]}):
                return found.start(), found.start()
        return None

    def _holds_an_argument(self, value: str, tools: list[Tool], given: set[str]) -> bool:
        """Whether a value ran on into a further argument, and ended at that one's closing tag."""
        missing = tools[0].parameters["properties"].keys() - given if tools else ()
        if not missing or (self.verbatim and value.startswith(self.verbatim[0])):
            return False
        last = max(self._argument.finditer(value), key=re.Match.start, default=None)
        if not last or last["key"] not in missing or "</" in value[last.end() :]:
            return False
        return value[: last.start()].rstrip(" ").endswith("\n") or "</" in last[0]

    def _is_next_argument(self, source: Source, position: int, name: str, given: set[str]) -> bool:
        opener, tools = self._argument.match(source.text, position), source.names.find(name)
        if not (opener and tools and source.text.startswith(("\n", "\r\n"), opener.end())):
            return False
        return opener["key"] in tools[0].parameters["properties"].keys() - given

    def _landmarks(self, key: str) -> re.Pattern[str]:
        call, argument = _unnamed(self.call), _unnamed(self.argument)
        argument_end = self.argument_end.replace("{key}", re.escape(key))
        return re.compile(
            rf"(?=<)(?:(?P<argument_end>{argument_end})|(?P<call_end>{self.call_end})"
            rf"|(?P<nested>{call}(?=\s{{0,99}}(?:{argument}|{self.call_end})))|(?P<line>(?<=\n){argument}))"
        )

    @cached_property
    def _argument(self) -> re.Pattern[str]:
        return re.compile(self.argument)

    @cached_property
    def _call(self) -> re.Pattern[str]:
        return re.compile(self.call)

    @cached_property
    def _call_end(self) -> re.Pattern[str]:
        return re.compile(self.call_end)

    @cached_property
    def _goes_on(self) -> re.Pattern[str]:
        return re.compile(f"{_unnamed(self.argument)}|{_unnamed(self.call)}|{self.call_end}")


def _unnamed(expression: str) -> str:
    return re.sub(r"\(\?P<\w+>", "(?:", expression)


def refuse_stripped(source: Source, head: re.Match[str]) -> Found | None:
    """The server stripped the tags, which are special tokens, so a value that was cut off would look whole."""
    if not source.names.find(head["name"]):
        return None
    source.wait_at(len(source.text))
    problem = "the server removed its tags, so where a value ends is unknown. Write the call as JSON"
    return Found([Written(head["name"], problem=problem)], len(source.text))
