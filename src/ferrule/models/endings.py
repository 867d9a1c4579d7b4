"""Why a reply ended. One table serves all protocols, since gateways pass on the word of the vendor behind them."""

from __future__ import annotations

import re
from typing import Literal

from ferrule.errors import ModelError
from ferrule.messages import FinishReason
from ferrule.models.base import Part
from ferrule.models.notices import logged_notice

Ending = FinishReason | Literal["overflow", "outage"]

_WHOLE = {
    *("", "stop", "tool_calls", "tool_call", "function_call", "end_turn", "stop_sequence", "tool_use", "pause_turn"),
    *("eos", "eos_token", "end", "complete", "completed", "finished", "normal", "null", "none"),
}
_ENDINGS: tuple[tuple[str, Ending | None], ...] = (
    ("malformed", None),  # Google's `function_call_filter: MALFORMED_FUNCTION_CALL` is no content filter
    ("filter|safety|sensitive|refus|block|prohibit|policy|guardrail|moderat|censor|recitation|toxic", "filter"),
    ("^(?:spii|language|escalation|model_armor)$", "filter"),
    ("context", "overflow"),
    ("length|max_|limit|truncat|incomplete|repetition", "length"),
    ("error|fail|abort|cancel|time.?out|interrupt|insufficient_system_resource", "outage"),
)


def ending_of(written: object) -> Ending | None:
    """None for a reason of which nothing is known."""
    if (word := str(written or "").lower()) in _WHOLE:
        return "stop"
    return next((ending for words, ending in _ENDINGS if re.search(words, word)), None)


def finish_reason(written: object) -> FinishReason:
    """Raises if the reply is of no use."""
    ending = ending_of(written) or "stop"
    if ending == "overflow":
        raise ModelError("the reply ran into the end of the context window", "overflow")
    if ending == "outage":
        raise ModelError(f"the reply ended with {written!r}", "outage")
    return ending


def notice_if_unknown(written: object) -> list[Part]:
    if ending_of(written):
        return []
    return [logged_notice("finish", f"The reply ended for the unknown reason {written!r:.80}, and may be incomplete.")]
