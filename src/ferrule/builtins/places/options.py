"""The settings under `tools.places`."""

from dataclasses import dataclass

from ferrule.builtins.options import Url, option, secret

SETTINGS = "tools.places"


@dataclass(frozen=True, slots=True)
class PlacesOptions:
    max_results: int = option(10, least=1, most=25)
    timeout: float = option(20, least=0.1)

    open_meteo_url: Url = "https://api.open-meteo.com"
    geocoding_url: Url = "https://geocoding-api.open-meteo.com"

    seniverse_key: str = secret("SENIVERSE_API_KEY")
    seniverse_url: Url = "https://api.seniverse.com"

    amap_key: str = secret("AMAP_API_KEY")
    amap_url: Url = "https://restapi.amap.com"
    amap_interval: float = option(0.35, least=0)
