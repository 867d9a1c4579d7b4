import pytest

from ferrule import ConfigError
from tests.builtins.replay import answer, recorded

TOOL = "wikipedia_search"
NOTHING = answer({"batchcomplete": ""})


async def test_hits_come_best_first_with_their_urls(ask):
    pages = {
        "1": {"pageid": 1, "index": 2, "title": "Tin", "fullurl": "https://w/2", "pageprops": {"disambiguation": ""}},
        "2": {"pageid": 2, "index": 1, "title": "Tin can", "fullurl": "https://w/1", "extract": "A can.\nOf tin."},
    }
    found, _ = await ask(TOOL, answer({"continue": {"gsroffset": 5}, "query": {"pages": pages}}), query="tin")

    assert found.text == (
        "1. Tin can\nhttps://w/1\nA can. Of tin.\n\n"
        "2. Tin (a list of meanings: search for the one you want)\nhttps://w/2\n\nPage 2 has more."
    )


@pytest.mark.parametrize(
    ("arguments", "setting", "path", "variant"),
    [
        ({"query": "tin"}, "", "/en", None),
        ({"query": "Python 是什么"}, "", "/zh", "zh-cn"),
        ({"query": "東京タワー"}, "", "/ja", None),
        ({"query": "长城"}, "DE", "/de", None),
        ({"query": "长城", "language": "en"}, "de", "/en", None),
        ({"query": "tin", "language": "zh_TW"}, "", "/zh", "zh-tw"),
        ({"query": "tin", "language": "pt-BR"}, "", "/pt", None),
        ({"query": "tin", "language": "zh-min-nan"}, "", "/zh-min-nan", None),
    ],
)
async def test_the_call_then_the_setting_then_the_script_picks_the_language(ask, arguments, setting, path, variant):
    _, (sent,) = await ask(TOOL, NOTHING, settings={"wikipedia_language": setting}, **arguments)

    assert (sent.path, sent.query.get("variant")) == (path, variant)


async def test_a_language_must_be_a_code(ask):
    found, sent = await ask(TOOL, query="tin", language="en/../x")

    assert not found.ok and not sent
    with pytest.raises(ConfigError, match="wikipedia_language"):
        await ask(TOOL, settings={"wikipedia_language": "Chinese"}, query="tin")


async def test_the_contact_is_sent(ask):
    _, (sent,) = await ask(TOOL, NOTHING, settings={"wikipedia_contact": "ops@example.org"}, query="tin")

    assert sent.headers["user-agent"].endswith(" (ops@example.org)")


@pytest.mark.parametrize(
    ("name", "is_error", "words"),
    [
        ("extract", False, "Python (programming language)\n\n\nPython is a high-level"),
        ("missing", False, "No article has that exact title"),
        ("error", True, "search is disabled. (search-title-disabled)"),
    ],
)
async def test_recorded_replies(ask, name, is_error, words):
    found, _ = await ask(TOOL, recorded(f"wikipedia_{name}.json"), query="Python", whole_article=True)

    assert words in found.text and found.ok != is_error


@pytest.mark.parametrize(
    ("replies", "is_error", "words"),
    [
        ([NOTHING], False, "worked and found nothing"),
        ([answer({"error": {"code": "ratelimited", "info": "Slow"}}, retry_after="0"), NOTHING], False, "nothing"),
        ([answer({"error": {"code": "badvalue", "info": "No good"}})], True, "No good (badvalue)"),
        ([answer("", 429, retry_after="0")] * 2, True, "wikipedia_contact raises the limit"),
        ([answer({"warnings": {"query": {"*": 'Unrecognized value for "prop": extracts'}}})], True, "TextExtracts"),
        ([answer("<title>Main Page</title>")], True, "not JSON (Main Page)"),
        ([answer([])], True, "not MediaWiki's"),
    ],
)
async def test_nothing_found_differs_from_failure(ask, replies, is_error, words):
    found, sent = await ask(TOOL, *replies, query="tin")

    assert words in found.text and found.ok != is_error and len(sent) == len(replies)
