"""Weather from Open-Meteo, which needs no key."""

from __future__ import annotations

from typing import Any

from ferrule.builtins.places.options import SETTINGS, PlacesOptions
from ferrule.builtins.places.wording import coordinates, facts, is_chinese, no_such_place
from ferrule.builtins.service import Fault, Response, Service

_NOW = {
    "weather_code": "{weather_code}",
    "temperature_2m": "{temperature_2m}",
    "apparent_temperature": "feels like {apparent_temperature}",
    "relative_humidity_2m": "humidity {relative_humidity_2m}",
    "wind_speed_10m": "wind {wind_speed_10m}",
}
_DAILY = {
    "weather_code": "{weather_code}",
    "temperature_2m_min": "low {temperature_2m_min}",
    "temperature_2m_max": "high {temperature_2m_max}",
    "precipitation_sum": "precipitation {precipitation_sum}",
}
_IMPERIAL = {"temperature_unit": "fahrenheit", "wind_speed_unit": "mph", "precipitation_unit": "inch"}
_SKIES = {
    0: "clear",
    1: "mostly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "rime fog",
    51: "light drizzle",
    53: "drizzle",
    55: "heavy drizzle",
    56: "light freezing drizzle",
    57: "heavy freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "heavy showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with hail",
    99: "thunderstorm with heavy hail",
}
_CANDIDATES = 5


async def report(options: PlacesOptions, city: str, days: int, *, imperial: bool) -> str:
    if point := coordinates(city):
        places: list[dict[str, Any]] = [{"name": city, "latitude": point[0], "longitude": point[1]}]
    else:
        places = await _find(options, city)
    name, comma, _ = city.partition(",")
    if not places and comma and name:
        # "Paris, TX" finds nothing. Taking any Paris would give the wrong weather, so the model chooses.
        if namesakes := await _find(options, name):
            return no_such_place(f"Call again with the coordinates of one of these: {_choices(namesakes)}")
    elif not places and len(city) > 2 and city[-1] in "市县区":
        places = await _find(options, city[:-1])
    if not places:
        return no_such_place("Try its English name, a larger town nearby, or latitude,longitude.")
    place, *others = places
    lines = await _forecast(options, place, days, imperial=imperial)
    if others:
        lines.append(f"Other matches, to ask for by their coordinates: {_choices(others)}")
    return "\n".join([*lines, "Source: https://open-meteo.com (CC BY 4.0)"])


async def _find(options: PlacesOptions, name: str) -> list[dict[str, Any]]:
    service = _service(options, options.geocoding_url)
    params = {"name": name, "count": _CANDIDATES, "language": "zh" if is_chinese(name) else "en"}
    match (await service.get("v1/search", params)).json():
        case {"results": list(places)}:
            return places[:_CANDIDATES]
        case dict(body) if not body or "generationtime_ms" in body:  # empty fields are left out
            return []
    raise service.error("setup", "the reply holds no list of places")


async def _forecast(options: PlacesOptions, place: dict[str, Any], days: int, *, imperial: bool) -> list[str]:
    service = _service(options, options.open_meteo_url)
    params = {"latitude": place["latitude"], "longitude": place["longitude"], "timezone": "auto"}
    params |= {"current": ",".join(_NOW)} | (_IMPERIAL if imperial else {})
    params |= {"daily": ",".join(_DAILY), "forecast_days": days} if days else {}
    body = (await service.get("v1/forecast", params)).json()
    if not isinstance(body, dict) or "current" not in body:
        raise service.error("setup", "the reply holds no weather")
    now, daily = body["current"], body.get("daily", {})
    lines = [_name(place), f"Now ({now['time']} {body['timezone']}): {_reading(now, body['current_units'], _NOW)}"]
    for values in zip(*daily.values(), strict=False):
        day = dict(zip(daily, values, strict=True))
        lines.append(f"{day['time']}: {_reading(day, body['daily_units'], _DAILY)}")
    return lines


def _reading(values: dict[str, Any], units: dict[str, str], templates: dict[str, str]) -> str:
    written = {name: f"{value} {units.get(name, '')}" for name, value in values.items() if value is not None}
    if (code := values.get("weather_code")) is not None:
        written["weather_code"] = _SKIES.get(code, f"WMO code {code}")
    return facts(written, *templates.values()) or "no data"


def _name(place: dict[str, Any]) -> str:
    return ", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if key in place))


def _choices(places: list[dict[str, Any]]) -> str:
    return "; ".join(f"{_name(place)} ({place['latitude']:.2f},{place['longitude']:.2f})" for place in places)


def _service(options: PlacesOptions, url: str) -> Service:
    return Service("Open-Meteo", url, SETTINGS, timeout=options.timeout, interval=0.1, diagnose=_diagnose)


def _diagnose(response: Response) -> Fault | None:
    match response.json() if response.text().startswith("{") else None:
        case {"error": True, "reason": str(reason)} if response.status == 429:
            return Fault("quota" if reason.startswith(("Hourly", "Daily", "Monthly")) else "busy", reason)
        case {"error": True, "reason": str(reason)}:
            return Fault("request" if response.status < 500 else "outage", reason)
    return None
