"""Shorten a history in the order that loses least: old results, then old turns, then the newest results."""

from __future__ import annotations

from dataclasses import replace

from ferrule.messages import ToolResult, UserMessage
from ferrule.runtime.compaction.summary import Summariser, clipped
from ferrule.runtime.compaction.view import shortened, tokens_in
from ferrule.sessions.entries import Compaction
from ferrule.sessions.log import SessionLog

EXCERPT_CHARS = 400
_SUMMARY_HEADING = "Notes on what happened earlier, including any work already done on the request below:\n"


async def compact(log: SessionLog, summariser: Summariser, aim: int, most: int) -> Compaction | None:
    """Get the messages down to `aim` tokens, or at least to `most`. None if too little can be gained."""
    messages, end = log.as_shown(), len(log.messages)

    def size(plan: Compaction) -> int:
        return tokens_in(shortened(log, plan, end))

    current = log.compaction or Compaction()
    before = size(current)
    recent = _past_long_request(log, _recent_start(log, current.start, aim // 2), aim // 4)
    plan = Compaction(
        current.start, current.summary, _with(current.abridged, recent, EXCERPT_CHARS), kept=_skills(log, most // 2)
    )

    if size(plan) > aim:
        tightest = replace(plan, start=recent, abridged=((end, EXCERPT_CHARS),))
        if isinstance(messages[-1], ToolResult) and size(tightest) > most:
            recent = end  # the last step's calls are too large themselves
        first = _first_request(log, recent, aim // 4)
        gain = size(plan) - size(replace(plan, start=recent, summary=first))
        if gain > min(summariser.most_tokens, before // 4):
            notes = await summariser.merge(plan.summary.rpartition(_SUMMARY_HEADING)[2], messages[plan.start : recent])
            plan = replace(plan, start=recent, summary=f"{first}{_SUMMARY_HEADING}{notes}", usage=summariser.usage)

    if size(replace(plan, abridged=((end, EXCERPT_CHARS),))) > most:
        plan = replace(plan, kept=())  # the run must go on, even without its skills
    length = max((len(m.text) for m in messages[plan.start :] if isinstance(m, ToolResult)), default=0)
    while length and size(plan) > most:
        length = max(length * 3 // 4, EXCERPT_CHARS)
        plan = replace(plan, abridged=_with(plan.abridged, end, length))
        if length == EXCERPT_CHARS:
            break
    return plan if plan.start > current.start or size(plan) < before * 0.9 else None


def _skills(log: SessionLog, tokens: int) -> tuple[int, ...]:
    """The places of the loaded skills that fit, the newest first. They are instructions, and no excerpt would do."""
    places: dict[str, int] = {}
    for place, message in reversed(list(enumerate(log.messages))):
        is_skill = isinstance(message, ToolResult) and message.name == "skill" and message.ok
        if is_skill and message.text not in places and (size := tokens_in([message])) <= tokens:
            places[message.text], tokens = place, tokens - size
    return tuple(sorted(places.values()))


def _recent_start(log: SessionLog, earliest: int, tokens: int) -> int:
    """Where the turns begin that stay as they are: the last one, and those before it that fit. Never at a result."""
    messages, start = log.as_shown(), None
    for place in reversed(range(earliest, len(messages))):
        tokens -= tokens_in([messages[place]])
        if start is not None and tokens < 0:
            break
        if not isinstance(messages[place], ToolResult):
            start = place
    return earliest if start is None else start


def _past_long_request(log: SessionLog, start: int, tokens: int) -> int:
    """To keep part of a run is to keep its request whole. So an earlier run with a long one goes altogether."""
    messages, task = log.as_shown(), log.prompt_place(min(start + 1, len(log.messages)))
    if not 0 <= task < start or tokens_in([messages[task]]) <= tokens:
        return start
    for place in range(start, len(messages)):
        if isinstance(message := messages[place], UserMessage) and not message.automatic:
            return place
    return start


def _first_request(log: SessionLog, start: int, tokens: int) -> str:
    """A conversation's opening request mostly sets the task for all that follow, so no summary may lose it."""
    if log.prompt_place(min(start + 1, len(log.messages))) <= 0:
        return ""  # it stays anyway
    return f"The user's first request:\n{clipped(log.messages[0].text, tokens)}\n\n"


def _with(abridged: tuple[tuple[int, int], ...], end: int, length: int) -> tuple[tuple[int, int], ...]:
    return (*(pair for pair in abridged if pair[0] > end or pair[1] < length), (end, length))
