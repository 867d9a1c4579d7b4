"""Read the name of a place, and write a service's fields as short lines."""

import re
from collections.abc import Mapping
from typing import Any

_PAIR = re.compile(r"\s*([-+]?\d{1,3}(?:\.\d+)?)\s*[,，:]\s*([-+]?\d{1,3}(?:\.\d+)?)\s*")


def coordinates(place: str) -> tuple[float, float] | None:
    """The two numbers in the order given, if the place is written as such."""
    return (float(pair[1]), float(pair[2])) if (pair := _PAIR.fullmatch(place)) else None


def is_chinese(text: str) -> bool:
    return bool(re.search("[\u3400-\u9fff]", text))


def facts(fields: Mapping[str, Any], *templates: str) -> str:
    """Fill in the templates and join them. One whose field is absent, null, "" or Amap's [] is left out."""
    known = {name: " ".join(str(value).split()) for name, value in fields.items() if value not in (None, "", [])}
    return ", ".join(one.format_map(known) for one in templates if known.keys() >= set(re.findall(r"{(\w+)}", one)))


def no_such_place(advice: str) -> str:
    return f"The search worked and found no such place. {advice}"
