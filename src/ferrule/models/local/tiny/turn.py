"""Take the tiny model through a turn: one call or none, then the result in words."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from ferrule.errors import ModelError
from ferrule.events import TextEvent
from ferrule.messages import END_OF_SUMMARY, START_OF_FILES, Message, ToolResult, UserMessage
from ferrule.models.base import Part, Request
from ferrule.models.local.grammar import Grammar
from ferrule.models.local.guided import offered, transcript
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import prompts
from ferrule.models.local.tiny.calling import write_call
from ferrule.models.local.tiny.value import write_value

MAX_PHRASED = 60
"""A longer result is passed on as it is, because the model garbles it."""
MAX_CHAT_TOKENS = 400


async def reply(step: Step, request: Request) -> AsyncGenerator[Part, None]:
    tools, required = offered(request)
    messages = [*map(_without_summary, request.messages[:1]), *request.messages[1:]]
    asked, results = _last_turn(messages)
    if request.output_schema is not None:
        yield TextEvent(await write_value(step, request.output_schema, asked, _facts(results)))
    elif results:  # shown a result or an error, the model would only copy values out of it into another call
        yield TextEvent("\n".join([await _report(step, asked, result) for result in results]))
        step.reason = "stop"
    elif tools and (call := await write_call(step, tools, asked, required=required)):
        yield call
    elif step.reason != "length":
        spoken = [one for one in messages if one.role == "user" or (one.role == "assistant" and not one.calls)]
        body = {"messages": transcript(request.instructions, spoken), "max_tokens": MAX_CHAT_TOKENS}
        async with aclosing(step.chat(body | {"temperature": 0, "repeat_penalty": 1.1})) as parts:
            async for part in parts:
                yield part


def _without_summary(message: Message) -> Message:
    """The model would take the notes on old turns for the request."""
    return replace(message, text=message.text.rpartition(END_OF_SUMMARY)[2].lstrip())


def _last_turn(messages: Sequence[Message]) -> tuple[str, list[ToolResult]]:
    """The user's last request, without the files that would distract from it, and the results since."""
    results: list[ToolResult] = []
    for message in reversed(messages):
        if isinstance(message, UserMessage) and not message.automatic:
            return message.text.partition(START_OF_FILES)[0].strip(), results
        if isinstance(message, ToolResult):
            results.insert(0, message)
    return "", results


def _facts(results: list[ToolResult]) -> list[str]:
    """The results to make a value of. After a failure the grammar would force the model to invent one."""
    for result in results:
        if not result.ok:
            raise ModelError(f"The tiny model has no value to give, as {result.name} failed: {result.text[:300]}")
    return [result.text.strip() for result in results]


async def _report(step: Step, request: str, result: ToolResult) -> str:
    """The model's sentence, if it holds the result and makes nothing up; else the result itself."""
    text = result.text.strip()
    if not result.ok:
        return f"{result.name} failed: {text}"
    if not text:
        return f"{result.name} returned nothing."
    if len(text) > MAX_PHRASED or "\n" in text or len(request) > 5 * MAX_PHRASED:
        return text
    sentence = await step.complete(prompts.answer(request, text), Grammar().text(r"[^\n]+"), MAX_PHRASED)
    rest, found = re.subn(rf"(?<![\w.-]){re.escape(text)}(?![\w]|[.,]\d)", " ", sentence, count=1)
    # A number beside the result could be taken for it, even one from the request.
    invented = _words(rest) - _words(f"{request} {prompts.LINKING_WORDS}") or re.search(r"(?<![\w-])\d", rest)
    return sentence if found and not invented and step.reason == "stop" else text


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
