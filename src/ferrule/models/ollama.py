"""A model behind Ollama's own API. Its OpenAI-style route cannot be stopped from dropping old messages."""

from __future__ import annotations

import asyncio
import base64
import os
import re
from collections.abc import Sequence
from typing import Any

from ferrule.events import ReasoningEvent, TextEvent
from ferrule.messages import AssistantMessage, Message, RawCall, Usage, UserMessage
from ferrule.models import chat
from ferrule.models.base import Finish, Part, Request
from ferrule.models.context_length import smallest
from ferrule.models.encoding import Json, given
from ferrule.models.endings import finish_reason, notice_if_unknown
from ferrule.models.failures import cannot_force, error_in_stream
from ferrule.models.portable import portable_id, portable_name
from ferrule.models.providers import origin
from ferrule.models.resent import distinct
from ferrule.models.wire import Wire

LEAST_CONTEXT_SIZE = 16_384  # Ollama's default on a small machine, 4,096, is filled by a few tool results
_THINK: dict[str, bool | str] = {"none": False, "off": False, "on": True, "minimal": "low", "xhigh": "high"}


class OllamaWire(Wire):
    models_path = "api/tags"
    extras = ("top_k", "min_p", "chat_template_kwargs")

    def address(self) -> tuple[str, str]:
        return host_url(self.target.url), "/api/chat"

    def write_body(self, request: Request) -> Json:
        settings, extra = request.settings, request.extra or {}
        if request.tools and settings.tool_choice not in (None, "auto", "none"):
            raise cannot_force("Ollama")
        options = given(
            num_ctx=settings.context_size or self.target.profile.context_size,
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
            think = template.get("enable_thinking", template.get("reasoning_effort"))
            body |= given(think=_THINK.get(str(think), think))
        return body

    def new_decoder(self, request: Request) -> OllamaDecoder:
        return OllamaDecoder()

    async def context_in_use(self) -> int | None:
        """A request's size beats all that the user has set in Ollama, so it must not be less than any of that."""
        shown, running = await asyncio.gather(self._shown(), self.endpoint.ask_beside("/api/ps", None, {}))
        own = _own_length(shown)
        if is_in_cloud(self.target.model) or shown.get("remote_host") or origin(self.target.url)[1] == "ollama.com":
            return own
        names = (self.target.model.lower(), f"{self.target.model.lower()}:latest")
        loaded = [one.get("context_length") for one in running.get("models") or () if one["name"].lower() in names]
        in_modelfile = re.findall(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        chosen = [*loaded, *(in_modelfile or [os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()])]
        size = max([LEAST_CONTEXT_SIZE, *(int(one) for one in chosen if str(one).isdecimal())])
        return smallest(size, own) if shown or running else None

    async def context_length(self) -> int | None:
        return _own_length(await self._shown())

    async def _shown(self) -> Json:
        return await self.endpoint.ask_beside("/api/show", {"model": self.target.model}, {})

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
            "unreachable": "Start Ollama with `ollama serve`, or set OLLAMA_HOST to its address.",
            "overflow": "Raise context_size, or start a new session.",
        }


def is_in_cloud(model: str) -> bool:
    """Such a model always has its whole context."""
    return model.lower().endswith((":cloud", "-cloud"))


def _own_length(shown: Json) -> int | None:
    """Ollama lowers `num_ctx` to this without a word."""
    facts = shown.get("model_info") or {}
    return smallest(facts.get(f"{facts.get('general.architecture')}.context_length"))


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
    is_thinking = is_filtered = False  # Ollama has no filter

    def __init__(self) -> None:
        self.size = 0
        self.ended = False
        self._calls: list[RawCall] = []
        self._last: list[Part] = [Finish()]

    def read(self, chunk: Json) -> list[Part]:
        if chunk.get("error"):
            raise error_in_stream(chunk)
        message: dict[str, Any] = chunk.get("message") or {}
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self._calls.append(RawCall(function.get("name") or "", function.get("arguments"), call.get("id") or ""))
            self.size += len(str(function))
        if chunk.get("done"):
            reason = chunk.get("done_reason")
            usage = Usage(chunk.get("prompt_eval_count", 0), chunk.get("eval_count", 0), requests=1)
            self.ended, self._last = True, [*notice_if_unknown(reason), Finish(finish_reason(reason), usage)]
        thought, text = message.get("thinking") or "", message.get("content") or ""
        self.size += len(thought) + len(text)
        parts: list[Part] = [ReasoningEvent(thought)] if thought else []
        return [*parts, TextEvent(text)] if text else parts

    def finish(self) -> list[Part]:
        return [*distinct(self._calls).values(), *self._last]
