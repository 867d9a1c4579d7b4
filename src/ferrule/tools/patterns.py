"""Write a schema's regular expression in the strict dialect of JavaScript, which is what the validator reads."""

import re
from functools import lru_cache

_PIECE = re.compile(r"\\[pPu]\{[^}]*\}|\\.|\[\^?(?:\\.|[^]\\])*\]|\{\d*,?\d*\}|.", re.DOTALL)
_IN_CLASS = re.compile(r"\\[pP]\{[^}]*\}|\\.|.", re.DOTALL)
_MANY_CHARACTERS = re.compile(r"\\[dDsSwWpP]")
_STRICT = {"[^]": r"[\s\S]", "{": r"\{", "}": r"\}", "{}": r"\{\}", r"\Z": "$"}


def strict_pattern(pattern: str) -> str:
    """A pattern that the validator reads already stays as it is."""
    strict = "".join(map(_strict_piece, _PIECE.findall(pattern)))
    return pattern if strict == pattern or is_readable(pattern) else strict


@lru_cache(maxsize=1024)
def is_readable(pattern: str) -> bool:
    import jsonschema_rs

    try:
        jsonschema_rs.Draft202012Validator({"pattern": pattern})
    except ValueError:
        return False
    return True


def _strict_piece(piece: str) -> str:
    if piece in _STRICT or not piece.startswith("["):
        return _STRICT.get(piece) or _unescaped(piece)
    members = [_unescaped(member) for member in _IN_CLASS.findall(piece)]
    for at, member in enumerate(members):
        if member == "-" and any(map(_MANY_CHARACTERS.match, (members[at - 1], members[at + 1]))):
            members[at] = r"\-"  # no range can start or end at `\w`
    return "".join(members)


def _unescaped(piece: str) -> str:
    return piece if piece.isascii() else piece.removeprefix("\\")
