"""Fill in a call one argument at a time, each from what the request still has to offer."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ferrule.models.local.grammar import Grammar
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import prompts
from ferrule.models.local.tiny.clues import Clue, without_separators
from ferrule.models.local.tiny.offer import Offer, Parameter, is_copied, parameters
from ferrule.tools import Tool

MAX_TOKENS = 200
"""For one value, on top of what copying the whole request would take."""


async def fill(
    step: Step, tool: Tool, request: str, earlier: Sequence[tuple[str, Mapping[str, Any]]]
) -> dict[str, Any] | None:
    """A call's arguments, or None if a value was cut off. `earlier` holds past requests and their arguments."""
    if not all(is_copied(tool, parameter) for parameter in parameters(tool) if parameter.kind == "string"):
        request = without_separators(request)  # or the model would carry them into what it composes
    prompt = prompts.call(tool, request, earlier) + f"{tool.name}("
    offer = Offer(tool, request)
    order = [parameter.name for parameter in offer.open]
    before = earlier[-1][1] if earlier else {}
    arguments: dict[str, Any] = {}
    while offer.open:
        # The surest value goes first, so that the doubtful ones have less to choose from.
        parameter = max(offer.open, key=lambda one: (offer.for_parameter(one)[1], one.required))
        found, signs = offer.for_parameter(parameter)
        if parameter.kind == "string" and not (parameter.required or signs):
            found = [clue for clue in found if clue.start > 0 and clue.value.istitle()]
        schema = _narrowed(parameter, found) if found else _unsupported(tool, parameter, offer, before)
        if len(schema.get("enum", ())) == 1:
            value = schema["enum"][0]
        else:
            grammar = Grammar()
            # The model writes the signs around the value, since its tokens join them to the quotes.
            text = grammar.text(f'"=" {grammar.add(schema)} [,)]')
            preceding = {name: arguments[name] for name in order[: order.index(parameter.name)] if name in arguments}
            written = prompts.write_arguments(preceding) + ", " * bool(preceding) + parameter.name
            reply = await step.complete(prompt + written, text, MAX_TOKENS + len(request))
            if step.reason == "length":
                return None
            value = json.loads(reply[1:-1])
        if parameter.required or value is not None:
            arguments[parameter.name] = value
        taken = [clue for clue in found if clue.value in value] if isinstance(value, list) else []
        offer.take(parameter, taken or [clue for clue in found if clue.value == value][:1])
    return {name: arguments[name] for name in order if name in arguments}


def _narrowed(parameter: Parameter, found: list[Clue]) -> dict[str, Any]:
    values = list({repr(clue.value): clue.value for clue in found}.values())
    if not parameter.is_list:
        return {"enum": values}
    least = max(parameter.schema.get("minItems", 1), 1)
    most = max(least, min(len(found), parameter.schema.get("maxItems", len(found))))
    return {"type": "array", "items": {"enum": values}, "minItems": least, "maxItems": most}


def _unsupported(tool: Tool, parameter: Parameter, offer: Offer, before: Mapping[str, Any]) -> dict[str, Any]:
    """The schema of an argument for which the request holds no value to copy."""
    if not parameter.required and not offer.is_named(parameter):
        return {"enum": [None]}
    if parameter.name in before and is_copied(tool, parameter):
        return {"enum": [before[parameter.name]]}
    return parameter.schema | {key: tool.parameters[key] for key in ("$defs", "definitions") if key in tool.parameters}
