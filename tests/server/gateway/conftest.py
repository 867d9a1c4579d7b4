import pytest

from ferrule import Agent
from tests.server.gateway.support import ADD, HI, PING, client_of


@pytest.fixture
async def client(serve, server):
    return client_of(await serve(Agent("openai:default")))


@pytest.fixture
def ask(client):
    async def ask(**fields):
        return await client.chat.completions.create(
            **{"model": "openai:m", "messages": HI, "tools": [ADD, PING]} | fields
        )

    return ask
