"""Guided calling for any chat model: a reply is either plain text or one call, which a grammar keeps well formed.

The tools are listed in the system prompt and the history is written as plain turns, so the model's chat
template needs no support for tools. Both kinds of reply must open with a tag: a model that may simply start
talking nearly always does.
"""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any

from ferrule.errors import ConfigError
from ferrule.events import TextEvent
from ferrule.messages import AssistantMessage, Message, RawCall, ToolResult, UserMessage
from ferrule.models.base import Part, Request
from ferrule.models.chat import file_as_text
from ferrule.models.local.grammar import Grammar, either, encode, literal
from ferrule.models.local.step import Step
from ferrule.tools import Tool

_CALL, _ANSWER = "Tool: ", "Answer: "
_HOW_TO_CALL = f"""\
Reply in one of two ways. Whenever a tool fits the request, call it, and its result will follow:
{_CALL}{{"name": "<tool>", "arguments": {{...}}}}
When you have the result, or no tool fits:
{_ANSWER}<your answer>"""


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
    answer = rf"{literal(_ANSWER)} [^\x00]+"
    if not tools:
        return grammar.text(answer)
    heads = [literal(f'{_CALL}{{"name": {encode(tool.name)}, "arguments": ') for tool in tools]
    call = either(f'{head} {grammar.add(tool.parameters)} "}}"' for head, tool in zip(heads, tools, strict=True))
    return grammar.text(call if required else f"{call} | {answer}")


def held_to(schema: Mapping[str, Any]) -> dict[str, Any]:
    """What makes a chat request's whole reply a value. The grammar leaves no room for thinking."""
    grammar = Grammar()
    return {"grammar": grammar.text(grammar.add(schema)), "chat_template_kwargs": {"enable_thinking": False}}


def reply(step: Step, request: Request) -> AsyncGenerator[Part, None]:
    if request.output_schema is None:
        return _call_or_answer(step, request)
    return step.chat({"messages": transcript(request.instructions, request.messages)} | held_to(request.output_schema))


async def _call_or_answer(step: Step, request: Request) -> AsyncGenerator[Part, None]:
    tag = _ANSWER if request.tools else ""
    body: dict[str, Any] = {"messages": transcript(_system_prompt(request), request.messages, answer_tag=tag)}
    tools, required = offered(request)
    # A model that only repeats its last call is stuck, so it is asked again and has to answer.
    for choices in (tools, ()):
        if request.tools:
            # The grammar binds from the first token, which leaves no room for thinking.
            body |= {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
            body["grammar"] = call_grammar(choices, required=required)
        written = ""
        async with aclosing(step.chat(body)) as parts:
            async for part in parts:
                if not isinstance(part, TextEvent):
                    yield part
                    continue
                shown, written = max(len(written), len(tag)), written + part.text
                if written.startswith(tag) and written[shown:]:
                    yield TextEvent(written[shown:])
        if written.startswith(tag) or not written.startswith(_CALL):
            return
        if written not in _last_calls(request.messages):
            yield _read_call(written.removeprefix(_CALL))
            return


def transcript(system: str, messages: Sequence[Message], *, answer_tag: str = "") -> list[dict[str, str]]:
    """The history as alternating turns of text, which every chat template accepts."""
    turns = [{"role": "system", "content": system}] if system else []
    for is_model, group in groupby(messages, lambda message: isinstance(message, AssistantMessage)):
        text = "\n\n".join(_write(message, answer_tag) for message in group)
        turns.append({"role": "assistant" if is_model else "user", "content": text})
    return turns


def _system_prompt(request: Request) -> str:
    if not request.tools:
        return request.instructions
    lines = ["You have these tools:", *(encode(tool.spec()) for tool in request.tools)]
    return "\n\n".join(filter(None, [request.instructions, "\n".join(lines), _HOW_TO_CALL]))


def _write(message: Message, answer_tag: str) -> str:
    if isinstance(message, AssistantMessage):
        return "\n".join(_write_call(call.name, call.arguments) for call in message.calls) or answer_tag + message.text
    text = "\n".join([message.text, *map(file_as_text, message.files)])
    if isinstance(message, UserMessage):
        return text
    return f"{message.name} {'returned' if message.ok else 'failed'}: {text}"


def _write_call(name: str, arguments: object) -> str:
    return _CALL + encode({"name": name, "arguments": arguments})


def _last_calls(messages: Sequence[Message]) -> list[str]:
    last = next((message for message in reversed(messages) if not isinstance(message, ToolResult)), None)
    return [_write_call(call.name, call.arguments) for call in last.calls] if isinstance(last, AssistantMessage) else []


def _read_call(line: str) -> RawCall:
    """A call that `max_tokens` cut off stays broken, for the loop to refuse."""
    head, _, arguments = line.partition(', "arguments": ')
    try:
        return RawCall(json.loads(line)["name"], arguments.removesuffix("}"))
    except ValueError:
        return RawCall(head.removeprefix('{"name": ').strip('"'), arguments or "{")
