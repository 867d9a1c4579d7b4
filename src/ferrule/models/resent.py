"""Servers and proxies send parts of a call twice. This keeps one copy, in every protocol.

Only what is said again is dropped: a sound stream is never reread, and no value is completed or chosen among others.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from ferrule.messages import RawCall

_DECODER = json.JSONDecoder(strict=False)
_PLACEHOLDERS = re.compile(r"\A(?:\s*\{\s*\})+\s*(?=\{)")


def joined(pieces: Sequence[str], *, cut_off: bool = False) -> str:
    """The arguments that were streamed in these pieces."""
    text = "".join(pieces)
    if whole := _only_object(text):
        return whole
    # If the reply was cut off, `{"a":` and `{"a": 1}` may as well be the start of a nested object.
    return (not cut_off and _only_object(_without_restarts(pieces))) or _PLACEHOLDERS.sub("", text)


def is_blank(arguments: object) -> bool:
    return not arguments or (isinstance(arguments, str) and "".join(arguments.split()) in ("", "{}"))


def distinct(calls: Sequence[RawCall]) -> dict[int, RawCall]:
    """Each call once, under its first position. An id alone proves nothing: some servers give all calls the same."""
    kept: dict[int, RawCall] = {}
    positions: dict[tuple[str, str], list[int]] = {}
    for position, call in enumerate(calls):
        namesakes = positions.setdefault((call.id, call.name), []) if call.id else []
        for at in namesakes:
            if fuller := _fuller(kept[at], call):
                kept[at] = replace(fuller, opaque=kept[at].opaque or call.opaque)
                break
        else:
            namesakes.append(position)
            kept[position] = call
    return kept


def _fuller(first: RawCall, second: RawCall) -> RawCall | None:
    """The one that says all that the other does, if either does."""
    if is_blank(second.arguments):
        return first if first.arguments else second
    begun, again = first.arguments, second.arguments
    if is_blank(begun) or _canonical(begun) == _canonical(again):
        return second
    return second if isinstance(begun, str) and isinstance(again, str) and _restarts(begun, again) else None


def _canonical(arguments: object) -> object:
    """A proxy may write the same value anew, with other spaces, escapes or order."""
    try:
        return json.dumps(_DECODER.decode(arguments) if isinstance(arguments, str) else arguments, sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def _only_object(text: str) -> str | None:
    """The object in a text that holds nothing else but copies of it and empty ones."""
    found: list[str] = []
    rest = text.strip()
    while rest.startswith("{"):
        try:
            _, end = _DECODER.raw_decode(rest)
        except (ValueError, RecursionError):
            return None
        found.append(rest[:end])
        rest = rest[end:].lstrip()
    if rest or len(found) < 2:
        return text if found and not rest else None
    filled = [one for one in found if not is_blank(one)] or found[:1]
    return filled[0] if len(set(map(_canonical, filled))) == 1 else None


def _restarts(before: str, piece: str) -> bool:
    if is_blank(before) or piece.startswith(before):
        return True
    # Whole values that differ only in their spaces differ inside a string.
    respaced = before.lstrip().startswith("{") and "".join(piece.split()).startswith("".join(before.split()))
    return respaced and not _only_object(before)


def _without_restarts(pieces: Sequence[str]) -> str:
    """A piece that begins with all that came before it stands in its place."""
    kept: list[str] = []
    for piece in pieces:
        if piece.lstrip().startswith("{") and _restarts("".join(kept), piece):
            kept.clear()
        kept.append(piece)
    return "".join(kept)
