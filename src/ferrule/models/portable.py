"""Tool names and call ids that every provider takes. The session keeps the real ones."""

from __future__ import annotations

import re
from base64 import b32encode
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256

from ferrule.messages import RawCall
from ferrule.models.base import Part
from ferrule.tools import Tool

PORTABLE_NAME = re.compile("[A-Za-z][A-Za-z0-9_-]{0,63}")
_ID = re.compile("[A-Za-z0-9_-]{1,40}")


def portable_name(name: str) -> str:
    """It depends on the name alone, so that history stays the same when the tools change."""
    if PORTABLE_NAME.fullmatch(name):
        return name
    readable = re.sub("[^A-Za-z0-9_-]+", "_", name).lstrip("_-0123456789")[:55] or "tool"
    return f"{readable}_{digest(name)[:8]}"


def portable_id(id: str) -> str:
    return id if _ID.fullmatch(id) else f"call_{digest(id)[:24]}"


def nine_character_id(id: str) -> str:
    """As Mistral wants them."""
    if len(id) == 9 and id.isascii() and id.isalnum():
        return id
    return b32encode(bytes.fromhex(digest(id))).decode()[:9]


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


@lru_cache(maxsize=32)
def real_names(tools: tuple[Tool, ...]) -> Mapping[str, str]:
    """Of the tools that are sent under another name."""
    return {sent: tool.name for tool in tools if (sent := portable_name(tool.name)) != tool.name}


@lru_cache(maxsize=32)
def under_both_names(tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    """For reading calls in text, where a model writes the name that it was sent."""
    twins = [tool.renamed(sent) for tool in tools if (sent := portable_name(tool.name)) != tool.name]
    for twin in twins:
        twin.aliases = ()  # or each would seem to stand for two tools
    return (*tools, *twins)


async def with_real_names(parts: AsyncGenerator[Part, None], names: Mapping[str, str]) -> AsyncGenerator[Part, None]:
    async with aclosing(parts):
        async for part in parts:
            yield replace(part, name=names[part.name]) if isinstance(part, RawCall) and part.name in names else part
