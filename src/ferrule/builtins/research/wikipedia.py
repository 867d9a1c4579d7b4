"""`wikipedia_search`: search or read Wikipedia, or any MediaWiki that has the extension TextExtracts."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ferrule.builtins.listing import PAGE, line, nothing_found, numbered, query_schema
from ferrule.builtins.research.options import SETTINGS, ResearchOptions
from ferrule.builtins.service import Fault, Kind, Response, Service
from ferrule.errors import ConfigError
from ferrule.tools import Tool
from ferrule.version import USER_AGENT

_DESCRIPTION = (
    "Look up people, places, events and concepts on Wikipedia. Gives the URL and introduction of each matching "
    "article, or one whole article. Use it for settled facts, not for news."
)
_LANGUAGE = r"^([A-Za-z]{2,3}([-_][A-Za-z]{2,9}){0,2}|simple)$"  # it becomes part of the host
_PARAMETERS = query_schema(
    "A title or a few keywords.",
    language={"type": "string", "pattern": _LANGUAGE, "description": "Which Wikipedia, as a code such as en or zh."},
    whole_article={"type": "boolean", "default": False, "description": "Read the article whose exact title is query."},
    page=PAGE,
)
# Chinese comes last, since Japanese and Korean use its characters too.
_SCRIPTS = {"ja": "[\u3041-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u3400-\u9fff]"}
_KINDS: dict[str, Kind] = {"ratelimited": "busy", "maxlag": "busy", "readapidenied": "setup"}
_INTRODUCTION_CHARS = 700


def wikipedia_tool(options: ResearchOptions) -> Tool:
    if options.wikipedia_language and not re.fullmatch(_LANGUAGE, options.wikipedia_language):
        raise ConfigError(f"{SETTINGS}.wikipedia_language: Give a language's code, such as en or zh.")
    return Tool("wikipedia_search", _DESCRIPTION, _PARAMETERS, partial(_wikipedia, options), read_only=True)


def edition_for(query: str, language: str) -> tuple[str, str | None]:
    """The Wikipedia to ask, and the variant of Chinese that it should answer in."""
    guesses = (code for code, script in _SCRIPTS.items() if re.search(script, query))
    language = language.strip().lower().replace("_", "-") or next(guesses, "en")
    # A region, as in pt-BR, is no edition. Dutch Low Saxon only looks like one.
    edition = language if language == "nds-nl" else re.sub(r"(-han[st])?(-[a-z]{2})?$", "", language)
    return edition, None if edition != "zh" else "zh-cn" if language == "zh" else language


async def _wikipedia(
    options: ResearchOptions, query: str, language: str = "", whole_article: bool = False, page: int = 1
) -> str:
    edition, variant = edition_for(query, language or options.wikipedia_language)
    params: dict[str, Any] = {
        "prop": "extracts|info|pageprops",
        "explaintext": 1,
        "inprop": "url",
        "ppprop": "disambiguation",
    }
    params |= {"redirects": 1, "variant": variant}
    if whole_article:
        # The separator in front keeps a | in the title from asking for two articles.
        pages, _ = await _ask(options, edition, params | {"titles": f"\x1f{line(query)}", "converttitles": 1})
        if not pages:
            return nothing_found("No article has that exact title. Search without whole_article.")
        return "\n".join([*_heading(pages[0]), "", re.sub(r"\n{3,}", "\n\n", pages[0].get("extract", ""))]).strip()
    start = (int(page) - 1) * options.max_results
    params |= {"generator": "search", "gsrsearch": line(query), "gsrwhat": "text", "exintro": 1}
    pages, has_more = await _ask(options, edition, params | {"gsrlimit": options.max_results, "gsroffset": start})
    if not pages:
        return nothing_found(f"Try other words, or another language than {edition}.", page)
    entries = ([*_heading(one), line(one.get("extract"), _INTRODUCTION_CHARS)] for one in pages)
    return numbered(entries, start + 1) + (f"\n\nPage {int(page) + 1} has more." if has_more else "")


async def _ask(options: ResearchOptions, edition: str, params: dict[str, Any]) -> tuple[list[dict[str, Any]], bool]:
    """The pages that exist, best first, and whether there are more."""
    contact = line(options.wikipedia_contact)
    interval = (0.3 if contact else 6) if options.wikipedia_interval is None else options.wikipedia_interval
    # Wikimedia counts all editions together, so the turn is taken under the URL that stands for all of them.
    await Service("Wikimedia", options.wikipedia_url, SETTINGS, interval=interval).turn()
    url = options.wikipedia_url.replace("{language}", edition)
    headers = {"user-agent": f"{USER_AGENT} ({contact})"} if contact else {}
    service = Service(
        "Wikipedia", url, SETTINGS, headers=headers, timeout=options.timeout, retries=1, diagnose=_diagnose
    )
    match (await service.get(params={"action": "query", "format": "json", "utf8": 1, **params})).json():
        case {"warnings": {"query": {"*": str(warning)}}} if "extracts" in warning:
            raise service.error("setup", "this wiki lacks the extension TextExtracts")
        case {"query": {"pages": dict(pages)}} as body:
            existing = [page for page in pages.values() if "pageid" in page]
            return sorted(existing, key=lambda page: page.get("index", 0)), "gsroffset" in body.get("continue", {})
        case {"batchcomplete": _}:
            return [], False
    raise service.error("setup", "the reply is not MediaWiki's")


def _diagnose(response: Response) -> Fault | None:
    if response.status in (403, 404):
        return Fault("setup", response.detail())
    if response.status == 429:
        return Fault("busy", f"too many requests. Setting {SETTINGS}.wikipedia_contact raises the limit")
    match response.json() if response.status == 200 else None:
        case {"error": {"code": str(code), "info": info}}:
            is_outage = re.search("internal_api_error|backend|busy", code)
            return Fault(_KINDS.get(code, "outage" if is_outage else "request"), f"{info} ({code})")
    return None


def _heading(page: dict[str, Any]) -> list[str]:
    remark = (
        " (a list of meanings: search for the one you want)" if "disambiguation" in page.get("pageprops", ()) else ""
    )
    return [line(page["title"]) + remark, page.get("fullurl", "")]
