"""Turn the sections of Chatchat's `tool_settings.yaml` into settings of the built-in toolsets.

Chatchat writes every default into that file. A value that nobody changed is no choice, so it is left out.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ferrule.support.yaml_file import fold

log = logging.getLogger("ferrule")


class _Row(NamedTuple):
    theirs: str
    """The section and the keys below it, joined by dots."""
    ours: str
    """`toolset.key`"""
    generated: object = ""
    convert: Callable[[Any], object] = lambda value: value


def _result_count(value: Any) -> int:
    return min(max(int(value), 1), 20)


def _seconds(value: Any) -> float:
    """The generated 10000 reads as milliseconds, and people also write seconds."""
    number = int(float(value))
    return max(number / 1000 if number >= 1000 else number, 1)


def _url(value: Any) -> str:
    """Chatchat takes a bare host."""
    text = str(value).strip()
    return text if "://" in text else f"https://{text}"


def _key(value: Any) -> str | None:
    """A generated file may hold a hint in its place, such as "高德地图 API KEY"."""
    key = str(value).strip()
    return key if key.isascii() and " " not in key else None


_ENGINES = "search_internet.search_engine_config"
_ROWS = (
    _Row("search_internet.search_engine_name", "web.engine", "duckduckgo"),
    _Row("search_internet.top_k", "web.max_results", 5, _result_count),
    _Row(f"{_ENGINES}.searx.host", "web.searxng_url", "https://metasearx.com", _url),
    _Row(f"{_ENGINES}.searx.engines", "web.searxng_engines"),
    _Row(f"{_ENGINES}.searx.categories", "web.searxng_categories"),
    _Row(f"{_ENGINES}.searx.language", "web.searxng_language", "zh-CN"),
    _Row("url_reader.timeout", "web.fetch_timeout", 10000, _seconds),
    _Row("search_local_knowledgebase.top_k", "knowledge.top_k", 3, int),
    # `read_only: false` is generated too, so it never allows writes.
    _Row("text2sql.sqlalchemy_connect_str", "sql.url", "mysql+pymysql://用户名:密码@主机地址/数据库名称"),
    _Row("text2sql.model_name", "sql.model", "qwen-plus"),
    _Row("text2sql.top_k", "sql.max_rows", 50, int),
    _Row("text2sql.table_names", "sql.tables"),
    _Row("text2sql.table_comments", "sql.table_comments"),
    _Row("text2promql.prometheus_endpoint", "prometheus.url", "http://127.0.0.1:9090"),
    _Row("text2promql.username", "prometheus.username"),
    _Row("text2promql.password", "prometheus.password"),
    _Row("wolfram.appid", "research.wolfram_appid", convert=_key),
    _Row("weather_check.api_key", "places.seniverse_key", convert=_key),
    _Row("amap.api_key", "places.amap_key", convert=_key),
    _Row("text2images.model", "media.image_model", "sd-turbo"),
    _Row("text2images.size", "media.image_size", "256*256"),
)


def translate(
    sections: Mapping[str, Mapping[str, Any]], image_servers: Mapping[str, tuple[str, str | None]] | None = None
) -> dict[str, dict[str, Any]]:
    """Each toolset's settings, by its name. A value that makes no sense is left out with a warning."""
    toolsets: dict[str, dict[str, Any]] = {}
    model = str(_find(sections, "text2images.model")).strip()
    if server := (image_servers or {}).get(model):
        toolsets["media"] = {"image_model": model, "url": server[0], "api_key": server[1]}
    for row in _ROWS:
        value = _find(sections, row.theirs)
        if value in (None, [], {}) or str(value).strip().casefold() in ("", str(row.generated).casefold()):
            continue
        try:
            converted = row.convert(value)
        except (TypeError, ValueError, OverflowError):
            log.warning("tool_settings.yaml, %s: This is ignored. Give a value such as %s.", row.theirs, row.generated)
            continue
        if converted is not None:
            toolset, _, key = row.ours.partition(".")
            toolsets.setdefault(toolset, {})[key] = converted
    return toolsets


def _find(value: Any, path: str) -> Any:
    for name in path.split("."):
        if not isinstance(value, Mapping):
            return None
        value = {fold(str(key)): item for key, item in value.items()}.get(fold(name))
    return value
