"""What the tools that search have in common: a query going in, and a numbered list coming out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ferrule.tools.schema import object_schema

PAGE = {"type": "integer", "minimum": 1, "maximum": 100, "default": 1, "description": "Which page of results."}


def query_schema(description: str, **optional: Mapping[str, Any]) -> dict[str, Any]:
    query = {"type": "string", "pattern": r"\S", "maxLength": 300, "description": description}
    return object_schema({"query": query, **optional}, "query")


def line(text: str | None, limit: int | None = None) -> str:
    text = " ".join((text or "").split())
    return text if limit is None or len(text) <= limit else f"{text[:limit]}…"


def numbered(entries: Iterable[Iterable[str]], first: int = 1) -> str:
    """An entry is its lines, of which the empty ones are left out."""
    return "\n\n".join(f"{number}. " + "\n".join(filter(None, lines)) for number, lines in enumerate(entries, first))


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def nothing_found(advice: str, page: int = 1) -> str:
    return f"The search worked and found nothing. {advice if page == 1 else 'Try an earlier page.'}"
