import sys

import pytest

from ferrule.builtins import Surroundings, service
from ferrule.builtins.research import Research
from tests.builtins.replay import answer, recorded
from tests.helpers import unavailable

TOOL, KEY = "search_youtube", {"youtube_key": "AIza-SECRET-KEY"}


def refusal(status, reason):
    body = {"error": {"message": "No, AIza-SECRET-KEY", "errors": [{"reason": reason}]}}
    return answer(body, status, retry_after="0")


@pytest.fixture
def scraper(monkeypatch):
    """Takes the place of yt-dlp's client, so nothing is sent. `outcome` is its entries, or the text of its error."""

    class Scraper:
        def __init__(self, settings):
            self.logger = settings["logger"]

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def extract_info(self, target, download):
            Scraper.asked = target, download
            if isinstance(self.outcome, str):
                self.logger.error(self.outcome)
                raise yt_dlp.utils.DownloadError(self.outcome)
            return {"entries": self.outcome}

    try:
        import yt_dlp
    except ImportError:
        unavailable("yt-dlp is not installed")
    monkeypatch.setattr(yt_dlp, "YoutubeDL", Scraper)
    monkeypatch.setattr(service, "_free_at", {})
    return Scraper


async def test_a_key_gives_videos_with_plain_titles(ask):
    snippet = {"title": "Cats &amp; dogs", "channelTitle": "Pets", "publishedAt": "2020-01-02T03:04:05Z"}
    items = [{"id": {"channelId": "c"}, "snippet": {}}, {"id": {"videoId": "v1"}, "snippet": snippet}]
    found, (sent,) = await ask(TOOL, answer({"items": items}), settings=KEY, query="cats")

    assert found.text == "1. Cats & dogs (Pets, 2020-01-02)\nhttps://www.youtube.com/watch?v=v1"
    assert sent.query == {"key": "AIza-SECRET-KEY", "part": "snippet", "type": "video", "q": "cats", "maxResults": "5"}


async def test_recorded_replies(ask):
    found, _ = await ask(TOOL, recorded("youtube_search.json"), settings=KEY, query="surfing")
    refused, _ = await ask(TOOL, recorded("youtube_error_400.json", 400), settings=KEY, query="surfing")

    assert "(Jamie O'Brien, 2019-12-05)\nhttps://www.youtube.com/watch?v=gQ_1zX-F_No" in found.text
    assert found.text.count("watch?v=") == 5
    assert not refused.ok and "check the key" in refused.text


@pytest.mark.parametrize(
    ("replies", "is_error", "words"),
    [
        ([answer({"items": []})], False, "worked and found nothing"),
        ([answer({})], True, "no list of videos"),
        ([refusal(403, "quotaExceeded")], True, "quota is used up"),
        ([refusal(400, "API_KEY_INVALID")], True, "check the key"),
        ([refusal(403, "userRateLimitExceeded")] * 3, True, "Try again later"),
    ],
)
async def test_nothing_found_differs_from_failure(ask, replies, is_error, words):
    found, sent = await ask(TOOL, *replies, settings=KEY, query="cats")

    assert words in found.text and found.ok != is_error and len(sent) == len(replies)
    assert "SECRET" not in found.text


async def test_without_a_key_even_a_url_is_only_searched_for(ask, scraper):
    scraper.outcome = [{"id": "v1", "title": "Cats", "channel": "Pets", "duration": 605.0}, {"id": "v2", "title": None}]
    found, _ = await ask(TOOL, query="https://example.org/a")

    assert scraper.asked == ("ytsearch5:https://example.org/a", False)
    assert found.text == (
        "1. Cats (Pets, 10 min)\nhttps://www.youtube.com/watch?v=v1\n\n2. Untitled\nhttps://www.youtube.com/watch?v=v2"
    )


async def test_a_blocked_scraper_names_the_ways_out_and_prints_nothing(ask, scraper, capsys):
    scraper.outcome = "ERROR: HTTP Error 429"
    found, _ = await ask(TOOL, query="cats")

    assert not found.ok and "failed: HTTP Error 429" in found.text and "youtube_key" in found.text
    assert capsys.readouterr() == ("", "")


async def test_with_neither_key_nor_package_it_is_not_offered(monkeypatch):
    monkeypatch.setitem(sys.modules, "yt_dlp", None)
    toolset = Research(Surroundings())

    assert TOOL not in [tool.name for tool in await toolset.list_tools()]
    assert toolset.unavailable[-1].reason.endswith(" yt-dlp")
