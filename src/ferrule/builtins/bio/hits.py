"""Sum up a BLAST report in the XML2 format."""

from __future__ import annotations

from xml.etree.ElementTree import Element, ParseError, fromstring

_NCBI = {"": "http://www.ncbi.nlm.nih.gov"}
_TITLE_CHARS = 160


def summarise(report: bytes, max_hits: int) -> str | None:
    """None if it is no report."""
    try:
        root = fromstring(report)
        return None if (search := root.find(".//Search", _NCBI)) is None else _summary(root, search, max_hits)
    except (ParseError, ValueError, ZeroDivisionError):
        return None


def _summary(root: Element, search: Element, max_hits: int) -> str:
    hits, length = search.findall("hits/Hit", _NCBI), int(_text(search, "query-len"))
    message = _text(search, "message")
    heading = f"{_text(root, './/program')} against {_text(root, './/Target/db')}, query length {length}"
    if message and message != "No hits found":  # a search that was stopped has no hits either
        heading += f". BLAST says: {message.rstrip('.')}"
    elif not hits:
        return f"{heading}. The search worked and found no similar sequence."
    lines = [f"{number}. {_hit(hit, length)}" for number, hit in enumerate(hits[:max_hits], 1)]
    return "\n".join([f"{heading}. Hits shown: {len(lines)} of {len(hits)}, each with its best alignment.", *lines])


def _hit(hit: Element, query_length: int) -> str:
    def number(name: str) -> float:
        return float(_text(hit, f"hsps/Hsp/{name}"))

    def span(name: str) -> str:
        return f"{number(f'{name}-from'):.0f}-{number(f'{name}-to'):.0f}"

    accession, title, species = (_text(hit, f".//HitDescr/{name}") for name in ("accession", "title", "sciname"))
    title = title[:_TITLE_CHARS]
    title += "" if species in title else f" [{species}]"
    same = len(hit.findall(".//HitDescr", _NCBI)) - 1
    covered = (abs(number("query-to") - number("query-from")) + 1) / query_length
    is_minus = number("hit-from") > number("hit-to") or _text(hit, "hsps/Hsp/hit-frame").startswith("-")
    return (
        f"{accession} {title}{f' (+{same} identical)' if same else ''}\n"
        f"   E={number('evalue'):.2g}, {number('bit-score'):.0f} bits, "
        f"identity {number('identity') / number('align-len'):.1%}, query {span('query')} ({covered:.0%}), "
        f"hit {span('hit')}{' on the minus strand' if is_minus else ''}"
    )


def _text(element: Element, path: str) -> str:
    return " ".join(element.findtext(path, "", _NCBI).split())
