from contextlib import AsyncExitStack

import pytest

from ferrule import Agent
from ferrule.agents.hosting import Host
from ferrule.catalog.settings import load_settings
from ferrule.server.site import Site
from ferrule.sessions import SqliteStore
from tests.server.support import serving


@pytest.fixture
async def serve():
    """`await serve(AGENT_HOST_OR_SITE)` gives a `Served`. It runs in the test's loop, so use async clients."""
    async with AsyncExitStack() as stack:

        async def start(what, **options):
            if isinstance(what, Agent):
                what = Host(load_settings(), what, {})
            if isinstance(what, Host):
                what = Site(what, stack.enter_context(SqliteStore()))
            return await stack.enter_async_context(serving(what, **options))

        yield start
