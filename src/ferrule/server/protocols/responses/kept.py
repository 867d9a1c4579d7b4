"""Recent responses and their items, for callers that send an id in their place.

An item is kept under a digest of itself and all before it. So a conversation takes its room once, whether its requests
name the response before or repeat the whole history.
"""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from ferrule.models.encoding import Json, dumps, loads_exactly
from ferrule.server.errors import invalid
from ferrule.server.gateway.recent import Recent

ROOM = 64 * 1024 * 1024


def packed(item: Json) -> bytes:
    return memoryview(dumps(item)).tobytes()  # orjson's own bytes take kilobytes more than their length


def unpacked(item: bytes) -> Json:
    try:
        read: Json = loads_exactly(item)
    except RecursionError:
        raise invalid("input", "an earlier item is nested too deeply. Send the items themselves.") from None
    return read


class _Link(NamedTuple):
    earlier: bytes
    item: bytes


class Kept:
    def __init__(self) -> None:
        # A digest can be guessed, but is bytes, which no caller can give as an id.
        self._links: Recent[str | bytes, _Link] = Recent(ROOM)

    def keep(self, id: str, asked: Iterable[bytes], output: list[Json]) -> None:
        last, said = b"", {item["id"]: packed(item) for item in output}
        for item in (*asked, *said.values()):
            link, last = _Link(last, item), sha256(last + item).digest()
            if not self._links.get(last):
                self._links.keep(last, link, len(item))
        for item_id, item in said.items():
            self._links.keep(item_id, _Link(b"", item), len(item))
        self._links.keep(id, _Link(last, b""), 0)

    def item(self, id: str) -> bytes | None:
        link = self._links.get(id)
        return link.item if link and link.item else None

    def conversation(self, id: str) -> list[bytes] | None:
        """All items up to the end of that response, or None if any is gone."""
        if not (link := self._links.get(id)) or link.item:
            return None
        items = []
        while link.earlier:
            if not (link := self._links.get(link.earlier)):
                return None
            items.append(link.item)
        return items[::-1]
