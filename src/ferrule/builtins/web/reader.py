"""Hand out a URL's text in pages, all cut from one download."""

from __future__ import annotations

import asyncio
import time
from typing import NamedTuple

from yarl import URL

from ferrule.builtins.service import refuse_keys
from ferrule.builtins.web.content import readable
from ferrule.builtins.web.download import Downloader, parse_url, shown
from ferrule.builtins.web.options import WebOptions
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.support.threads import in_thread

_KEPT_DOCUMENTS = 32
_KEPT_CHARS = 30_000_000


class _Document(NamedTuple):
    url: URL
    pages: list[str]
    chars: int


class Reader:
    def __init__(self, options: WebOptions) -> None:
        self._options = options
        self._kept: dict[tuple[str, URL], _Document] = {}

    async def read(self, address: str, page: int, session: str) -> str | File:
        """Page 1 is always fresh. Later pages come from the copy that this session's page 1 came from."""
        url, notes = parse_url(address), []
        refuse_keys(address, str(url))
        document = self._kept.get((session, url)) if page > 1 else None
        if document is None:
            fetched = await self._fetch(url)
            if isinstance(fetched, File):
                return fetched
            document = fetched
            self._keep(session, url, document)
            if page > 1:
                notes.append("[Fetched afresh, so it may differ from pages read earlier.]")
        count = len(document.pages)
        if page > count:
            raise ToolError(f"There is no page {page}: the last page of {shown(url)} is {count}.")
        if document.url != url:
            notes.append(f"[Redirected to {shown(document.url)}]")
        onward = f"For the next, call web_fetch with the same url and page={page + 1}." if page < count else "The end."
        pointer = [f"[Page {page} of {count}. {onward}]"] if count > 1 else []
        return "\n\n".join([*notes, document.pages[page - 1], *pointer])

    async def _fetch(self, url: URL) -> _Document | File:
        seconds = self._options.fetch_timeout
        deadline = time.monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                download = await Downloader(self._options).get(url)
                content = await in_thread(lambda: readable(download, deadline))
        except TimeoutError:
            raise ToolError(f"Reading {shown(url)} took over {seconds:g} s. Try another source.") from None
        if isinstance(content, File):
            return content
        return _Document(download.url, split_pages(content, self._options.page_chars), len(content))

    def _keep(self, session: str, url: URL, document: _Document) -> None:
        others = [item for item in self._kept.items() if item[0] != (session, url)][1 - _KEPT_DOCUMENTS :]
        while others and document.chars + sum(other.chars for _, other in others) > _KEPT_CHARS:
            del others[0]
        self._kept = dict([*others, ((session, url), document)])


def split_pages(text: str, size: int) -> list[str]:
    """Pieces that add up to the text. Each ends after a paragraph, a line or a word, if one ends in its second half."""
    pages, start = [], 0
    while len(text) - start > size:
        ends = (text.rfind(mark, start + size // 2, start + size) + len(mark) for mark in ("\n\n", "\n", " "))
        end = next((end for end in ends if end > start + size // 2), start + size)
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]
