"""Call Amap (高德地图), which sends its errors with HTTP 200 and writes "nothing" as an empty list."""

from __future__ import annotations

from typing import Any

from ferrule.builtins.places.options import SETTINGS, PlacesOptions
from ferrule.builtins.service import Fault, Fields, Kind, Response, Service

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("10003", "10044"), "quota"),
    **dict.fromkeys(("10004", "10014", "10015", "10016", "10019", "10020", "10021"), "busy"),
}
_KINDS_BY_FIRST_DIGIT: dict[str, Kind] = {"1": "key", "2": "request", "4": "quota"}


async def records(options: PlacesOptions, path: str, params: Fields, name: str) -> list[dict[str, Any]]:
    """The list of this name in the reply."""
    service = Service(
        "Amap",
        options.amap_url,
        SETTINGS,
        params={"key": options.amap_key},
        key=options.amap_key,
        timeout=options.timeout,
        interval=options.amap_interval,
        diagnose=_diagnose,
    )
    match (await service.get(path, params)).json():
        case {"status": "1"} as body:
            return [record for record in body.get(name) or () if record and isinstance(record, dict)]
    raise service.error("setup", "the reply is not Amap's")


def _diagnose(response: Response) -> Fault | None:
    match response.json() if response.status == 200 else None:
        case {"status": "0", "info": info, "infocode": str(code)}:
            hint = ". The key must be of the kind Web服务" if info == "USERKEY_PLAT_NOMATCH" else ""
            return Fault(_KINDS.get(code) or _KINDS_BY_FIRST_DIGIT.get(code[:1], "outage"), f"{info} ({code}){hint}")
    return None
