"""Rewrite a conversation for a model that has no tool support: tools, calls and results all become text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ferrule.dialects.bodies.writing import json_lines
from ferrule.dialects.defusing import defuse
from ferrule.dialects.dialect import Writing
from ferrule.dialects.reader import read_reply
from ferrule.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage, turns
from ferrule.tools import Tool


@lru_cache(maxsize=32)
def describe_tools(writing: Writing, tools: tuple[Tool, ...]) -> dict[str, str]:
    """The values of `{tools}` and `{tool_names}`."""
    specs = [_defused(tool.spec()) for tool in tools]
    return {"tools": (writing.tools or json_lines)(specs), "tool_names": ", ".join(spec["name"] for spec in specs)}


def system_prompt(writing: Writing, tools: tuple[Tool, ...], instructions: str) -> str:
    if not tools:
        return instructions
    values = describe_tools(writing, tools)
    section = re.sub(r"\{(tools|tool_names)\}", lambda found: values[found[1]], writing.prompt)
    return f"{instructions}\n\n{section}".lstrip()


def write_call(writing: Writing, call: ToolCall, tools: tuple[Tool, ...]) -> str:
    """The call in the dialect's own form if that reads back the same, and otherwise as JSON."""
    name = defuse(call.name)
    text = writing.call(name, call.arguments)
    if writing.json_call is None:
        return text
    if _defused(call.arguments) == call.arguments:
        reply = read_reply(text, [tool for tool in tools if tool.name == call.name])
        if [repr(one.arguments) for one in reply.calls] == [repr(call.arguments)] or _is_invalid(call, tools):
            return text
    return writing.json_call(name, call.arguments)


def _is_invalid(call: ToolCall, tools: tuple[Tool, ...]) -> bool:
    return not any(tool.name == call.name and tool.accepts(call.arguments) for tool in tools)


def write_reply(writing: Writing, message: AssistantMessage, tools: tuple[Tool, ...]) -> str:
    if not message.calls:
        return writing.answer + message.text
    remark = (message.text or (message.reasoning if writing.thought else "")).strip()
    calls = [write_call(writing, call, tools) for call in message.calls]
    return "\n".join([writing.thought + remark, *calls] if remark else calls)


def write_results(writing: Writing, results: Sequence[ToolResult]) -> UserMessage:
    closer = writing.result.rpartition("{text}")[2].strip()  # a registered dialect need not list it as a marker
    bodies = (defuse(result.text).replace(closer, closer and f"{closer[0]}\\{closer[1:]}") for result in results)
    text = "\n".join(writing.result.replace("{text}", body) for body in bodies)
    return UserMessage(text, tuple(file for result in results for file in result.files if file.is_image))


def write_turns(writing: Writing, messages: Sequence[Message], tools: tuple[Tool, ...]) -> list[Message]:
    written: list[Message] = []
    for turn in turns(messages):
        if isinstance(first := turn[0], AssistantMessage):
            written.append(replace(first, text=write_reply(writing, first, tools), calls=()))
        elif isinstance(first, UserMessage):
            written.append(first)
        else:
            written.append(write_results(writing, [one for one in turn if isinstance(one, ToolResult)]))
    return written


def alternating(messages: Sequence[Message]) -> list[Message]:
    """Many chat templates refuse two user turns in a row, as after a run that was cancelled."""
    joined: list[Message] = []
    for message in messages:
        if isinstance(message, UserMessage) and joined and isinstance(last := joined[-1], UserMessage):
            joined[-1] = UserMessage(f"{last.text}\n\n{message.text}", last.files + message.files)
        else:
            joined.append(message)
    return joined


def _defused(value: Any) -> Any:
    if isinstance(value, dict):
        return {_defused(key): _defused(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_defused(item) for item in value]
    return defuse(value) if isinstance(value, str) else value
