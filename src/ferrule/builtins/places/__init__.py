"""The `places` toolset: weather anywhere, and Amap's weather and places in China."""

from __future__ import annotations

from ferrule.builtins import Surroundings
from ferrule.builtins.options import read_options
from ferrule.builtins.places.amap_poi import amap_poi_tool
from ferrule.builtins.places.amap_weather import amap_weather_tool
from ferrule.builtins.places.options import PlacesOptions
from ferrule.builtins.places.weather import weather_tool
from ferrule.tools import Toolset
from ferrule.tools.toolset import BUILT_IN, Unavailable

_NO_KEY = "Amap needs an API key of the type Web服务. Set tools.places.amap_key or AMAP_API_KEY."


class Places(Toolset):
    """Check the weather, and find places in China."""

    name = "places"

    def __init__(self, surroundings: Surroundings) -> None:
        options = read_options(PlacesOptions, self.name, surroundings.settings)
        tools, amap_tools = [weather_tool(options)], [amap_poi_tool(options), amap_weather_tool(options)]
        if options.amap_key:
            tools += amap_tools
        else:
            self.unavailable = [Unavailable(tool.name, _NO_KEY, BUILT_IN, expected=True) for tool in amap_tools]
        super().__init__(tools=tools)
