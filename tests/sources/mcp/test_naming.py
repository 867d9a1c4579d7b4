import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.errors import ConfigError
from ferrule.sources.mcp import McpServer
from ferrule.sources.mcp.naming import portable_names
from ferrule.sources.specs import McpSource


@pytest.mark.parametrize(
    ("url", "name", "source"),
    [
        ("https://mcp.example.com/sse", "example", "https://mcp.example.com/sse"),
        ("http://me:pw@127.0.0.1:8000/mcp?key=abc", "mcp", "http://127.0.0.1:8000/mcp"),
        (f"https://example.com/s/{'k' * 32}/mcp", "example", "https://example.com/s/[hidden]/mcp"),
    ],
)
def test_a_url_gives_a_name_and_a_source_without_secrets(url, name, source):
    toolset = McpServer.from_source(McpSource(url=url))
    assert (toolset.name, toolset.source) == (name, source)


@pytest.mark.parametrize("url", [None, "example.com/mcp", "http://[oops", "http://example.com:port"])
def test_a_server_needs_a_command_or_a_url(url):
    with pytest.raises(ConfigError, match="needs a command, or a url"):
        McpServer.from_source(McpSource(url=url))


@given(st.sets(st.text("a._2é ", max_size=3) | st.text("a.", min_size=63, max_size=66)))
def test_names_are_portable_and_distinct_and_good_ones_stay(names):
    portable = re.compile("[A-Za-z][A-Za-z0-9_-]{0,63}").fullmatch
    mapped = portable_names(names)
    assert len(set(mapped.values())) == len(names)
    assert all(portable(new) and (new == old or not portable(old)) for old, new in mapped.items())
