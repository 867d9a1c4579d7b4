"""`amap_poi_search`: find a place in China by name, or places of a kind around it."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from ferrule.builtins.listing import PAGE, numbered
from ferrule.builtins.places.amap import records
from ferrule.builtins.places.options import PlacesOptions
from ferrule.builtins.places.wording import coordinates, facts, no_such_place
from ferrule.errors import ToolError
from ferrule.tools import Tool
from ferrule.tools.schema import object_schema

_DESCRIPTION = (
    "Find a place in China on Amap (高德地图), or with types the nearest places of a kind around it. "
    "Gives addresses, distances and phone numbers. Write in Chinese."
)
_PHRASE = {"type": "string", "maxLength": 80}
_PARAMETERS = {
    "location": _PHRASE | {"pattern": r"\S", "description": "A full name, an address, or longitude,latitude."},
    "types": _PHRASE | {"description": "One kind of place, such as 医院, or Amap's six-digit type codes."},
    "city": _PHRASE | {"description": "Look for location only in this city, such as 北京."},
    "radius": {"type": "integer", "minimum": 1, "maximum": 50_000, "default": 5000, "description": "In metres."},
    "page": PAGE,
}


def amap_poi_tool(options: PlacesOptions) -> Tool:
    schema = object_schema(_PARAMETERS, "location")
    return Tool("amap_poi_search", _DESCRIPTION, schema, partial(_search, options), read_only=True)


async def _search(
    options: PlacesOptions, location: str, types: str = "", city: str = "", radius: int = 5000, page: int = 1
) -> str:
    location, types, city, radius, page = location.strip(), types.strip(), city.strip(), int(radius), int(page)
    paging = {"page_size": options.max_results, "page_num": page, "show_fields": "business"}
    # A region only changes the order, unless it is also made the limit.
    by_name = {"keywords": location} | ({"region": city, "city_limit": True} if city else {})
    unknown = no_such_place("Give its full Chinese name, and its city." if page == 1 else "Try an earlier page.")
    first = (page - 1) * options.max_results + 1
    if point := coordinates(location):
        if abs(point[1]) > 90:
            raise ToolError("Amap takes the longitude first, as in 116.397,39.909.")
        centre = {"location": f"{point[0]:.6f},{point[1]:.6f}"}
    elif not types:
        places = await records(options, "v5/place/text", by_name | paging, "pois")
        return _written(places, first) if places else unknown
    elif found := await records(options, "v5/place/text", by_name | {"page_size": 1}, "pois"):
        centre = found[0]
    else:
        return unknown
    around = {"location": centre["location"], "radius": radius, "sortrule": "distance"}
    places = await records(options, "v5/place/around", around | _kind(types) | paging, "pois")
    area = f"{radius:,} m of {facts(centre, '{name}', '{cityname}', '{adname}', '{location}')}"
    if not places:
        advice = "Try a wider radius or another word for the kind." if page == 1 else "Try an earlier page."
        return f"The search worked and found nothing within {area}. {advice}"
    return f"Within {area}:\n\n{_written(places, first)}"


def _kind(types: str) -> dict[str, str | None]:
    """Amap's `types` takes only codes, so a kind in words goes as the keyword."""
    words = re.findall(r"\w+", types)
    if words and all(re.fullmatch(r"\d{6}", word) for word in words):
        return {"types": "|".join(words)}
    return {"keywords": types or None}


def _written(places: list[dict[str, Any]], first: int) -> str:
    remark = "Coordinates are longitude,latitude in GCJ-02, some hundreds of metres off GPS."
    return f"{numbered(map(_lines, places), first)}\n\n{remark}"


def _lines(place: dict[str, Any]) -> list[str]:
    return [
        facts(place, "{name}", "{type}", "{distance} m away"),
        facts(place, "{cityname}", "{adname}", "{address}", "at {location}"),
        facts(place.get("business") or {}, "phone {tel}", "rated {rating}", "open {opentime_today}"),
        facts(place, "https://www.amap.com/place/{id}"),
    ]
