"""Chat completions, which most compatible servers speak."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence

from ferrule.messages import Message
from ferrule.models import chat, formats
from ferrule.models.base import Part, Request
from ferrule.models.encoding import Json
from ferrule.models.tool_schemas import fitted
from ferrule.models.wire import Wire
from ferrule.tools import Tool


class ChatWire(Wire):
    def address(self) -> tuple[str, str]:
        return self.target.url, "/chat/completions"

    def send(self, request: Request) -> AsyncGenerator[Part, None]:
        parts, schema = super().send(request), request.output_schema
        return formats.unwrapped(parts) if schema is not None and formats.needs_wrapping(schema) else parts

    def write_body(self, request: Request) -> Json:
        messages = self.history(request, chat.write_instructions(request))
        body: Json = {"model": self.target.model, "messages": messages, "stream": True}
        if self.quirks.stream_usage:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = self.tools(request)
        max_tokens_key = self.quirks.max_tokens_key
        body |= chat.write_settings(request.settings, has_tools=bool(request.tools), max_tokens_key=max_tokens_key)
        if request.output_schema is not None:
            body["response_format"] = formats.response_format(request.output_schema)
        return body

    def write_turn(self, turn: Sequence[Message]) -> list[Json]:
        return chat.write_turn(turn, self.target.name)

    def write_tool(self, tool: Tool) -> Json:
        return {"type": "function", "function": fitted(tool, self.quirks.schemas)}

    def new_decoder(self) -> chat.ChatDecoder:
        return chat.ChatDecoder()

    def remedies(self) -> dict[str, str]:
        wrong = f"Check the model's name, {self.target.model!r}, and the URL, which mostly ends in /v1."
        return super().remedies() | {"not_found": wrong}
