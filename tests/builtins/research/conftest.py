import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.research import Research
from tests.builtins.replay import replaying, result


@pytest.fixture
def ask():
    """Call a tool with every service played by one loopback server. Gives the result and the requests."""

    async def ask(name, *replies, settings=None, **arguments):
        with replaying(*replies) as server:
            urls = {f"{service}_url": server.root for service in ("arxiv", "wolfram", "youtube")}
            urls["wikipedia_url"] = server.root + "/{language}"
            given = urls | {"arxiv_interval": 0, "wikipedia_interval": 0} | (settings or {})
            return await result(Research(Surroundings(given)), name, **arguments), server.seen

    return ask
