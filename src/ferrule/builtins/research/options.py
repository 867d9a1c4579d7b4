"""The settings under `tools.research`."""

from dataclasses import dataclass

from ferrule.builtins.options import Url, option, secret

SETTINGS = "tools.research"


@dataclass(frozen=True, slots=True)
class ResearchOptions:
    max_results: int = option(5, least=1, most=20)
    timeout: float = option(30, least=0.1)

    arxiv_url: Url = "https://export.arxiv.org/api/query"
    arxiv_interval: float = option(3, least=0)

    wikipedia_url: Url = "https://{language}.wikipedia.org/w/api.php"
    wikipedia_language: str = ""
    wikipedia_contact: str = ""
    wikipedia_interval: float | None = option(None, least=0)

    wolfram_appid: str = secret("WOLFRAM_APPID")
    wolfram_url: Url = "https://www.wolframalpha.com/api/v1/llm-api"

    youtube_key: str = secret("YOUTUBE_API_KEY")
    youtube_url: Url = "https://www.googleapis.com/youtube/v3"
