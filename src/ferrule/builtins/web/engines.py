"""Settle which search engine gets the queries. There is only ever one: a failure never sends a query elsewhere."""

from importlib.util import find_spec

from ferrule.builtins.web.options import WebOptions
from ferrule.errors import ConfigError
from ferrule.support.yaml_file import fold, suggestion

_ENGINES = ("tavily", "searxng", "brave", "duckduckgo")
_OTHER_NAMES = {"searx": "searxng", "ddg": "duckduckgo", "ddgs": "duckduckgo"}
_GONE = {"bing": "Bing's Search API was retired in August 2025.", "metaphor": "Metaphor, now Exa, is not supported."}


def is_chosen(options: WebOptions) -> bool:
    """To give an engine's key is to choose it."""
    return bool(options.engine or options.searxng_url or options.brave_api_key or options.tavily_api_key)


def choose_engine(options: WebOptions) -> str:
    """Raises `ConfigError` for an engine that cannot work."""
    if not options.engine:
        return "searxng" if options.searxng_url else "brave" if options.brave_api_key else "tavily"
    engine = _OTHER_NAMES.get(fold(options.engine), fold(options.engine))
    if engine not in _ENGINES:
        cause = _GONE.get(engine) or f"There is no such search engine. {suggestion(engine, _ENGINES)}".strip()
        raise ConfigError(f"{cause} Set tools.web.engine to one of: {', '.join(_ENGINES)}.")
    if engine == "searxng" and not options.searxng_url:
        raise ConfigError("SearXNG needs a server. Set tools.web.searxng_url or SEARXNG_URL.")
    if engine == "brave" and not options.brave_api_key:
        raise ConfigError("Brave needs an API key. Set tools.web.brave_api_key or BRAVE_API_KEY.")
    if engine == "duckduckgo" and not find_spec("ddgs"):
        from ferrule.support.packages import how_to_install

        raise ConfigError(f"DuckDuckGo needs the package ddgs. {how_to_install('ddgs')}")
    return engine
