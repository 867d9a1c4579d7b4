"""Providers as data: where each one is, which protocol it speaks, and how it departs from that protocol."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

Protocol = Literal["chat", "responses", "anthropic", "gemini", "ollama"]
KeyFunction = Callable[[], str | Awaitable[str]]
Key = str | KeyFunction


class KeyCommand(NamedTuple):
    words: tuple[str, ...]
    folder: Path
    """That of its settings file. The workspace may hold files that nobody has trusted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """docs/reference/providers.md describes each. The defaults suit a server of which nothing is known."""

    native_calls: bool = False
    max_tokens_key: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    stream_usage: bool = True
    reasoning_back: Literal["own", "always", "never"] = "own"
    tool_choice: Literal["any", "words", "auto"] = "any"
    call_ids: Literal["any", "nine"] = "any"
    answer_after_results: bool = False
    schemas: Literal["portable", "grammar", "simple"] = "portable"
    output_schema: bool = True
    cache: bool = True
    cache_marks: bool = False
    max_tools: int | None = None
    seed_key: Literal["seed", "random_seed"] = "seed"
    quota_per_minute: bool = False
    asks_context: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    name: str
    protocol: Protocol = "chat"
    protocol_is_set: bool = False
    """By the user, so that it holds at any URL."""
    base_url: str = field(default="", repr=False)
    url_variable: str = ""
    """Its value beats `base_url`."""
    key_variables: tuple[str, ...] = ()
    api_key: str = field(default="", repr=False)
    key_command: KeyCommand | None = field(default=None, repr=False)
    key_header: str = ""
    """Empty for the protocol's own."""
    key_note: str = ""
    """What else to check when the key is refused."""
    needs_key: bool = False
    """At `base_url`. Another URL never needs one, and gets this provider's only through `url_variable`."""
    prices: str = ""
    """The vendor's id in genai-prices."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Laid over each request."""
    quirks: Quirks = field(default_factory=Quirks)
    cloud: Literal["", "bedrock", "vertex"] = ""
    """The module in `clouds/` that finds each model's protocol and URL, and logs in where no key is set."""
    region: str = ""
    project: str = ""
    profile: str = ""


def _hosted(name: str, url: str, *keys: str, **quirks: Any) -> Provider:
    prices = {"zhipu": "zhipuai", "moonshot": "moonshotai", "dashscope": "", "xai": "x-ai"}.get(name, name)
    return Provider(name=name, base_url=url, key_variables=keys, needs_key=True, prices=prices, quirks=Quirks(**quirks))


_BEDROCK = Provider(
    name="bedrock",
    cloud="bedrock",
    url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
    prices="aws",
    quirks=Quirks(max_tokens_key="max_completion_tokens"),
)
AZURE_TOKEN = "AZURE_OPENAI_AD_TOKEN"
OPENAI_URL = "https://api.openai.com/v1"
_DASHSCOPE_URL = "https://dashscope{}.aliyuncs.com/compatible-mode/v1"
_OPENAI = Provider(
    name="openai",
    protocol="responses",
    base_url=OPENAI_URL,
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    needs_key=True,
    prices="openai",
    quirks=Quirks(native_calls=True, max_tokens_key="max_completion_tokens", max_tools=128),
)
_ALL = (
    _OPENAI,
    replace(_OPENAI, name="openai-responses"),
    Provider(
        name="anthropic",
        protocol="anthropic",
        base_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        prices="anthropic",
        needs_key=True,
        quirks=Quirks(native_calls=True),
    ),
    Provider(
        name="gemini",
        protocol="gemini",
        base_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        prices="google",
        needs_key=True,
        quirks=Quirks(native_calls=True),
    ),
    Provider(
        name="ollama",
        protocol="ollama",
        base_url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
    ),
    Provider(
        name="azure",
        protocol="responses",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY", AZURE_TOKEN),
        key_header="api-key",
        quirks=Quirks(max_tokens_key="max_completion_tokens", max_tools=128),
    ),
    _BEDROCK,
    replace(_BEDROCK, name="bedrock-mantle", url_variable="AWS_ENDPOINT_URL_BEDROCK_MANTLE"),
    Provider(
        name="vertex",
        cloud="vertex",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        prices="google",
        quirks=Quirks(native_calls=True),
    ),
    _hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", cache_marks=True),
    _hosted("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", max_tools=128),
    _hosted(
        "mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        stream_usage=False,
        reasoning_back="never",
        call_ids="nine",
        seed_key="random_seed",
        answer_after_results=True,
    ),
    _hosted(
        "deepseek",
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        reasoning_back="always",
        tool_choice="auto",
        output_schema=False,
    ),
    replace(
        _hosted("dashscope", _DASHSCOPE_URL.format(""), "DASHSCOPE_API_KEY", quota_per_minute=True),
        url_variable="DASHSCOPE_BASE_URL",
        key_note="A key works only in its own region, and the default is Beijing. Set DASHSCOPE_BASE_URL to "
        f"{_DASHSCOPE_URL.format('-intl')} for Singapore, or {_DASHSCOPE_URL.format('-us')} for Virginia.",
    ),
    _hosted("zhipu", "https://open.bigmodel.cn/api/paas/v4", "ZHIPUAI_API_KEY", "ZAI_API_KEY"),
    _hosted("zai", "https://api.z.ai/api/paas/v4", "ZAI_API_KEY"),
    _hosted(
        "moonshot",
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        "MOONSHOTAI_API_KEY",
        reasoning_back="always",
        tool_choice="auto",
        schemas="simple",
    ),
    _hosted("xai", "https://api.x.ai/v1", "XAI_API_KEY"),
    _hosted("together", "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    _hosted("fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    _hosted("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", max_tokens_key="max_completion_tokens"),
    _hosted("minimax", "https://api.minimax.io/v1", "MINIMAX_API_KEY", output_schema=False),
    Provider(name="sglang", base_url="http://localhost:30000/v1", key_variables=("SGLANG_API_KEY",)),
    Provider(name="vllm", base_url="http://localhost:8000/v1", key_variables=("VLLM_API_KEY",)),
    Provider(
        name="llamacpp",
        base_url="http://localhost:8080/v1",
        key_variables=("LLAMA_API_KEY",),
        quirks=Quirks(schemas="grammar"),
    ),
    Provider(
        name="lmstudio",
        base_url="http://localhost:1234/v1",
        key_variables=("LM_API_TOKEN",),
        quirks=Quirks(tool_choice="words", asks_context=True),
    ),
)
PROVIDERS = {provider.name: provider for provider in _ALL}
_SPELLINGS = {
    "openairesponses": "openai-responses",
    "google": "gemini",
    "claude": "anthropic",
    "azureopenai": "azure",
    "awsbedrock": "bedrock",
    "amazonbedrock": "bedrock",
    "bedrockmantle": "bedrock-mantle",
    "vertexai": "vertex",
    "googlevertex": "vertex",
    "togetherai": "together",
    "fireworksai": "fireworks",
    "mistralai": "mistral",
    "moonshotai": "moonshot",
    "zhipuai": "zhipu",
}
_SEPARATORS = str.maketrans("", "", "_-. ")


def canonical(name: str) -> str:
    """The one spelling of a provider's name, under which it is looked up."""
    folded = name.translate(_SEPARATORS).lower()
    return _SPELLINGS.get(folded, folded)


def provider_of(name: str, added: Mapping[str, object]) -> str | None:
    """Without a colon, `mistral` may be a plugin or a server's model."""
    written, colon, _ = name.partition(",")[0].partition(":")
    provider = canonical(written)
    is_known = provider in PROVIDERS or provider in added
    return provider if provider in ("local", "openai", "ollama") or (colon and is_known) else None


def first_set(*variables: str) -> str:
    """The name of the first that has a value, or else an empty text."""
    return next((name for name in variables if os.environ.get(name, "").strip()), "")


def origin(url: str) -> tuple[str, str | None, int | None]:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:  # the transport says what is wrong with it
        return "", None, None


def moved(provider: Provider) -> Provider:
    """At another URL, what is known of the vendor's own server no longer holds."""
    provider = replace(provider, needs_key=False, prices="", quirks=replace(provider.quirks, native_calls=False))
    if provider.name != "openai" or provider.protocol_is_set:
        return provider
    vendors = {name: getattr(Quirks(), name) for name in ("max_tokens_key", "max_tools")}
    return replace(provider, protocol="chat", quirks=replace(provider.quirks, **vendors))
