import pytest

from ferrule.builtins import Surroundings, service
from ferrule.builtins.research import Research
from tests.builtins.replay import answer, replaying, result


@pytest.mark.parametrize(("name", "prefix"), [("arxiv", "arxiv"), ("wikipedia_search", "wikipedia")])
async def test_the_pace_is_shared_between_toolsets_and_languages(name, prefix, monkeypatch):
    monkeypatch.setattr(service, "_free_at", {})
    with replaying(answer({"batchcomplete": ""})) as server:
        settings = {f"{prefix}_url": server.root + "/{language}", f"{prefix}_interval": 600}
        await result(Research(Surroundings(settings)), name, query="wall")
        second = await result(Research(Surroundings(settings)), name, query="长城")

    assert not second.ok and "Do not try again for" in second.text and len(server.seen) == 1
