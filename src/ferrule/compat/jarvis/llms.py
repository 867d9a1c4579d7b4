"""One of Jarvis's models: a platform, a model's name, and the `llm_config` that says how to reach it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ferrule.compat.jarvis.files import Files
from ferrule.models.providers import PROVIDERS, Provider, moved, origin
from ferrule.support.redaction import remember, remember_named
from ferrule.support.yaml_file import Entry, parse

LLM_KEYS = ("platform", "model", "llm_config", "max_input_token_count")
_PROVIDERS = {"openai": "openai", "claude": "anthropic"}
# In `llm_config`, or in capitals as variables. The URL comes first, and then the key.
_OPTIONS = {
    "openai": (
        *("openai_api_base", "openai_api_key"),
        *("openai_extra_headers", "openai_extra_body", "openai_reasoning_effort"),
    ),
    "anthropic": ("anthropic_base_url", "anthropic_api_key"),
}


@dataclass(frozen=True, repr=False)
class Llm:
    platform: str
    model: str = ""
    context_size: int | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    """`llm_config` as it was written, for a platform that is a plugin."""
    url: str | None = None
    key: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)

    @property
    def provider(self) -> str | None:
        """ferrule's name for a platform that is built into Jarvis."""
        return _PROVIDERS.get(self.platform.lower())

    def applied_to(self, provider: Provider) -> Provider:
        """With the headers and the body, which are written for chat/completions at this model's own URL."""
        if not (self.headers or self.body):
            return provider
        if self.url and origin(self.url) != origin(provider.base_url):
            provider = replace(moved(provider), headers={}, key_variables=(), api_key="", key_command=None)
        if self.url:
            provider = replace(provider, base_url=self.url, url_variable="")
        headers, body = {**provider.headers, **self.headers}, {**provider.body, **self.body}
        return replace(provider, headers=headers, body=body, protocol="chat", protocol_is_set=True)

    @property
    def name(self) -> str:
        return f"{self.provider or self.platform}:{self.model}".removesuffix(":")


def read_llm(fields: Mapping[str, Entry], variables: Mapping[str, Entry], files: Files) -> Llm:
    """A key from `llm_config` goes to that model's server alone, and never into the environment."""
    platform, model = (fields[key].text() if key in fields else "" for key in ("platform", "model"))
    size, config = fields.get("max_input_token_count"), fields.get("llm_config")
    written = {name: entry.plain() for name, entry in config.mapping().items()} if config else {}
    remember_named(written)
    llm = Llm(platform or "openai", model, int(size.number()) if size else None, written)
    if not llm.provider:
        return llm
    names = _OPTIONS[llm.provider]
    own = files.known(config, names) if config else {}
    given = {name: variables[name.upper()] for name in names if name.upper() in variables} | own
    url = given[names[0]].text() if names[0] in given else ""
    keys = given[names[1]].texts() if names[1] in given else ()
    for key in keys if names[1] in own else ():
        remember(key)
    if own.get(names[1]):  # it is not meant for a server that only ferrule's settings or OPENAI_BASE_URL name
        url = url or PROVIDERS[llm.provider].base_url
    headers, extra = (_mapping(given.get(name)) for name in ("openai_extra_headers", "openai_extra_body"))
    body = extra.plain() if extra else {}
    if effort := given.get("openai_reasoning_effort"):
        body = {"reasoning_effort": effort.text()} | body
    remember_named(sent := headers.headers() if headers else {})
    return replace(llm, url=url or None, key=next(iter(keys), None), headers=sent, body=body)


def _mapping(entry: Entry | None) -> Entry | None:
    """It may be written as JSON in a string."""
    if entry and isinstance(entry.value, str):
        entry = parse(entry.text(), replace(entry.source, name=entry.place))
    return entry if entry and entry.mapping() else None
