"""Read a conversation's items into messages."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from ferrule.messages import AssistantMessage, File, Message, ToolResult, UserMessage, media_type_of
from ferrule.models.encoding import Json
from ferrule.server.bodies import file_from_data_url, validated
from ferrule.server.errors import invalid
from ferrule.server.gateway.history import earlier_call, later_instructions
from ferrule.server.gateway.turn import TEXT_PARAMETER
from ferrule.server.protocols.fields import as_parts
from ferrule.server.protocols.responses.tools import SEARCH, Tools, flat_name

_HOSTED = re.compile(r"\w+_call(?:_output)?|mcp_\w+|program(?:_output)?|reasoning_deadline|current_time_reminder")
"""What OpenAI's own tools leave in a conversation."""


class Part(BaseModel):
    type: Literal[
        "input_text", "output_text", "text", "summary_text", "reasoning_text", "refusal", "input_image", "input_file"
    ]
    text: str = ""
    refusal: str = ""
    image_url: str | None = None
    file_data: str | None = None
    filename: str | None = None

    @model_validator(mode="after")
    def _has_its_text(self) -> Part:
        if self.type == "input_text" and "text" not in self.model_fields_set:
            raise ValueError("give its text")
        return self


Parts = Annotated[list[Part], BeforeValidator(as_parts)]


class Said(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts


class Thought(BaseModel):
    summary: Parts = Field(default_factory=list)
    content: Parts = Field(default_factory=list)


class Call(BaseModel):
    call_id: str
    name: str = Field(min_length=1)
    namespace: str | None = None
    arguments: Any = None
    input: str = ""


class Result(BaseModel):
    call_id: str
    output: Parts


class Search(BaseModel):
    """The call, its output, or tools that came without one."""

    call_id: str | None = None
    execution: str | None = None
    arguments: Any = None
    tools: list[dict[str, Any]] = Field(default_factory=list)


class Items:
    def __init__(self, tools: Tools) -> None:
        self.instructions: list[str] = []
        self.messages: list[Message] = []
        self.paths: list[str] = []
        """Where each message is in the request."""
        self._tools = tools
        self._hosted_calls: set[str] = set()

    def read(self, item: Json, path: str) -> None:
        if message := self._message(item, path):
            self.messages.append(message)
            self.paths.append(path)

    def _message(self, item: Json, path: str) -> Message | None:
        match kind := item.get("type"):
            case None | "message":
                return self._said(validated(Said, item, path), path)
            case "reasoning":
                thought = validated(Thought, item, path)
                reasoning = _text(thought.content) or _text(thought.summary)
                return AssistantMessage(reasoning=reasoning) if reasoning else None
            case "function_call" | "custom_tool_call":
                call = validated(Call, item, path)
                self._hosted_calls.discard(call.call_id)
                name = flat_name(call.namespace, call.name)
                arguments = call.arguments if kind == "function_call" else {TEXT_PARAMETER: call.input}
                return AssistantMessage(calls=(earlier_call(call.call_id, name, arguments),))
            case "function_call_output" | "custom_tool_call_output":
                result = validated(Result, item, path)
                if result.call_id in self._hosted_calls:  # Codex answers a `local_shell_call` so
                    return None
                return ToolResult(result.call_id, "", True, _text(result.output), _files(result.output, path, "output"))
            case "tool_search_call" | "tool_search_output" | "additional_tools":
                return self._search(kind, validated(Search, item, path), path)
            case str() if _HOSTED.fullmatch(kind[:200]):
                if isinstance(call_id := item.get("call_id"), str):
                    self._hosted_calls.add(call_id)
                return None
        raise invalid(f"{path}.type", "this server cannot read such an item. Send messages, calls and their outputs.")

    def _said(self, said: Said, path: str) -> Message | None:
        text, files = _text(said.content), _files(said.content, path, "content")
        if said.role == "user":
            return UserMessage(text, files)
        if files:
            raise invalid(f"{path}.content", "only a user's message or a tool's output can hold a file. Move it there.")
        if said.role == "assistant":
            return AssistantMessage(text)
        if self.messages:
            return later_instructions(text) if text else None
        self.instructions.append(text)
        return None

    def _search(self, kind: str, search: Search, path: str) -> Message | None:
        names = self._tools.add(search.tools, f"{path}.tools")
        if kind == "additional_tools" or search.execution == "server" or search.call_id is None:
            return None
        if kind == "tool_search_call":
            return AssistantMessage(calls=(earlier_call(search.call_id, SEARCH, search.arguments),))
        found = f"You can now call: {', '.join(names)}." if names else "No tool was found."
        return ToolResult(search.call_id, "", True, found)


def _text(parts: list[Part]) -> str:
    return "\n".join(filter(None, (part.text or part.refusal for part in parts)))


def _files(parts: list[Part], path: str, field: str) -> tuple[File, ...]:
    files = []
    for index, part in enumerate(parts):
        if part.type == "input_image":
            files.append(file_from_data_url(part.image_url or "", "", f"{path}.{field}[{index}].image_url"))
        elif part.type == "input_file":
            data, name = part.file_data or "", part.filename or ""
            if data and ":" not in data:  # OpenAI's reference describes bare base64
                data = f"data:{media_type_of(name)};base64,{data}"
            files.append(file_from_data_url(data, name, f"{path}.{field}[{index}].file_data"))
    return tuple(files)
