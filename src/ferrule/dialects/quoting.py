"""Tell a call that the model is making from one that it is only showing, by the prose around it.

The sentence nearest to the call has the last word, and an announcement ("I'll check") outweighs a word that may be
innocent ("format"). The less a call looks like the end of a turn in a family's own markup, the more it needs one.
Where the prose neither makes a call nor marks it as quoted, the verdict is `unclear`, and the model is asked.
"""

from __future__ import annotations

import re
from typing import Literal

from ferrule.dialects import cues
from ferrule.dialects.announcements import only_announces

Stance = Literal["acts", "shows"] | None
Verdict = Literal["made", "shown", "unclear"]

_SENTENCE = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。！？])|\n")
_FULL_STOPS = (".", "!", "?", "。", "！", "？")
_CODE = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
_QUOTATION = re.compile(r'`[^`\n]*`|"[^"\n]*"|“[^”\n]*”')
_SPEAKER = re.compile(r"(thought|question|q|user|human|assistant|ai|用户|助手) ?[:：]")
# What stands before a call that is a line of a program: an indent, or another statement.
_PROGRAM = re.compile(
    r"\S\s*\n(?: {4,}|\t+)\Z"
    r"|^ *(?:(?:def|for|if|while|with|else)\b.*:|(?:from [\w.]+ )?import [\w., ]+|\w+ = .+|[\w.-]+\([\w, ]+\))\s*\Z",
    re.MULTILINE,
)
_SENTENCE_IS_OVER = re.compile(r"[\s.,。)\]]*(?:\Z|[A-Z#]|我|这[将会]|请稍)")
_MORE_SYNTAX = re.compile(r"[\s,)\]]+(?:[{\[]|[\w.]+\()")
_IDENTIFIER = re.compile(r"[a-z0-9]+(?:\\?[_.][a-z0-9]+)+")
_WORD = re.compile(r"(?=((?<![a-z])[a-z]{3,}|(?<!\d)\d{2,}|[\u3400-\u9fff]{2}))")  # in Chinese, any two characters
_EMPTY_WORDS = {"the", "and", "for", "you", "your", "this", "that", "with", "from", "are", "not", "true", "false"}
_SENTENCES_HEARD = 4


def judge(
    before: str, call: str, after: str, *, marked: bool, fenced: bool, like_code: bool, after_example: bool
) -> Verdict:
    """`call` holds the name and values, between the prose.

    `marked` says that it has its family's own markup, and `like_code` that it is written as any program would have it.
    """
    line_before, line_after = before.rpartition("\n")[2], after.partition("\n")[0]
    if _is_in_quotes(line_before, line_after) or (not marked and not fenced and _PROGRAM.search(before)):
        return "shown"
    leading, following = _heard(before, after)
    suspicious = fenced or not marked
    stance = _stance(leading, suspicious=suspicious)
    if (after_example and not leading) or _is_disowned(following[:2], announced=bool(stance)):
        return "shown"
    if suspicious and _is_handed_over(following):
        return "shown"
    # A model that makes a call stops there, or has said that it is making one.
    introduced_as_a_thing = bool(leading) and not stance and not leading[-1].endswith(_FULL_STOPS)
    in_passing = introduced_as_a_thing and (after_example or _goes_on_talking(following))
    if stance == "shows" or (in_passing and (marked or after_example)):
        return "unclear" if _presents(leading) and not after_example else "shown"
    if not suspicious:
        return "made"
    if not _SENTENCE_IS_OVER.match(line_after):
        return "unclear" if not leading and _MORE_SYNTAX.match(line_after) else "shown"
    if not stance and leading and (following or fenced):
        return "shown" if after_example or (marked and following) else "unclear"
    # No list of wordings knows every way to disown a call, so it takes a sign in its favour on either side.
    at_work = bool(stance) and (any(map(_announces_work, leading)) or _shares_a_word(leading, call))
    if leading and not _introduces(leading, call, stance, at_work=at_work, like_code=like_code):
        return "unclear"
    return "made" if not following or _only_remarks(following, at_work=at_work, like_code=like_code) else "unclear"


def is_attempt(before: str, after: str) -> bool:
    """Whether what is only roughly a call was meant as one: it opens the reply, or ends one that announces it."""
    leading, following = _heard(before, after)
    if not leading:
        return not (_is_disowned(following, announced=False) or _is_handed_over(following))
    line = before.rpartition("\n")[2]
    is_code = before.count("```") % 2 or line.replace("```", "").count("`") % 2 or _PROGRAM.search(before)
    if following or is_code or line.lstrip().startswith(">") or line.rstrip().endswith("="):
        return False
    announced = any(map(_announces_work, leading))
    return (announced and _stance(leading, suspicious=True) == "acts") or _presents(leading)


def _is_handed_over(following: list[str]) -> bool:
    """A later sentence may be about something else, once the first has said what the call is going to do."""
    explains = following and (cues.EXPECTS.search(following[0]) or cues.EXPLAINS.search(following[0]))
    return any(cues.HANDS_OVER.search(sentence) for sentence in (following[:1] if explains else following))


def _introduces(leading: list[str], call: str, stance: Stance, *, at_work: bool, like_code: bool) -> bool:
    """Whether the prose before a call gives it as the next step of the task."""
    last = leading[-1]
    if last.endswith(("?", "？")) or cues.LATER.search(last) or any(map(_ends_on_display, leading)):
        return False
    if _presents(leading):
        return True
    if not stance:
        is_on_topic = not like_code and _shares_a_word(leading, call)
        return bool(cues.AGREES.fullmatch(last) or is_on_topic) and not cues.DOUBTS.search(last)
    if cues.NAMES_A_TEXT.search(last) and last.endswith((":", "：")):
        return False  # the call may be the thing that is announced, as in "I'll add the line here:"
    if at_work or cues.WAITS.search(last):
        return True
    return last.endswith(_FULL_STOPS) and not cues.NAMES_A_TEXT.search(last) and only_announces(last)


def _only_remarks(following: list[str], *, at_work: bool, like_code: bool) -> bool:
    """Whether the talk after a call that opens the reply, or was announced, stays with the task."""
    first = following[0]
    if any(map(cues.DOUBTS.search, following[:2])) or first.endswith(("?", "？")):
        return False
    goes_on_working = cues.ANNOUNCES.match(first) and cues.WORK.search(first)
    if goes_on_working or cues.EXPECTS.search(first) or cues.WAITS.search(first):
        return True
    if cues.EXPLAINS.search(first):
        return at_work or not like_code
    return at_work and not (cues.NAMES_A_TEXT.search(first) or cues.ALTERNATIVE.match(first))


def _announces_work(sentence: str) -> bool:
    found = cues.ANNOUNCES.search(sentence) or cues.PROCEEDS.search(sentence)
    return bool(found and cues.WORK.search(sentence, found.start()))


def _shares_a_word(sentences: list[str], call: str) -> bool:
    """Whether the prose speaks of functions, of this one, or of something in its arguments."""
    own = {"function", "functions", *_WORD.findall(call.lower())} - _EMPTY_WORDS
    return not own.isdisjoint(_WORD.findall(" ".join(sentences)))


def _presents(leading: list[str]) -> bool:
    """Whether the call is offered as the reply itself, which may mean "run this" or "here you are"."""
    if any(cues.SHOWS.search(sentence) for sentence in leading) or cues.MENTIONS.search(leading[-1]):
        return False
    return any(cues.PRESENTS.search(sentence) for sentence in leading)


def _goes_on_talking(following: list[str]) -> bool:
    return bool(following) and not following[0].endswith((":", "：")) and not cues.WAITS.search(following[0])


def _is_disowned(following: list[str], *, announced: bool) -> bool:
    about_this_call = (one for one in following if not one.endswith((":", "：")) or not announced)
    return any(cues.DISOWNS.search(one) and not (announced and cues.NEXT_STEP.search(one)) for one in about_this_call)


def _is_in_quotes(line_before: str, line_after: str) -> bool:
    if line_before.replace('\\"', "").count('"') % 2 and (line_before.endswith('"') or '"' in line_after):
        return True
    return line_before.endswith(("'", "“", "‘", "「", '"""')) and line_after.startswith(("'", "”", "’", "」", '"'))


def _heard(before: str, after: str) -> tuple[list[str], list[str]]:
    """The nearest sentences on either side. Punctuation that trails the call is none."""
    following = [sentence for sentence in _sentences(after) if sentence.strip(".,;。)]")]
    return _sentences(before)[-_SENTENCES_HEARD:], following[:_SENTENCES_HEARD]


def _sentences(text: str) -> list[str]:
    text = _QUOTATION.sub(_blank_quotation, _CODE.sub("code.", text).replace("’", "'").replace("*", "").lower())
    return [sentence.strip() for sentence in _SENTENCE.split(text) if sentence.strip()]


def _blank_quotation(found: re.Match[str]) -> str:
    """A name in code, such as `get_time`, can be no cue, and shows what the sentence is about."""
    return found[0][1:-1] if _IDENTIFIER.fullmatch(found[0][1:-1]) else "x"


def _stance(sentences: list[str], *, suspicious: bool) -> Stance:
    speakers = [found[1] if (found := _SPEAKER.match(sentence)) else None for sentence in sentences]
    if {"user", "human", "q", "用户"} & set(speakers):
        return "shows"  # a dialogue, written out
    if "thought" in speakers and _stance(sentences[: speakers.index("thought")], suspicious=suspicious) == "shows":
        return "shows"  # the thought is part of the example
    for distance, sentence in enumerate(reversed(sentences)):
        shown = [found.end() for found in cues.SHOWS.finditer(sentence)]
        if suspicious and distance == 0 and _ends_on_display(sentence):
            return "shows"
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
        if suspicious and distance == 0 and sentence.endswith((":", "：")) and cues.NAMES_A_TEXT.search(sentence):
            return "shows"
    return None


def _ends_on_display(sentence: str) -> bool:
    """As "Let me show you the call" does, and "To give you an answer, I'll check" does not."""
    ends = [found.end() for found in cues.DISPLAYS.finditer(sentence)]
    return bool(ends) and not cues.ANNOUNCES.search(sentence, ends[-1])
