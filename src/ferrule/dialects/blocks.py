"""Read an unbroken run of calls, with the markers around and between them.

Wrappers and bodies are independent, so one family's body in another's wrapper, and a wrapper that is missing or
repeated, need no rule of their own.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ferrule.dialects.bodies.json_like import skip_unreadable
from ferrule.dialects.dialect import Found, Written
from ferrule.dialects.source import NeedMore, Source
from ferrule.dialects.syntax import Role
from ferrule.tools.literals import CUT_OFF

_GAP = re.compile(r"(?:\s+|\\n)*")  # some models write the escape, and not the line break
_COMMENTS = re.compile(r"(?:\s+|(?:#|//)[^\n]*)*")
_FENCE = re.compile(r"```(\w*)")
_EMPTY_LIST = re.compile(r"\[\s*\]")
_SHORT_TAIL = re.compile(r"(?:\S+\s+){0,5}\S*")
_PROSE = re.compile(r"[ ]?[.,:;)?!，。|*]|[ ][^\W\d_]+(?:[ ,.]|\Z)|[ ]?[\u3400-\u9fff]+[，。、\s]")
_PARTIAL_NAME = re.compile(
    r"""(?:\[\s*\{?\s*["']?)?(?:print\(|call:|function)?([\w.:\\-]*)\s*(?:`{1,3}\w*\s*\w*|[<\[]\S*)?"""
)
_LONGEST_HEAD = 400


@dataclass(slots=True)
class Block:
    end: int
    calls: list[tuple[Written, str]] = field(default_factory=list)
    """Each with the name of its dialect."""
    marked: bool = False
    """Whether it is in some family's own markup, and not just shaped like a call."""
    like_code: bool = False
    """Whether it is a plain `name(...)`, as in any program, and not a list of calls or an envelope."""
    ends_reasoning: bool = False
    answer: str | None = None
    is_empty: bool = False
    """Whether it is only a marker around an empty list, which is how some models say that they call nothing."""


def read_block(source: Source, start: int, *, bare: bool) -> Block | None:
    """`bare` allows a first call that has no marker."""
    if start < source.prose_until:
        return None
    reader = _BlockReader(source, start, bare)
    try:
        while reader.step():
            pass
    finally:
        source.wrapped = False
    block = reader.block
    if block.calls or block.answer is not None or block.is_empty:
        return block
    source.prose_until = reader.wrapped_until
    return None


class _BlockReader:
    def __init__(self, source: Source, start: int, bare: bool) -> None:
        self.block = Block(start)
        self._source, self._position, self._bare = source, start, bare
        self._wrapper: str | None = None  # the dialect of a wrapper that has no call yet
        self._family: str | None = None  # and of one that is not closed yet
        self._in_fence = False
        self.wrapped_until = start

    def step(self) -> bool:
        source = self._source
        gap = (_COMMENTS if self._in_fence else _GAP).match(source.text, self._position) if self._family else None
        source.wait_at(position := gap.end() if gap else source.skip_space(self._position))
        if position < len(source.text) and (
            self._form(position, marked=True) or self._marker(position) or self._form(position, marked=False)
        ):
            return self.block.answer is None
        return self._unreadable(position)

    def _form(self, position: int, *, marked: bool) -> bool:
        source, text = self._source, self._source.text
        if marked:
            if not source.syntax.starts.match(text, position):
                return False
        elif not (self._wrapper or ((self._bare or self.block.calls) and position >= source.data_until)):
            return False
        for form, dialect in source.syntax.forms:
            if bool(form.start) == marked and (head := form.pattern.match(text, position)):
                source.wrapped = marked or self._wrapper is not None
                found = form.read(source, head)
                if not found and self._family and form.shared:  # a second call in a wrapper may name no known tool
                    source.wrapped = True
                    found = form.read(source, head)
                    found = found if found and all(call.name and not call.problem for call in found.calls) else None
                if found:
                    self._take(found, (form.shared and self._family) or dialect)
                    self.block.marked |= source.wrapped
                    self.block.like_code |= not source.wrapped and head[0].endswith("(") and head[0][0] != "["
                    self.block.ends_reasoning |= form.ends_reasoning
                    return True
        return False

    def _take(self, found: Found, dialect: str) -> None:
        self.block.calls += [(call, dialect) for call in found.calls]
        self.block.answer, self._wrapper = found.answer, None
        self.block.is_empty = not self.block.calls and self._family is not None and found.answer is None
        self.block.end = self._position = found.end

    def _marker(self, position: int) -> bool:
        source, block = self._source, self.block
        settled = bool(block.calls or block.is_empty) and not self._wrapper
        mark = source.marker_at(position)
        if mark and mark.role is Role.WRAPPER:
            self._wrapper = self._family = mark.dialect
            self._in_fence |= "```" in source.text[position : mark.end]
            self._position = self.wrapped_until = mark.end
        elif self._wrapper and (nothing := _EMPTY_LIST.match(source.text, position)):
            self._take(Found([], nothing.end()), self._wrapper)
        elif mark and mark.role is Role.SEPARATOR and (block.calls or self._wrapper):
            self._position = mark.end
        elif mark and mark.role in (Role.CLOSER, Role.END) and settled:
            block.end = self._position = mark.end
            self._family = None
        elif (fence := _FENCE.match(source.text, position)) and (self._wrapper or self._in_fence) and not mark:
            source.wait_at(fence.end())
            self._in_fence = self._wrapper is not None
            self._position = fence.end() if self._in_fence else position + 3
            block.end = block.end if self._in_fence else self._position
        elif settled and position == block.end and source.text[position] in ";,":
            self._position = position + 1
            block.end += source.text[position] == ";"
        else:
            return False
        return True

    def _unreadable(self, position: int) -> bool:
        """No form fits here. That is a broken call if a marker promised one, and otherwise the end of the run."""
        source, text = self._source, self._source.text
        started = None if source.marker_at(position) else source.syntax.starts.match(text, position)
        tail = len(text) - position < _LONGEST_HEAD and _SHORT_TAIL.fullmatch(text, position)
        is_prose = (
            _PROSE.match(text, started.end() if started else self._position)
            and text[position : position + 1] not in "{["
        )
        if not source.final and ((tail and (started or self._family)) or self._may_become_a_form(position)):
            raise NeedMore
        is_word = started and (started[0][0].isalpha() or started[0][0] in "*>")
        if is_prose or not (self._wrapper or (started and tail and not is_word)):
            return False
        end = len(text) if tail and not _closed(source, position) else skip_unreadable(source, position)
        if end == position and position < len(text) and source.marker_at(position) is None:
            end += 1
        problem = CUT_OFF if end == len(text) else "it cannot be read. Write it again, in the usual form"
        self._take(Found([Written("", problem=problem)], end), self._family or "")
        self.block.marked = True
        return end < len(text)

    def _may_become_a_form(self, position: int) -> bool:
        source, text = self._source, self._source.text
        if len(text) - position > _LONGEST_HEAD or not (self._bare or self.block.calls):
            return False
        rest = text[position:]
        word = rest.lstrip("*").rstrip("*")
        if any(known.startswith(word) for known in source.syntax.words) or not rest.strip("`"):
            return True
        if not (partial := _PARTIAL_NAME.fullmatch(rest)):
            return False
        name = re.sub(r"^(?:s|default_api)\.|:\d*$|\.c?a?l?l?$", "", partial[1])
        if partial.end(1) < len(rest):
            return bool(source.names.find(name))
        return source.names.any_starts_with(name) or source.names.any_starts_with(rest)


def _closed(source: Source, position: int) -> bool:
    """Whether a closer stands in the short rest of the text."""
    marks = (source.marker_at(index) for index in range(position, len(source.text)) if source.text[index] in "<[")
    return any(mark and mark.role in (Role.CLOSER, Role.THOUGHT_ENDS) for mark in marks)
