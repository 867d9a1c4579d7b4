"""Put together the calls of one chat completion from their fragments.

Servers reuse an index, leave it out or count it up within a call, and they repeat, renew and drop ids and names.
So no one sign tells which call a fragment belongs to.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ferrule.messages import RawCall
from ferrule.models.encoding import Json, dumps
from ferrule.models.portable import portable_name
from ferrule.models.resent import distinct, is_blank, joined
from ferrule.tools import Tool

_TOO_LONG_FOR_CHANCE = 256
_UNFINISHED_WORD = re.compile(r"[\w.+\\-]*")


@dataclass(slots=True)
class _Draft:
    """A call that is still arriving."""

    index: object
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    whole: Mapping[str, Any] | None = None
    opaque: Json | None = None
    repeated_name: str = ""
    needs_arguments: bool = False
    """Without them, it is only the last fragment of the call before."""

    def add(self, piece: str) -> int:
        """Returns by how much the arguments grew. Long ones that come anew in each chunk would pass any size limit."""
        last = self.pieces[-1] if self.pieces else ""
        if len(piece) > len(last) > _TOO_LONG_FOR_CHANCE and piece[0] == "{" and piece.startswith(last):
            earlier = (one for one in self.pieces if not is_blank(one))
            if all(map(piece.startswith, earlier)):
                self.pieces = [piece]
                return len(piece) - len(last)
        self.pieces.append(piece)
        return len(piece)

    def is_complete(self) -> bool:
        last = next((piece.rstrip() for piece in reversed(self.pieces) if not piece.isspace()), "")
        if self.whole is not None or not last.endswith("}"):
            return self.whole is not None
        state = _state("".join(self.pieces))
        return state == "whole" or (state == "broken" and _state(joined(self.pieces)) == "whole")

    def awaits(self, arguments: object) -> bool:
        """Whether its arguments have begun, and these can be the next part of them."""
        if not (self.pieces and isinstance(arguments, str)) or self.is_complete():
            return False
        if not arguments.lstrip().startswith("{"):
            return bool(arguments) and self.pieces[0].lstrip()[:1] in ("{", "")
        return _state("".join([*self.pieces, arguments])) != "broken"


class Calls:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._drafts: list[_Draft] = []
        self._by_index: dict[object, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}

    def read(self, fragment: Json) -> int:
        """Returns how many characters it added."""
        function, index = fragment.get("function") or {}, fragment.get("index")
        arguments, draft = function.get("arguments"), self._by_index.get(index)
        if draft and type(arguments) is str and 0 < (size := len(arguments)) < _TOO_LONG_FOR_CHANCE:
            is_bare = len(fragment) == 2 and len(function) == 1 and index is not None  # as most fragments are
            if is_bare or (
                (fragment.get("id") or draft.id) == draft.id
                and (not (name := function.get("name")) or (name == draft.repeated_name and "{" not in arguments))
                and "extra_content" not in fragment
            ):
                draft.pieces.append(arguments)
                return size
        return self._place(fragment, function, index, draft)

    def _place(self, fragment: Json, function: Json, index: object, draft: _Draft | None) -> int:
        id, name, arguments = str(fragment.get("id") or ""), str(function.get("name") or ""), function.get("arguments")
        if index is None and self._drafts:
            draft = draft or self._drafts[-1]
        if (draft is None and name) or (draft and draft.id != id):
            draft = self._by_id.get(id, draft)
        size = 0
        if draft and name and (longer := self._longer_name(draft, id, name)):
            size, name = len(name), longer
        elif draft is None or _starts_another(draft, index, id, name, arguments):
            before, draft, size = draft, _Draft(index), 1
            self._drafts.append(draft)
            if before and not id and (before.index, before.name) == (index, name):
                # Where calls have ids, or each fragment has the name, the name alone is no sign of a new call.
                draft.id, draft.needs_arguments = before.id, bool(before.repeated_name)
        elif name == draft.name:
            draft.repeated_name = name
        self._by_index[index] = draft
        if id:
            draft.id, self._by_id[id] = id, draft
        draft.name = name or draft.name
        if isinstance(arguments, dict):
            draft.whole = arguments or draft.whole
            size += len(str(arguments))
        elif arguments not in (None, ""):
            size += draft.add(arguments if isinstance(arguments, str) else dumps(arguments).decode())
        if extra := fragment.get("extra_content"):  # Gemini's signature
            draft.opaque = {"extra_content": extra}
        return size

    def finish(self, *, cut_off: bool) -> list[RawCall]:
        drafts = _with_strays_rejoined(self._drafts)
        calls = []
        for draft in drafts:
            arguments = draft.whole or joined(draft.pieces, cut_off=cut_off and draft is drafts[-1])
            calls.append(RawCall(draft.name, arguments, draft.id, draft.opaque))
        return list(distinct(calls).values())

    def _longer_name(self, draft: _Draft, id: str, name: str) -> str | None:
        """The name so far, if this is more of it and not the name of the next call."""
        if not draft.name or name == draft.name or (id and id != draft.id) or draft.is_complete():
            return None
        longer = name if name.startswith(draft.name) else draft.name + name
        offered = {portable_name(tool.name) for tool in self._tools}
        if not offered:
            return longer if draft.id and not id and not draft.pieces else None
        both_are_tools = {draft.name, name} <= offered
        if name not in offered and "<|" in longer:  # a control token that leaked, which is taken off later
            return longer
        return longer if not both_are_tools and any(one.startswith(longer) for one in offered) else None


def _starts_another(draft: _Draft, index: object, id: str, name: str, arguments: object) -> bool:
    """When in doubt it does, since a call that was only said again is dropped at the end."""
    if not name:  # some servers give each fragment a new id
        return False
    if draft.name and name != draft.name:
        return True
    moved = index != draft.index and None not in (index, draft.index)
    if moved or (id and draft.id and id != draft.id):
        return not (draft.name and draft.awaits(arguments))
    if not (draft.name and draft.is_complete()):
        return False
    if not isinstance(arguments, str) or not arguments:
        return True
    came_in_pieces = index is not None and len(draft.pieces) > 1
    sums_up = came_in_pieces and joined([*draft.pieces, arguments]) == joined(draft.pieces)
    return arguments.lstrip().startswith("{") and not sums_up


def _with_strays_rejoined(drafts: list[_Draft]) -> list[_Draft]:
    """Arguments without a name, under an index of their own, belong to the call before, if only that one lacks any."""
    kept: list[_Draft] = []
    for draft in drafts:
        if not draft.name and draft.pieces:
            lacking = (one for one in kept if not one.is_complete() or one.pieces == ["{}"])
            if (first := next(lacking, None)) and first is kept[-1] and first.name:
                first.pieces += draft.pieces
                continue
        if draft.pieces or draft.whole or (draft.name and not draft.needs_arguments):
            kept.append(draft)
    return kept


def _state(text: str) -> Literal["whole", "open", "broken"]:
    try:
        json.loads(text, strict=False, parse_int=str)
    except json.JSONDecodeError as fault:
        at_the_end = _UNFINISHED_WORD.fullmatch(text, fault.pos) or fault.msg.startswith("Unterminated")
        return "open" if at_the_end else "broken"
    except RecursionError:
        return "broken"
    return "whole"
