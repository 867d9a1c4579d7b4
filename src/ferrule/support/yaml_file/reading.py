"""Turn a file or a variable into entries. The YAML library is imported only when there is text for it."""

from __future__ import annotations

import json
import re
import stat
from dataclasses import replace
from pathlib import Path

from ferrule.errors import ConfigError
from ferrule.support.text import decode
from ferrule.support.yaml_file.entry import Entry, Source

MAX_FILE_SIZE = 1024 * 1024
_SURROGATE_PAIR = r"\\\\|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)"
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT, _LAST_COMMA = r"//.*|/\*(?s:.*?)(?:\*/|\Z)", r",(?=\s*+[\]}])"


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ConfigError(f"{path} is not a file. Move it away.")
        if status.st_size > MAX_FILE_SIZE:
            raise ConfigError(f"{path} is larger than 1 MiB, the limit for settings. Shorten it.")
        text = decode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Check its path and permissions.") from None
    if text is None:
        raise ConfigError(f"{path} is binary, not text. Save the file as UTF-8.")
    return re.sub("\r\n?", "\n", text)


def read(path: Path, like: Source) -> Entry | None:
    """The YAML or JSON file's content, or None if there is none. Its source is `like`, under the file's name."""
    if (text := read_text(path)) is None:
        return None
    source = replace(like, name=str(path), folder=path.parent)
    return (parse_json if path.suffix == ".json" else parse)(text, source)


def parse_json(text: str, source: Source) -> Entry:
    return parse(_json_as_yaml(text, source), source)


def parse(text: str, source: Source) -> Entry:
    from ferrule.support.yaml_file.tree import build

    return build(text, source)


def variable(name: str, text: str, like: Source) -> Entry:
    """An environment variable as an entry."""
    return Entry(replace(like, name="The environment", variables=None), text, key=name)


def _json_as_yaml(text: str, source: Source) -> str:
    """`json` judges the text, but keeps no line numbers. YAML does, and differs only in tabs and surrogates."""
    for extra in (_COMMENT, _LAST_COMMA):  # editors allow these
        text = re.sub(f"({_STRING})|{extra}", lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    try:
        json.loads(text.rstrip() or "{}", parse_int=str)
    except json.JSONDecodeError as error:
        problem = f"This is not valid JSON: {error.msg.removesuffix(' at')}. Check the commas and quotes here."
        raise Entry(source, line=error.lineno).fault(problem) from None
    except RecursionError:
        pass  # refused in a moment, with its line
    return re.sub(_SURROGATE_PAIR, lambda pair: json.loads(f'"{pair[1]}"') if pair[1] else pair[0], text.expandtabs(1))
