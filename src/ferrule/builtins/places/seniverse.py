"""Weather from Seniverse (心知天气), for those who have its key."""

from __future__ import annotations

import re
from typing import Any

from ferrule.builtins.places.options import SETTINGS, PlacesOptions
from ferrule.builtins.places.wording import coordinates, facts, is_chinese
from ferrule.builtins.service import Fault, Kind, Response, Service, ServiceError

_KINDS: dict[str, Kind] = {"AP010003": "key", "AP010014": "busy"}
_NOT_COVERED = ("AP010006", "AP010010")  # outside the plan, and unknown
_MOST_DAYS = 15


async def report(options: PlacesOptions, city: str, days: int, *, imperial: bool) -> str | None:
    """None for a place that Seniverse does not know, or that the user's plan does not cover."""
    if city.lower() == "ip":  # Seniverse would tell the model where the user is
        return None
    point = coordinates(city)
    service = Service(
        "Seniverse",
        options.seniverse_url,
        SETTINGS,
        params={
            "key": options.seniverse_key,
            "location": f"{point[0]}:{point[1]}" if point else city,
            "language": "zh-Hans" if is_chinese(city) else "en",
            "unit": "f" if imperial else "c",
        },
        key=options.seniverse_key,
        timeout=options.timeout,
        retries=1,
        diagnose=_diagnose,
    )
    try:
        now = await _result(service, "now", {})
    except ServiceError as error:
        if any(code in str(error) for code in _NOT_COVERED):
            return None
        raise
    degrees, speed = ("°F", "mph") if imperial else ("°C", "km/h")
    templates = "{text}", "{temperature} " + degrees, "feels like {feels_like} " + degrees, "humidity {humidity} %"
    lines = [
        facts(now["location"], "{path}"),
        f"Now ({now['last_update']}): {facts(now['now'], *templates, 'wind {wind_speed} ' + speed)}",
    ]
    if days:
        daily = (await _result(service, "daily", {"start": 0, "days": min(days, _MOST_DAYS)}))["daily"][:days]
        templates = "{text_day} by day", "{text_night} at night", "low {low} " + degrees, "high {high} " + degrees
        lines += [f"{day['date']}: {facts(day, *templates)}" for day in daily]
        if len(daily) < days:
            lines.append("The Seniverse plan gives no more days.")
    return "\n".join([*lines, "Source: https://www.seniverse.com"])


async def _result(service: Service, kind: str, params: dict[str, int]) -> dict[str, Any]:
    match (await service.get(f"v3/weather/{kind}.json", params)).json():
        case {"results": [dict(result), *_]} if kind in result:
            return result
    raise service.error("outage", "the reply holds no weather")


def _diagnose(response: Response) -> Fault | None:
    """The code decides, since one HTTP status stands for a bad key, a place outside the plan and haste."""
    match response.json() if re.search(r'"AP\d{6}"', response.text()) else None:
        case {"status_code": str(code), "status": status}:
            other: Kind = "outage" if response.status >= 500 else "setup" if response.status == 403 else "request"
            return Fault(_KINDS.get(code, other), f"{code}, {status}")
    return None
