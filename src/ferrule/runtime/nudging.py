"""Tell when a reply is a slip and no answer, and what the model is told then.

A nudge only says what happened. It never says to act, since the user may want nothing changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ferrule.messages import AssistantMessage, Message, RawCall, ToolResult, UserMessage
from ferrule.tools.literals import UNCLEAR

_CHOICE = "You may call a tool if the user's request still needs one, or give your answer."
_LONGEST_ANNOUNCEMENT = 700
"""In characters. A longer reply has more to say than that."""
_SIGNS = (
    *("'ll ", "’ll ", "i will", "we will", "i shall", "let me", "let's", "let’s", "let us", "allow me", "time to"),
    *("i'm ", "i’m ", "i am ", "i need", "i should", "i must", "i have to", "i want", "i now", "we need"),
    *("moment", "while i ", "a second"),
    *("我", "正在", "马上", "这就", "现在", "立即", "立刻", "接下来", "下面", "先", "稍"),
)
"""Most answers have none of these, and are spared the patterns."""


class Nudge(NamedTuple):
    to_model: str
    to_user: str
    steps: int
    """How many requests must be left for it to be of use."""


_EMPTY = Nudge(f"Your last reply was empty. {_CHOICE}", "The model gave no answer, so it is asked once more.", 1)
_ANNOUNCED = Nudge(
    f"Your last reply held no tool call, so nothing new has run. {_CHOICE}",
    "The model announced an action and called no tool, so it is asked once more.",
    2,  # the call, and the answer after it
)


def nudge_for(reply: AssistantMessage, before: Message) -> Nudge | None:
    """For a reply that could have called a tool and did not. `before` is the message that it answers."""
    if reply.finish_reason != "stop" or is_nudge(before):
        return None
    if not (text := reply.text.strip()):
        return _EMPTY
    if len(text) > _LONGEST_ANNOUNCEMENT or not _has_sign(text.lower()):
        return None
    from ferrule.dialects.announcements import is_dictated, only_announces

    announces = only_announces(text, follows_a_result=not isinstance(before, UserMessage))
    return _ANNOUNCED if announces and not is_dictated(text, before) else None


def is_nudge(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.automatic and message.text.endswith(_CHOICE)


def said_before_nudge(messages: Sequence[Message]) -> str:
    """The text of the reply that was nudged, if these messages end in a nudge."""
    return messages[-2].text if len(messages) > 1 and is_nudge(messages[-1]) else ""


def insists_on_text(calls: Sequence[RawCall], before: Message) -> bool:
    """Whether a model that was asked if its text is a call has again written only what may be an example."""
    is_unclear = all(call.problem == UNCLEAR for call in calls)
    return is_unclear and isinstance(before, ToolResult) and not before.ok and UNCLEAR in before.text


def _has_sign(text: str) -> bool:
    if any(sign in text for sign in _SIGNS):
        return True
    return "ing " in text and (text.endswith(("...", "…", ":")) or "now" in text or text.split()[0].endswith("ing"))
