"""An HTML page as Markdown: its main text if it has one, and else all that it shows."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urljoin

from lxml import etree  # type: ignore[import-untyped]

from ferrule.support.typography import Look, written_out

_SHORTEST_ARTICLE = 250
"""Below this, trafilatura gives bare words, and an index page would lose its links."""
_MOST_TAGS = 30_000
"""Above this, trafilatura takes many seconds."""
_UNSEEN = {"script", "style", "template", "svg", "select"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_PERMALINK_MARKS = ("#", "¶", "§")
_LOOKS: dict[str, Look] = {"sup": "raised", "sub": "lowered", "s": "struck", "strike": "struck", "del": "struck"}
_STYLED = re.compile(r"vertical-align\s*:\s*(?P<tag>sup|sub)|text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE)
_BEFORE = {
    **dict.fromkeys(("p", "table", "ul", "ol", "dl", "blockquote", "section", "article"), "\n\n"),
    **dict.fromkeys(("div", "br", "tr", "dt", "dd", "nav", "header", "footer"), "\n"),
    **{tag: f"\n\n{'#' * level} " for tag, level in _HEADINGS.items()},
    "li": "\n- ",
    "pre": "\n\n```\n",
}
_AFTER = {tag: "\n" for tag in _BEFORE if tag not in ("br", "li", "tr")} | {"td": " | ", "th": " | ", "pre": "\n```\n"}


def to_markdown(html: str, url: str) -> str:
    whole = _WholePage(url)
    text = whole.read(html)
    if len(text) >= _SHORTEST_ARTICLE and whole.tags <= _MOST_TAGS:
        article = _article(html, whole.base)
        text = article if len(article) >= _SHORTEST_ARTICLE else text
    title = " ".join(whole.title.split())
    return f"Title: {title}\n\n{text}" if title and text else text


def outline(html: str) -> tuple[str, list[tuple[int, str]]]:
    """The title, and all that the page shows: each heading with its level, and the text between them with 0."""
    page = _Outline()
    rest = page.read(html)
    return " ".join(page.title.split()), [*page.blocks, (0, rest)]


def _article(html: str, url: str) -> str:
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # from its downloader, which is not used
    from trafilatura import extract

    return extract(html, url=url, output_format="markdown", include_links=True) or ""


def _look(tag: str, attributes: Mapping[str, str]) -> Look | None:
    if tag not in _LOOKS and (styled := _STYLED.search(attributes.get("style") or "")):
        tag = (styled["tag"] or "s").lower()
    return _LOOKS.get(tag)


class _WholePage:
    """A target for lxml's parser."""

    def __init__(self, url: str) -> None:
        self.base, self.title, self.tags = url, "", 0
        self._pieces: list[str] = []
        self._open: list[tuple[str, str]] = []
        """Each open tag, and what to write at its end."""
        self._looks: list[tuple[int, int, Look]] = []
        """For each open tag that has one: its depth, and its first piece."""
        self._unseen = self._verbatim = 0

    def read(self, html: str) -> str:
        parser = etree.HTMLParser(target=self, encoding="utf-8", huge_tree=True)
        return str(etree.fromstring(html.encode(errors="replace"), parser))

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.tags += 1
        self._unseen += tag in _UNSEEN
        self._verbatim += tag == "pre"
        before, after = _BEFORE.get(tag, ""), _AFTER.get(tag, "")
        if tag in ("a", "base") and (link := self._link(attributes.get("href", ""))):
            if tag == "base":
                self.base = link
            elif not self._verbatim:
                before, after = "[", f"]({link})"
        self._open.append((tag, after))
        self._write(before)
        if look := _look(tag, attributes):
            self._looks.append((len(self._open), len(self._pieces), look))

    def end(self, tag: str) -> None:
        if self._looks and self._looks[-1][0] == len(self._open):
            _, first, look = self._looks.pop()
            text, self._pieces[first:] = "".join(self._pieces[first:]), []
            self._write(written_out(text, look))
        self._write(self._open.pop()[1])
        self._unseen -= tag in _UNSEEN
        self._verbatim -= tag == "pre"

    def data(self, text: str) -> None:
        if self._open and self._open[-1][0] == "title" and not self._unseen:
            self.title += text
        elif self._verbatim:
            self._write(text)
        else:
            text = re.sub(r"\s+", " ", text)
            self._write(text.lstrip() if not self._pieces or self._pieces[-1][-1] in " \n[" else text)

    def close(self) -> str:
        lines = (line.rstrip() for line in "".join(self._pieces).split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    def _write(self, text: str) -> None:
        if text and not self._unseen:
            self._pieces.append(text)

    def _link(self, href: str) -> str:
        with suppress(ValueError):
            if href and not href.startswith("#") and (link := urljoin(self.base, href.strip())).startswith("http"):
                return link.replace(" ", "%20")
        return ""


class _Outline(_WholePage):
    """Headings are known by their tags. Read back from Markdown, a paragraph that starts with `#` would be one too."""

    def __init__(self) -> None:
        super().__init__("")
        self.blocks: list[tuple[int, str]] = []
        self._heading_depth: int | None = None

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _HEADINGS and self._heading_depth is None and not self._unseen:
            self._cut(0)
            self._heading_depth = len(self._open)
            self._open.append((tag, ""))
        else:
            super().start(tag, attributes if self._heading_depth is None else {})

    def end(self, tag: str) -> None:
        super().end(tag)
        if len(self._open) == self._heading_depth:
            self._cut(_HEADINGS[tag])
            self._heading_depth = None

    def data(self, text: str) -> None:
        if self._heading_depth is None or self._open[-1][0] != "a" or text.strip() not in _PERMALINK_MARKS:
            super().data(text)

    def _cut(self, level: int) -> None:
        self.blocks.append((level, self.close()))
        self._pieces.clear()
        self._looks = [(depth, 0, look) for depth, _, look in self._looks]
