import asyncio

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


async def test_a_slow_arxiv_request_is_not_overlapped():
    events = []

    async def slow(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        events.append("start")
        await asyncio.sleep(0.1)
        events.append("end")
        writer.write(b'HTTP/1.0 200 OK\r\n\r\n<feed xmlns="http://www.w3.org/2005/Atom"/>')
        writer.close()

    async with await asyncio.start_server(slow, "127.0.0.1", 0) as server:
        settings = {"arxiv_url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "arxiv_interval": 0}
        calls = (result(Research(Surroundings(settings)), "arxiv", query="wall") for _ in range(3))
        outcomes = await asyncio.gather(*calls)

    assert events == ["start", "end"] * 3 and all(outcome.ok for outcome in outcomes)


async def test_waiting_for_an_earlier_request_has_a_limit_and_a_cancelled_one_frees_the_way():
    with replaying(answer("first"), answer("last")) as server:
        shop = service.Service("Shop", server.root, "tools.shop", one_at_a_time=True, interval=0.3, max_wait=1)
        hasty = service.Service("Shop", server.root, "tools.shop", one_at_a_time=True, max_wait=0)
        await shop.get()
        waiting = asyncio.create_task(shop.get())
        await asyncio.sleep(0)
        with pytest.raises(service.ServiceError, match="have not ended"):
            await hasty.get()
        waiting.cancel()

        assert (await shop.get()).status == 200
