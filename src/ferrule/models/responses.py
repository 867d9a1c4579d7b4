"""OpenAI's Responses protocol, used without state: the server stores nothing, and reasoning travels encrypted."""

from __future__ import annotations

import base64
import re
from collections.abc import AsyncGenerator, Sequence
from typing import Any
from urllib.parse import urlsplit

import orjson

from ferrule.errors import ModelError
from ferrule.events import ReasoningEvent, TextEvent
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
from ferrule.models import formats
from ferrule.models.base import Finish, Part, Request
from ferrule.models.chat import file_as_text
from ferrule.models.encoding import Json, dumps, given
from ferrule.models.endings import ending_of, finish_reason
from ferrule.models.failures import error_in_stream
from ferrule.models.portable import portable_id, portable_name
from ferrule.models.resent import distinct, is_blank, joined
from ferrule.models.signed import SignedWire, call_slot, filled, text_slot
from ferrule.models.stopping import stopped
from ferrule.models.tool_schemas import fitted
from ferrule.tools import Tool

_OPAQUE_KEY = "responses"
_LEAST_MAX_TOKENS = 16  # the server refuses fewer
_EXTRAS = {
    "include": re.compile(r"encrypted content is not supported|parameter\W{1,4}include", re.I),
    "summary": re.compile(r"reasoning summaries|reasoning\.summary", re.I),
}
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesWire(SignedWire):
    opaque_key = _OPAQUE_KEY
    stale = re.compile(
        r"encrypted content .{0,200}could not be|without its required|item with id .{0,99}not found", re.I
    )
    _refused: frozenset[str] = frozenset()

    def address(self) -> tuple[str, str]:
        if not self.is_azure():
            return self.target.url, "/responses"
        # The portal shows the resource's root, or a whole URL of the older, dated API.
        url = urlsplit(self.target.url.strip())
        path = url.path.rstrip("/").removesuffix("/responses")
        if not path.endswith("/v1"):
            path = re.sub("/openai(/.*)?$", "", path) + "/openai/v1"
        query = "&".join(pair for pair in url.query.split("&") if not pair.startswith("api-version=2"))
        return url._replace(path=path, query=query).geturl(), "/responses"

    def exchange(self, request: Request) -> AsyncGenerator[Part, None]:
        parts, stop = super().exchange(request), [*filter(None, request.settings.stop or ())]
        return stopped(parts, stop) if stop else parts

    def write_body(self, request: Request) -> Json:
        settings = request.settings
        body: Json = {"model": self.target.model, "input": self.history(request), "stream": True, "store": False}
        if "include" not in self._refused:
            body["include"] = ["reasoning.encrypted_content"]
        if request.instructions:
            body["instructions"] = orjson.Fragment(dumps(request.instructions))
        if request.tools:
            body["tools"] = self.tools(request)
            if choice := settings.tool_choice:
                named = {"type": "function", "name": portable_name(choice)}
                body["tool_choice"] = choice if choice in ("auto", "none", "required") else named
        most = settings.max_tokens and max(settings.max_tokens, _LEAST_MAX_TOKENS)
        body |= given(temperature=settings.temperature, top_p=settings.top_p, max_output_tokens=most)
        if effort := settings.reasoning_effort:
            silent = effort == "none" or "summary" in self._refused
            body["reasoning"] = given(effort=effort, summary=None if silent else "auto")
        if request.output_schema is not None:
            held = {"type": "json_schema"} | formats.response_format(request.output_schema)["json_schema"]
            body["text"] = {"format": orjson.Fragment(dumps(held))}
        body.update(request.extra or ())
        return body

    def write_turn(self, turn: Sequence[Message], asked: AssistantMessage) -> list[Json]:
        first = turn[0]
        if isinstance(first, UserMessage):
            return [{"role": "user", "content": _content(first.text, first.files)}]
        if isinstance(first, AssistantMessage):
            return _assistant_items(self.own(first).get("layout", ()), first)
        return [_result(one) for one in turn if isinstance(one, ToolResult)]

    def write_tool(self, tool: Tool) -> Json:
        # Left out, `strict` is on, and the model then invents a value for every optional argument.
        return {"type": "function", **fitted(tool, self.quirks.schemas), "strict": tool.is_strict}

    def new_decoder(self, request: Request) -> ResponsesDecoder:
        return ResponsesDecoder()

    def amended(self, request: Request, error: ModelError) -> Request | None:
        refused = {name for name, words in _EXTRAS.items() if words.search(str(error))}
        self._refused |= refused
        return request if refused else None


def _assistant_items(layout: Sequence[Json], message: AssistantMessage) -> list[Json]:
    """The server pairs reasoning with the item after it by their ids, and refuses either without the other."""
    items: list[Json] = []
    waiting: list[Json] = []
    entries = list(filled(layout, message))
    paired = all(value for entry, value in entries if "slot" in entry)
    for entry, value in entries:
        if entry.get("type") == "reasoning":
            waiting += [entry] if paired else []
            continue
        id = entry.get("id") if paired else None
        if isinstance(value, ToolCall):
            call = {"call_id": portable_id(value.id), "name": portable_name(value.name)}
            item = given(type="function_call", id=id, **call, arguments=dumps(value.arguments).decode())
        elif value:
            item = given(type="message", role="assistant", content=value, phase=entry.get("phase"))
            if id:
                content = [{"type": "output_text", "text": value, "annotations": []}]
                item |= {"id": id, "status": "completed", "content": content}
        elif "type" in entry and paired:
            item = entry
        else:
            continue
        items += [*waiting, item]
        waiting = []
    return items


def _result(result: ToolResult) -> Json:
    output = _content(result.text, [file for file in result.files if file.is_image])
    return {"type": "function_call_output", "call_id": portable_id(result.id), "output": output}


def _content(text: str, files: Sequence[File]) -> str | list[Json]:
    return [{"type": "input_text", "text": text}, *map(_file, files)] if files else text


def _file(file: File) -> Json:
    if not (file.is_image or file.media_type == "application/pdf"):
        return {"type": "input_text", "text": file_as_text(file)}
    url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
    if file.is_image:
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name or "file.pdf", "file_data": url}


class ResponsesDecoder:
    """Deltas are shown, and whole items are kept."""

    def __init__(self) -> None:
        self.size, self.ended = 0, False
        self._items: list[Json] = []
        self._begun: list[tuple[Json, list[str]]] = []
        """Each call as it was announced, with the pieces of its arguments."""
        self._pieces: dict[object, list[str]] = {}
        self._response: Json = {}
        self._wrote = self._thought = self.is_thinking = self.is_filtered = False

    def read(self, chunk: Json) -> list[Part]:
        kind = chunk.get("type") or ""
        if isinstance(delta := chunk.get("delta"), str):
            self.size += len(delta)
            if delta and kind in _TEXT_DELTAS:
                self._wrote = True
                return [TextEvent(delta)]
            if delta and kind in _REASONING_DELTAS:
                self._thought = True
                return [ReasoningEvent(delta)]
            if kind == "response.function_call_arguments.delta":
                self._pieces.get(chunk.get("output_index", chunk.get("item_id")), []).append(delta)
        elif kind == "error" or chunk.get("error"):
            raise error_in_stream({"error": chunk.get("error") or chunk})
        elif kind == "response.output_item.added":
            item = chunk.get("item") or {}
            self.is_thinking = item.get("type") == "reasoning"
            if item.get("type") == "function_call":
                pieces = self._pieces[chunk.get("output_index", item.get("id"))] = []
                self._begun.append((item, pieces))
                self.size += 1
        elif kind == "response.function_call_arguments.done" and isinstance(whole := chunk.get("arguments"), str):
            if not is_blank(whole):
                self._pieces.get(chunk.get("output_index", chunk.get("item_id")), [])[:] = [whole]
        elif kind == "response.output_item.done":
            item = chunk["item"]
            self._items.append(item)
            self.size += 1 + len(item.get("encrypted_content") or "")
        elif kind == "response.reasoning_summary_part.added" and self._thought:
            return [ReasoningEvent("\n\n")]
        elif kind in _ENDS or chunk.get("object") == "response":  # the second is a reply that was not streamed
            response = self._response = chunk.get("response", chunk)
            if kind == "response.failed" or response.get("status") in ("failed", "cancelled") or response.get("error"):
                raise error_in_stream({"error": response.get("error") or "the reply failed, with no cause given"})
            self.ended, self.is_filtered = True, _reason(response) == "filter"
        return []

    def finish(self) -> list[Part]:
        response = self._response
        items = self._whole_items()
        parts: list[Part] = []
        calls: list[Part] = []
        layout: list[Json] = []
        # Nothing is stored, so an id alone brings no reasoning back, and the ids that point to it must go too.
        whole = all(
            item.get("encrypted_content") or item.get("content") for item in items if item["type"] == "reasoning"
        )
        keeps_ids = whole and any(item["type"] == "reasoning" for item in items)
        for item in items:
            kept = given(id=item.get("id") if keeps_ids else None, phase=item.get("phase"))
            if item["type"] == "function_call":
                calls.append(_read_call(item))
                layout.append(call_slot(**kept))
            elif item["type"] == "message":
                text = _text_of(item.get("content"), "")
                parts += [TextEvent(text)] if text and not self._wrote else []
                layout.append(text_slot(text, **kept))
            else:
                if item["type"] == "reasoning" and not self._thought:
                    thought = _text_of(item.get("summary") or item.get("content"), "\n\n")
                    parts += [ReasoningEvent(thought)] if thought else []
                layout += [given(**item)] if whole else []
        plain = all(entry.keys() <= {"slot", "length"} for entry in layout)
        opaque = None if plain else {_OPAQUE_KEY: {"layout": layout}}
        return [*parts, *calls, Finish(_reason(response, items), _usage(response.get("usage") or {}), opaque)]

    def _whole_items(self) -> list[Json]:
        """A call is told up to three times, and a proxy may leave any of them out, or empty."""
        listed, cut_off = self._response.get("output") or [], _reason(self._response) != "stop"
        begun = [
            item | {"arguments": joined(pieces, cut_off=cut_off) or item.get("arguments")}
            for item, pieces in self._begun
        ]
        items = max(self._items, listed, key=len)
        if not any(item["type"] == "function_call" for item in items):
            items = [*items, *([item for item in (*self._items, *listed) if item["type"] == "function_call"] or begun)]
        told = {
            (item.get("call_id"), item.get("name")): item["arguments"]
            for item in (*begun, *listed, *self._items)
            if item.get("call_id") and not is_blank(item.get("arguments"))
        }
        calls = distinct([_read_call(item) if item["type"] == "function_call" else RawCall("") for item in items])
        return [
            items[at] | given(arguments=(is_blank(call.arguments) and told.get((call.id, call.name))) or call.arguments)
            for at, call in calls.items()
        ]


def _read_call(item: Json) -> RawCall:
    arguments = item.get("arguments")
    return RawCall(
        item["name"], joined([arguments]) if type(arguments) is str else arguments, item.get("call_id") or ""
    )


def _text_of(content: Any, between: str) -> str:
    return between.join(part.get("text") or part.get("refusal") or "" for part in content or ())


def _reason(response: Json, items: Sequence[Json] = ()) -> FinishReason:
    cause = (response.get("incomplete_details") or {}).get("reason")
    if ending_of(cause) in ("filter", "overflow"):
        return finish_reason(cause)
    if any(part.get("refusal") for item in items if item["type"] == "message" for part in item.get("content") or ()):
        return "filter"
    return "length" if cause or response.get("status") == "incomplete" else "stop"


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(int(usage.get("input_tokens") or 0), int(usage.get("output_tokens") or 0), cached, 1, written)
