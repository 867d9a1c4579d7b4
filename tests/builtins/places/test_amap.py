import pytest

from ferrule.builtins import Surroundings
from ferrule.builtins.places import Places
from tests.builtins.replay import answer, recorded

POI, WEATHER = "amap_poi_search", "amap_weather"
CAMPUS = {
    "id": "B1",
    "name": "北京大学",
    "cityname": "北京市",
    "address": [],
    "business": [],
    "location": "116.31,39.99",
}
CLINIC = {
    "id": "B2",
    "name": "校医院",
    "distance": "420",
    "address": "北大街",
    "business": {"tel": "010-1", "rating": []},
}


def fine(**lists):
    return answer({"status": "1", "infocode": "10000", **lists})


def refusal(code, info):
    return answer({"status": "0", "info": info, "infocode": code}, retry_after="0")


async def test_a_kind_is_looked_for_around_the_place(ask):
    found, (_, around) = await ask(POI, fine(pois=[CAMPUS]), fine(pois=[CLINIC]), location="北京大学", types="医院")

    assert found.text.startswith(
        "Within 5,000 m of 北京大学, 北京市, 116.31,39.99:\n\n"
        "1. 校医院, 420 m away\n北大街\nphone 010-1\nhttps://www.amap.com/place/B2\n\nCoordinates"
    )
    assert around.path == "/v5/place/around"
    assert around.query.items() >= {"location": "116.31,39.99", "keywords": "医院"}.items()


async def test_a_name_alone_is_looked_for_in_its_city(ask):
    found, (sent,) = await ask(POI, fine(pois=[CAMPUS]), location="北京大学", types="", city="北京", page=2)

    assert found.text.startswith("11. 北京大学\n北京市, at 116.31,39.99\nhttps://")
    assert sent.query.items() >= {"region": "北京", "city_limit": "true", "page_num": "2"}.items()


async def test_coordinates_and_codes_go_as_they_are(ask):
    found, (sent,) = await ask(POI, fine(pois=[]), location="116.3，39.9", types="090100, 090200", radius=300)
    swapped, unsent = await ask(POI, location="39.9,116.3")

    assert sent.query.items() >= {"location": "116.300000,39.900000", "types": "090100|090200"}.items()
    assert "found nothing within 300 m" in found.text and found.ok
    assert not swapped.ok and "longitude first" in swapped.text and not unsent


async def test_weather_names_the_district_taken_and_the_others(ask):
    names = [("朝阳区街道", "999999"), ("朝阳区", "110105"), ("朝阳区", "220104")]
    districts = fine(districts=[{"name": name, "adcode": code} for name, code in names])
    live = {
        "city": "朝阳区",
        "province": "北京",
        "adcode": "110105",
        "reporttime": "T",
        "weather": "晴",
        "humidity": [],
    }
    forecast = {"adcode": "110105", "casts": [{"date": "2026-01-01", "daytemp": "3"}]}
    found, _ = await ask(WEATHER, districts, fine(lives=[live]), fine(forecasts=[forecast]), city="朝阳区")

    assert found.text.splitlines()[:4] == [
        "朝阳区, 北京, adcode 110105",
        "Now (T): 晴",
        "2026-01-01: high 3 °C",
        "Other matches, to ask for by their adcode: 朝阳区 (220104); 朝阳区街道 (999999)",
    ]


async def test_recorded_replies(ask):
    found, _ = await ask(
        WEATHER, *(recorded(f"amap_weather_{one}.json") for one in ("live", "forecast")), city="430121"
    )
    refused, _ = await ask(POI, recorded("amap_invalid_key.json"), location="北京大学")

    assert found.text.startswith(
        "长沙县, 湖南, adcode 430121\nNow (2023-03-06 10:01:29): 晴, 18 °C, humidity 41 %, wind 北"
    )
    assert found.text.count(" at night") == 4
    assert not refused.ok and "INVALID_USER_KEY (10001)" in refused.text


@pytest.mark.parametrize(
    ("name", "arguments", "replies"),
    [
        (POI, {"location": "无"}, [fine(pois=[])]),
        (POI, {"location": "无", "types": "医院"}, [fine(pois=[])]),
        (WEATHER, {"city": "Oslo"}, [fine(districts=[])]),
        (WEATHER, {"city": "000000"}, [fine(lives=[[]]), fine(forecasts=[])]),
    ],
)
async def test_an_unknown_place_is_no_failure(ask, name, arguments, replies):
    found, _ = await ask(name, *replies, **arguments)

    assert "worked and found no such place" in found.text and found.ok


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        ([refusal("10001", "INVALID_USER_KEY amap-SECRET-key")], "check the key"),
        ([refusal("10009", "USERKEY_PLAT_NOMATCH")], "of the kind Web服务"),
        ([refusal("10044", "USER_DAILY_QUERY_OVER_LIMIT")], "quota is used up"),
        ([refusal("20000", "INVALID_PARAMS")], "Change the arguments"),
        ([refusal("10021", "CUQPS_HAS_EXCEEDED_THE_LIMIT")] * 3, "Try again later"),
        ([answer("no page at /?key=amap-SECRET-key", 404)], "HTTP 404"),
        ([answer({})], "not Amap's"),
    ],
)
async def test_failures_name_the_remedy_and_not_the_key(ask, replies, words):
    found, sent = await ask(WEATHER, *replies, city="长沙")

    assert not found.ok and words in found.text and "SECRET" not in found.text and len(sent) == len(replies)


async def test_without_a_key_only_the_keyless_weather_is_offered():
    toolset = Places(Surroundings())

    assert [tool.name for tool in await toolset.list_tools()] == ["weather_check"]
    assert [one.name for one in toolset.unavailable if "AMAP_API_KEY" in one.reason] == [POI, WEATHER]
