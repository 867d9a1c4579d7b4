"""Whether a reply, in English or Chinese, ends by saying what the model is about to do, in place of doing it.

To doubt a real answer is worse than to miss an announcement. So the wording must be plain, the verb must be one
that a tool could carry out, and any sign of a question, a condition or a promise for later settles it as an answer.
"""

from __future__ import annotations

import re

from ferrule.dialects.announcements import chinese, english
from ferrule.dialects.announcements.words import COURTESY
from ferrule.messages import Message, UserMessage

_TURNS_TO_USER = re.compile(
    r"[?？]|\blet me know|\bfeel free|\bplease (?!wait|hold|give me a|bear|stand|allow|hang)"
    r"|\b(?:if|once|when|after|unless) you\b|\b(?:tell|send|give|show) me (?!a (?:moment|sec|minute)|one|just)"
    r"|\bneed (?:your|you|to know)|\bjust say|\bi (?:can't|cannot|won't|will not|am unable)|\bi'm (?:unable|not able)"
    r"|[吗呢][。！]?$|(?<![申邀])请(?![稍等耐求假])"
    r"|[诉给]我|如[果需有您你]|若|的话|需要[您你]|随时|我(?:无法|不能|不会)"
)
"""A question, a request, an offer or a refusal, anywhere in the reply."""
_AGREES = re.compile(r"understood|noted|got it|will do|you're welcome|明白|了解|知道了|收到|记住了|不客气")
_NOW = re.compile(r"(?<!for )\bnow\b|right away|let me|现在|这就|马上|立[即刻]|正在|让我|我[来去]")

_FILLER = re.compile(
    r"(?:(?:please|just) )*(?:(?:give me |wait )?(?:just )?(?:one|a) (?:moment|sec|second|minute)|hold on"
    r"|hang (?:on|tight)|wait|stand by|bear with me)\b.{0,12}$"
    r"|(?:this|that|it) (?:will|should|may|might|won't) (?:only |just )?(?:take|help|tell|show|give|let)\b"
    r"|(?:then )?i'll (?:let you know|report back|get back to you|be right back)"
    r"|请?[您你]?(?:稍[等候后]|耐心等)[^，,]{0,4}$|马上就好"
)
"""What may follow an announcement and add nothing."""
_SIGN_OFF = re.compile(
    r"(?<=[.!。！])\s*(?:"
    r"(?:(?:please |just )?(?:let me know|feel free to \w+(?: out)?) )?(?:if|is there) [\w' ]{0,24}"
    r"(?:anything else|(?:other|further|more) (?:questions|help|assistance))"
    r"(?:(?:,| (?:that )?i can| you need| you'd like)[\w' ]{0,40})?"
    r"|thank(?:s| you) for (?:your patience|waiting)"
    r"|(?:如果?|若)?[您你]?(?:还?有|需)(?:其[他它]|别的|任何)(?:需[要求]|问题|帮助)[\w，]{0,12}"
    r"|(?:请问)?还有(?:什么|其[他它])\w{0,4}帮\w{0,4}"
    r")\W*$"
)
"""A stock closing line, which asks nothing about the task."""
_QUOTED = re.compile(r"`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|(?<!\w)'[^'\n]*'(?!\w)|https?://\S+")
_SENTENCE_END = re.compile(r"(?<=[.!])\s+|(?<=[。！])|\s*\n\s*|\s*—+\s*| [–-] ")
_ASKS_FOR_WORDING = re.compile(
    r"\b(?:translat|rephras|reword|paraphras|proofread|role-?play|how (?:do|would) (?:i|you) say)"
    "|翻译|译成|润色|改写|怎么说|造句",
    re.IGNORECASE,
)


def only_announces(text: str, *, follows_a_result: bool = False) -> bool:
    if "```" in text:
        return False
    plain = re.sub(r"[*#]|\b_|_\b", "", _QUOTED.sub("x", text.lower().replace("’", "'").replace("…", "...")))
    # After a result, a model that signs off is more likely telling what it did, in the wrong tense.
    plain, signs_off = (plain, 0) if follows_a_result else _SIGN_OFF.subn("", plain)
    if _TURNS_TO_USER.search(plain):
        return False
    sentences = [one.strip(" ()（）") for one in _SENTENCE_END.split(plain) if re.search(r"\w", one)]
    waits = False
    while sentences and _FILLER.match(sentences[-1]):
        waits = bool(sentences.pop())
    if not sentences or re.match(r"[->•|]|\d+[)、]", sentences[-1]):
        return False
    *earlier, last = sentences
    # After "Understood", "I'll run the tests" may be a standing rule.
    if _AGREES.match(plain) and not (waits or _NOW.search(last)):
        return False
    # After something of substance, "I'll send it" may close an answer.
    stands_alone = waits or all(map(COURTESY.match, earlier))
    if signs_off and not stands_alone:
        return False
    return english.announces(last, stands_alone) or chinese.announces(last, stands_alone)


def is_dictated(text: str, before: Message) -> bool:
    """Whether the words are someone else's, which the model was to repeat or to translate."""
    asks_for_wording = isinstance(before, UserMessage) and _ASKS_FOR_WORDING.search(before.text)
    return bool(asks_for_wording) or text.rstrip(".。") in before.text
