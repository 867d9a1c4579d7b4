"""A model behind OpenAI's chat completions API: OpenAI itself, or any compatible server."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator
from functools import cached_property, partial
from urllib.parse import urlsplit

from ferrule.errors import ConfigError
from ferrule.models import chat, formats
from ferrule.models.base import Model, Part, Profile, Request
from ferrule.models.encoding import History, dumps, encode_tools
from ferrule.models.transport import Endpoint

OPENAI_URL = "https://api.openai.com/v1"


class ChatModel(Model):
    """The URL and the key default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`, read at the first request."""

    def __init__(self, model: str, *, base_url: str | None = None, api_key: str | None = None) -> None:
        self.name = f"openai:{model}"
        self._model, self._given_url, self._given_key = model, base_url, api_key
        self._write_turn = partial(chat.write_turn, model=self.name)

    def stream(self, request: Request) -> AsyncGenerator[Part, None]:
        if request.output_schema is None:
            return self._send(request)
        return formats.with_schema_if_taken(self, request, self._send)

    def _send(self, request: Request) -> AsyncGenerator[Part, None]:
        messages = History.of(request, self).encode(
            chat.write_instructions(request), request.messages, self._write_turn
        )
        body = {"model": self._model, "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
        if request.tools:
            body["tools"] = encode_tools(request.tools, chat.write_tool)
        # OpenAI's reasoning models refuse the old name, and several other servers the new one.
        max_tokens_key = "max_completion_tokens" if self._is_openai else "max_tokens"
        body |= chat.write_settings(request.settings, has_tools=bool(request.tools), max_tokens_key=max_tokens_key)
        if (schema := request.output_schema) is not None:
            body["response_format"] = formats.response_format(schema)
        parts = self._endpoint.stream(dumps(body), chat.ChatDecoder, request.limits)
        return formats.unwrapped(parts) if schema is not None and formats.needs_wrapping(schema) else parts

    async def check(self) -> str:
        return await self._endpoint.check("models", self._model)

    @cached_property
    def profile(self) -> Profile:
        return Profile(native_calls=self._is_openai)

    @cached_property
    def _base_url(self) -> str:
        return self._given_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL

    @cached_property
    def _is_openai(self) -> bool:
        return self._base_url.startswith("https://") and urlsplit(self._base_url).hostname == "api.openai.com"

    @cached_property
    def _endpoint(self) -> Endpoint:
        key = (os.environ.get("OPENAI_API_KEY", "") if self._given_key is None else self._given_key).strip()
        if self._is_openai and not key:
            raise ConfigError(f"{self.name} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for another server.")
        remedies = {
            "key": "Check OPENAI_API_KEY." if self._given_key is None else "Check api_key.",
            "quota": "Add credit to the account, or choose another model.",
            "not_found": f"Check the model's name, {self._model!r}, and the URL, which mostly ends in /v1.",
            "unreachable": "Check the URL and that the server is running.",
            "overflow": "Start a new session, or give the server a larger context.",
        }
        return Endpoint(self._base_url, "/chat/completions", key, remedies)
