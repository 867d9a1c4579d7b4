"""A model on a server: a provider's facts, joined to the adapter of its protocol."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from urllib.parse import urlsplit

from ferrule.errors import ConfigError
from ferrule.models import formats
from ferrule.models.base import Model, Part, Profile, Request
from ferrule.models.portable import real_names, with_real_names
from ferrule.models.providers import PROVIDERS, Protocol, Provider, Quirks
from ferrule.models.wire import Target, Wire

_WIRES: dict[Protocol, str] = {
    "chat": "chat_wire:ChatWire",
    "responses": "responses:ResponsesWire",
    "anthropic": "anthropic:AnthropicWire",
    "gemini": "gemini:GeminiWire",
    "ollama": "ollama:OllamaWire",
}


class RemoteModel(Model):
    """The provider's variables are read at the first request, since scripts often set them late."""

    def __init__(
        self, provider: Provider, model: str, *, base_url: str | None = None, api_key: str | None = None
    ) -> None:
        self.name = f"{provider.name}:{model}"
        self._named, self._model, self._given_url, self._given_key = provider, model, base_url, api_key

    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        if (most := self._provider.quirks.max_tools) and len(request.tools) > most:
            raise ConfigError(
                f"{self.name} takes {most} tools at most, not {len(request.tools)}. Set tool_search, or give fewer."
            )
        send = self._wire.send
        parts = send(request) if request.output_schema is None else formats.with_schema_if_taken(self, request, send)
        return with_real_names(parts, names) if (names := real_names(request.tools)) else parts

    async def check(self) -> str:
        return await self._wire.check()

    @cached_property
    def profile(self) -> Profile:
        provider = self._provider
        profile = Profile(native_calls=provider.quirks.native_calls, takes_schema=provider.quirks.output_schema)
        if provider.protocol == "ollama":
            from ferrule.models.ollama import DEFAULT_CONTEXT_SIZE

            profile.context_size = DEFAULT_CONTEXT_SIZE
        return profile

    @cached_property
    def _url(self) -> str:
        return self._given_url or os.environ.get(self._named.url_variable, "").strip() or self._named.base_url

    @cached_property
    def _provider(self) -> Provider:
        """At another URL, what is known of the vendor's own server no longer holds."""
        provider = self._named
        if _host(self._url) == _host(provider.base_url):
            return provider
        if provider == PROVIDERS["openai"]:
            return replace(provider, protocol="chat", needs_key=False, quirks=Quirks())
        return replace(provider, needs_key=False, quirks=replace(provider.quirks, native_calls=False))

    @cached_property
    def _wire(self) -> Wire:
        provider, variables = self._provider, self._named.key_variables
        if not self._url:
            raise ConfigError(f"{self.name} needs a URL. Set {provider.url_variable or 'its base_url'}.")
        found = next((name for name in variables if os.environ.get(name, "").strip()), None)
        key = (os.environ.get(found or "", "") if self._given_key is None else self._given_key).strip()
        source = (found or " or ".join(variables) or "api_key") if self._given_key is None else "api_key"
        if provider.needs_key and not key:
            other = f", or {provider.url_variable} for another server" if provider.url_variable else ""
            raise ConfigError(f"{self.name} needs a key. Set {variables[0] if variables else source}{other}.")
        module, _, name = _WIRES[provider.protocol].partition(":")
        wire: type[Wire] = getattr(import_module(f"ferrule.models.{module}"), name)
        return wire(Target(provider, self._model, self.name, self.profile, self._url, key, f"Check {source}."))


def _host(url: str) -> tuple[str, str | None] | None:
    try:
        parts = urlsplit(url)
    except ValueError:  # the transport says what is wrong with it
        return None
    return parts.scheme, parts.hostname
