"""Split a Markdown file into its YAML front matter and its body."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support.yaml_file import Entry, Source, fold, parse, read_text

_OPENING = re.compile(r"\s*-{3,}[ \t\xa0]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[ \t\xa0]*$", re.MULTILINE)
_KEY = re.compile(r"(\s*+)([^\w:]*+)([\w-]++)[\s\"']*+[:：=]")
_PROSE = ("name", "title", "description", "summary", "usewhen")


def read_markdown(path: Path, exact: Collection[str] = (), *, may_lack_header: bool = False) -> tuple[Entry, str]:
    """The body is as written, but for its outer white space. Warnings gather in the entry's source.

    Many published files are no strict YAML. A value that YAML refuses is taken as text, unless its key is `exact`.
    """
    if (text := read_text(path)) is None:
        raise ConfigError(f"There is no file {path}.")
    source = Source(str(path), path.parent)
    if not (opening := _OPENING.match(text)):
        if may_lack_header:
            return Entry(source), text.strip()
        raise ConfigError(f"{path} has no front matter. Begin it with `---`, then `key: value` lines, then `---`.")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError(f"{path}: The front matter never ends. Put a line `---` below its last key.")
    header = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    try:
        entry = parse(header, source)
    except ConfigError:
        keys = set(map(fold, exact))
        entry = parse("\n".join(_mended(lines, keys) for lines in _blocks(header, keys)), source)
    return entry, text[closing.end() :].strip()


def one_line(entry: Entry | None) -> str:
    return " ".join(entry.text().split()) if entry else ""


def _blocks(header: str, exact: set[str]) -> Iterator[list[str]]:
    """The lines of each key. An `exact` key never becomes part of a text, however it is indented."""
    lines: list[str] = []
    current = ""
    for line in header.split("\n"):
        indent, mark, key = found.groups() if (found := _KEY.match(line)) else ("", "", "")
        # The examples in a description have lines such as `Context: …` and `user: …`.
        is_example = current == "description" and (mark or key in ("user", "assistant") or not key[:1].islower())
        goes_on = indent or line[:1] in " \t-#" or (is_example and fold(key) not in _PROSE)
        if fold(key) in exact or not goes_on:
            yield from [lines] if lines else ()
            lines, current = [], fold(key)
        lines.append(line)
    yield lines


def _mended(lines: list[str], exact: set[str]) -> str:
    block = "\n".join(lines)
    key, colon, value = block.partition(":")
    if not (colon and re.fullmatch(r"[\w-]+", key) and value[:1].isspace()) or "\x1b" in block:
        return block
    if fold(key) in exact:
        return re.sub(r"^([\w-]+: +)\*\s*?$", r'\1"*"', block, flags=re.MULTILINE)
    try:
        read = parse(block, Source("", Path())).mapping()
        if len(read) == 1 and (fold(key) not in _PROSE or isinstance(read[key].value, str)):
            return block
    except ConfigError:
        pass
    words = " ".join(re.sub(r"^[|>][-+]?\s", "", value.strip()).split())
    if words[:1] in ('"', "'") and words.endswith(words[0]):
        words = words[1:-1]
    return f"{key}: {json.dumps(words, ensure_ascii=False)}" + "\n" * block.count("\n")  # the lines keep their numbers
