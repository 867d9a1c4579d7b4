"""Chatchat's `tool_settings.yaml` sets up the built-in toolsets."""

import sqlite3
from contextlib import closing

import pytest
import yaml

from ferrule import Agent
from ferrule.catalog.settings import load_settings
from ferrule.support.home import home
from tests.helpers import save

GENERATED = {
    "search_local_knowledgebase": {"use": False, "top_k": 3, "score_threshold": 2.0},
    "weather_check": {"use": False, "api_key": ""},
    "wolfram": {"use": False, "appid": ""},
    "amap": {"use": False, "api_key": "高德地图 API KEY"},
    "text2images": {"use": False, "model": "sd-turbo", "size": "256*256"},
    "text2promql": {"prometheus_endpoint": "http://127.0.0.1:9090", "username": "", "password": ""},
    "text2sql": {
        "model_name": "qwen-plus",
        "sqlalchemy_connect_str": "mysql+pymysql://用户名:密码@主机地址/数据库名称",
        "read_only": False,
        "top_k": 50,
        "table_names": [],
        "table_comments": {},
    },
}


@pytest.fixture
def tools_with(tmp_path, monkeypatch):
    monkeypatch.setenv("CHATCHAT_ROOT", str(tmp_path))

    def load(**changes):
        sections = {name: section | changes.get(name, {}) for name, section in GENERATED.items()}
        save(tmp_path / "tool_settings.yaml", yaml.safe_dump(sections, allow_unicode=True))
        return load_settings(tmp_path).tools

    return load


def test_generated_values_set_nothing_up(tools_with):
    assert tools_with() == {}


def test_keys_reach_their_toolsets(tools_with):
    tools = tools_with(amap={"api_key": "a1"}, weather_check={"api_key": "s1"}, wolfram={"appid": "W-1"})

    assert tools == {"places": {"amap_key": "a1", "seniverse_key": "s1"}, "research": {"wolfram_appid": "W-1"}}


async def test_its_database_is_read_and_stays_read_only(tools_with, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("create table tea (name); insert into tea values ('oolong');")
    changes = {"sqlalchemy_connect_str": f"sqlite:///{tmp_path}/shop.db", "table_comments": {"tea": "茶"}}
    tools_with(text2sql=changes | {"table_names": ["tea"], "top_k": 5})

    async with Agent(tools=["sql"]) as agent:
        assert "茶" in (await agent.call_tool("sql_schema")).text
        assert not (await agent.call_tool("sql_query", {"sql": "delete from tea"})).ok
        assert "oolong" in (await agent.call_tool("sql_query", {"sql": "select * from tea"})).text


def test_an_image_model_comes_with_its_platform(tools_with, tmp_path):
    platform = {"api_base_url": "http://127.0.0.1:9/v1", "api_key": "k1", "text2image_models": ["sd-turbo"]}
    save(tmp_path / "model_settings.yaml", yaml.safe_dump({"MODEL_PLATFORMS": [platform]}))

    assert tools_with()["media"] == {"image_model": "sd-turbo", "url": "http://127.0.0.1:9/v1", "api_key": "k1"}


def test_a_password_does_not_follow_to_another_url(tools_with):
    theirs = {"prometheus_endpoint": "http://old.example", "username": "ops", "password": "secret"}
    assert tools_with(text2promql=theirs)["prometheus"]["password"] == "secret"

    save(home() / "config.yaml", "tools: {prometheus: {url: 'http://new.example'}}")

    assert tools_with(text2promql=theirs)["prometheus"] == {"url": "http://new.example"}
