"""The `research` toolset. Each service has a module that makes its tool."""

from __future__ import annotations

from importlib.util import find_spec

from ferrule.builtins import Surroundings
from ferrule.builtins.options import read_options
from ferrule.builtins.research.arxiv import arxiv_tool
from ferrule.builtins.research.options import ResearchOptions
from ferrule.builtins.research.wikipedia import wikipedia_tool
from ferrule.builtins.research.wolfram import wolfram_tool
from ferrule.builtins.research.youtube import youtube_tool
from ferrule.support.packages import how_to_install
from ferrule.tools import Toolset
from ferrule.tools.toolset import BUILT_IN, Unavailable


class Research(Toolset):
    """Look things up on arXiv, Wikipedia, WolframAlpha and YouTube."""

    name = "research"

    def __init__(self, surroundings: Surroundings) -> None:
        options = read_options(ResearchOptions, self.name, surroundings.settings)
        tools, remedies = [arxiv_tool(options), wikipedia_tool(options)], {}
        if options.wolfram_appid:
            tools.append(wolfram_tool(options))
        else:
            remedies["wolfram"] = "WolframAlpha needs an AppID. Set tools.research.wolfram_appid or WOLFRAM_APPID."
        if options.youtube_key or find_spec("yt_dlp"):
            tools.append(youtube_tool(options))
        else:
            remedies["search_youtube"] = (
                "It needs an API key (tools.research.youtube_key or YOUTUBE_API_KEY) or the package yt-dlp. "
                f"{how_to_install('yt_dlp')}"
            )
        self.unavailable = [Unavailable(name, remedy, BUILT_IN, expected=True) for name, remedy in remedies.items()]
        super().__init__(tools=tools)
