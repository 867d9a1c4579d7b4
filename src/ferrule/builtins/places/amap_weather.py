"""`amap_weather`: the weather of a city or district in China, now and for four days."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ferrule.builtins.places.amap import records
from ferrule.builtins.places.options import PlacesOptions
from ferrule.builtins.places.wording import facts, no_such_place
from ferrule.tools import Tool
from ferrule.tools.schema import object_schema

_DESCRIPTION = "Get the weather now and for four days from Amap (高德地图). Use it only for places in China."
_CITY = "A Chinese name, such as 长沙 or 海淀区, or a six-digit adcode."
_PARAMETERS = object_schema(
    {"city": {"type": "string", "pattern": r"\S", "maxLength": 80, "description": _CITY}}, "city"
)
_NOW = "{weather}", "{temperature} °C", "humidity {humidity} %", "wind {winddirection} force {windpower}"
_DAILY = (
    "{dayweather} by day",
    "{nightweather} at night",
    "low {nighttemp} °C",
    "high {daytemp} °C",
    "wind {daywind} force {daypower}",
)
_OTHERS_SHOWN = 5


def amap_weather_tool(options: PlacesOptions) -> Tool:
    return Tool("amap_weather", _DESCRIPTION, _PARAMETERS, partial(_weather, options), read_only=True)


async def _weather(options: PlacesOptions, city: str) -> str:
    unknown = no_such_place("Give one Chinese name of a city or district. Outside China, use weather_check.")
    if not (districts := await _districts(options, city.strip())):
        return unknown
    adcode, *others = districts
    now, forecast = await _report(options, adcode, "base", "lives"), await _report(options, adcode, "all", "forecasts")
    if not now and not forecast:
        return unknown
    lines = [facts(now or forecast, "{city}", "{province}", "adcode {adcode}")]
    if now:
        lines.append(f"Now ({now['reporttime']}): {facts(now, *_NOW)}")
    lines += [f"{day['date']}: {facts(day, *_DAILY)}" for day in forecast.get("casts", ())]
    if others:
        choices = "; ".join(f"{districts[other]} ({other})" for other in others[:_OTHERS_SHOWN])
        lines.append(f"Other matches, to ask for by their adcode: {choices}")
    return "\n".join([*lines, "Source: https://www.amap.com"])


async def _districts(options: PlacesOptions, city: str) -> dict[str, str]:
    """Names by adcode, with an exact match first."""
    if re.fullmatch(r"[0-9]{6}", city):
        return {city: city}
    found = await records(options, "v3/config/district", {"keywords": city, "subdistrict": 0}, "districts")
    names: dict[str, str] = {}
    for district in sorted(found, key=lambda one: (one.get("level") == "street", one["name"] != city)):
        names.setdefault(district["adcode"], district["name"])  # a street has its district's adcode
    return names


async def _report(options: PlacesOptions, adcode: str, extensions: str, name: str) -> dict[str, Any]:
    found = await records(options, "v3/weather/weatherInfo", {"city": adcode, "extensions": extensions}, name)
    return next((one for one in found if one.get("adcode") == adcode), {})
