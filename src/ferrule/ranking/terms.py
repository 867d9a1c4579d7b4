"""Turn text into the terms that a search compares.

Case, accents and English endings are dropped, and identifiers are split. Scripts that are written without
spaces become characters and pairs of characters, which needs no dictionary and misses no new word.
"""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

LONGEST_WORD = 100

# Thai and Lao, kana, Han, Hangul (whose particles cling to the word), and more Han.
_UNSPACED = "\u0e00-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_INDIC = "\u0900-\u0963\u0971-\u0dff"  # their vowel signs do not count as letters in `\w`
_RUNS = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}]){{1,{LONGEST_WORD}}})")
_ACCENTS = re.compile("[\u0300-\u036f]")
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
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, word in _RUNS.findall(text):
        if word:
            found += _word_terms(word, common)
        else:
            found += [one for one in unspaced if common or one not in _COMMON]
            found += [one + two for one, two in pairwise(unspaced) if common or not {one, two} <= _COMMON]
    return found


def spell_out(identifier: str) -> str:
    """`files.readPDF_v2` as `files read PDF v 2`."""
    return " ".join(_SEAMS.sub(" ", re.sub(r"[_./-]", " ", identifier)).split())


@lru_cache(maxsize=50_000)
def _word_terms(word: str, common: bool) -> tuple[str, ...]:
    # The whole word stays beside its parts, so that "youtube" finds YouTube.
    forms = dict.fromkeys(form.casefold() for form in (*_SEAMS.split(word), word))
    with _stemming:
        return tuple(_stemmer.stemWords([form for form in forms if common or form not in _COMMON]))
