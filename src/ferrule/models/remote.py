"""A model on a server: a provider's facts, joined to the adapter of its protocol."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import astuple, replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ferrule.errors import ConfigError
from ferrule.messages import Usage, charged
from ferrule.models import formats
from ferrule.models.base import PDF, PICTURES, Finish, Model, ModelSettings, Part, Profile, Request
from ferrule.models.extras import Extras
from ferrule.models.portable import real_names, with_real_names
from ferrule.models.providers import AZURE_TOKEN, Key, Protocol, Provider, first_set, moved, origin
from ferrule.models.transport import FAILURES
from ferrule.models.wire import Target, Wire
from ferrule.prices import Charge, context_window, total
from ferrule.support.threads import in_thread

if TYPE_CHECKING:
    from ferrule.models.logins import Login

_WIRES: dict[Protocol, str] = {
    "chat": "chat_wire:ChatWire",
    "responses": "responses:ResponsesWire",
    "anthropic": "anthropic:AnthropicWire",
    "gemini": "gemini:GeminiWire",
    "ollama": "ollama:OllamaWire",
}
_LENGTH_TIMEOUT, _LENGTH_REST = 2, 60  # seconds; Claude Code waits three for a list of models
_EARLY_ASKS = 3  # without that rest. A proxy may never tell the size, and must not be asked at every step
_COMMON_FILES = ("image/png", "image/jpeg", "image/webp", PDF)
_FILE_TYPES: dict[Protocol, tuple[str, ...]] = {
    "chat": (PICTURES, PDF),  # only a refusal tells what such a server takes
    "responses": (*_COMMON_FILES, "image/gif"),
    "anthropic": (*_COMMON_FILES, "image/gif"),
    "gemini": (*_COMMON_FILES, "image/heic", "image/heif"),
    "ollama": (PICTURES,),
}


class RemoteModel(Model):
    """The provider's variables are read at the first request, since scripts often set them late."""

    def __init__(
        self, provider: Provider, model: str, *, base_url: str | None = None, api_key: Key | None = None
    ) -> None:
        self.name = f"{provider.name}:{model}"
        self._row, self._model, self._given_url, self._given_key = provider, model, base_url, api_key
        self._length: int | None = None
        self._asks_length_after = self._asks_context_after = 0.0
        self._unanswered_asks = 0
        self._learned_context: int | None = None

    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        if (most := self._provider.quirks.max_tools) and len(request.tools) > most:
            raise ConfigError(
                f"{self.name} takes {most} tools at most, not {len(request.tools)}. Set tool_search, or give fewer."
            )
        if 0 < self._unanswered_asks <= _EARLY_ASKS:  # this request may load the model
            self._asks_context_after = 0.0
        has_extras = request.extra or any(tool.is_strict for tool in request.tools)
        send = self._extras.send if has_extras else self.wire.ask
        parts = send(request) if request.output_schema is None else formats.with_schema_if_taken(self, request, send)
        if self._provider.prices:
            parts = self._charged(parts)
        return with_real_names(parts, names) if (names := real_names(request.tools)) else parts

    async def _charged(self, parts: AsyncGenerator[Part, None]) -> AsyncGenerator[Part, None]:
        async with aclosing(parts):
            async for part in parts:
                if isinstance(part, Finish) and (usage := part.usage).total_tokens:
                    yield replace(part, usage=charged(astuple(usage), [self._charge(usage)]))
                else:
                    yield part

    def _charge(self, usage: Usage) -> Charge:
        counts = usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens
        return Charge(self._provider.prices, self._model, *counts, usage.requests, int(time.time()))

    def cost_of(self, usage: Usage) -> float | None:
        return total([self._charge(usage)]) if self._provider.prices else None

    async def check(self) -> str:
        return await self.wire.check()

    async def prepare(self) -> None:
        """The user may load the model with another size at any time, so the server is asked again now and then."""
        if not self.profile.asks_context or time.monotonic() < self._asks_context_after:
            return
        size = None
        with suppress(ConfigError, *FAILURES):
            async with asyncio.timeout(_LENGTH_TIMEOUT):
                size = await self.wire.context_in_use()
        if size and self.profile.context_size in (None, self._learned_context):  # else the user has set it
            self.profile.context_size = self._learned_context = size
        self._unanswered_asks = 0 if size else self._unanswered_asks + 1
        self._asks_context_after = time.monotonic() + _LENGTH_REST

    async def context_length(self, settings: ModelSettings) -> int | None:
        if not settings.context_size:
            await self.prepare()
        size = await super().context_length(settings)
        if size and not (settings.context_size and self._provider.protocol == "ollama"):  # which may grant less
            return size
        if not self._length and time.monotonic() >= self._asks_length_after:
            self._length = await self._find_length()
            self._asks_length_after = time.monotonic() + _LENGTH_REST  # the server may have been starting
        return min(filter(None, (size, self._length)), default=None)

    async def _find_length(self) -> int | None:
        with suppress(ConfigError, *FAILURES):
            async with asyncio.timeout(_LENGTH_TIMEOUT):
                if length := await self.wire.context_length():
                    return length
        vendor = self._provider.prices
        return await in_thread(lambda: context_window(vendor, self._model)) if vendor else None

    @cached_property
    def _extras(self) -> Extras:
        return Extras(self.wire)

    @cached_property
    def profile(self) -> Profile:
        provider = self._provider
        profile = Profile(native_calls=provider.quirks.native_calls, takes_schema=provider.quirks.output_schema)
        profile.file_types = _FILE_TYPES[provider.protocol]
        profile.learn_from_name(self._model)
        profile.asks_context = provider.quirks.asks_context or provider.protocol == "ollama"
        if provider.protocol == "ollama":
            from ferrule.models.ollama import LEAST_CONTEXT_SIZE, is_in_cloud

            profile.context_size = self._learned_context = None if is_in_cloud(self._model) else LEAST_CONTEXT_SIZE
        return profile

    @cached_property
    def _cloud(self) -> ModuleType | None:
        return import_module(f"ferrule.models.clouds.{self._row.cloud}") if self._row.cloud else None

    @cached_property
    def _named(self) -> Provider:
        return self._cloud.located(self._row, self._model) if self._cloud else self._row

    @cached_property
    def _own_url(self) -> str:
        return os.environ.get(self._named.url_variable, "").strip() or self._named.base_url

    @cached_property
    def _url(self) -> str:
        return self._given_url or self._own_url

    @cached_property
    def _is_elsewhere(self) -> bool:
        """Whether the URL is another server's than the one that the provider's key and headers were set for."""
        return origin(self._url) != origin(self._own_url)

    @cached_property
    def _provider(self) -> Provider:
        provider = self._named if origin(self._url) == origin(self._named.base_url) else moved(self._named)
        return replace(provider, headers={}) if self._is_elsewhere else provider

    def _key(self) -> tuple[str | Login, str]:
        """The key, and what to say if the server refuses it."""
        named, variables = self._named, self._named.key_variables
        if callable(self._given_key):
            from ferrule.models.logins import from_function

            return from_function(self._given_key), "Check the api_key function."
        if self._given_key is not None:
            return self._given_key.strip(), "Check api_key."
        if self._is_elsewhere and (named.needs_key or named.cloud or (self._own_url and not named.base_url)):
            other = f", or give the URL as {named.url_variable}" if named.url_variable else ""
            return "", f"The API key of {named.name} is not sent to this URL. Set api_key beside base_url{other}."
        if named.key_command:
            from ferrule.models.logins import from_command

            return from_command(named.key_command), f"Check providers.{named.name}.key_command."
        if found := first_set(*variables):
            return os.environ[found].strip(), f"Check the API key in {found}."
        if self._cloud and not named.needs_key:
            return self._cloud.login(named), "Log in again, and check that the account may use this model."
        return named.api_key, f"Check the API key in {' or '.join(variables) or f'providers.{named.name}'}."

    def _key_header(self, key: str | Login) -> str:
        """Azure takes an Entra token only as a bearer token, and a key either way."""
        header = self._provider.key_header
        if (self._provider.name, header) != ("azure", "api-key"):
            return header
        is_token = callable(key) or key.startswith("eyJ") or key == os.environ.get(AZURE_TOKEN, "").strip()
        return "authorization" if is_token else header

    @cached_property
    def wire(self) -> Wire:
        provider, variables = self._provider, self._named.key_variables
        if not self._url and provider.cloud:
            raise ConfigError(f"{self.name} needs a region. Set AWS_REGION, as in AWS_REGION=us-east-1.")
        if not self._url:
            raise ConfigError(f"{self.name} needs a URL. Set {provider.url_variable or 'its base_url'}.")
        key, remedy = self._key()
        if provider.needs_key and not key:
            if self._is_elsewhere:
                raise ConfigError(f"{self.name} needs an API key. {remedy}")
            other = f", or {provider.url_variable} for another server" if provider.url_variable else ""
            raise ConfigError(f"{self.name} needs an API key. Set {variables[0] if variables else 'api_key'}{other}.")
        module, _, name = _WIRES[provider.protocol].partition(":")
        wire: type[Wire] = getattr(import_module(f"ferrule.models.{module}"), name)
        if self._cloud:
            wire = self._cloud.wire(provider) or wire
        return wire(
            Target(provider, self._model, self.name, self.profile, self._url, key, self._key_header(key), remedy)
        )
