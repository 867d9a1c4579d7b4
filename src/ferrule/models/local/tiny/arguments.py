"""Fill in a call one argument at a time, each from what the request still has to offer."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ferrule.models.local.grammar import Grammar
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import prompts
from ferrule.models.local.tiny.offer import Offer, Parameter
from ferrule.tools import Tool

MAX_TOKENS = 200
"""For one value, on top of what copying the whole request would take."""


async def fill(
    step: Step, tool: Tool, request: str, earlier: Sequence[tuple[str, Mapping[str, Any]]], note: str
) -> dict[str, Any] | None:
    """A call's arguments, or None if a value was cut off. `earlier` holds past requests and their arguments."""
    prompt = prompts.call(tool, request + note, earlier) + f"{tool.name}("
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
        value = None
        if found:
            schema = _narrowed(parameter, list({repr(clue.value): clue.value for clue in found}.values()), len(found))
        elif parameter.name in before and parameter.kind != "boolean" and not tool.examples:
            schema = {"enum": [before[parameter.name]]}
        elif parameter.required or offer.is_named(parameter):
            schema = parameter.schema | {key: tool.parameters[key] for key in ("$defs",) if key in tool.parameters}
        else:
            schema = {"enum": [None]}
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


def _narrowed(parameter: Parameter, values: list[Any], count: int) -> dict[str, Any]:
    if not parameter.is_list:
        return {"enum": values}
    least = max(parameter.schema.get("minItems", 1), 1)
    most = max(least, min(count, parameter.schema.get("maxItems", count)))
    return {"type": "array", "items": {"enum": values}, "minItems": least, "maxItems": most}
