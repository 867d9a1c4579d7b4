"""`arxiv`: find papers, or look them up by id."""

from __future__ import annotations

from datetime import date
from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ferrule.builtins.listing import PAGE, first_few, line, nothing_found, numbered, query_schema
from ferrule.builtins.research.arxiv_query import paper_ids, search_query
from ferrule.builtins.research.options import SETTINGS, ResearchOptions
from ferrule.builtins.service import Fault, Response, Service
from ferrule.errors import ToolError
from ferrule.tools import Tool

_DESCRIPTION = (
    "Find research papers on arXiv, mostly in physics, mathematics and computing. "
    "Gives titles, authors, URLs and the start of each abstract. Ask by id for a whole abstract."
)
_SORTS = {"relevance": "relevance", "newest": "submittedDate", "updated": "lastUpdatedDate"}
_PARAMETERS = query_schema(
    'A few English keywords, which must all match, or arXiv ids. May use "a phrase", ti:, au:, cat:, OR and NOT.',
    since={"type": "string", "format": "date", "description": "Only papers submitted on or after this day."},
    sort={"type": "string", "enum": list(_SORTS), "default": "relevance"},
    page=PAGE,
)
_NAMES = {
    "": "http://www.w3.org/2005/Atom",
    "arxiv": "http://arxiv.org/schemas/atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
}
_ABSTRACT_CHARS, _AUTHORS_SHOWN = 500, 6


def arxiv_tool(options: ResearchOptions) -> Tool:
    return Tool("arxiv", _DESCRIPTION, _PARAMETERS, partial(_arxiv, options), read_only=True)


async def _arxiv(options: ResearchOptions, query: str, since: str = "", sort: str = "relevance", page: int = 1) -> str:
    service = Service(
        "arXiv",
        options.arxiv_url,
        SETTINGS,
        timeout=options.timeout,
        interval=options.arxiv_interval,
        one_at_a_time=True,
        retries=1,  # its refusals can last for hours
        diagnose=_diagnose,
    )
    if ids := paper_ids(query):
        papers, _ = _read(await service.get(params={"id_list": ",".join(ids), "max_results": len(ids)}))
        return numbered(_lines(paper) for paper in papers) or nothing_found("No paper has that id.")
    start = (int(page) - 1) * options.max_results
    params = {"search_query": _search(query, since), "sortBy": _SORTS[sort], "sortOrder": "descending"}
    papers, total = _read(await service.get(params=params | {"start": start, "max_results": options.max_results}))
    if not papers:
        return nothing_found("Every word must match, so try fewer, in English.", page)
    entries = numbered((_lines(paper, _ABSTRACT_CHARS) for paper in papers), start + 1)
    return f"Papers {start + 1} to {start + len(papers)} of {total:,}:\n\n{entries}"


def _search(query: str, since: str) -> str:
    search = search_query(query)
    if not since:
        return search
    try:
        return f"({search}) AND submittedDate:[{date.fromisoformat(since):%Y%m%d}0000 TO 299912312359]"
    except ValueError:
        raise ToolError("Give since as a day, such as 2024-01-31.") from None


def _feed(response: Response) -> Element | None:
    try:
        root = ElementTree.fromstring(response.data)
    except ElementTree.ParseError:
        return None
    return root if root.tag == f"{{{_NAMES['']}}}feed" else None


def _diagnose(response: Response) -> Fault | None:
    if (feed := _feed(response)) is None:
        return None
    if "/api/errors" in _text(feed, "entry/id"):  # an error looks like one paper
        return Fault("request" if response.status < 500 else "outage", _text(feed, "entry/summary"))
    if feed.find("entry", _NAMES) is None and _count(feed, "startIndex") < _count(feed, "totalResults"):
        return Fault("outage", "it counted papers but sent none")
    return None


def _read(response: Response) -> tuple[list[Element], int]:
    if (feed := _feed(response)) is None:
        raise response.service.error("outage", f"the reply is not a feed ({response.detail()})")
    return feed.findall("entry", _NAMES), _count(feed, "totalResults")


def _lines(paper: Element, abstract_chars: int | None = None) -> list[str]:
    authors = [line(name.text) for name in paper.findall("author/name", _NAMES)]
    categories = [category.get("term", "") for category in paper.findall("arxiv:primary_category", _NAMES)]
    name, doi = _text(paper, "id").partition("/abs/")[2], _text(paper, "arxiv:doi")
    return [
        f"{_text(paper, 'title')} ({', '.join([_text(paper, 'published')[:10], *categories])})",
        first_few(authors, _AUTHORS_SHOWN),
        f"https://arxiv.org/abs/{name} (PDF: https://arxiv.org/pdf/{name})",
        doi and f"DOI: {doi}",
        line(_text(paper, "summary"), abstract_chars),
    ]


def _text(element: Element, path: str) -> str:
    return line(element.findtext(path, namespaces=_NAMES))


def _count(feed: Element, name: str) -> int:
    return int(text) if (text := _text(feed, f"search:{name}")).isdecimal() else 0
