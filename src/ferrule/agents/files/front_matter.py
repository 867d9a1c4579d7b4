"""Split a Markdown file into its YAML front matter and its body."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support.yaml_file import Entry, Source, parse, read_text

_OPENING = re.compile(r"\s*-{3,}[ \t\xa0]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[ \t\xa0]*$", re.MULTILINE)
# A sentence on one line. Many published files have a colon in it, which YAML would refuse.
_PROSE = re.compile(
    r"^((?:name|title|description|summary|use_when):[ \t]++)([^\s\"'|>\[{&#].*+)$(?!\n++[ \t]++\S)",
    re.MULTILINE | re.IGNORECASE,
)


def read_markdown(path: Path) -> tuple[Entry, str]:
    """The body is as written, but for its outer white space. Warnings gather in the entry's source."""
    if (text := read_text(path)) is None:
        raise ConfigError(f"There is no file {path}.")
    if not (opening := _OPENING.match(text)):
        raise ConfigError(f"{path} has no front matter. Begin it with `---`, then `key: value` lines, then `---`.")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError(f"{path}: The front matter never ends. Put a line `---` below its last key.")
    header = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return parse(_PROSE.sub(_quoted, header), Source(str(path), path.parent)), text[closing.end() :].strip()


def one_line(entry: Entry | None) -> str:
    return " ".join(entry.text().split()) if entry else ""


def _quoted(line: re.Match[str]) -> str:
    key, sentence = line.groups()
    return key + json.dumps(sentence, ensure_ascii=False) if re.search(r":(?:\s|$)|^`", sentence) else line[0]
