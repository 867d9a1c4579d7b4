"""The same request in each of the gateway's protocols, and how to read its reply, whole or streamed."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import NamedTuple

from rig import Json

SCHEMA = {"type": "object", "properties": {"tag": {"type": "string"}}, "required": ["tag"]}
REMARK, INPUT, RESULT = "I will look at the next one.", {"tag": "earlier"}, "One line of a file that was read.\n" * 30


class Protocol(NamedTuple):
    path: str
    write: Callable[[str, str, int], Json]
    """From the prompt, the tool's description if there is a tool, and the number of earlier steps."""
    read: Callable[[list[Json]], tuple[str, str]]
    """The text and the call's arguments, from the events or from the one whole reply."""


def conversation(prompt: str, steps: int, step: Callable[[str], list[Json]]) -> list[Json]:
    earlier = [message for number in range(steps) for message in step(f"call_{number}")]
    opening = [{"role": "user", "content": "Read them all."}] if steps else []
    return [*opening, *earlier, {"role": "user", "content": prompt}]


def write_chat(prompt: str, tool: str, steps: int) -> Json:
    def step(id: str) -> list[Json]:
        call = {"id": id, "type": "function", "function": {"name": "echo", "arguments": json.dumps(INPUT)}}
        return [
            {"role": "assistant", "content": REMARK, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": RESULT},
        ]

    tools = [{"type": "function", "function": {"name": "echo", "description": tool, "parameters": SCHEMA}}]
    return {"messages": conversation(prompt, steps, step)} | ({"tools": tools} if tool else {})


def read_chat(chunks: list[Json]) -> tuple[str, str]:
    if len({chunk["id"] for chunk in chunks}) != 1:
        raise ValueError("the chunks belong to several completions")
    parts = [choice.get("delta") or choice.get("message", {}) for chunk in chunks for choice in chunk["choices"]]
    pieces = [call["function"].get("arguments") or "" for part in parts for call in part.get("tool_calls") or ()]
    return "".join(part.get("content") or "" for part in parts), "".join(pieces)


def write_responses(prompt: str, tool: str, steps: int) -> Json:
    def step(id: str) -> list[Json]:
        return [
            {"role": "assistant", "content": REMARK},
            {"type": "function_call", "call_id": id, "name": "echo", "arguments": json.dumps(INPUT)},
            {"type": "function_call_output", "call_id": id, "output": RESULT},
        ]

    tools = [{"type": "function", "name": "echo", "description": tool, "parameters": SCHEMA}]
    return {"input": conversation(prompt, steps, step)} | ({"tools": tools} if tool else {})


def read_responses(events: list[Json]) -> tuple[str, str]:
    output = events[-1].get("response", events[-1])["output"]
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    return text, "".join(item["arguments"] for item in output if item["type"] == "function_call")


def write_messages(prompt: str, tool: str, steps: int) -> Json:
    def step(id: str) -> list[Json]:
        use = {"type": "tool_use", "id": id, "name": "echo", "input": INPUT}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": REMARK}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": RESULT}]},
        ]

    tools = [{"name": "echo", "description": tool, "input_schema": SCHEMA}]
    return {"max_tokens": 1024, "messages": conversation(prompt, steps, step)} | ({"tools": tools} if tool else {})


def read_messages(events: list[Json]) -> tuple[str, str]:
    parts = events[0].get("content") or [event["delta"] for event in events if "delta" in event]
    pieces = [json.dumps(part["input"]) if "input" in part else part.get("partial_json", "") for part in parts]
    return "".join(part.get("text", "") for part in parts), "".join(pieces)


PROTOCOLS = {
    "chat": Protocol("/v1/chat/completions", write_chat, read_chat),
    "Responses": Protocol("/v1/responses", write_responses, read_responses),
    "Messages": Protocol("/v1/messages", write_messages, read_messages),
}
