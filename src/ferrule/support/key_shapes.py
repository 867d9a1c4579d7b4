"""Tell keys from ordinary text by their look alone.

A hash or an id is as random as a key, so that is never enough: a key has a vendor's prefix, or stands where only a
secret does. Each repeat in a pattern is bounded or possessive, which keeps a search linear. Patterns are compiled when
a text first needs them.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

SHORTEST = 8
"""Below this, values are placeholders such as "none", which occur in ordinary text."""
BLOCK_START = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

_VENDORS = (  # how their keys begin, and what follows
    ("sk- xai- pplx- tvly- nvapi- lsv2_ ya29. GOCSPX- hvs. glsa_ sb_secret_ AGE-SECRET-KEY-", r"[\w-]{20,}+"),
    ("github_pat_ glpat- gldt- glrt- glptt- pypi-Ag dckr_pat_ xoxb- xoxp- xoxa- xoxr- xoxs- xapp-", r"[\w-]{20,}+"),
    ("ghp_ gho_ ghu_ ghs_ ghr_ sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}+"),
    ("hf_ gsk_ r8_ npm_ ntn_ sbp_ dop_v1_ shpat_ shpss_ lin_api_", r"[A-Za-z0-9]{30,}+"),
    ("AKIA ASIA", r"[A-Z0-9]{16}(?![\w+])"),
    ("AIza", r"[\w-]{30,40}+(?![\w+/-])"),
    ("SG.", r"[\w-]{16,}+\.[\w-]{16,}+"),
    ("eyJ", r"[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]{8,}+"),  # a signed JSON Web Token
)
# Not within a word or encoded data, though an escape, a colour code or the mark of a diff may stand just before.
_AT_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;0-9]m)(?<![a-zA-Z_-]..)|(?<=-)(?<!\S-))"
_RUNS = bytes(ord("x" if chr(byte).isalnum() or chr(byte) in "_-." else " ") for byte in range(256))
_LONG_RUN = b"x" * 20

_GAP = r"(?:(?!-----)[\s\S])"  # line numbers, quotes or escapes may stand between the lines of a block
_LINE = r"[A-Za-z0-9+/=]{40,}+"
_END = r"-----END [A-Z ]{0,40}-----"
_BLOCK = (
    rf"{BLOCK_START}(?:{_GAP}{{0,200}}?{_LINE}(?:{_GAP}{{1,100}}?{_LINE})*+(?:{_GAP}{{0,200}}+{_END})?"
    rf"|[\s\\A-Za-z0-9+/=]{{16,}}+{_END})"
)

_LOGIN = r"""://([^\s:/?#"'<>\\\[]{0,100}+):(?![0-9]++[?#,;])([^\s/"<>\\`]{1,2000})@(?=[\w\[{$])"""
_WEBHOOK = r"/(?:services/T[A-Z0-9]++/B[A-Z0-9]++/|api/webhooks/[0-9]{17,20}/|bot[0-9]{6,12}:)([A-Za-z0-9_-]{20,}+)"

_NAME_ENDS = ("key", "secret", "token", "password", "passwd", "passphrase", "authorization")
_NAME = (
    r"(?i)(?:(?:api|access|secret|account|private|master|license|signing|encryption|subscription)[_-]?key|secret"
    r"|(?:api|access|auth|bot|refresh|session|private)[_-]?token|(?-i:(?<!PAGE_)(?<!NEXT_)TOKEN)"
    r"|(?P<password>passw(?:or)?d|passphrase)|(?P<header>authorization))\Z"
)
_SIGN = r"""(?:\\?["'])? ?[:=] {0,4}+(?P<quote>\\?["'])?"""
_VALUES = {
    "key": r"[A-Za-z0-9_+/.~-]{16,}+={0,2}",
    "header": r"(?:[A-Za-z]{3,8} )?(?P<value>[A-Za-z0-9_+/.~-]{12,}+={0,2})",
    "password": r"[A-Za-z0-9_+/.~!@#$%^*?=-]{8,}+",
    "quoted password": r"[!#-&(-\[\]-~]{8,200}+(?=\\?[\"'])",
}

_IDENTIFIER = r"(?=[\w.]*(?:Key|Token|Secret|Password|[._](?i:key|token|secret|password)))[A-Za-z_][\w.]*+"
_WORD = (
    r"(?!.{16})[A-Z]*[0-9]{0,8}|[0-9]{1,4}[a-z]{1,7}|[xX]+"
    r"|[A-Z]?[a-z]{1,15}[0-9]{0,5}(?:(?:[A-Z][a-z]{2,15}|I[dns]|O[fn]|To|By|At)[0-9]{0,5}){0,8}"
)
_PLACEHOLDER = (
    r"(?i)(?:your|my|the|db|test|example)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|(?:api[_-]?)?key)(?:[_-]here)?"
    r"|postgres(?:ql)?|admin|guest|example|change[_-]?me|not[_-]?(?:needed|required|used)|lm-?studio|x-oauth-basic"
    r"|anything|whatever|placeholder|[x*.…]+"
    r"|\D{1,4}|\$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+)|\$[{(].*|[^{]*+\{[^}]*+\}.*|<.*>|\[.*\]|%s|%\(\w+\)s|%\w+%"
)

_compiled = cache(re.compile)


def find(text: str) -> list[Span]:
    """Where keys stand, in no order. The places may overlap."""
    if len(text) < SHORTEST:
        return []
    found = [*_by_prefix(text)]
    if ":" in text or "=" in text:
        found += _by_name(text)
    if "://" in text:
        found += url_passwords(text)
        found += (match.span(1) for match in _compiled(_WEBHOOK).finditer(text) if not is_words(match[1]))
    if "PRIVATE KEY" in text:
        found += (match.span() for match in _compiled(_BLOCK).finditer(text))
    return found


def url_passwords(text: str) -> list[Span]:
    logins = _compiled(_LOGIN).finditer(text) if "@" in text else ()
    return [login.span(2) for login in logins if login[2] != login[1] and not is_placeholder(login[2])]


def is_named_secret(name: object, value: object) -> bool:
    """For a member of a JSON object, such as `{"api_key": "…"}`."""
    if not (isinstance(value, str) and len(value) >= SHORTEST and str(name).lower().endswith(_NAME_ENDS)):
        return False
    text = f'{name}="{value}"'
    return (len(text) - len(value) - 1, len(text) - 1) in _by_name(text)


def is_words(text: str) -> bool:
    """Whether it reads as a name or a path, as `created_at`, `keys/v2.pem` and `yourApiKey` do."""
    return all(map(_compiled(_WORD).fullmatch, re.split(r"[-_./:\\ ]", text)))


def is_placeholder(text: str) -> bool:
    return bool(_compiled(_PLACEHOLDER).fullmatch(text))


def _by_prefix(text: str) -> Iterator[Span]:
    """Only long runs of a key's characters are searched by pattern, which is ten times as quick as all the text."""
    runs, end = text.encode("ascii", "replace").translate(_RUNS), 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = after if (after := runs.find(b" ", start)) >= 0 else len(runs)
        for match in _vendors().finditer(text, start, end + 1):
            if not is_words(match[match.lastindex or 0]):
                yield match.span()


def _by_name(text: str) -> Iterator[Span]:
    """As in `API_KEY=…`, `"password": "…"` and `Authorization: Bearer …`."""
    lower = text.encode("ascii", "replace").decode().lower()  # other letters may change in length
    for ending in _NAME_ENDS:
        place = 0
        while (place := lower.find(ending, place)) >= 0:
            place += len(ending)
            if not (sign := _compiled(_SIGN).match(text, place)):
                continue
            if not (name := _compiled(_NAME).search(text, max(place - 20, 0), place)):
                continue
            kind = "quoted password" if name["password"] and sign["quote"] else name.lastgroup or "key"
            if value := _compiled(_VALUES[kind]).match(text, sign.end()):
                start, place = value.span(value.lastgroup or 0)
                if _is_secret(text[start:place], kind) and (sign["quote"] or not _is_code(text, start, place)):
                    yield start, place


def _is_secret(value: str, kind: str) -> bool:
    is_unlike_a_name = kind == "header" or any(map(str.isdigit, value)) or (value.isalpha() and len(value) >= 24)
    return is_unlike_a_name and not is_words(value) and not is_placeholder(value)


def _is_code(text: str, start: int, end: int) -> bool:
    return text.startswith(("(", "[", "{"), end) or bool(_compiled(_IDENTIFIER).fullmatch(text, start, end))


@cache
def _vendors() -> re.Pattern[str]:
    choices = (f"(?:{'|'.join(map(re.escape, starts.split()))})({rest})" for starts, rest in _VENDORS)
    return re.compile(f"{_AT_START}(?:{'|'.join(choices)})", re.ASCII)
