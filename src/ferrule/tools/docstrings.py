"""Split a Google, NumPy, Sphinx or Markdown docstring into the tool's description and a note for each parameter.

Only the entries of known parameters are cut out. Any other text may be a warning, so it stays in the description.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

_TITLE = re.compile(
    r"[#* ]*(?:(?:keyword|other|optional|required|positional|named) )?"
    r"(?:args?|arguments?|parameters?|params|kwargs|inputs?|参数)[*:： ]*",
    re.IGNORECASE,
)
_OTHER_TITLE = re.compile(r"#+ .*|\**\w[\w ]*(?:[:：]\**|\*\*:?)")
_UNDERLINE = re.compile(r"[-=~]{3,}")
_BULLET = re.compile(r"(?:[-*+•]|\d+[.)]) +")
_NAME = r"[\\*`]*\w+[*`]*"
_ENTRY = re.compile(
    rf"(?P<names>{_NAME}(?:, *{_NAME})*) *(?:[(\[（](?P<type>.*?)[)\]）])?"
    r"(?: *[:：](?:\*\*(?= ))?(?P<text>.*)| +[-–—]+ (?P<dashed>.*))?"
)
_FIELDS = "param|parameter|arg|argument|key|keyword|kwarg|type"
_FIELD = re.compile(rf"[:@](?P<field>{_FIELDS}) +(?:(?P<type>[^:]*(?::\w+:`[^`]*`[^:]*)*) )??[\\*]*(?P<name>\w+) *:")
_ONLY_A_TYPE = re.compile(r"[\w.-]+(?:\[.*\])?(?:(?: of | or | ?\| ?|, )[\w.-]+(?:\[.*\])?)*", re.ASCII)
_PROSE = re.compile(r"^(?:[Tt]he|[A-Z][a-z]+\b.*\b(?:the|to|for)) |\. +[A-Z]|:$|[^ -~]")


class _Entry(NamedTuple):
    names: list[str]
    note: str
    end: int


def read_docstring(text: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """`names` are the function's parameters."""
    reader = _Reader(text, names)
    reader.read()
    if not reader.cut:
        return text, {}
    kept = "\n".join(line for at, line in enumerate(text.split("\n")) if at not in reader.cut)
    return re.sub(r"\n(?:[ \t]*\n){2,}", "\n\n", kept).strip(), reader.notes


class _Reader:
    def __init__(self, text: str, names: Collection[str]) -> None:
        written = [*text.split("\n"), ""]
        self._lines = [line.strip() for line in written]
        self._indents = [len(line) - len(line.lstrip()) for line in written]
        self._count, self._names = len(written) - 1, names
        self.notes: dict[str, str] = {}
        self.cut: set[int] = set()

    def read(self) -> None:
        titles = [at for at, line in enumerate(self._lines) if _TITLE.fullmatch(line)]
        # Beside a list of arguments, `Input:` belongs to an example.
        titles = [at for at in titles if "input" not in self._lines[at].lower()] or titles
        at = 0
        while at < self._count:
            if at in titles:
                at = self._section(at)
            elif entry := self._field(at):
                self._take(at, entry)
                at = entry.end
            else:
                at += 1

    def _section(self, title: int) -> int:
        """Take the entries below a title, and the title too if that leaves none. Gives the line after them."""
        is_numpy = self._is_underlined(title)
        at = first = title + 1 + is_numpy
        taken = left = False
        while at < self._count:
            if not (line := self._lines[at]):
                at += 1
                continue
            depth = self._indents[at] - self._indents[title]
            if depth < 0 or self._is_underlined(at):
                break
            entry = self._field(at) or self._entry(at, is_numpy, is_indented=depth > 0)
            if entry and self._take(at, entry):
                taken = True
            elif _TITLE.fullmatch(line) or (depth == 0 and (_OTHER_TITLE.fullmatch(line) or line[0] in ":@")):
                break
            else:
                left |= depth > 0 or bool(entry and not line[0].isupper())
            at = entry.end if entry else self._end_of_block(at)
        if taken and not left:
            self.cut.update(range(title, first))
        return at

    def _take(self, at: int, entry: _Entry) -> bool:
        if not all(name in self._names and not (entry.note and name in self.notes) for name in entry.names):
            return False
        self.notes |= dict.fromkeys(entry.names, entry.note) if entry.note else {}
        self.cut.update(range(at, entry.end))
        return True

    def _field(self, at: int) -> _Entry | None:
        if not (found := _FIELD.match(self._lines[at])):
            return None
        end = self._end_of_entry(at, may_wrap=not self._lines[self._end_of_block(at) - 1].endswith("."))
        note = _joined(self._lines[at][found.end() :], *self._lines[at + 1 : end])
        return _Entry([found["name"]], "" if found["field"] == "type" else _with_choices(note, found["type"]), end)

    def _entry(self, at: int, is_numpy: bool, *, is_indented: bool) -> _Entry | None:
        if not (found := self._head(at)):
            return None
        end = self._end_of_entry(at, may_wrap=is_indented)
        kind, text = found["type"], (found["text"] or found["dashed"] or "").strip()
        below = _joined(*self._lines[at + 1 : end])
        # After NumPy's colon comes a type, but some write the note there.
        if is_numpy and text and (_ONLY_A_TYPE.fullmatch(text) or (below and not _PROSE.search(text))):
            kind, text = text, ""
        return _Entry(re.findall(r"\w+", found["names"]), _with_choices(_joined(text, below), kind), end)

    def _head(self, at: int) -> re.Match[str] | None:
        bullet = _BULLET.match(self._lines[at])
        return _ENTRY.fullmatch(self._lines[at], bullet.end() if bullet else 0)

    def _end_of_entry(self, start: int, *, may_wrap: bool) -> int:
        """People often do not indent a list of choices, or the rest of a sentence."""
        end = self._end_of_block(start)
        while self._lines[end] and self._indents[end] == self._indents[start]:
            head = self._head(end)
            is_own = head and re.findall(r"\w+", head["names"])[0] in self._names
            is_choice = _BULLET.match(self._lines[end]) and not _BULLET.match(self._lines[start])
            is_prose = not (is_own or self._lines[end][0] in ":@" or (head and head.lastgroup != "names"))
            if not (is_choice or (may_wrap and is_prose)):
                break
            end = self._end_of_block(end)
        return end

    def _end_of_block(self, start: int) -> int:
        end = start + 1
        for at in range(end, self._count):
            if self._lines[at]:
                if self._indents[at] <= self._indents[start]:
                    break
                end = at + 1
        return end

    def _is_underlined(self, at: int) -> bool:
        return bool(_UNDERLINE.fullmatch(self._lines[at + 1]))


def _with_choices(note: str, kind: str | None) -> str:
    """A type such as `{'C', 'F'}` may be the only place that lists the values."""
    return f"{note} ({kind})".lstrip() if kind and re.search("[{'\"]", kind) else note


def _joined(*lines: str) -> str:
    return " ".join(" ".join(lines).split())
