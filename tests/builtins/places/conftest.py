import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.places import Places
from tests.builtins.replay import replaying, result


@pytest.fixture
def ask():
    """Call a tool with every service played by one loopback server. Gives the result and the requests."""

    async def ask(name, *replies, settings=None, **arguments):
        with replaying(*replies) as server:
            urls = {f"{service}_url": server.root for service in ("open_meteo", "geocoding", "seniverse", "amap")}
            given = urls | {"amap_key": "amap-SECRET-key", "amap_interval": 0} | (settings or {})
            return await result(Places(Surroundings(given)), name, **arguments), server.seen

    return ask
