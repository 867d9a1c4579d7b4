"""Guided calling for any chat model: a reply is either plain text or calls that a grammar keeps well formed.

The tools are listed in the system prompt and the history is written as plain turns, so the model's chat
template needs no support for tools. A call is one line of JSON; text may not open with a brace.
"""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any

from ferrule.errors import ConfigError
from ferrule.events import TextEvent
from ferrule.messages import AssistantMessage, Message, ToolResult, UserMessage
from ferrule.models.base import Part, RawCall, Request
from ferrule.models.local.grammar import Grammar, either, encode, literal
from ferrule.models.local.step import Step
from ferrule.tools import Tool

MAX_CALLS = 4
"""In one reply. Without a bound a small model may list calls until the context is full."""

_PROSE = r"[^{ \t\r\n] [^\x00]*"
_HOW_TO_CALL = (
    'To use a tool, reply with nothing but {"name": "<tool>", "arguments": {...}}, and its result will follow. '
    "Use a tool whenever one fits the request. Once you have what you need, answer in plain words."
)


def offered(request: Request) -> tuple[tuple[Tool, ...], bool]:
    """The tools that `tool_choice` leaves for this step, and whether one must be called."""
    choice = request.settings.tool_choice
    if choice == "none" or not request.tools:
        return (), False
    if choice in (None, "auto") or (request.messages and isinstance(request.messages[-1], ToolResult)):
        return request.tools, False
    if tools := tuple(tool for tool in request.tools if choice in ("required", tool.name)):
        return tools, True
    raise ConfigError(f"tool_choice is {choice!r}. Give auto, none, required or the name of an offered tool.")


def call_grammar(tools: Sequence[Tool], *, required: bool) -> str:
    grammar = Grammar()
    if not tools:
        return grammar.text(_PROSE)
    heads = [literal(f'{{"name": {encode(tool.name)}, "arguments": ') for tool in tools]
    call = either(f'{head} {grammar.add(tool.parameters)} "}}"' for head, tool in zip(heads, tools, strict=True))
    calls = rf'{call} ("\n" {call}){{0,{MAX_CALLS - 1}}}'
    return grammar.text(calls if required else f"{calls} | {_PROSE}")


async def reply(step: Step, request: Request) -> AsyncGenerator[Part, None]:
    tools, required = offered(request)
    messages = transcript(_system_prompt(request), request.messages)
    body: dict[str, Any] = {"messages": messages}
    if not request.tools:
        attempts = [body]
    else:
        # The grammar binds from the first token, which leaves no room for thinking.
        body |= {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
        attempts = [body | {"grammar": call_grammar(some, required=required)} for some in (tools, ())]
    for attempt in attempts:
        written = ""
        async with aclosing(step.chat(attempt)) as parts:
            async for part in parts:
                if not isinstance(part, TextEvent):
                    yield part
                    continue
                written += part.text
                if not (tools and written.startswith("{")):
                    yield part
        if not (tools and written.startswith("{")):
            return
        # A model that only repeats its last calls is stuck: the next attempt has to answer.
        lines = [line for line in dict.fromkeys(written.split("\n")) if line not in _last_calls(request.messages)]
        for line in lines:
            yield _read_call(line)
        if lines:
            return


def transcript(system: str, messages: Sequence[Message]) -> list[dict[str, str]]:
    """The history as alternating turns of text, which every chat template accepts."""
    turns = [{"role": "system", "content": system}] if system else []
    for is_model, group in groupby(messages, lambda message: isinstance(message, AssistantMessage)):
        turns.append({"role": "assistant" if is_model else "user", "content": "\n\n".join(map(_write, group))})
    return turns


def _system_prompt(request: Request) -> str:
    if not request.tools:
        return request.instructions
    lines = ["You have these tools:"]
    for tool in request.tools:
        lines.append(encode(tool.spec()))
        lines += [f"For {encode(one.request)}: {_write_call(tool.name, one.arguments)}" for one in tool.examples]
    return "\n\n".join(filter(None, [request.instructions, "\n".join(lines), _HOW_TO_CALL]))


def _write(message: Message) -> str:
    if isinstance(message, AssistantMessage):
        return "\n".join(_write_call(call.name, call.arguments) for call in message.calls) or message.text
    text = "\n".join([message.text, *map(str, message.files)])
    if isinstance(message, UserMessage):
        return text
    return f"{message.name} {'returned' if message.ok else 'failed'}: {text}"


def _write_call(name: str, arguments: object) -> str:
    return encode({"name": name, "arguments": arguments})


def _last_calls(messages: Sequence[Message]) -> list[str]:
    last = next((message for message in reversed(messages) if not isinstance(message, ToolResult)), None)
    return [_write_call(call.name, call.arguments) for call in last.calls] if isinstance(last, AssistantMessage) else []


def _read_call(line: str) -> RawCall:
    """A line that `max_tokens` cut off is passed on as it is, for the loop to refuse."""
    head, _, arguments = line.partition(', "arguments": ')
    try:
        call = json.loads(line)
    except ValueError:
        return RawCall(head.removeprefix('{"name": ').strip('"'), arguments or "{")
    return RawCall(call["name"], arguments.removesuffix("}"))
