"""Give the tiny model's answer in the shape of a schema. Left to itself it garbles what a tool returned."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ferrule.models.local.grammar import Grammar, encode
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import prompts
from ferrule.tools.schema import map_children, types_of

MAX_TOKENS = 400
MAX_ITEMS = 12
MAX_CHARS = 120
"""Without these bounds the model may go on until its tokens run out."""


async def write_value(step: Step, schema: Mapping[str, Any], request: str, results: Sequence[str]) -> str:
    if len(results) == 1 and _fits(schema, results[0]):
        return results[0]
    facts = "\n".join(results)
    numbers = _numbers(facts)
    # One number in a result can stand for only one field. More fields may want the request's numbers too.
    if results and len(numbers) < encode(schema).count('"integer"') + encode(schema).count('"number"'):
        numbers += _numbers(request)
    grammar = Grammar()
    text = grammar.text(grammar.add(narrowed(schema, numbers[:MAX_ITEMS] if facts else [])))
    return await step.complete(prompts.value(request, facts), text, MAX_TOKENS)


def _numbers(text: str) -> list[int | float]:
    found = re.findall(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d+)?", text, re.ASCII)
    return [(float if "." in one else int)(one.replace(",", "")) for one in found]


def _fits(schema: Mapping[str, Any], text: str) -> bool:
    import jsonschema_rs

    with suppress(ValueError, RecursionError):
        return jsonschema_rs.Draft202012Validator(dict(schema), offline=True).is_valid(json.loads(text))
    return False


def narrowed(schema: Any, numbers: Sequence[int | float] = ()) -> Any:
    """Numbers are copied, not made up, and nothing is endless."""
    if not isinstance(schema, Mapping):
        return schema
    narrow, types = map_children(schema, lambda child, _: narrowed(child, numbers)), types_of(schema)
    is_number = types in (["integer"], ["number"])
    if is_number and (fitting := [number for number in numbers if _fits(schema, encode(number))]):
        narrow["enum"] = fitting
    if "string" in types:
        narrow.setdefault("maxLength", max(MAX_CHARS, schema.get("minLength", 0)))
    if "array" in types:
        narrow.setdefault("maxItems", max(MAX_ITEMS, schema.get("minItems", 0)))
    return narrow
