"""Choose the tool for a request. Shared words decide where they can, and the model only breaks ties.

Asked whether a tool is needed at all, the model does no better than chance, so a rule decides that.
"""

import re
from collections.abc import Sequence

from ferrule.models.local.grammar import Grammar, either, encode, literal
from ferrule.models.local.step import Step
from ferrule.models.local.tiny import clues, prompts
from ferrule.models.local.tiny.offer import parameters, vocabulary
from ferrule.tools import Tool

MAX_CANDIDATES = 8
MAX_NAME_TOKENS = 100

_IDENTIFIER = re.compile(r"[A-Za-z]-?\d|\w[./@_][A-Za-z]{2}|\b[A-Z]{3}")
_GREETING = re.compile(
    r"(?:(?:hi|hello|hey|thanks|thank you|bye|goodbye|ok|okay|good (?:morning|afternoon|evening|night))\b"
    r"(?: there)?\W*)*",
    re.IGNORECASE,
)
_CONVERSATION = re.compile(
    r"(?:who|why|tell me|write|explain|describe|my name|i am|i'm)\b|.*\b(?:are you|your|you do)\b"
    r"|(?:what|which)(?:'s| is| are| was) (?:an? |my |the \w+(?: of|est)\b)",
    re.IGNORECASE,
)


def best_fits(tools: Sequence[Tool], request: str) -> list[Tool]:
    """The tools that the request points to most strongly; none if it points to none."""
    scores = [(_score(tool, request), tool) for tool in tools if _is_possible(tool, request)]
    best = max((score for score, _ in scores), default=0)
    return [tool for score, tool in scores if score == best > 0]


async def choose(step: Step, tools: Sequence[Tool], request: str, *, required: bool) -> Tool | None:
    candidates = best_fits(tools, request)
    if not candidates and (required or not _is_conversation(request)):
        candidates = [tool for tool in tools if _is_possible(tool, request)] or (list(tools) if required else [])
        # With nothing to go by, a call is only worth its risk if it is harmless as far as anyone has said.
        candidates = [tool for tool in candidates if required or not tool.needs_approval]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    del candidates[MAX_CANDIDATES:]
    grammar = Grammar().text(either(literal(tool.name) for tool in candidates))
    name = await step.complete(prompts.choice(candidates, request), grammar, MAX_NAME_TOKENS)
    return next((tool for tool in candidates if tool.name == name), None)


def _is_conversation(request: str) -> bool:
    """Small talk, or a question in one of the usual forms of general knowledge."""
    rest = _GREETING.sub("", request, count=1)
    return not (clues.stems(rest) or clues.numbers(rest)) or bool(_CONVERSATION.match(rest))


def _numbers_needed(tool: Tool) -> int:
    if tool.examples and all(clues.numbers(encode(dict(example.arguments))) for example in tool.examples):
        return 1
    return sum(parameter.is_numeric and parameter.required for parameter in parameters(tool))


def _is_possible(tool: Tool, request: str) -> bool:
    """A tool that needs a number is out if there is none, unless the request names it."""
    is_named = clues.stems(tool.name) <= clues.stems(request)
    return is_named or not _numbers_needed(tool) or bool(clues.numbers(request))


def _score(tool: Tool, request: str) -> float:
    """Shared words count most, above all those of the name. Data of the right sort breaks a tie."""
    marked = clues.handed_over(request)
    words = clues.stems(clues.blank(request, marked))
    if needed := _numbers_needed(tool):
        has_data = needed <= len(clues.numbers(request))
    else:
        has_data = bool(marked or _IDENTIFIER.search(request)) and any(p.kind == "string" for p in parameters(tool))
    return 2 * len(words & clues.stems(tool.name)) + len(words & vocabulary(tool)) + has_data / 2
