"""Show a cell's value as its number format does. Dates are in ISO form, since theirs depends on the country."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

_TOKEN = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].|[0#?][0#?,]*(?:\.[0#?]*,*)?|\.[0#?]+|.')
_DIGITS = re.compile(r"\.?[0#?]")
_NOT_IMITATED = re.compile(r"[Ee/@]|\[[<>=].*")
"""General, scientific, fractions, text and conditions. Such a number is given in full."""


def shown(value: bool | float | date | time | timedelta, code: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), code)
    letters = {token for token in _TOKEN.findall(code.lower()) if len(token) == 1}
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * ("s" in letters)
    if isinstance(value, time):
        return value.isoformat("seconds" if "s" in letters else "minutes")
    if isinstance(value, datetime) and letters & {"h", "s"}:
        clock = shown(value.time(), code)
        return f"{value.date()} {clock}" if letters & {"d", "y"} else clock
    return value.isoformat()[: 10 if "d" in letters or "y" not in letters else 7 if "m" in letters else 4]


def _number(value: Decimal, code: str) -> str:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    has_own_sign = value < 0 and len(sections) > 1
    tokens = sections[has_own_sign]
    places = [at for at, token in enumerate(tokens) if _DIGITS.match(token)]
    if not places or any(map(_NOT_IMITATED.fullmatch, tokens)):
        return f"{value:f}"
    parts = list(map(_literal, tokens))
    digits = _digits(abs(value) * 100 ** tokens.count("%"), "".join(tokens[at] for at in places))
    is_zero = not digits.strip("0.,")
    for at in reversed(places):  # a telephone number has several groups
        cut = 0 if at == places[0] else -len(tokens[at])
        digits, parts[at] = digits[:cut], digits[cut:]
    return "-" * (value < 0 and not has_own_sign and not is_zero) + "".join(parts).strip()


def _digits(value: Decimal, pattern: str) -> str:
    bare = pattern.rstrip(",")
    whole, _, fraction = bare.partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        text = f"{value / 1000 ** (len(pattern) - len(bare)):{',' * (',' in whole)}.{len(fraction)}f}"
    before, _, after = text.partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return before.zfill(whole.count("0")) + "." * bool(after) + after


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and a country
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.removeprefix("\\").strip('"')
