"""Tell a call that the model is making from one that it is only showing, by the prose around it.

The sentence nearest to the call has the last word, and an announcement ("I'll check") outweighs a word that may be
innocent ("format"). The less a call looks like the end of a turn in a family's own markup, the more it needs one.
"""

from __future__ import annotations

import re
from typing import Literal

from ferrule.dialects import cues

Stance = Literal["acts", "shows"] | None

_SENTENCE = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？])|\n")
_FULL_STOPS = (".", "!", "?", "。", "！", "？")
_CODE = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
_QUOTATION = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^”\n]*”')
_SPEAKER = re.compile(r"(thought|question|user|human|assistant|ai|用户|助手) ?[:：]")
_SENTENCES_HEARD = 4


def is_meant(before: str, after: str, *, marked: bool, fenced: bool, after_example: bool = False) -> bool:
    """`before` and `after` are the prose on either side. `marked` says that the call has its family's own markup."""
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    if _is_in_quotes(line_before, line_after):
        return False
    leading, following = _sentences(before)[-_SENTENCES_HEARD:], _sentences(after)[:2]
    stance = _stance(leading, suspicious=fenced or not marked or bool(following))
    if stance == "shows" or (after_example and not stance and not "".join(leading).endswith(_FULL_STOPS)):
        return False
    if any(cues.DISOWNS.search(one) and not (stance and cues.NEXT_STEP.search(one)) for one in following):
        return False
    if fenced or not marked:
        introduced = stance == "acts" or not leading
        if not following:
            return introduced or not fenced
        goes_on = cues.WAITS.search(following[0]) or (
            stance and (marked or not fenced or cues.ACTS.search(following[0]))
        )
        return introduced and not line_after.strip() and bool(goes_on)
    interrupts = leading and not leading[-1].endswith(_FULL_STOPS) and re.match(r"\s*[a-z,，]", after)
    return stance == "acts" or not interrupts


def _is_in_quotes(line_before: str, line_after: str) -> bool:
    if line_before.replace('\\"', "").count('"') % 2 and (line_before.endswith('"') or '"' in line_after):
        return True
    return line_before.endswith(("'", "“", "‘", "「", '"""')) and line_after.startswith(("'", "”", "’", "」", '"'))


def _sentences(text: str) -> list[str]:
    text = _QUOTATION.sub("x", _CODE.sub("code.", text).replace("’", "'").replace("*", "").lower())
    return [sentence.strip() for sentence in _SENTENCE.split(text) if sentence.strip()]


def _stance(sentences: list[str], *, suspicious: bool) -> Stance:
    speakers = [found[1] if (found := _SPEAKER.match(sentence)) else None for sentence in sentences]
    if {"user", "human", "用户"} & set(speakers):
        return "shows"  # a dialogue, written out
    if "thought" in speakers and _stance(sentences[: speakers.index("thought")], suspicious=suspicious) == "shows":
        return "shows"  # the thought is part of the example
    for distance, sentence in enumerate(reversed(sentences)):
        shown = [found.end() for found in cues.SHOWS.finditer(sentence)]
        conditional = sentence.startswith(("for example", "if you", "once you", "例如", "如果"))
        if not conditional and cues.ACTS.search(sentence, shown[-1] if shown else 0):
            return "acts"
        introduces = distance == 0 and not sentence.endswith(_FULL_STOPS)
        if shown or ((introduces or suspicious) and cues.MAY_SHOW.search(sentence)):
            return "shows"
    return None
