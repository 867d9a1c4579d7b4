"""Gemini's generateContent."""

from __future__ import annotations

import base64
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any, ClassVar
from urllib.parse import quote

from ferrule.errors import ModelError, ModelErrorKind
from ferrule.events import ReasoningEvent, RetractEvent, TextEvent
from ferrule.messages import (
    AssistantMessage,
    File,
    FinishReason,
    Message,
    RawCall,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from ferrule.models.base import UNCOUNTED, Finish, Part, Request
from ferrule.models.chat import file_as_text
from ferrule.models.encoding import Json, given
from ferrule.models.endings import ending_of, finish_reason
from ferrule.models.failures import error_in_stream
from ferrule.models.portable import portable_id, portable_name
from ferrule.models.resent import distinct
from ferrule.models.slips import read_slip
from ferrule.models.tool_schemas import fitted
from ferrule.models.wire import Wire
from ferrule.tools import Tool
from ferrule.tools.schema import inline_refs

_KEY = "gemini"
_SIGNATURE = "thoughtSignature"
_UNSIGNED = {_SIGNATURE: "skip_thought_signature_validator"}  # Google's placeholder for calls that it did not make
_BEFORE_3 = re.compile(r"gemini-[12]\b")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_BUDGETS = {"minimal": 512, "low": 1024, "medium": 8192, "high": 24_576, "xhigh": 24_576}

_SLIPS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_REASONS: dict[str, FinishReason] = {
    "STOP": "stop",
    **dict.fromkeys(_SLIPS, "stop"),
    **dict.fromkeys(("CONTINUATION", "TOO_MANY_TOOL_CALLS"), "length"),
}
_FAILURES: dict[str, ModelErrorKind] = {  # any other reason counts as the server's failure, which may pass
    "MISSING_THOUGHT_SIGNATURE": "request",
    "NO_IMAGE": "request",
    "PUP_LIMITED_DISABLED": "key",
}


class GeminiWire(Wire):
    key_header = "x-goog-api-key"
    models_path = "models?pageSize=1000"
    extras = ("top_k", "strict")
    efforts: ClassVar[Mapping[str, str]] = {"none": "low", "off": "low", "minimal": "low", "xhigh": "high"}

    def address(self) -> tuple[str, str]:
        base, mark, query = self.target.url.strip().partition("?")
        base, model = base.rstrip("/"), self.target.model
        if not re.search(r"[^/]/v\d\w*(/|$)", base):
            base += "/v1beta"
        kind, slash, name = model.partition("/")
        if not (slash and kind in ("models", "tunedModels")):
            kind, name = "models", model
        return base + mark + query, f"/{kind}/{quote(name, safe='')}:streamGenerateContent?alt=sse"

    async def send(self, request: Request) -> AsyncGenerator[Part, None]:
        """A long reply comes in several responses, each with the token that asks for the next."""
        body = self.write_body(request)
        earlier = latest = GeminiDecoder()

        def new_decoder() -> GeminiDecoder:
            nonlocal latest
            latest = GeminiDecoder(request, earlier)
            return latest

        while True:
            async with aclosing(self.post(body, request, new_decoder)) as parts:
                async for part in parts:
                    yield part
                    if type(part) is RetractEvent:
                        for shown in _events(earlier.parts):
                            yield shown
            if not latest.continuation:
                return
            earlier, body = latest, body | {"continuationToken": latest.continuation}

    def write_body(self, request: Request) -> Json:
        settings = request.settings
        body: Json = {"contents": self.history(request)}
        if request.instructions:
            body["systemInstruction"] = {"parts": [{"text": request.instructions}]}
        if request.tools:
            body["tools"] = [{"functionDeclarations": self.tools(request)}]
            if settings.tool_choice in (None, "auto") and any(tool.is_strict for tool in request.tools):
                body["toolConfig"] = {"functionCallingConfig": {"mode": "VALIDATED"}}  # ANY is strict already
            elif choice := settings.tool_choice:
                named = {} if choice in _MODES else {"allowedFunctionNames": [portable_name(choice)]}
                body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES.get(choice, "ANY"), **named}}
        config = given(
            temperature=settings.temperature,
            topP=settings.top_p,
            topK=(request.extra or {}).get("top_k"),
            seed=settings.seed,
            maxOutputTokens=settings.max_tokens,
            stopSequences=settings.stop or None,
            thinkingConfig=self._thinking(settings.reasoning_effort) if settings.reasoning_effort else None,
        )
        if request.output_schema is not None:
            schema = inline_refs(dict(request.output_schema))
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        return body | {"generationConfig": config} if config else body

    def _thinking(self, effort: str) -> Json:
        effort = effort.strip().lower()
        if effort in ("none", "off", "0"):
            return {"thinkingBudget": 0} if _BEFORE_3.search(self.target.model) else {"thinkingLevel": "MINIMAL"}
        if effort == "on" or effort.isdecimal():
            return {"includeThoughts": True, "thinkingBudget": -1 if effort == "on" else int(effort)}
        if effort in _BUDGETS and _BEFORE_3.search(self.target.model):
            return {"includeThoughts": True, "thinkingBudget": _BUDGETS[effort]}
        return {"includeThoughts": True, "thinkingLevel": effort.upper()}

    def write_tool(self, tool: Tool) -> Json:
        spec = dict(fitted(tool, self.quirks.schemas))
        spec["parametersJsonSchema"] = spec.pop("parameters")
        return spec

    def new_decoder(self, request: Request) -> GeminiDecoder:
        return GeminiDecoder(request)

    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        first = turn[0]
        if isinstance(first, UserMessage):
            parts = [*map(_write_file, first.files), *([{"text": first.text}] if first.text else [])]
            return [{"role": "user", "parts": parts or [{"text": "(empty)"}]}]  # an empty text is refused
        if isinstance(first, AssistantMessage):
            parts = _write_reply(first, own=first.model == self.target.name)
            return [{"role": "model", "parts": parts}] if parts else []
        return self._write_results([one for one in turn if isinstance(one, ToolResult)], asked)

    def _write_results(self, results: list[ToolResult], asked: AssistantMessage) -> list[Json]:
        calls = {call.id: _identity(call, own=asked.model == self.target.name) for call in asked.calls}
        parts: list[Json] = []
        apart: list[Json] = []
        for result in results:
            response = calls.get(result.id) or {"name": portable_name(result.name)}
            response["response"] = {"output" if result.ok else "error": result.text}
            images = [_write_file(file) for file in result.files if file.is_image]
            if _BEFORE_3.search(self.target.model):  # their results hold only JSON
                apart += images
            elif images:
                response["parts"] = images
            parts.append({"functionResponse": response})
        later = [{"role": "user", "parts": [{"text": "The images that the tools returned:"}, *apart]}] if apart else []
        return [{"role": "user", "parts": parts}, *later]


def _write_file(file: File) -> Json:
    if not (file.is_image or file.media_type == "application/pdf"):
        return {"text": file_as_text(file)}
    return {"inlineData": {"mimeType": file.media_type, "data": base64.b64encode(file.data).decode()}}


def _kept(opaque: Mapping[str, Any] | None, *, own: bool) -> Any:
    return opaque.get(_KEY) if own and opaque else None


def _identity(call: ToolCall, *, own: bool) -> Json:
    has_id = (_kept(call.opaque, own=own) or {}).get("has_id")
    return given(name=portable_name(call.name), id=portable_id(call.id) if has_id else None)


def _write_call(call: ToolCall, *, own: bool) -> Json:
    kept = _kept(call.opaque, own=own)
    signature = _UNSIGNED if kept is None else given(thoughtSignature=kept.get(_SIGNATURE))
    return {"functionCall": _identity(call, own=own) | {"args": call.arguments}, **signature}


def _write_reply(message: AssistantMessage, *, own: bool) -> list[Json]:
    """Fill the reply's outline with the message's text and calls."""
    outline: list[Json] = _kept(message.opaque, own=own) or []
    calls, text = [_write_call(call, own=own) for call in message.calls], message.text
    unchanged = sum(slot.get("length", 0) for slot in outline) == len(text)
    parts: list[Json] = []
    if text and not any(slot.get("length") for slot in outline):
        parts.append({"text": text})
    for slot in outline:
        if "call" in slot:
            parts += [calls.pop(0)] if calls else []
        elif "length" in slot:
            end = slot["length"] if unchanged or not slot["length"] else len(text)
            piece, text = text[:end], text[end:]
            if piece or slot.get(_SIGNATURE):
                parts.append(given(text=piece, thoughtSignature=slot.get(_SIGNATURE)))
        else:
            parts.append(slot)
    return parts + calls


class GeminiDecoder:
    """`earlier` read the response that this one continues."""

    is_thinking = False

    def __init__(self, request: Request | None = None, earlier: GeminiDecoder | None = None) -> None:
        self.size: int = earlier.size if earlier else 0
        self.ended = False
        self.continuation = ""
        self.parts: list[Json] = [*earlier.parts] if earlier else []
        self.usage: Usage = UNCOUNTED
        self.earlier_usage: Usage = earlier.earlier_usage + earlier.usage if earlier and earlier.ended else Usage()
        self._request, self._began_at = request, self.size
        self._reason: FinishReason = "stop"
        self._slip: str | None = None

    @property
    def is_filtered(self) -> bool:
        return self._reason == "filter"

    def read(self, chunk: Json) -> list[Part]:
        if chunk.get("error"):
            raise error_in_stream(chunk)
        if usage := chunk.get("usageMetadata"):
            read = usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0)
            written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
            self.usage = Usage(read, written, usage.get("cachedContentTokenCount", 0), 1)
        if not (candidates := chunk.get("candidates")):
            if reason := (chunk.get("promptFeedback") or {}).get("blockReason"):
                raise ModelError(f"the prompt was blocked ({reason})", "refusal")
            return []
        candidate = candidates[0]
        parts = (candidate.get("content") or {}).get("parts") or ()
        for part in parts:
            self.size += len(part["text"]) if "text" in part else len(str(part))
        self.parts += parts
        if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
            self._end(reason, candidate)
        return _events(parts)

    def _end(self, reason: str, candidate: Json) -> None:
        said = candidate.get("finishMessage") or ""
        is_known = reason in _REASONS or ending_of(reason) in ("length", "filter", "overflow")
        if reason in _FAILURES or not is_known:
            raise ModelError(f"the reply ended with {reason}. {said}", _FAILURES.get(reason, "outage"))
        self.ended, self._reason = True, _REASONS.get(reason) or finish_reason(reason)
        if reason in _SLIPS:
            self._slip = re.sub("(?i)^(malformed|unexpected) (function|tool) call:?", "", said).strip()
            self.size += len(said)
        elif reason == "CONTINUATION" and self.size > self._began_at:
            self.continuation = candidate.get("continuationToken") or ""

    def finish(self) -> list[Part]:
        if self.continuation:
            return []
        calls = [*distinct([_read_call(part) for part in self.parts if "functionCall" in part]).values()]
        if self._slip is not None:
            calls += read_slip(self._slip, "the call was malformed", self._request)
        signed = any(part.get(_SIGNATURE) and "functionCall" not in part for part in self.parts)
        opaque = {_KEY: _outline(self.parts)} if signed else None
        return [*calls, Finish(self._reason, self.earlier_usage + self.usage, opaque)]


def _events(parts: Sequence[Json]) -> list[Part]:
    return [(ReasoningEvent if part.get("thought") else TextEvent)(part["text"]) for part in parts if part.get("text")]


def _read_call(part: Json) -> RawCall:
    call = part["functionCall"]
    kept = given(thoughtSignature=part.get(_SIGNATURE), has_id=bool(call.get("id")) or None)
    return RawCall(call.get("name") or "", call.get("args") or {}, call.get("id") or "", {_KEY: kept})


def _outline(parts: list[Json]) -> list[Json]:
    """Where the signatures stood. Text and calls are only marked, as the message holds them."""
    outline: list[Json] = []
    for plain, group in groupby(parts, lambda part: "text" in part and not part.get(_SIGNATURE)):
        if plain:
            outline.append({"length": sum(len(part["text"]) for part in group if not part.get("thought"))})
            continue
        for part in group:
            if "functionCall" in part:
                outline.append({"call": True})
            elif "text" in part and not part.get("thought"):
                outline.append({"length": len(part["text"]), _SIGNATURE: part[_SIGNATURE]})
            elif part.get(_SIGNATURE):
                outline.append(part)
    return outline
