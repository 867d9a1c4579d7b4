import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.research import Research
from tests.builtins.replay import answer

KEY = {"wolfram_appid": "ABC123-SECRETAPPID"}


async def test_an_answer_comes_with_its_source(ask):
    found, (sent,) = await ask("wolfram", answer("Result:\n4\n"), settings=KEY, query="2+2", units="imperial")

    assert found.text == "Result:\n4\n\nSource: https://www.wolframalpha.com/input?i=2%2B2"
    assert sent.query == {"input": "2+2", "maxchars": "4000", "units": "nonmetric"}
    assert sent.headers["authorization"] == "Bearer ABC123-SECRETAPPID"


@pytest.mark.parametrize(
    ("replies", "is_error", "words"),
    [
        ([answer("Wolfram|Alpha could not understand: x. Try: tin density", 501)], False, "Try: tin density"),
        ([answer("Invalid appid ABC123-SECRETAPPID", 403)], True, "check the key"),
        ([answer("Error 1: Invalid appid")], True, "check the key"),
        ([answer("<title>Sign in</title>")], True, "no answer (HTTP 200, Sign in)"),
        ([answer({"error": "No route"})], True, "no answer (HTTP 200, No route)"),
        ([answer("")], True, "no answer"),
        ([answer("Slow down", 429, retry_after="0")] * 2, True, "Try again later"),
    ],
)
async def test_not_understood_differs_from_failure(ask, replies, is_error, words):
    found, sent = await ask("wolfram", *replies, settings=KEY, query="x")

    assert words in found.text and found.ok != is_error and len(sent) == len(replies)
    assert "SECRET" not in found.text


async def test_without_an_appid_it_is_not_offered():
    toolset = Research(Surroundings())

    assert "wolfram" not in [tool.name for tool in await toolset.list_tools()]
    assert "WOLFRAM_APPID" in {one.name: one.reason for one in toolset.unavailable}["wolfram"]
