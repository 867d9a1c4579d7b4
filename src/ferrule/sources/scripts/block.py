"""Read a file's `# /// script` block (PEP 723), as the environment that it asks for."""

from __future__ import annotations

import json
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from ferrule.errors import ConfigError

_OPENING = "# /// script"
_CLOSING = "# ///"
_PLACES = ("path", "url", "find-links", "index-url", "extra-index-url")
_NEVER_FERRULE = "ferrule; sys_platform == 'never'"  # in an index, that name may be anybody's


def has_block(path: Path) -> bool:
    try:
        source = path.read_bytes()
    except OSError:  # loading it says why
        return False
    return _OPENING.encode() in source and bool(_openings(source))


def read_block(path: Path) -> dict[str, Any]:
    """What decides the environment: the block without ferrule, and with its paths absolute."""
    import tomllib

    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    start, text = _text_of(path)
    try:
        table = tomllib.loads("\n" * start + text)  # so that a mistake has the file's line
        match table.get("dependencies", []), table.get("requires-python", ""), table.get("tool", {}):
            case list(listed), str(python), dict(tool) if all(isinstance(one, str) for one in listed):
                wanted = sorted(one for one in listed if Requirement(one).name.lower() != "ferrule")
                SpecifierSet(python)
            case _:
                raise ValueError("dependencies must be a list of texts, and requires-python a text")
        if unknown := table.keys() - {"dependencies", "requires-python", "tool"}:
            raise ValueError(f"{min(unknown)} is neither dependencies nor requires-python")
        uv = _anchored(dict(tool.get("uv", {})), path.resolve().parent)
        uv["override-dependencies"] = [*uv.get("override-dependencies", []), _NEVER_FERRULE]
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{path}, line {start}: correct this script block. {error}") from None
    return {"dependencies": wanted, **({"requires-python": python} if python else {}), "tool": {"uv": uv}}


def write_block(block: dict[str, Any]) -> str:
    return "\n".join([_OPENING, *(f"# {key} = {_toml(value)}" for key, value in block.items()), _CLOSING, ""])


def _lines(source: bytes) -> list[str]:
    return [line.rstrip() for line in re.split(r"\r\n?|\n", source.decode("utf-8-sig", "replace"))]


def _openings(source: bytes) -> list[int]:
    """The lines on which a block begins. One that is quoted in a string does not count."""
    import tokenize

    lines = _lines(source)
    found = [number for number, line in enumerate(lines, 1) if line == _OPENING]
    try:
        for token in tokenize.generate_tokens((f"{line}\n" for line in lines).__next__):
            if not found or token.start[0] > found[-1]:
                break
            found = [number for number in found if not token.start[0] < number <= token.end[0]]
    except (tokenize.TokenError, SyntaxError):  # loading it says why
        pass
    return found


def _text_of(path: Path) -> tuple[int, str]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if len(starts := _openings(source)) != 1:
        raise ConfigError(f"{path} has {len(starts)} blocks that begin with `{_OPENING}`. Give it one.")
    comments: list[str] = []
    for line in takewhile(lambda line: line[:1] in ("", "#"), _lines(source)[starts[0] :]):
        if line == _CLOSING:
            return starts[0], "\n".join(comments)
        comments.append(line[1:].removeprefix(" "))
    raise ConfigError(f"{path}, line {starts[0]}: this script block is never closed. End it with a line `{_CLOSING}`.")


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """uv reads a copy of the block elsewhere, so a path must not depend on where that is."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    return str(folder / value) if key in _PLACES and isinstance(value, str) and "://" not in value else value


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=lambda date: date.isoformat()).replace("\x7f", "\\u007f")
