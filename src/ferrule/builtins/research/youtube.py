"""`search_youtube`: through the Data API when there is a key, and otherwise through yt-dlp."""

from __future__ import annotations

import html
import logging
import re
from functools import partial
from typing import Any, NamedTuple

from ferrule.builtins.listing import line, nothing_found, numbered, query_schema
from ferrule.builtins.research.options import SETTINGS, ResearchOptions
from ferrule.builtins.service import Fault, Kind, Response, Service, refuse_keys
from ferrule.support.threads import in_thread
from ferrule.tools import Tool

_DESCRIPTION = (
    "Find videos on YouTube. Use it when the user wants something to watch. "
    "Gives titles, channels and links, not what is said in a video."
)
_PARAMETERS = query_schema("A few keywords.")
_KINDS: dict[str, Kind] = {
    "quotaExceeded|dailyLimitExceeded": "quota",
    "rateLimitExceeded": "busy",
    "keyInvalid|keyExpired|API_KEY_|API key": "key",
}
_SUMMARY_CHARS = 200

# Without a logger, yt-dlp prints its errors itself. They reach the model as the tool's error instead.
_UNHEARD = logging.Logger("yt_dlp", logging.CRITICAL)


class Video(NamedTuple):
    id: str
    title: str | None
    facts: list[str | None]
    summary: str | None


def youtube_tool(options: ResearchOptions) -> Tool:
    return Tool("search_youtube", _DESCRIPTION, _PARAMETERS, partial(_search, options), read_only=True)


async def _search(options: ResearchOptions, query: str) -> str:
    refuse_keys(query)
    videos = await (_with_key if options.youtube_key else _without_key)(options, line(query))
    return numbered(map(_lines, videos[: options.max_results])) or nothing_found("Try other or fewer words.")


def _lines(video: Video) -> list[str]:
    facts = line(", ".join(filter(None, video.facts)))
    heading = (line(video.title) or "Untitled") + (facts and f" ({facts})")
    return [heading, f"https://www.youtube.com/watch?v={video.id}", line(video.summary, _SUMMARY_CHARS)]


async def _with_key(options: ResearchOptions, query: str) -> list[Video]:
    key = options.youtube_key
    service = Service(
        "YouTube",
        options.youtube_url,
        SETTINGS,
        params={"key": key},
        key=key,
        timeout=options.timeout,
        diagnose=_diagnose,
    )
    params = {"part": "snippet", "type": "video", "q": query, "maxResults": options.max_results}
    match (await service.get("search", params)).json():
        case {"items": list(items)}:
            return [_from_item(item["id"]["videoId"], item["snippet"]) for item in items if "videoId" in item["id"]]
    raise service.error("setup", "the reply holds no list of videos")


def _from_item(video_id: str, snippet: dict[str, Any]) -> Video:
    title, channel, day, summary = (
        html.unescape(snippet.get(key, "")) for key in ("title", "channelTitle", "publishedAt", "description")
    )
    return Video(video_id, title, [channel, day[:10]], summary)


def _diagnose(response: Response) -> Fault | None:
    if response.status < 400:
        return None
    kinds = (kind for reasons, kind in _KINDS.items() if re.search(reasons, response.text(), re.IGNORECASE))
    return next((Fault(kind, response.detail()) for kind in kinds), None)


async def _without_key(options: ResearchOptions, query: str) -> list[Video]:
    service = Service("YouTube", "https://www.youtube.com", SETTINGS, interval=1)
    await service.turn()

    def ask() -> Any:
        import yt_dlp  # type: ignore[import-untyped]

        settings = {"extract_flat": True, "quiet": True, "logger": _UNHEARD, "cachedir": False, "color": "never"}
        try:
            with yt_dlp.YoutubeDL(settings | {"socket_timeout": options.timeout, "extractor_retries": 1}) as client:
                # Without the prefix, a query that is a URL would be fetched.
                return client.extract_info(f"ytsearch{options.max_results}:{query}", download=False)["entries"]
        except yt_dlp.utils.YoutubeDLError as error:
            advice = f"Tell the user to check the network, update yt-dlp, or set {SETTINGS}.youtube_key."
            raise service.error("outage", str(error).removeprefix("ERROR: "), advice) from None

    return [
        Video(one["id"], one.get("title"), [one.get("channel"), _length(one.get("duration"))], one.get("description"))
        for one in await in_thread(ask)
    ]


def _length(seconds: float | None) -> str | None:
    return f"{max(round(seconds / 60), 1)} min" if seconds else None
