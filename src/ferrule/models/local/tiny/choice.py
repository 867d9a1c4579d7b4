"""Choose the tool for a request. Shared words decide where they can, since the model is poor at this."""

import re
from collections.abc import Sequence

from ferrule.models.local.grammar import Grammar, either, encode, literal
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import clues, prompts
from ferrule.models.local.tiny.offer import parameters, vocabulary
from ferrule.tools import Tool

MAX_CANDIDATES = 8

_IDENTIFIER = re.compile(r"[A-Za-z]-?\d|\w[./@_][A-Za-z]{2}")


def best_fits(tools: Sequence[Tool], request: str) -> list[Tool]:
    """The tools that the request points to most strongly; none if it points to none."""
    scores = [(_score(tool, request), tool) for tool in tools if _is_possible(tool, request)]
    best = max((score for score, _ in scores), default=0)
    return [tool for score, tool in scores if score == best > 0]


async def choose(step: Step, tools: Sequence[Tool], request: str, *, required: bool) -> Tool | None:
    fits = best_fits(tools, request)
    possible = [tool for tool in tools if _is_possible(tool, request)]
    candidates = (fits or possible or list(tools) * required)[:MAX_CANDIDATES]
    may_chat = not fits and not required
    if may_chat and not (candidates and (clues.stems(request) or clues.numbers(request))):
        return None
    if len(candidates) == 1 and not may_chat:
        return candidates[0]
    names = [tool.name for tool in candidates] + [prompts.NO_TOOL] * may_chat
    prompt = prompts.choice(candidates, request, may_chat=may_chat)
    name = await step.complete(prompt, Grammar().text(either(map(literal, names))), 80)
    return next((tool for tool in candidates if tool.name == name), None)


def _numbers_needed(tool: Tool) -> int:
    if tool.examples and all(clues.numbers(encode(example.arguments)) for example in tool.examples):
        return 1
    return sum(parameter.is_numeric and parameter.required for parameter in parameters(tool))


def _is_possible(tool: Tool, request: str) -> bool:
    return len(clues.numbers(request)) >= min(_numbers_needed(tool), 1)


def _score(tool: Tool, request: str) -> float:
    """Shared words count most, above all those of the name. Data of the right sort breaks a tie."""
    marked = clues.handed_over(request)
    words = clues.stems(clues.blank(request, marked))
    has_numbers = 0 < _numbers_needed(tool) <= len(clues.numbers(request))
    has_text = bool(marked or _IDENTIFIER.search(request)) and not _numbers_needed(tool)
    has_text &= any(parameter.kind == "string" for parameter in parameters(tool))
    return 2 * len(words & clues.stems(tool.name)) + len(words & vocabulary(tool)) + (has_numbers or has_text) / 2
