import pytest

from tests.builtins.replay import answer, recorded

TOOL, KEY = "weather_check", {"seniverse_key": "sen-SECRET-key"}
FRANCE = {"name": "Paris", "country": "France", "latitude": 48.853, "longitude": 2.349}
TEXAS = {"name": "Paris", "admin1": "Texas", "country": "United States", "latitude": 33.661, "longitude": -95.556}
PLACES, NOWHERE = answer({"results": [FRANCE, TEXAS]}), answer({"generationtime_ms": 0.1})
FORECAST = answer(
    {
        "timezone": "Europe/Paris",
        "current_units": {"temperature_2m": "°C"},
        "current": {"time": "2026-01-01T10:00", "weather_code": 0, "temperature_2m": 0},
        "daily_units": {"temperature_2m_max": "°C"},
        "daily": {"time": ["2026-01-01", "2026-01-02"], "weather_code": [75, None], "temperature_2m_max": [-1.5, None]},
    }
)
NOW = {"location": {"path": "厦门,福建"}, "now": {"text": "晴", "temperature": "0", "humidity": ""}, "last_update": "T"}


def refusal(code, status=403):
    return answer({"status": "No, sen-SECRET-key", "status_code": code}, status, retry_after="0")


async def test_without_a_key_it_says_which_place_it_took(ask):
    found, (_, sent) = await ask(TOOL, PLACES, FORECAST, city="Paris", days=2)

    assert found.text.splitlines() == [
        "Paris, France",
        "Now (2026-01-01T10:00 Europe/Paris): clear, 0 °C",
        "2026-01-01: heavy snow, high -1.5 °C",
        "2026-01-02: no data",
        "Other matches, to ask for by their coordinates: Paris, Texas, United States (33.66,-95.56)",
        "Source: https://open-meteo.com (CC BY 4.0)",
    ]
    assert sent.query.items() >= {"latitude": "48.853", "timezone": "auto", "forecast_days": "2"}.items()


async def test_coordinates_need_no_look_up(ask):
    _, (sent,) = await ask(TOOL, FORECAST, city="33.66, -95.56", days=0, units="imperial")
    swapped, unsent = await ask(TOOL, city="116.4,39.9")

    assert sent.query.items() >= {"longitude": "-95.56", "temperature_unit": "fahrenheit"}.items()
    assert "daily" not in sent.query
    assert not swapped.ok and "latitude (-90 to 90) first" in swapped.text and not unsent


async def test_an_unknown_region_gets_choices_and_no_guess(ask):
    found, sent = await ask(TOOL, NOWHERE, PLACES, city="Paris, TX")

    assert "no such place" in found.text and "Texas, United States (33.66,-95.56)" in found.text and len(sent) == 2


async def test_another_servers_reply_is_not_taken_for_an_unknown_place(ask):
    found, _ = await ask(TOOL, answer({"message": "No route"}), city="Paris")

    assert not found.ok and "no list of places" in found.text


async def test_a_chinese_name_is_also_tried_without_its_suffix(ask):
    found, (_, again, _) = await ask(TOOL, NOWHERE, PLACES, FORECAST, city="巴黎市")

    assert (again.query["name"], again.query["language"]) == ("巴黎", "zh") and "clear" in found.text


async def test_recorded_open_meteo(ask):
    found, _ = await ask(TOOL, *(recorded(f"open_meteo_{one}.json") for one in ("geocoding", "forecast")), city="H")

    start = "Hollywood, Florida, United States\nNow (2023-11-13T10:45 GMT): overcast\n2023-11-13: light showers\n"
    assert found.text.startswith(start) and "California, United States (34.10,-118.33)" in found.text


async def test_recorded_seniverse(ask):
    found, _ = await ask(
        TOOL, *(recorded(f"seniverse_{one}.json") for one in ("now", "daily")), settings=KEY, city="北京"
    )

    assert "雨夹雪, 0 °C, feels like -1 °C, humidity 70 %, wind 3.96 km/h\n" in found.text
    assert found.text.splitlines()[-2] == "2017-02-23: 晴 by day, 晴 at night, low -3 °C, high 8 °C"


async def test_a_free_seniverse_plan_gives_what_it_has(ask):
    daily = answer({"results": [{"daily": [{"date": "2026-01-01", "high": "9"}]}]})
    found, (sent, _) = await ask(TOOL, answer({"results": [NOW]}), daily, settings=KEY, city="厦门", days=7)

    assert found.text.startswith(
        "厦门,福建\nNow (T): 晴, 0 °C\n2026-01-01: high 9 °C\nThe Seniverse plan gives no more"
    )
    assert sent.query == {"key": "sen-SECRET-key", "location": "厦门", "language": "zh-Hans", "unit": "c"}


async def test_open_meteo_answers_for_a_place_outside_the_plan(ask):
    found, sent = await ask(TOOL, refusal("AP010006"), PLACES, FORECAST, settings=KEY, city="Paris")

    assert "open-meteo.com" in found.text and ["key" in one.query for one in sent] == [True, False, False]


async def test_seniverse_is_never_asked_where_the_user_is(ask):
    _, sent = await ask(TOOL, NOWHERE, settings=KEY, city="IP")

    assert [one.path for one in sent] == ["/v1/search"]


@pytest.mark.parametrize(
    ("settings", "replies", "is_error", "words"),
    [
        ({}, [NOWHERE], False, "worked and found no such place"),
        ({}, [answer({"error": True, "reason": "Bad name"}, 400)], True, "failed: Bad name."),
        ({}, [answer({"error": True, "reason": "Daily API request limit exceeded."}, 429)], True, "quota is used up"),
        ({}, [answer("<title>Busy</title>", 429, retry_after="0")] * 3, True, "HTTP 429, Busy"),
        ({}, [PLACES, answer({})], True, "holds no weather"),
        (KEY, [refusal("AP010003")], True, "check the key"),
        (KEY, [refusal("AP010003", 200)], True, "check the key"),
        (KEY, [refusal("AP010014")] * 2, True, "Try again later"),
        (KEY, [answer({"results": []})], True, "holds no weather"),
    ],
)
async def test_nothing_found_differs_from_failure(ask, settings, replies, is_error, words):
    found, sent = await ask(TOOL, *replies, settings=settings, city="Paris")

    assert words in found.text and found.ok != is_error and len(sent) == len(replies)
    assert "SECRET" not in found.text
