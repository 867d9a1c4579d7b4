"""Write in plain text what a document shows by position or by a line, so that 10³ does not become 103."""

import re
from typing import Literal

Look = Literal["raised", "lowered", "struck"]

_PLAIN = "0123456789+-\u2212\u2013"
_SMALL = {"raised": str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻"), "lowered": str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋")}
_CLEAR_AS_IT_IS = {
    "raised": re.compile(r"st|nd|rd|th|[eè](?:re?|me)?|[oa]s?|TM|\W+|\[.*[\])]"),  # 1st, a mark, or a reference
    "lowered": re.compile(r"\D+"),
}


def written_out(text: str, look: Look) -> str:
    if not (core := text.strip()):
        return text
    if look == "struck":
        return text.replace(core, "\n".join(f"~~{line}~~" if line.strip() else line for line in core.split("\n")))
    if not core.strip(_PLAIN):
        return text.translate(_SMALL[look])
    if _CLEAR_AS_IT_IS[look].fullmatch(core):
        return text
    return text.replace(core, f"{'^' if look == 'raised' else '_'}({core})")
