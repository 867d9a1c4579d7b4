"""Anthropic's Messages protocol: how a request is written."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

import aiohttp
import orjson

from ferrule.errors import ModelError
from ferrule.events import ReasoningEvent, RetractEvent, TextEvent
from ferrule.messages import NO_USAGE, AssistantMessage, File, Message, ToolCall, ToolResult, UserMessage
from ferrule.models import formats
from ferrule.models.anthropic_reply import OPAQUE_KEY, THINKING, AnthropicDecoder, Pause
from ferrule.models.base import Finish, ModelSettings, Part, Request
from ferrule.models.chat import file_as_text
from ferrule.models.encoding import Json, dumps, given, strictness
from ferrule.models.failures import cannot_force, says
from ferrule.models.portable import portable_id, portable_name
from ferrule.models.signed import SignedWire, filled
from ferrule.models.tool_schemas import fitted
from ferrule.tools import Tool
from ferrule.tools.schema import map_children, types_of

DEFAULT_MAX_TOKENS, _MODEST_MAX_TOKENS = 32_000, 4096
MOST_PAUSES = 10

_CACHE = {"type": "ephemeral"}
_EMPTY = "(empty)"  # the server refuses a text of white space alone
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_ABOUT_MAX_TOKENS = re.compile(r"max_(?:completion_)?tokens|\d+ (?:output tokens|in the completion)")
_STATED_MAX_TOKENS = re.compile(r"max_tokens: \d+ > (\d+)")
_NO_FORCING = "tool_choice.{0,60}not supported"
_THINKS_BY_BUDGET = re.compile(r"claude-(?:3|[a-z]+-4(?:[-.][015])?(?![-.]?\d{1,2}\b))")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_SCHEMA_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "anyOf", "allOf", "$ref", "$defs", "definitions"),
    *("properties", "required", "additionalProperties", "items"),
}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


class AnthropicWire(SignedWire):
    key_header = "x-api-key"
    headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    extras = ("top_k", "min_p", "chat_template_kwargs", "strict")  # llama.cpp and vLLM speak this protocol too
    efforts: ClassVar[Mapping[str, str]] = {"none": "between_tools", "between_tools": "low"}
    opaque_key = OPAQUE_KEY
    stale = re.compile(r"bound to a different|invalid .{0,20} in .{0,12}thinking|thinking.{0,80}be modified", re.I)
    _most_tokens = DEFAULT_MAX_TOKENS

    def address(self) -> tuple[str, str]:
        with suppress(ValueError):  # the transport says what is wrong with it
            url = urlsplit(self.target.url.strip())
            if url.netloc:
                path = url.path.rstrip("/").removesuffix("/v1/messages").removesuffix("/v1")
                return url._replace(path=f"{path}/v1").geturl(), "/messages"
        return self.target.url, "/messages"

    def write_body(self, request: Request) -> Json:
        settings, cache = request.settings, {"cache_control": _CACHE} if self.quirks.cache else {}
        body: Json = {"model": self.target.model, "messages": self.history(request), "stream": True, **cache}
        body["max_tokens"] = settings.max_tokens or self._default_max_tokens(settings)
        if request.instructions.strip():  # with a mark of its own, other conversations share it and the tools
            body["system"] = orjson.Fragment(dumps([_text(request.instructions) | cache]))
        if request.tools:
            body["tools"] = self.tools(request)
            if choice := settings.tool_choice:
                named = {"type": "tool", "name": portable_name(choice)}
                body["tool_choice"] = {"type": _CHOICES[choice]} if choice in _CHOICES else named
        body |= given(temperature=settings.temperature, stop_sequences=list(settings.stop or ()) or None)
        if settings.temperature is None:  # newer models refuse both together
            body |= given(top_p=settings.top_p)
        if settings.reasoning_effort:
            body |= self._thinking(settings.reasoning_effort, body)
        if request.output_schema is not None and (schema := _output_schema(request.output_schema)):
            held = {"type": "json_schema", "schema": orjson.Fragment(dumps(schema))}
            body.setdefault("output_config", {})["format"] = held
        body.update(request.extra or ())
        return body

    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        first = turn[0]
        if isinstance(first, UserMessage):
            return [{"role": "user", "content": _content(first.text, first.files)}]
        if isinstance(first, AssistantMessage):
            blocks = _assistant_blocks(self.own(first).get("layout", ()), first)
            return [{"role": "assistant", "content": blocks}] if blocks else []
        return [{"role": "user", "content": [_result(one) for one in turn if isinstance(one, ToolResult)]}]

    def write_tool(self, tool: Tool) -> Json:
        spec = fitted(tool, self.quirks.schemas) | strictness(tool)
        return {"input_schema" if key == "parameters" else key: value for key, value in spec.items() if value}

    def new_decoder(self, request: Request) -> AnthropicDecoder:
        return AnthropicDecoder()

    def amended(self, request: Request, error: ModelError) -> Request | None:
        settings = request.settings
        if settings.tool_choice not in (None, "auto", "none") and says(_NO_FORCING, error):
            raise cannot_force(self.target.name)
        if settings.max_tokens or not (error.status and _ABOUT_MAX_TOKENS.search(str(error))):
            return None
        stated = _STATED_MAX_TOKENS.search(str(error))
        fewer = int(stated[1]) if stated else _MODEST_MAX_TOKENS
        if not (stated or fewer < self._default_max_tokens(settings)):
            return None
        if error.kind != "overflow":  # which says more of this conversation than of the model
            self._most_tokens = fewer
        return replace(request, settings=replace(settings, max_tokens=fewer))

    async def exchange(self, request: Request) -> AsyncGenerator[Part, None]:
        """The server pauses a long turn of its own tools, and goes on when it gets the turn back."""
        earlier: list[TextEvent | ReasoningEvent] = []
        layout: list[Json] = []
        messages, usage = request.messages, NO_USAGE
        for _ in range(MOST_PAUSES + 1):
            shown, finish = [*earlier], Finish()
            async with aclosing(super().exchange(request)) as parts:
                async for part in parts:
                    if isinstance(part, Finish):
                        finish = part
                        continue
                    yield part
                    if isinstance(part, TextEvent | ReasoningEvent):
                        shown.append(part)
                    elif isinstance(part, RetractEvent):
                        shown = [*earlier]
                        for kept in earlier:
                            yield kept
            earlier, usage = shown, usage + finish.usage
            layout = layout + (finish.opaque or {}).get(OPAQUE_KEY, {}).get("layout", [])
            # Text and calls alone are rebuilt from the message.
            opaque = {OPAQUE_KEY: {"layout": layout}} if any("slot" not in entry for entry in layout) else None
            if not isinstance(finish, Pause):
                break
            text = "".join(part.text for part in shown if isinstance(part, TextEvent))
            so_far = AssistantMessage(text, model=self.target.name, opaque=opaque)
            request = replace(request, messages=[*messages, so_far])
        yield Finish(finish.reason, usage, opaque)

    async def check(self) -> str:
        try:
            return await super().check()
        except ModelError as error:
            if error.kind == "not_found":  # the list leaves out aliases
                with suppress(aiohttp.ClientError, OSError, ValueError):
                    async with await self.endpoint.get(f"models/{self.target.model}", 15) as response:
                        if response.status == 200 and b'"display_name"' in await response.read():
                            return "is served, under an alias"
            raise

    def _default_max_tokens(self, settings: ModelSettings) -> int:
        size = settings.context_size or self.target.profile.context_size
        return min(self._most_tokens, max(size // 4, 1)) if size else self._most_tokens

    def _thinking(self, effort: str, body: Json) -> Json:
        if effort in ("none", "between_tools"):
            return {"thinking": {"type": "disabled" if effort == "none" else effort}}
        if not _THINKS_BY_BUDGET.search(self.target.model):
            config = {"effort": "low" if effort == "minimal" else effort}
            return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": config}
        least, forced = _BUDGETS["minimal"], body.get("tool_choice", {}).get("type") in ("any", "tool")
        if forced or body["max_tokens"] <= least:  # the server refuses a budget with either
            return {}
        room: int = body["max_tokens"] * 3 // 4
        budget = max(least, min(_BUDGETS.get(effort, room), room))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _assistant_blocks(layout: Sequence[Json], message: AssistantMessage) -> list[Json]:
    blocks: list[Json] = []
    for entry, value in filled(layout, message):
        if isinstance(value, ToolCall):
            name = portable_name(value.name)
            blocks.append({"type": "tool_use", "id": portable_id(value.id), "name": name, "input": value.arguments})
        elif value and value.strip():
            blocks.append(_text(value))
        elif "type" in entry:
            blocks.append(entry)
    while blocks and blocks[-1]["type"] in THINKING:  # a turn may not end in it
        blocks.pop()
    return blocks


def _result(result: ToolResult) -> Json:
    files = [file for file in result.files if file.media_type in _IMAGES]
    content = _content(result.text, files) if files or not result.text.strip() else result.text
    block = {"type": "tool_result", "tool_use_id": portable_id(result.id), "content": content}
    return block if result.ok else block | {"is_error": True}


def _content(text: str, files: Sequence[File]) -> list[Json]:
    return [*map(_file, files), *([_text(text)] if text.strip() else [])] or [_text(_EMPTY)]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _file(file: File) -> Json:
    if file.media_type not in (*_IMAGES, "application/pdf"):
        return _text(file_as_text(file))
    source = {"type": "base64", "media_type": file.media_type, "data": base64.b64encode(file.data).decode()}
    return {"type": "image" if file.is_image else "document", "source": source}


def _output_schema(schema: Mapping[str, Any]) -> Json | None:
    """Bounds become words, and the answer is still checked against them. None if a right answer would be barred."""
    expressible = True

    def fit(node: Any, _: str = "") -> Any:
        nonlocal expressible
        if not isinstance(node, Mapping):
            expressible &= node is False
            return node
        kept = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
        rest = {key: kept.pop(key) for key in list(kept) if not _is_taken(key, kept[key])}
        expressible &= bool(kept.keys() & {"type", "anyOf", "allOf", "$ref", "enum", "const"})
        if "object" in types_of(kept):
            others = kept.get("additionalProperties")
            expressible &= others is False or (others is None and bool(kept.get("properties")))
            kept["additionalProperties"] = False
        expressible &= not (rest.keys() & {"prefixItems", "patternProperties"})
        if rest:
            kept["description"] = f"{kept.get('description', '')} {json.dumps(rest, ensure_ascii=False)}".strip()
        return map_children(kept, fit)

    fitting: Json = fit(formats.response_format(schema)["json_schema"]["schema"])
    return fitting if expressible else None


def _is_taken(key: str, value: object) -> bool:
    return key in _SCHEMA_KEYWORDS or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1))
