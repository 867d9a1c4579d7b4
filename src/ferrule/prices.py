"""What requests cost, by the data that comes with the genai-prices package. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

FREE = "embedded"
"""The vendor of a request that ran in this process."""


class Charge(NamedTuple):
    """One request. They are kept apart because a long prompt may have a higher rate."""

    vendor: str
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    requests: int
    """More than one where a reply had to be asked for again."""
    time: int
    """In seconds since 1970. Rates change, some with the hour of the day."""


def total(charges: Iterable[Charge]) -> float | None:
    """In US dollars, or None if any price is unknown."""
    if not (charges := [one for one in charges if one.vendor != FREE]):
        return 0.0  # without the slow import

    from datetime import UTC, datetime

    import genai_prices

    dollars = 0.0
    for one in charges:
        try:
            usage = genai_prices.Usage(
                input_tokens=one.input_tokens,
                output_tokens=one.output_tokens,
                cache_read_tokens=one.cached_tokens,
                cache_write_tokens=one.cache_write_tokens,
            )
            when = datetime.fromtimestamp(one.time, UTC)
            price = genai_prices.calc_price(usage, one.model, provider_id=one.vendor, genai_request_timestamp=when)
            dollars += float(price.total_price)
        except (LookupError, ValueError):  # an unknown model, or counts that contradict each other
            return None
    return dollars


def context_window(vendor: str, model: str) -> int | None:
    """In tokens, where the price data has it."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=vendor).model.context_window
    except (LookupError, ValueError):
        return None


def in_words(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if not dollars:
        return "nothing"
    return "under $0.0001" if dollars < 0.0001 else f"about ${dollars:,.{4 if dollars < 1 else 2}f}"
