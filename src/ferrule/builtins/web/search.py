"""Ask a search engine, and write its hits in one compact form."""

from __future__ import annotations

import html
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from ferrule.builtins.listing import line, nothing_found, numbered
from ferrule.builtins.service import Fault, Response, Service, refuse_keys
from ferrule.builtins.web.options import WebOptions
from ferrule.errors import ToolError
from ferrule.support.threads import in_thread

_SETTINGS = "tools.web"
_TITLE_CHARS, _SNIPPET_CHARS = 150, 400


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str
    date: str


async def search(engine: str, options: WebOptions, query: str, recency: str | None) -> str:
    if not (query := line(query)):
        raise ToolError("The query is empty. Give a few keywords.")
    refuse_keys(query)
    hits: dict[str, Hit] = {}
    for hit in await _ENGINES[engine](options, query, recency):
        hits.setdefault(hit.url, hit)
    found = numbered(map(_lines, [*hits.values()][: options.max_results]))
    return found or nothing_found(f"Try other or fewer words{', or no recency' if recency else ''}.")


def _lines(hit: Hit) -> list[str]:
    heading = (_plain(hit.title, _TITLE_CHARS) or "Untitled") + (f" ({line(hit.date[:10])})" if hit.date else "")
    return [heading, "%20".join(hit.url.split()), _plain(hit.snippet, _SNIPPET_CHARS)]


def _plain(text: str, limit: int) -> str:
    return line(html.unescape(re.sub("</?strong>", "", text)), limit)


def _hits(service: Service, results: Any, *keys: str) -> list[Hit]:
    """`keys` are the engine's names for the fields of a `Hit`."""
    if not isinstance(results, list) or not all(isinstance(result, dict) for result in results):
        raise service.error("setup", "the reply holds no list of results")
    hits = (Hit(*(str(result.get(key) or "") for key in keys)) for result in results)
    return [hit for hit in hits if hit.url]


def _object(response: Response) -> dict[str, Any]:
    return body if isinstance(body := response.json(), dict) else {}


async def _searxng(options: WebOptions, query: str, recency: str | None) -> list[Hit]:
    def diagnose(response: Response) -> Fault | None:
        if response.status == 403:
            return Fault("setup", "HTTP 403. Add json to search.formats in the server's settings.yml")
        if response.status == 429:
            return Fault("setup", "HTTP 429. Add this machine to pass_ip in the server's limiter.toml")
        return Fault("setup", response.detail()) if response.status == 404 else None

    base = options.searxng_url.removesuffix("/search")
    headers = {"Accept-Language": options.searxng_language or "*"}  # its limiter refuses a request without one
    service = Service("SearXNG", base, _SETTINGS, headers=headers, timeout=options.search_timeout, diagnose=diagnose)
    params = {
        "q": query,
        "format": "json",
        "time_range": recency,
        "engines": ",".join(options.searxng_engines) or None,
        "categories": ",".join(options.searxng_categories) or None,
        "language": options.searxng_language or None,
    }
    body = _object(await service.get("search", params))
    hits = _hits(service, body.get("results"), "title", "url", "content", "publishedDate")
    if not hits and (dead := body.get("unresponsive_engines")):
        raise service.error("outage", f"its engines did not answer: {dead}")
    return hits


async def _brave(options: WebOptions, query: str, recency: str | None) -> list[Hit]:
    def diagnose(response: Response) -> Fault | None:
        if response.status == 422 and "TOKEN" in response.text().upper():
            return Fault("key", response.detail())
        spent = response.status == 429 and "QUOTA_LIMITED" in response.text()
        return Fault("quota", response.detail()) if spent else None

    service = Service(
        "Brave Search",
        options.brave_url,
        _SETTINGS,
        headers={"x-subscription-token": options.brave_api_key, "accept": "application/json"},
        key=options.brave_api_key,
        timeout=options.search_timeout,
        interval=1,
        diagnose=diagnose,
    )
    params = {"q": query, "count": options.max_results, "text_decorations": False}
    body = _object(await service.get("res/v1/web/search", params | {"freshness": recency and f"p{recency[0]}"}))
    web = body.get("web") or ({"results": []} if "query" in body else {})
    return _hits(service, web.get("results"), "title", "url", "description", "page_age")


async def _tavily(options: WebOptions, query: str, recency: str | None) -> list[Hit]:
    key = options.tavily_api_key

    def diagnose(response: Response) -> Fault | None:
        if not key and response.status in (401, 402, 403, 429, 432, 433):
            remedy = "Use without a key is limited: set TAVILY_API_KEY, or choose another engine"
            return Fault("setup", f"{remedy} ({response.detail()})")
        return Fault("quota", response.detail()) if response.status in (432, 433) else None

    headers = {"authorization": f"Bearer {key}"} if key else {"x-tavily-access-mode": "keyless"}
    service = Service(
        "Tavily",
        options.tavily_url,
        _SETTINGS,
        headers=headers,
        key=key,
        timeout=options.search_timeout,
        diagnose=diagnose,
    )
    request = {"query": query, "max_results": options.max_results} | ({"time_range": recency} if recency else {})
    body = _object(await service.post("search", json=request, repeatable=True))
    return _hits(service, body.get("results"), "title", "url", "content", "published_date")


async def _duckduckgo(options: WebOptions, query: str, recency: str | None) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    service = Service("DuckDuckGo", "https://html.duckduckgo.com", _SETTINGS, interval=1)
    await service.turn()

    def ask() -> Any:
        client = DDGS(timeout=max(round(options.search_timeout), 1))
        # Without `backend`, half a dozen other sites would get the query too.
        return client.text(
            query, backend="duckduckgo", max_results=options.max_results, timelimit=recency and recency[0]
        )

    try:
        return _hits(service, await in_thread(ask), "title", "href", "body", "date")
    except DDGSException as error:
        if "No results" not in str(error):
            raise service.error("silence", str(error)) from None
        advice = "Try other words once. If that gives nothing either, tell the user to choose another engine."
        raise service.error("outage", "it found nothing or blocked the search, which look alike", advice) from None


_ENGINES: dict[str, Callable[[WebOptions, str, str | None], Awaitable[list[Hit]]]] = {
    "searxng": _searxng,
    "brave": _brave,
    "tavily": _tavily,
    "duckduckgo": _duckduckgo,
}
