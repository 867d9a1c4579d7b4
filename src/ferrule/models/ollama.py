"""A model behind Ollama's own API. Its OpenAI-style route cannot be stopped from dropping old messages."""

from __future__ import annotations

import base64
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

import aiohttp

from ferrule.errors import ConfigError
from ferrule.events import ReasoningEvent, TextEvent
from ferrule.messages import AssistantMessage, FinishReason, Message, RawCall, Usage, UserMessage
from ferrule.models import chat
from ferrule.models.base import Finish, Part, Request
from ferrule.models.context_length import smallest
from ferrule.models.encoding import Json, given, loads
from ferrule.models.failures import error_in_stream
from ferrule.models.portable import portable_id, portable_name
from ferrule.models.resent import distinct
from ferrule.models.wire import Wire

DEFAULT_CONTEXT_SIZE = 16_384  # Ollama's own default, 4,096, is filled by a few tool results
_FITS_ANY_CONTEXT = 1000  # tokens; a shorter conversation is spared the question
_THINK: dict[str, bool] = {"none": False, "off": False, "on": True}


class OllamaWire(Wire):
    models_path = "api/tags"
    extras = ("top_k", "min_p", "chat_template_kwargs")
    _knows_context = False

    def address(self) -> tuple[str, str]:
        return host_url(self.target.url), "/api/chat"

    def send(self, request: Request) -> AsyncGenerator[Part, None]:
        parts = super().send(request)
        return parts if self._knows_context or request.settings.context_size else self._learning_context(parts)

    def write_body(self, request: Request) -> Json:
        settings, extra = request.settings, request.extra or {}
        if request.tools and settings.tool_choice not in (None, "auto", "none"):
            raise ConfigError("Ollama cannot force a tool call. Leave tool_choice out, or set it to auto or none.")
        options = given(
            num_ctx=settings.context_size or DEFAULT_CONTEXT_SIZE,
            num_predict=settings.max_tokens,
            stop=settings.stop,
            **settings.sampling(),
            top_k=extra.get("top_k"),
            min_p=extra.get("min_p"),
        )
        body: Json = {
            "model": self.target.model,
            "messages": self.history(request, chat.write_instructions(request)),
            "stream": True,
            "options": options,
            "truncate": False,
            "shift": False,
        }
        if request.tools and settings.tool_choice != "none":
            body["tools"] = self.tools(request)
        if request.output_schema is not None:
            body["format"] = dict(request.output_schema) or "json"
        if effort := settings.reasoning_effort:
            body["think"] = _THINK.get(effort, effort)
        elif template := extra.get("chat_template_kwargs"):  # its templates have no other variable
            body |= given(think=template.get("enable_thinking", template.get("reasoning_effort")))
        return body

    def new_decoder(self) -> OllamaDecoder:
        return OllamaDecoder()

    async def _learning_context(self, parts: AsyncGenerator[Part, None]) -> AsyncGenerator[Part, None]:
        """Ollama lowers `num_ctx` to the model's own length without a word. Only its list of loaded models tells."""
        async with aclosing(parts):
            async for part in parts:
                if isinstance(part, Finish) and part.usage.total_tokens > _FITS_ANY_CONTEXT:
                    self._knows_context = True
                    self.target.profile.context_size = await self._loaded_context() or DEFAULT_CONTEXT_SIZE
                yield part

    async def _loaded_context(self) -> int | None:
        names = (self.target.model.lower(), f"{self.target.model.lower()}:latest")
        with suppress(aiohttp.ClientError, OSError, ValueError, TypeError, LookupError, AttributeError):
            async with await self.endpoint.get("api/ps", 3) as response:
                loaded = loads(await response.read())["models"]
            sizes = [int(one["context_length"]) for one in loaded if one["name"].lower() in names]
            return min([*sizes, DEFAULT_CONTEXT_SIZE])
        return None

    async def context_length(self) -> int | None:
        """The model's own, to which Ollama lowers `num_ctx`."""
        facts = (await self.endpoint.ask_beside("/api/show", {"model": self.target.model}, {}))["model_info"]
        return smallest(facts[f"{facts['general.architecture']}.context_length"])

    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        called = {call.id: call.name for call in asked.calls}
        return [self._write_message(message, called) for message in turn]

    def _write_message(self, message: Message, called: dict[str, str]) -> Json:
        item: Json = {"role": message.role, "content": message.text}
        if isinstance(message, AssistantMessage):
            if message.reasoning and message.model == self.target.name:
                item["thinking"] = message.reasoning
            if message.calls:
                item["tool_calls"] = [
                    {
                        "id": portable_id(call.id),
                        "function": {"name": portable_name(call.name), "arguments": call.arguments},
                    }
                    for call in message.calls
                ]
            return item
        if isinstance(message, UserMessage):
            others = (chat.file_as_text(file) for file in message.files if not file.is_image)
            item["content"] = "\n\n".join([message.text, *others])
        else:
            name = called.get(message.id, message.name)
            item |= {"tool_name": portable_name(name), "tool_call_id": portable_id(message.id)}
        if images := [base64.b64encode(file.data).decode() for file in message.files if file.is_image]:
            item["images"] = images
        return item

    def remedies(self) -> dict[str, str]:
        return super().remedies() | {
            "not_found": f"Get the model with `ollama pull {self.target.model}`.",
            "unreachable": "Start it with `ollama serve`, or set OLLAMA_HOST.",
            "overflow": "Raise context_size, or start a new session.",
        }


def host_url(host: str) -> str:
    """Complete `OLLAMA_HOST` as Ollama's clients do: the port is 11434 unless a scheme or a port is given."""
    host = host.strip().strip("\"'").rstrip("/").removesuffix("/v1").removesuffix("/api")
    if "://" in host:
        return host
    address, slash, path = host.partition("/")
    name, colon, port = address.rpartition(":")
    if not colon or address.endswith("]"):
        name, port = address, ""
    name = "127.0.0.1" if name in ("", "0.0.0.0") else name  # a server's "listen everywhere"
    return f"http://{name}:{port or 11434}{slash}{path}"


class OllamaDecoder:
    def __init__(self) -> None:
        self.size = 0
        self.ended = False
        self._calls: list[RawCall] = []
        self._finish = Finish()

    def read(self, chunk: Json) -> list[Part]:
        if chunk.get("error"):
            raise error_in_stream(chunk)
        message: dict[str, Any] = chunk.get("message") or {}
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self._calls.append(RawCall(function.get("name") or "", function.get("arguments"), call.get("id") or ""))
            self.size += len(str(function))
        if chunk.get("done"):
            reason: FinishReason = "length" if chunk.get("done_reason") == "length" else "stop"
            usage = Usage(chunk.get("prompt_eval_count", 0), chunk.get("eval_count", 0), requests=1)
            self.ended, self._finish = True, Finish(reason, usage)
        thought, text = message.get("thinking") or "", message.get("content") or ""
        self.size += len(thought) + len(text)
        parts: list[Part] = [ReasoningEvent(thought)] if thought else []
        return [*parts, TextEvent(text)] if text else parts

    def finish(self) -> list[Part]:
        return [*distinct(self._calls).values(), self._finish]
