"""`weather_check`: choose the service that answers."""

from __future__ import annotations

from functools import partial

from ferrule.builtins.places import open_meteo, seniverse
from ferrule.builtins.places.options import PlacesOptions
from ferrule.builtins.places.wording import coordinates
from ferrule.errors import ToolError
from ferrule.tools import Tool
from ferrule.tools.schema import object_schema

_DESCRIPTION = "Get the weather now and the daily forecast for a place anywhere in the world. Not for past weather."
_PARAMETERS = {
    "city": {
        "type": "string",
        "pattern": r"\S",
        "maxLength": 100,
        "description": 'Such as "厦门", "Paris, France", or latitude and longitude as "48.85,2.35".',
    },
    "days": {"type": "integer", "minimum": 0, "maximum": 16, "default": 3, "description": "Today is the first."},
    "units": {"type": "string", "enum": ["metric", "imperial"], "default": "metric"},
}


def weather_tool(options: PlacesOptions) -> Tool:
    schema, check, aliases = object_schema(_PARAMETERS, "city"), partial(_check, options), {"location": "city"}
    return Tool("weather_check", _DESCRIPTION, schema, check, read_only=True, parameter_aliases=aliases)


async def _check(options: PlacesOptions, city: str, days: int = 3, units: str = "metric") -> str:
    city, days, imperial = " ".join(city.replace("，", ",").split()), int(days), units == "imperial"
    if (point := coordinates(city)) and (abs(point[0]) > 90 or abs(point[1]) > 180):
        raise ToolError("Give the latitude (-90 to 90) first, and then the longitude (-180 to 180).")
    if options.seniverse_key and (report := await seniverse.report(options, city, days, imperial=imperial)):
        return report
    return await open_meteo.report(options, city, days, imperial=imperial)
