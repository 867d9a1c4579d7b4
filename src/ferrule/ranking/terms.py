"""Turn text into the terms that a search compares.

Case, accents, unseen marks and English endings are dropped, and identifiers are split. Scripts that are written without
spaces become characters and pairs of characters, which needs no dictionary and misses no new word.
Knowledge bases store these terms, so a change here needs a new version of their format.
"""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

LONGEST_WORD = 100

# Thai and Lao, Burmese, Khmer, kana, Han, Hangul (whose particles cling to the word), and more Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u103f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_INDIC = "\u0900-\u0963\u0971-\u0dff"  # their vowel signs do not count as letters in `\w`
_JOINT = "\u200b"
"""Stands where one word may go on, or the next begin."""
_RUNS = re.compile(
    f"([{_UNSPACED}][{_UNSPACED}{_JOINT}]*)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}{_JOINT}]){{1,{LONGEST_WORD}}})"
)
# A hyphen at a line's end, a mark without width, an apostrophe, or an accent that a PDF set beside its letter.
_JOINTS = re.compile(
    r"(?:-| ?[\xad\u2010]) ?\n[ \t]*(?=[^\W\d])|[\u200c\xa8\xb4\xb8\u02bb\u02bc\u02c6\u02c7\u02d8-\u02dd]"
)
# Once they are plain digits, 10³ would read 103, and 1½ would begin with 11.
_SMALL = "\xb2\xb3\xb9\u2070-\u2079\u2080-\u2089"
_APART = re.compile(f"(?<=[0-9])(?=[{_SMALL}])|(?<=[{_SMALL}])(?=[0-9])|(?=[\xbc-\xbe\u2150-\u215f™℠])")
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff"  # accents
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u0730-\u074a"  # Arabic and Syriac vowels, and the stretch
    "\u093c\u0951-\u0954"  # Devanagari's nukta and stress marks
    "\xad\u061c\u200d-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"  # never seen
)
# Letters that people type for one another, and that Unicode does not take apart.
_VARIANTS = {
    **dict(zip("øØłŁđĐðÐħı", "oOlLdDdDhi", strict=True)),
    "æ": "ae",
    "Æ": "AE",
    "œ": "oe",
    "Œ": "OE",
    **dict(zip("\u0671\u0649\u06cc\u06a9\u0629", "\u0627\u064a\u064a\u0643\u0647", strict=True)),
    **{chr(0xD7A + at): f"{letter}\u0d4d" for at, letter in enumerate("ണനരലളക")},  # Malayalam's two spellings
    **{chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for digit in range(10)},
}
_VARIANT = re.compile(f"[{''.join(_VARIANTS)}]")
# In `getHTTPServer2`, but not in `URLs`.
_SEAMS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])")

_GRAMMAR = """
    a an the this that these those some any all each every both either other another such same own
    i me my mine myself we us our ours you your yours he him his she her it its they them their
    am is are was were be been being do does did doing have has had having
    can could may might must shall should will would s t d m ll re ve don doesn didn isn aren
    and or but nor so if then than as because while whether not no
    about at by for from in into of on onto to with within through during
    what which who whom whose when where why how there here very too also just
"""
_ASKING = "hello hi hey please kindly thanks thank want need like help tell give get let know"
_COMMON = frozenset([*_GRAMMAR.split(), *_ASKING.split(), *"的了吗呢吧啊是在和我你请帮把个一下"])

_stemmer, _stemming = Stemmer.Stemmer("english", 0), threading.Lock()


def terms(text: str, *, common: bool = False) -> list[str]:
    """The terms in order, with repeats. Words such as "the" and "please" are left out, unless `common`."""
    if not text.isascii() or "-\n" in text or "- \n" in text:
        text = _plain(text)
    found: list[str] = []
    for unspaced, word in _RUNS.findall(text):
        if word:
            found += _word_terms(word, common)
        else:
            unspaced = unspaced.replace(_JOINT, "")
            found += [one for one in unspaced if common or one not in _COMMON]
            found += [one + two for one, two in pairwise(unspaced) if common or not {one, two} <= _COMMON]
    return found


def spell_out(identifier: str) -> str:
    """`files.readPDF_v2` as `files read PDF v 2`."""
    return " ".join(_SEAMS.sub(" ", re.sub(r"[_./-]", " ", identifier)).split())


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKD", _APART.sub(" ", _JOINTS.sub(_JOINT, text)))
    return unicodedata.normalize("NFC", _VARIANT.sub(lambda found: _VARIANTS[found[0]], _OPTIONAL.sub("", text)))


@lru_cache(maxsize=50_000)
def _word_terms(word: str, common: bool) -> tuple[str, ...]:
    # The whole word stays beside its parts, so that "youtube" finds YouTube.
    parts = [part for piece in word.split(_JOINT) for part in (*_SEAMS.split(piece), piece)]
    forms = dict.fromkeys(form.casefold() for form in (*parts, word.replace(_JOINT, "")) if form)
    with _stemming:
        return tuple(_stemmer.stemWords([form for form in forms if common or form not in _COMMON]))
