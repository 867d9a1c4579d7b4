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
# What stands before a call that is a line of a program: an indent, or another statement.
_PROGRAM = re.compile(
    r"\S\s*\n(?: {4,}|\t+)\Z|^ *(?:(?:def|for|if|while|with|else)\b.*:|import \w+|\w+ = .+)\s*\Z", re.MULTILINE
)
_SENTENCE_IS_OVER = re.compile(r"[\s.。]*(?:\Z|[A-Z]|我)")
_SENTENCES_HEARD = 4


def is_meant(before: str, after: str, *, marked: bool, fenced: bool, after_example: bool = False) -> bool:
    """`before` and `after` are the prose on either side. `marked` says that the call has its family's own markup."""
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    if _is_in_quotes(line_before, line_after) or (not marked and not fenced and _PROGRAM.search(before)):
        return False
    leading, following = _sentences(before)[-_SENTENCES_HEARD:], _sentences(after)[:2]
    stance = _stance(leading, suspicious=fenced or not marked)
    introduced_as_a_thing = bool(leading) and not stance and not leading[-1].endswith(_FULL_STOPS)
    # A model that makes a call stops there, or has said that it is making one.
    if stance == "shows" or (introduced_as_a_thing and (after_example or _goes_on_talking(following))):
        return False
    if (after_example and not leading) or _is_disowned(following, announced=bool(stance)):
        return False
    if fenced or not marked:
        introduced = stance == "acts" or not leading
        if not following:
            return introduced or not fenced
        return introduced and bool(_SENTENCE_IS_OVER.match(line_after))
    return True


def _goes_on_talking(following: list[str]) -> bool:
    return bool(following) and not following[0].endswith((":", "：")) and not cues.WAITS.search(following[0])


def _is_disowned(following: list[str], *, announced: bool) -> bool:
    about_this_call = (one for one in following if not one.endswith((":", "：")) or not announced)
    return any(cues.DISOWNS.search(one) and not (announced and cues.NEXT_STEP.search(one)) for one in about_this_call)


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
        conditional = sentence.startswith(("for example", "if you", "once you", "例如", "如果", "假如"))
        if not conditional and cues.ANNOUNCES.search(sentence, shown[-1] if shown else 0):
            return "acts"
        heard = suspicious or (distance == 0 and not sentence.endswith(_FULL_STOPS))
        if shown or (heard and cues.REPORTS.search(sentence)):
            return "shows"
        if cues.PROCEEDS.search(sentence):
            return "acts"
        if heard and cues.MENTIONS.search(sentence):
            return "shows"
    return None


def _announces(sentence: str) -> bool:
    return bool(cues.ANNOUNCES.search(sentence) or cues.PROCEEDS.search(sentence))
