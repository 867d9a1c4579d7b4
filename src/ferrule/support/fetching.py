"""What ferrule's HTTP clients have in common. Importing it does not load aiohttp."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import aiohttp

REDIRECTS = (301, 302, 303, 307, 308)


async def read_body(reply: aiohttp.ClientResponse, limit: int) -> bytes | None:
    """The decompressed body, or None as soon as it is past the limit."""
    data = bytearray()
    async for chunk in reply.content.iter_any():
        data += chunk
        if len(data) > limit:
            return None
    return bytes(data)
