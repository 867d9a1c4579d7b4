"""Build entries from the YAML parser's events, which lets a file that is too deep or too big be refused early."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from ferrule.errors import ConfigError
from ferrule.limits import MAX_DEPTH
from ferrule.support.yaml_file.entry import MAX_EXPANDED_CHARS, Entry, Source, shown

_TOO_DEEP = f"This is nested more than {MAX_DEPTH} levels deep. Flatten it."
_CHARS_PER_VALUE = 32  # what a value counts for besides its text, so that empty ones add up too
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml is many times faster, where PyYAML has it
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_HINTS = {
    r"^ *\t": "Indent with spaces, not with tabs.",
    "^```": "Remove the lines of backticks around the text.",
    r"[\[{].*(?<![\"'])\$\{": "Inside {…} or […], put a value that holds ${VARIABLE} in quotes.",
    r'"[A-Za-z]:\\': "Put a path with backslashes in single quotes.",
    r"[:\[,-] *[*@%`]": "Put a value that begins with *, @ or % in quotes.",
    "[\u00a0\u3000：]": "Replace the full-width colon or the unusual space with a plain one.",
    r"^\s*[\w-]+[:=][^\s/]": "Write `key: value`, with a space after the colon.",
}


def build(text: str, source: Source) -> Entry:
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise Entry(source, line=line).fault("This holds a control character. Remove it, and save the file as UTF-8.")
    text = _with_plain_spaces(text)
    try:
        return _Builder(yaml.parse(text, _LOADER), source).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text, source) from None


def _with_plain_spaces(text: str) -> str:
    """Mend the layout where it has one meaning: no-break spaces pasted from a page, and indenting by tabs alone."""
    if "\xa0" in text:
        text = re.sub(r"(?m)^[ \xa0-]*+(?:[\w.-]++:[ \xa0]+)?", lambda start: start[0].replace("\xa0", " "), text)
    if "\t" in text and not re.search(r"(?m)^ ++\t*+[^\s#]", text):
        text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    return text


def _syntax_fault(error: yaml.MarkedYAMLError, text: str, source: Source) -> ConfigError:
    """The library's own message shows the line, which may hold a key."""
    lines = text.rstrip("\n").split("\n")
    unclosed = "simple key" in (error.context or "") or "end of stream" in (error.problem or "")
    mark = error.context_mark if unclosed else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    if "nesting depth" in (error.problem or ""):  # libyaml reads ahead, and may reach its own limit first
        return Entry(source, line=index + 1).fault(_TOO_DEEP)
    hint = syntax_hint(lines[index]) or "Check the indentation, quotes and brackets here and just above."
    return Entry(source, line=index + 1).fault(f"This is not valid YAML: {error.problem}. {hint}")


def syntax_hint(line: str) -> str:
    """What to change in a line that the parser refused, if it shows a common slip."""
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, line[:500])), "")


class _Builder:
    def __init__(self, events: Iterator[Any], source: Source) -> None:
        self._events, self._source = events, source
        self._anchors: dict[str, tuple[Entry, int, int]] = {}
        self._size = self._deepest = 0

    def document(self) -> Entry:
        values = (self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent))
        documents = (entry for entry in values if entry.value is not None)
        first = next(documents, Entry(self._source))
        if (second := next(documents, None)) is not None:
            raise second.fault("A second document begins here. Remove the `---` above it.")
        return first

    def _value(self, event: Any, depth: int) -> Entry:
        here = Entry(self._source, line=event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.fault("This alias has no anchor above it. Put a value that begins with * in quotes.")
            entry, size, height = self._anchors[event.anchor]
            self._count(here, size, depth + height)
            return entry
        if event.tag and event.tag not in _TAGS:
            raise here.fault("YAML tags are not read. Put a value that begins with ! in quotes.")
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        if isinstance(event, yaml.ScalarEvent):
            self._count(here, _CHARS_PER_VALUE + len(event.value), depth)
            quoted = event.tag.endswith(":str") if event.tag else bool(event.style)
            entry = Entry(
                self._source, event.value if quoted or event.value not in _NULLS else None, here.line, "", quoted
            )
        else:
            self._count(here, _CHARS_PER_VALUE, depth + 1)
            children = list(self._children(depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            entry = replace(here, value=children if is_list else self._mapping(children))
        if event.anchor:
            self._anchors[event.anchor] = entry, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return entry

    def _children(self, depth: int) -> Iterator[Entry]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._value(event, depth)

    def _mapping(self, children: list[Entry]) -> dict[str, Entry]:
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise key.fault("A key must be text. Put it in quotes, and also a value that begins with {.")
            if key.value == "<<" and not key.quoted:
                for base in value.items():
                    for name, entry in base.mapping().items():
                        merged.setdefault(name, entry)
                continue
            name = key.value.strip()
            entry = replace(value, line=key.line, key=shown(name))
            if name in own:
                entry.repeats(own[name])
            own[name] = entry
        return merged | own

    def _count(self, here: Entry, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise here.fault(_TOO_DEEP)
        if self._size > MAX_EXPANDED_CHARS:
            raise here.fault("The file holds too many values, counting what its aliases repeat. Use fewer.")
