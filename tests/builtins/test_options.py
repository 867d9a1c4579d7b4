from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pytest

from ferrule import ConfigError
from ferrule.builtins.options import Url, option, read_options, secret
from ferrule.support.redaction import redact


@dataclass(frozen=True)
class Shop:
    api_key: str = secret("FERRULE_SHOP_PASS")
    base_url: Url = "https://shop.example"
    count: int = option(5, variable="FERRULE_SHOP_COUNT", least=1, most=20)
    timeout: float | None = None
    open: bool = True
    units: Literal["metric", "imperial"] = "metric"
    tags: tuple[str, ...] = ()
    notes: Mapping[str, str] = field(default_factory=dict)


def test_text_and_typed_values_read_alike():
    typed = {"count": 7, "timeout": 0.5, "open": False, "units": "imperial", "tags": ["a", "b"], "api_key": 12345}
    texts = {"Count": " 7", "timeout": "0.5", "OPEN": "no", "units": "Imperial", "tags": "a, b", "api-key": "12345\n"}

    expected = Shop("12345", count=7, timeout=0.5, open=False, units="imperial", tags=("a", "b"))
    assert read_options(Shop, "shop", typed) == read_options(Shop, "shop", texts) == expected
    assert read_options(Shop, "shop", {"notes": {"a": 1}}).notes == {"a": "1"}


def test_a_variable_fills_in_for_a_missing_or_empty_key(monkeypatch):
    monkeypatch.setenv("FERRULE_SHOP_COUNT", "9")

    assert [read_options(Shop, "shop", given).count for given in ({}, {"count": " "}, {"count": 2})] == [9, 9, 2]
    monkeypatch.setenv("FERRULE_SHOP_COUNT", "many")
    with pytest.raises(ConfigError, match=r"FERRULE_SHOP_COUNT \(for tools.shop.count\)"):
        read_options(Shop, "shop", {})


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("cuont", 1, "Did you mean count?"),
        ("count", 1.5, "whole number"),
        ("count", True, "Give a number"),
        ("count", 0, "at least 1 and at most 20"),
        ("timeout", "nan", "Give a number"),
        ("open", "perhaps", "true or false"),
        ("units", "metrik", "Did you mean metric?"),
        ("base_url", "localhost:80", "starts with http"),
        ("api_key", ["a"], "one value"),
        ("api_key", "two\nlines", "line break"),
    ],
)
def test_a_mistake_names_its_key_and_the_remedy(key, value, remedy):
    with pytest.raises(ConfigError) as caught:
        read_options(Shop, "shop", {key: value})

    assert str(caught.value).startswith(f"tools.shop.{key}: ")
    assert remedy in str(caught.value)


def test_a_secret_is_hidden_from_then_on():
    options = read_options(Shop, "shop", {"api_key": "shop-key-81723"})

    assert redact("sent shop-key-81723") == "sent [hidden]"
    assert "81723" not in repr(options)
