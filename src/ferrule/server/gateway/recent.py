"""A cache for what callers send, whose size is theirs to choose."""

from __future__ import annotations

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_LEAST_SIZE = 2048


class Recent(Generic[K, V]):
    """Past `room` bytes, it forgets what was used longest ago."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        if key not in self._kept:
            return None
        self._kept.move_to_end(key)
        return self._kept[key][0]

    def keep(self, key: K, value: V, size: int) -> V:
        if key not in self._kept:
            size = max(size, _LEAST_SIZE)
            self._kept[key] = value, size
            self._room -= size
        while self._room < 0:
            self._room += self._kept.popitem(last=False)[1][1]
        return value
