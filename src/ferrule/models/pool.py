"""One pool of HTTP connections for each event loop, closed when that loop or the program ends."""

from __future__ import annotations

import asyncio
import atexit
from collections.abc import AsyncGenerator

import aiohttp

from ferrule.support import tls

_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}


async def client() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _keep_read_buffers_on_the_heap()
        # No cap on connections, or runs would queue. Cookies would cross from one run to another.
        connector = aiohttp.TCPConnector(limit=0, ssl=tls.DEFERRED)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        keeper = _close_at_shutdown(loop, session)
        _pools[loop] = session, keeper
        await anext(keeper)
    return _pools[loop][0]


def _keep_read_buffers_on_the_heap() -> None:
    """asyncio allocates 256 KiB for each read. glibc maps and unmaps a block that big, until a bigger one was freed."""
    bytes(2**20)


async def _close_at_shutdown(
    loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession
) -> AsyncGenerator[None, None]:
    """asyncio has no hook for a loop's end, but `asyncio.run` does close unfinished generators."""
    try:
        yield
    finally:
        _pools.pop(loop, None)
        await session.close()


@atexit.register
def _close_forgotten() -> None:
    for loop, (_, keeper) in list(_pools.items()):
        if loop.is_closed():
            asyncio.run(keeper.aclose())
        elif not loop.is_running():
            loop.run_until_complete(keeper.aclose())
