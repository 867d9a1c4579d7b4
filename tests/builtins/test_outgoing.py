"""What may leave for someone else's service, and who must agree first."""

import json
from urllib.parse import quote

import pytest

from ferrule import Agent, Answer, ApprovalPending, Session, ToolError
from ferrule.builtins import Surroundings
from ferrule.builtins.service import Service
from ferrule.builtins.web import Web
from ferrule.sources.openapi.toolset import OpenApi
from ferrule.sources.specs import OpenApiSource
from ferrule.support.home import home
from ferrule.testing import ScriptedModel, call
from tests.builtins.replay import answer, result

KEY = "shop/key+5521"


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, site):
    for name in ("SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    site.replies += [answer({"results": []})] * 3


def searcher(site, *queries, settings=None, **more):
    web = Web(Surroundings({"tavily_url": site.root, **(settings or {})}))
    return Agent(ScriptedModel([[call("web_search", query=query) for query in queries], "Done."]), tools=[web], **more)


async def test_the_first_search_asks_and_a_yes_lasts(site):
    asked = []

    await searcher(site, "a", "b", approve=lambda question: asked.append(question.reason) or True).run("Go.")
    await searcher(site, "c").run("Go.")

    host = site.root.removeprefix("http://")
    assert (len(asked), len(site.seen)) == (1, 3)
    assert f"Tavily ({host})" in asked[0]
    assert json.loads((home() / "approved.json").read_text()) == {"version": 1, "services": [host]}


async def test_a_yes_that_comes_later_lasts_too(site):
    session, agent = Session(), searcher(site, "a", approve=lambda _: Answer.LATER)
    with pytest.raises(ApprovalPending):
        await agent.run("Go.", session=session)
    session.answer(session.questions[0].id, True)

    await agent.resume(session)
    await searcher(site, "b").run("Go.")

    assert len(site.seen) == 2


@pytest.mark.parametrize(
    ("more", "sent"),
    [
        ({"approve": lambda _: False}, 0),
        ({"mode": "read_only"}, 0),
        ({"allow": ["web_search"]}, 1),
        ({"mode": "full"}, 1),
        ({"settings": {"engine": "tavily"}}, 1),
        ({"settings": {"tavily_api_key": "search-key-77"}}, 1),
    ],
)
async def test_nothing_but_a_yes_is_remembered(site, more, sent):
    await searcher(site, "a", **more).run("Go.")
    await searcher(site, "unused").call_tool("web_search", {"query": "typed by hand"})

    (refused,) = (await searcher(site, "b").run("Go.")).tool_results

    assert len(site.seen) == sent + 1
    assert not refused.ok and "tools.web.engine" in refused.text


async def test_a_yes_that_cannot_be_kept_still_holds_for_its_call(site, caplog):
    (home() / "approved.lock").mkdir(parents=True)

    await searcher(site, "a", approve=lambda _: True).run("Go.")

    assert len(site.seen) == 1
    assert "this call only" in caplog.text


@pytest.mark.parametrize("spelling", [KEY, quote(KEY, safe=""), KEY.upper()])
async def test_a_known_key_never_leaves_in_a_query_or_a_url(site, spelling):
    asking = searcher(site, f"why is {spelling} refused", approve=pytest.fail)
    full = searcher(site, f"why is {spelling} refused", mode="full")
    outcomes = [(await agent.run("Go.")).tool_results[0] for agent in (asking, full)]
    outcomes.append(
        await result(Web(Surroundings({"allow_private": True})), "web_fetch", url=f"{site.root}/{spelling}")
    )
    service = Service("Shop", site.root, "tools.shop")

    for request in (service.get(spelling), service.get("", {"q": [spelling]}), service.post(json={"a": [spelling]})):
        with pytest.raises(ToolError, match="Leave the key out"):
            await request
    assert all("Leave the key out" in outcome.text for outcome in outcomes)
    assert site.seen == []


async def test_a_key_goes_to_an_api_only_with_a_yes(site, tmp_path):
    parameter = {"name": "q", "in": "query", "schema": {"type": "string"}}
    paths = {"/find": {"get": {"operationId": "find", "parameters": [parameter]}}}
    (path := tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))

    for approve, sent in ((None, ["tea"]), (lambda _: True, ["tea", "tea", KEY])):
        api = OpenApi.from_source(OpenApiSource(document=str(path), base_url=site.root))
        model = ScriptedModel([call("find", q="tea"), call("find", q=KEY), "Done."])
        await Agent(model, tools=[api], allow=["find"], approve=approve).run("Go.")

        assert [seen.query["q"] for seen in site.seen] == sent
