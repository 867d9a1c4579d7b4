"""What a write or an edit makes of a text. Nothing here touches the disk."""

from __future__ import annotations

import re
from bisect import bisect_left

from ferrule.errors import ToolError
from ferrule.support.text import BOM


def rewritten(before: str, content: str) -> str:
    """The content, with the line ends that the file had."""
    content = content.removeprefix(BOM) if before else content
    return _with_lf(content).replace("\n", _line_end(before)) if "\n" in before else content


def edited(before: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    """The text and the number of replacements. LF matches CRLF, and all around a match stays as it is."""
    text, old, new = _with_lf(before), _with_lf(old), _with_lf(new)
    if not old:
        raise ToolError("old_text is empty. Give the text to replace, or use write_file for a whole file.")
    if old == new:
        raise ToolError("old_text and new_text are the same, so there is nothing to change.")
    starts = _occurrences(text, old, len(old) if replace_all else max(1, len(old) * (text.count(old) > 1)))
    if not starts:
        raise ToolError(f"old_text is not in the file. {_hint(text, old, new)}")
    if len(starts) > 1 and not replace_all:
        lines = ", ".join(str(_line_at(text, start)) for start in starts[:10])
        raise ToolError(
            f"old_text occurs {len(starts):,} times, at lines {lines}{', ...' if len(starts) > 10 else ''}. "
            "Add neighbouring lines to single one out, or set replace_all to true."
        )
    dropped = [found.start() - count for count, found in enumerate(re.finditer("\r\n", before))]
    usual, pieces, done = _line_end(before), [], 0
    for start in starts:
        begin, end = (at + bisect_left(dropped, at) for at in (start, start + len(old)))
        pieces += [before[done:begin], new.replace("\n", _line_end(before[begin:end]) if "\n" in old else usual)]
        done = end
    return "".join([*pieces, before[done:]]), len(starts)


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _line_end(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def _occurrences(text: str, old: str, stride: int) -> list[int]:
    """A stride of 1 also finds matches that overlap."""
    starts, at = [], text.find(old)
    while at >= 0:
        starts.append(at)
        at = text.find(old, at + stride)
    return starts


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _hint(text: str, old: str, new: str) -> str:
    def squeezed(some: str) -> str:
        return "\n".join(" ".join(line.split()) for line in some.split("\n"))

    loose, wanted = squeezed(text), squeezed(old.strip())
    if wanted and (at := loose.find(wanted)) >= 0:
        line = _line_at(loose, at)
        there = "\n".join(text.split("\n")[line - 1 : line + wanted.count("\n")])
        return f"Line {line} differs only in spaces or tabs. Copy it exactly:\n{there[:2000]}"
    if len(new) > 10 and (at := text.find(new)) >= 0:
        return f"new_text is at line {_line_at(text, at)}, so the edit may be done already."
    if (opening := wanted.partition("\n")[0]) and (at := loose.find(opening)) >= 0:
        line = _line_at(loose, at)
        return f"Its first line is at line {line}, but the rest differs. Read the file from offset={line}."
    return "Read the file again, and copy the text exactly."
