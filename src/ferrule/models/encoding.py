"""JSON for the wire, with each message and each tool list encoded only once."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import orjson

from ferrule.messages import AssistantMessage, Message, turns
from ferrule.tools import Tool

Json = dict[str, Any]
TurnWriter = Callable[[Sequence[Message], AssistantMessage], list[Json]]


def given(**fields: Any) -> Json:
    """Send only what the user set: providers refuse each other's defaults."""
    return {key: value for key, value in fields.items() if value is not None}


def strictness(tool: Tool) -> Json:
    return {"strict": True} if tool.is_strict else {}


def dumps(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # an integer past 64 bits, or half of a surrogate pair
        text = json.dumps(value, ensure_ascii=False, default=lambda fragment: json.loads(orjson.dumps(fragment)))
        return text.encode(errors="replace")


def loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:  # some servers split a character between two chunks
        return loads_exactly(data)


def is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except ValueError:
        return False
    return True


def loads_exactly(data: bytes) -> Any:
    """For what may hold arguments: orjson reads integers past 64 bits as floats."""
    return json.loads(data.decode(errors="replace"))


class History:
    """One conversation in one model's wire format. A step pays only for the messages that are new."""

    def __init__(self) -> None:
        self._seen: tuple[Message, ...] = ()
        self._encoded = bytearray()
        self._last_reply = AssistantMessage()

    def encode(self, head: list[Json], messages: Sequence[Message], write: TurnWriter) -> orjson.Fragment:
        """A JSON array: `head`, then what `write` makes of each turn."""
        messages, known = tuple(messages), len(self._seen)
        if messages[:known] != self._seen:  # compares by identity first, so it is quick
            self._seen, self._encoded, known = (), bytearray(), 0
        items: list[Json] = []
        for turn in turns(messages[known:]):
            if isinstance(turn[0], AssistantMessage):
                self._last_reply = turn[0]
            items += write(turn, self._last_reply)
        if items:
            self._encoded += b",%b" % dumps(items)[1:-1] if self._encoded else dumps(items)[1:-1]
        self._seen = messages
        opening = dumps(head)[:-1] + b"," * bool(self._encoded) if head else b"["
        return orjson.Fragment(b"".join((opening, self._encoded, b"]")))


class ToolList:
    """Tools in one model's wire format. A run that adds a tool of its own pays only for that one."""

    def __init__(self) -> None:
        self._last: tuple[tuple[Tool, ...], orjson.Fragment] = (), orjson.Fragment(b"[]")
        self._encoded: WeakKeyDictionary[Tool, bytes] = WeakKeyDictionary()

    def encode(self, tools: tuple[Tool, ...], write: Callable[[Tool], Json]) -> orjson.Fragment:
        if tools is not (last := self._last)[0]:
            each = [self._encoded.get(tool) or self._encoded.setdefault(tool, dumps(write(tool))) for tool in tools]
            self._last = last = tools, orjson.Fragment(b"[%b]" % b",".join(each))
        return last[1]
