"""The settings under `tools.web`."""

from dataclasses import dataclass

from ferrule.builtins.options import Url, option, secret


@dataclass(frozen=True, slots=True)
class WebOptions:
    engine: str = ""
    """Plain text, since a wrong one must cost only `web_search`."""
    max_results: int = option(5, least=1, most=20)
    search_timeout: float = option(20, least=0.1)
    searxng_url: Url = option("", variable="SEARXNG_URL")
    searxng_engines: tuple[str, ...] = ()
    searxng_categories: tuple[str, ...] = ()
    searxng_language: str = ""
    brave_api_key: str = secret("BRAVE_API_KEY")
    brave_url: Url = "https://api.search.brave.com"
    tavily_api_key: str = secret("TAVILY_API_KEY")
    tavily_url: Url = "https://api.tavily.com"

    fetch_timeout: float = option(30, least=0.1)
    max_bytes: int = option(10_000_000, least=1000)
    page_chars: int = option(10_000, least=200)
    allow_private: bool = False
    private_hosts: tuple[str, ...] = ()
