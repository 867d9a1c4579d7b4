import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2

from ferrule.server.app import create_app
from ferrule.server.listening import Server, listen
from ferrule.server.site import Site

TOKEN, GATEWAY_KEY = "a-token-for-the-tests", "a-gateway-key-for-the-tests"


@dataclass
class Served:
    url: str
    token: str
    site: Site
    client: httpx2.AsyncClient
    """It knows the URL and sends the token."""
    server: Server


@asynccontextmanager
async def serving(site, *, drain=0, **options):
    """Real uvicorn on a free loopback port, in this event loop."""
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = Server(create_app(site, TOKEN, **{"gateway_key": GATEWAY_KEY} | options), site, drain)
        task = asyncio.create_task(server.serve([listener]))
        headers = {"authorization": f"Bearer {TOKEN}"}
        try:
            async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=20, verify=False) as client:
                yield Served(url, TOKEN, site, client, server)
        finally:
            server.stop()
            await task
