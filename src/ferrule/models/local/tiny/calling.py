"""Have the tiny model name a tool and then write its arguments. A grammar holds it to the names and the schema."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from ferrule.messages import RawCall
from ferrule.models.local.grammar import Grammar, either, encode, literal
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import prompts
from ferrule.models.local.tiny.value import narrowed
from ferrule.tools import Tool

MAX_TOKENS = 200
"""On top of what copying the whole request would take."""


async def write_call(step: Step, tools: Sequence[Tool], request: str, *, required: bool) -> RawCall | None:
    """None if the model wants no tool, or was cut off."""
    if (tool := await _choose(step, tools, request, required)) is None:
        return None
    grammar = Grammar()
    # The model writes the name again, since its tokens join the bracket to what stands around it.
    call = f'{literal(tool.name)} "(" {grammar.add_keywords(narrowed(tool.parameters))} ")"'
    prompt = prompts.call(tool, request)
    text = await step.complete(prompt, grammar.text(call), MAX_TOKENS + len(request), prompts.CALL_OPENING)
    if step.reason == "length":
        return None
    return RawCall(
        tool.name, encode(_read_keywords(text[len(tool.name) + 1 : -1], tool.parameters.get("properties", ())))
    )


async def _choose(step: Step, tools: Sequence[Tool], request: str, required: bool) -> Tool | None:
    if required and len(tools) == 1:
        return tools[0]
    names = [*map(prompts.label, tools)] + ([] if required else [prompts.NO_TOOL])
    grammar = Grammar().text(either(map(literal, names)))
    name = await step.complete(prompts.choice(tools, request), grammar, MAX_TOKENS, prompts.CHOICE_OPENING)
    return next((tool for tool in tools if prompts.label(tool) == name), None)


def _read_keywords(text: str, keys: Collection[str]) -> dict[str, Any]:
    arguments = {}
    while text:
        key = max((key for key in keys if text.startswith(f"{key}=")), key=len, default=text.partition("=")[0])
        arguments[key], end = json.JSONDecoder().raw_decode(text, len(key) + 1)
        text = text[end:].removeprefix(", ")
    return arguments
