"""A model's globs and regular expressions. Both run on RE2, whose time is linear whatever the pattern."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ferrule.errors import ToolError

MAX_PATTERN_CHARS = 1000
_GLOB_PART = re.compile(r"\*\*/|\*\*|\[[!^]?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_BRACES = {"{": "(?:", ",": "|", "}": ")"}


def expression(pattern: str, *, literal: bool = False, ignore_case: bool = False) -> Any:
    """Searches UTF-8 bytes. A match never spans lines."""
    _check_length(pattern)
    advice = "Look-around and backreferences are not supported. For plain text, set literal to true."
    return _compile(("(?mi)" if ignore_case else "(?m)") + (_escaped(pattern) if literal else pattern), advice)


def glob(pattern: str) -> Callable[[str], bool]:
    """Tests a relative path. A pattern without a slash fits a name at any depth."""
    _check_length(pattern)
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ToolError("A glob is relative to path. Give the folder as path, and a glob such as **/*.py.")
    parts, depth = ["" if "/" in pattern else _WILDCARDS["**/"]], 0
    for part in _GLOB_PART.findall(pattern.removeprefix("./")):
        if part in _WILDCARDS:
            parts.append(_WILDCARDS[part])
        elif part == "{" or (depth and part in _BRACES):
            depth += (part == "{") - (part == "}")
            parts.append(_BRACES[part])
        elif len(part) > 1:  # a folder may really be called [id]
            members = re.sub("^!", "^", part[1:-1]).replace("\\", r"\\").replace("[", r"\[")
            parts.append(rf"(?:[{members}]|\Q{part}\E)")
        else:
            parts.append(_escaped(part))
    compiled = _compile("".join(parts), "A glob looks like src/**/*.{js,ts}.")
    return lambda path: bool(compiled.fullmatch(path.encode(errors="replace")))


def _check_length(pattern: str) -> None:
    if not 0 < len(pattern) <= MAX_PATTERN_CHARS:
        raise ToolError(f"Give a pattern of 1 to {MAX_PATTERN_CHARS:,} characters.")


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def _compile(source: str, advice: str) -> Any:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.never_nl, options.never_capture, options.log_errors = True, True, False
    options.max_mem = 1 << 20  # bounds the work for each character too
    try:
        return re2.compile(source.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise ToolError(f"The pattern cannot be used: {cause}. {advice}") from None
