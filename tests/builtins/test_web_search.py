import json
import subprocess
import sys

import pytest

from ferrule import Agent
from ferrule.builtins import SHIPPED, Surroundings
from ferrule.builtins.web import Web
from ferrule.compat.chatchat.builtin_settings import translate
from tests.builtins.replay import answer, recorded, result

KEY = "search-key-5521"
HITS = {"results": [{"title": f"T{n}", "url": f"https://a.example/{n}", "content": "x &amp;\ny"} for n in (1, 1, 2, 3)]}


@pytest.fixture(autouse=True)
def no_real_engine(monkeypatch):
    for name in ("SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)


async def searched(site, reply, settings, **arguments):
    site.replies.append(reply)
    urls = {"tavily_url": site.root, "brave_url": site.root}
    if settings.get("engine") == "searxng":
        urls["searxng_url"] = site.root
    agent = Agent(tools=[Web(Surroundings(urls | settings))])
    return await agent.call_tool("web_search", {"query": "brass  rings", **arguments})


async def test_with_no_settings_tavily_is_asked_without_a_key(site):
    outcome = await searched(site, answer(HITS), {"max_results": 2}, recency="week")

    assert outcome.text == "1. T1\nhttps://a.example/1\nx & y\n\n2. T2\nhttps://a.example/2\nx & y"
    (seen,) = site.seen
    assert json.loads(seen.body) == {"query": "brass rings", "max_results": 2, "time_range": "week"}
    assert (seen.headers["x-tavily-access-mode"], seen.headers["authorization"]) == ("keyless", None)


async def test_searxng_is_asked_for_a_week(site):
    await searched(site, answer(HITS), {"engine": "searxng"}, recency="week")

    assert site.seen[0].query["time_range"] == "week"


async def test_a_real_tavily_reply(site, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)

    outcome = await searched(site, recorded("tavily_search.json"), {})

    assert outcome.ok and "Pydantic AI" in outcome.text and "\nhttps://" in outcome.text and len(outcome.text) < 3500
    assert site.seen[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_real_brave_reply(site):
    outcome = await searched(site, recorded("brave_web.json"), {"brave_api_key": KEY}, recency="day")

    start = "1. Blu Tack - Wikipedia (2023-11-23)\nhttps://en.wikipedia.org/wiki/Blu_Tack\nBlu Tack is a reusable"
    assert outcome.text.startswith(start)
    assert (site.seen[0].headers["x-subscription-token"], site.seen[0].query["freshness"]) == (KEY, "pd")


@pytest.mark.parametrize(
    ("settings", "reply", "ok", "words"),
    [
        ({}, answer({"results": []}), True, "found nothing"),
        ({}, answer({"other": 1}), False, "no list of results"),
        ({}, answer({"error": {"code": "limit"}}, 429), False, "set TAVILY_API_KEY"),
        ({"tavily_api_key": KEY}, answer({"detail": {"error": f"{KEY} spent"}}, 432), False, "[hidden] spent"),
        ({"brave_api_key": KEY}, answer({"query": {}}), True, "found nothing"),
        ({"brave_api_key": KEY}, answer({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422), False, "the key"),
        ({"engine": "searxng"}, answer({"results": [], "unresponsive_engines": []}), True, "found nothing"),
        ({"engine": "searxng"}, answer({"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}), False, "CAPTCHA"),
        ({"engine": "searxng"}, answer("<title>Forbidden</title>", 403), False, "search.formats"),
        ({"engine": "searxng"}, answer("Too Many Requests", 429), False, "pass_ip"),
    ],
)
async def test_nothing_found_is_told_from_a_failure(site, settings, reply, ok, words):
    outcome = await searched(site, reply, settings)

    assert (outcome.ok, words in outcome.text, len(site.seen)) == (ok, True, 1), outcome.text


async def test_duckduckgo_alone_gets_the_query(monkeypatch):
    """ddgs has its own HTTP stack and a fixed address, so only replacing it keeps the test offline."""
    ddgs = pytest.importorskip("ddgs")
    from ddgs.exceptions import DDGSException

    class Offline:
        def __init__(self, timeout):
            pass

        def text(self, query, *, backend, **_):
            if query == "nothing":
                raise DDGSException("No results found.")
            return [{"title": backend, "href": "https://a.example", "body": query}]

    monkeypatch.setattr(ddgs, "DDGS", Offline)
    web = Web(Surroundings({"engine": "DuckDuckGo"}))

    assert (await result(web, "web_search", query="rings")).text == "1. duckduckgo\nhttps://a.example\nrings"
    assert "nothing or blocked" in (await result(web, "web_search", query="nothing")).text


@pytest.mark.parametrize(
    ("engine", "words"),
    [("bing", "retired"), ("metaphor", "Exa"), ("brave", "BRAVE_API_KEY"), ("searx", "searxng_url"), ("tavly", "mean")],
)
async def test_an_engine_that_cannot_work_costs_only_the_search(engine, words):
    web = Web(Surroundings({"engine": engine}))

    assert [tool.name for tool in await web.list_tools()] == ["web_fetch"]
    assert [(one.name, words in one.reason) for one in web.unavailable] == [("web_search", True)]


async def test_both_tools_only_read_and_answer_to_the_listed_names():
    tools = await Web(Surroundings()).list_tools()

    assert all(tool.read_only for tool in tools)
    assert {name for tool in tools for name in (tool.name, *tool.aliases)} == set(SHIPPED["web"].names)


def test_listing_loads_nothing_heavy():
    code = "import sys, ferrule.builtins as b; b.SHIPPED['web'].make(b.Surroundings()); print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"aiohttp", "pydantic", "trafilatura", "lxml", "ddgs", "pypdf", "yaml"} & set(loaded)


def chatchat(engine="duckduckgo", host="https://metasearx.com", engines=(), top_k=5, timeout="10000"):
    searx = {"host": host, "engines": list(engines), "categories": [], "language": "zh-CN"}
    config = {"bing": {"bing_key": ""}, "duckduckgo": {}, "searx": searx}
    search = {"use": False, "search_engine_name": engine, "search_engine_config": config, "top_k": top_k}
    return {"search_internet": search, "url_reader": {"use": False, "timeout": timeout}, "mine": None}


def test_a_generated_chatchat_file_changes_nothing():
    assert translate(chatchat()) == {}


def test_chatchat_numbers_are_fitted_or_warned_about(caplog):
    assert translate(chatchat(top_k=50, timeout="20000")) == {"web": {"max_results": 20, "fetch_timeout": 20}}
    assert translate(chatchat(top_k="many", timeout=15)) == {"web": {"fetch_timeout": 15}}
    assert "search_internet.top_k" in caplog.text


async def test_chatchats_searx_settings_reach_the_server(site):
    site.replies.append(answer(HITS))
    settings = translate(chatchat("searx", f"{site.root}/search", ["a", "b"], top_k=1))["web"]

    outcome = await result(Web(Surroundings(settings)), "search_internet", query="rings")

    assert outcome.text == "1. T1\nhttps://a.example/1\nx & y"
    assert (site.seen[0].path, site.seen[0].query) == ("/search", {"q": "rings", "format": "json", "engines": "a,b"})
