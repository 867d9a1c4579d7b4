"""Take the tiny model through a turn: a call for each thing that was asked, then the results in words."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from ferrule.errors import ModelError
from ferrule.events import TextEvent
from ferrule.messages import END_OF_SUMMARY, AssistantMessage, Message, RawCall, ToolCall, ToolResult, UserMessage
from ferrule.models.base import Part, Request
from ferrule.models.local.grammar import Grammar, encode
from ferrule.models.local.guided import offered, transcript
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import clues, prompts
from ferrule.models.local.tiny.arguments import fill
from ferrule.models.local.tiny.choice import best_fits, choose
from ferrule.models.local.tiny.value import write_value
from ferrule.tools import Tool

MAX_PHRASED = 60
"""A longer result is passed on as it is, because the model garbles it."""
MAX_CHAT_TOKENS = 400

_BACK_REFERENCE = re.compile(
    r"\b(?:(?:the|that) (?:result|answer)\b(?! of| to)"
    r"|(?:that|it)(?= *(?:[-+*/]|(?:by|to|times|plus|minus|divided)\b)))",
    re.IGNORECASE,
)
_CONTINUATION = re.compile(r"(?:and|now|also|what about|how about|same for)\b", re.IGNORECASE)


@dataclass(slots=True)
class _Turn:
    prompt: str
    calls: list[tuple[ToolCall, ToolResult]] = field(default_factory=list)


async def reply(step: Step, request: Request) -> AsyncGenerator[Part, None]:
    tools, required = offered(request)
    messages = [*map(_without_summary, request.messages[:1]), *request.messages[1:]]
    *past, turn = _turns(messages)
    asked = _requests(turn.prompt, request.tools)
    if request.output_schema is not None:
        yield TextEvent(await write_value(step, request.output_schema, turn.prompt, _facts(turn)))
    elif tools and (call := await _next_call(step, tools, [*past[-1:], turn], asked, required)):
        yield call
    elif turn.calls:
        yield TextEvent(await _report(step, asked, [result for _, result in turn.calls]))
    elif step.reason != "length":
        spoken = [one for one in messages if one.role == "user" or (one.role == "assistant" and not one.calls)]
        body = {"messages": transcript(request.instructions, spoken), "max_tokens": MAX_CHAT_TOKENS}
        async with aclosing(step.chat(body | {"temperature": 0, "repeat_penalty": 1.1})) as parts:
            async for part in parts:
                yield part


def _without_summary(message: Message) -> Message:
    """The model would take the notes on old turns for the request."""
    return replace(message, text=message.text.rpartition(END_OF_SUMMARY)[2].lstrip())


def _turns(messages: Sequence[Message]) -> list[_Turn]:
    turns = [_Turn("")]
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if isinstance(message, UserMessage):
            turns += [] if message.automatic else [_Turn(message.text.strip())]
        elif isinstance(message, AssistantMessage):
            calls = {call.id: call for call in message.calls}
        elif message.id in calls:
            turns[-1].calls.append((calls[message.id], message))
    return turns


def _facts(turn: _Turn) -> list[str]:
    """The results to make a value of. After a failure the grammar would force the model to invent one."""
    for _, result in turn.calls:
        if not result.ok:
            raise ModelError(f"The tiny model has no value to give, as {result.name} failed: {result.text[:300]}")
    return [result.text.strip() for _, result in turn.calls]


def _requests(prompt: str, tools: Sequence[Tool]) -> list[str]:
    """The prompt in parts, if each of them points to a tool."""
    parts = clues.requests(prompt)
    # A later part may lean on a number that only the earlier call will give.
    return parts if all(best_fits(tools, _BACK_REFERENCE.sub("0", part)) for part in parts) else [prompt]


async def _next_call(
    step: Step, tools: Sequence[Tool], turns: list[_Turn], asked: list[str], required: bool
) -> RawCall | None:
    done = turns[-1].calls
    # A failure ends the turn. Shown an error, the model copies values out of it and presents their result.
    if len(done) >= len(asked) or not all(result.ok for _, result in done):
        return None
    text, previous = asked[len(done)], None
    earlier: list[tuple[str, dict[str, Any]]] = []
    if past := [(turn.prompt, call, result) for turn in turns for call, result in turn.calls]:
        prompt, call, result = past[-1]
        previous = next((tool for tool in tools if tool.name == call.name), None)
        earlier = [(asked[len(done) - 1] if done else prompt, call.arguments)]
        if result.ok and re.fullmatch(r"-?[\d.]+", result.text) and not clues.handed_over(text):
            text = _BACK_REFERENCE.sub(result.text, text, count=1)
    fits = best_fits(tools, text)
    goes_on = previous and _CONTINUATION.match(text) and (previous in fits or not fits or not clues.stems(text))
    tool = previous if goes_on else await choose(step, tools, text, required=required)
    if tool is None or (arguments := await fill(step, tool, text, earlier if tool is previous else [])) is None:
        return None
    return RawCall(tool.name, encode(arguments))


async def _report(step: Step, asked: list[str], results: list[ToolResult]) -> str:
    good = [result for result in results if result.ok]
    lines = [await _phrase(step, text, result) for text, result in zip(asked, good, strict=False)]
    if not results[-1].ok:
        lines.append(f"{results[-1].name} failed: {results[-1].text}")
    step.reason = "stop"
    return "\n".join(lines)


async def _phrase(step: Step, request: str, result: ToolResult) -> str:
    """The model's sentence, if it holds the result and makes nothing up; else the result itself."""
    text = result.text.strip()
    if not text:
        return f"{result.name} returned nothing."
    if len(text) > MAX_PHRASED or "\n" in text or len(request) > 5 * MAX_PHRASED:
        return text
    sentence = await step.complete(prompts.answer(request, text), Grammar().text(r"[^\n]+"), MAX_PHRASED)
    rest, found = re.subn(rf"(?<![\w.-]){re.escape(text)}(?![\w]|[.,]\d)", " ", sentence, count=1)
    invented = clues.stems(rest) - clues.stems(f"{request} answer result") or clues.numbers(rest)
    return sentence if found and not invented and step.reason == "stop" else text
