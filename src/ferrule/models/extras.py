"""What a caller adds to a request and a server may not know: `Request.extra`, and a tool's `strict`.

Servers word such a refusal in every way, so the proof is that the request passes without the field.
"""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ferrule.errors import ModelError
from ferrule.events import NoticeEvent
from ferrule.models.base import Part, Request
from ferrule.models.wire import Wire
from ferrule.tools import Tool

log = logging.getLogger("ferrule")

_UNASKED = ("prompt_cache_key", "strict")  # clients send these by themselves, so they are the first to go
_NAMED = {
    "top_k": r"\btop.?k\b",
    "min_p": r"\bmin_p\b",
    "chat_template_kwargs": r"chat_template|enable_thinking|\bthink\b|support thinking",
    "prompt_cache_key": "prompt_cache_key",
    "strict": r"\bstrict\b",
}
_ABOUT_THE_VALUE = r"invalid (?:schema|value|type)|must be|should be|out of range|too long"


class Extras:
    """Serves one model, and remembers what its server refused."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._refused: set[str | int] = set()
        """A field's name, or a hash if only one value was at fault: one caller's mistake must not cost the others."""

    async def send(self, request: Request) -> AsyncGenerator[Part, None]:
        given = {**(request.extra or {}), "strict": _strict_ones(request.tools) or None}
        fields = {name: given[name] for name in self._wire.extras if given.get(name) is not None}
        if self._refused:
            fields = {name: one for name, one in fields.items() if self._refused.isdisjoint((name, _hash(name, one)))}
        dropped: dict[str, ModelError] = {}
        while True:
            sent = replace(
                request,
                extra={name: value for name, value in fields.items() if name != "strict"},
                tools=_lenient(request.tools) if given["strict"] and "strict" not in fields else request.tools,
            )
            began = False
            try:
                async with aclosing(self._wire.ask(sent)) as parts:
                    async for part in parts:
                        if not (began or isinstance(part, NoticeEvent)):
                            began = True
                            for name, error in dropped.items():
                                self._remember(name, given[name], error)
                        yield part
                return
            except ModelError as error:
                if began or not (suspects := _suspects(error, fields)):
                    raise
                dropped |= dict.fromkeys(suspects, error)
                fields = {name: value for name, value in fields.items() if name not in suspects}

    def _remember(self, name: str, value: Any, error: ModelError) -> None:
        self._refused.add(_hash(name, value) if re.search(_ABOUT_THE_VALUE, str(error), re.IGNORECASE) else name)
        log.warning("%s is asked without %s from now on. %s", self._wire.target.name, name, error)


def _suspects(error: ModelError, fields: Collection[str]) -> list[str]:
    named = [name for name in fields if re.search(_NAMED[name], str(error), re.IGNORECASE)]
    if error.kind != "request":
        return named if error.kind in ("no_tools", "outage") else []
    return named or [name for name in fields if name in _UNASKED] or list(fields)


def _hash(name: str, value: Any) -> int:
    return hash((name, repr(value)))


@lru_cache(maxsize=32)
def _strict_ones(tools: tuple[Tool, ...]) -> list[dict[str, Any]]:
    return [tool.spec() for tool in tools if tool.is_strict]


@lru_cache(maxsize=32)
def _lenient(tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    """The same copies each time, so that they are encoded only once."""
    copies = tuple(map(copy, tools))
    for tool in copies:
        tool.is_strict = False
    return copies
