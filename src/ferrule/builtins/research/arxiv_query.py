"""Turn what a model writes into arXiv's ids or its query language."""

import re

from ferrule.errors import ToolError

_ID = re.compile(
    r"(?:arxiv:|(?:https?://)?(?:\w+\.)?arxiv\.org/(?:abs|pdf|html)/)?"
    r"(\d{4}\.\d{4,5}(?:v\d+)?|[a-z-]+(?:\.[a-z]{2})?/\d{7}(?:v\d+)?)(?:\.pdf)?/?(?:[?#].*)?",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"(?P<range>(?:submitted|lastUpdated)Date:\[\d+ TO \d+\])"
    r'|(?:\b(?P<field>ti|au|abs|co|jr|cat|rn|all): ?)?(?P<text>"[^"]*"|[()]|\w(?:[\w.\'-]*\w)?\*?)'
)
_OPERATORS = {"AND": "AND", "OR": "OR", "ANDNOT": "ANDNOT", "NOT": "ANDNOT"}
_FILLERS = {"a", "about", "an", "and", "are", "by", "for", "in", "is", "of", "on", "or", "the", "to", "with"}


def paper_ids(query: str) -> list[str]:
    """The ids, if the query is nothing but ids or links to papers."""
    words = re.sub(r"(?i)arxiv:\s+", "", query).replace(",", " ").split()
    ids = [found[1] for word in words if (found := _ID.fullmatch(word))]
    return ids if len(ids) == len(words) else []


def search_query(query: str) -> str:
    """Every word must match, where arXiv alone would take any. Stray operators and brackets are dropped."""
    tokens = _TOKEN.finditer(" ".join(re.sub("[“”]", '"', query).split()))

    def group(field: str, *, nested: bool) -> str:
        parts: list[str] = []
        operator = "AND"
        for token in tokens:
            text, own_field = token["text"], token["field"] or field
            if text == ")" and nested:
                break
            if text in _OPERATORS:
                operator = _OPERATORS[text]
                continue
            if text == "(":
                term = (inner := group(own_field, nested=True)) and f"({inner})"
            elif token["range"]:
                term = token["range"]
            else:
                is_filler = own_field == "all" and text.lower() in _FILLERS
                term = "" if is_filler or not re.search(r"\w", text) else f"{own_field}:{text}"
            if term:
                if not parts and operator == "ANDNOT":
                    raise ToolError("arXiv cannot search for NOT alone. Put what you want before it.")
                parts += [operator, term] if parts else [term]
                operator = "AND"
        return " ".join(parts)

    if not (written := group("all", nested=False)):
        raise ToolError("The query has nothing to search for. Give English keywords, or a paper's id.")
    return written
