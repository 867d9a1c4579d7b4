"""Keep keys out of errors, logs and stores: those that ferrule knows, and those that `key_shapes` recognises."""

import logging
import os
import re
import unicodedata
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import chain, count
from urllib.parse import unquote

from ferrule.support import key_shapes
from ferrule.support.key_shapes import SHORTEST, Span

HIDDEN = "[hidden]"
_SECRET_NAME = (
    r"(?i)(?:(?:API|ACCESS|SECRET|PRIVATE|MASTER|LICENSE|SIGNING|ENCRYPTION|AUTH|ADMIN|APP|GATEWAY)[_-]?KEY"
    r"|TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|_PASS|_PWD|AUTHORIZATION)$"
)
_LOGIN_HEADER = r"(?i)(?:AUTH|AUTHENTICATION|COOKIE|CREDENTIALS?|JWT|SESSION|SIGNATURE)$"
_LOGIN_COOKIE = r"(?i)AUTH|CRED|JWT|KEY|LOGIN|PASS|REMEMBER|SECRET|SESS|SID|SIG|SRF|TICKET|TOKEN"
_PUBLIC_NAME = r"(?i)(?<![a-z])(?:PUBLIC|PUB|PUBLISHABLE|GPG|CACHE|SORT|PARTITION|IDEMPOTENCY|OBJECT|S3)_?KEY$"
_ONE_WORD = r"(?i)(?!.*[^aeiouy]{5})(?-i:[A-Z]?[a-z]{1,14}|[A-Z]{1,14})"
_PATH = r"(?:~|\.{0,2}|[A-Za-z]:)[/\\].*"
_SHORTEST_UNMISTAKABLE = 16

remembered: set[str] = set()
provider_keys: set[str] = set()
"""Those of model providers, which no tool's process gets even if it asks for them."""
_passing: dict[int, frozenset[str]] = {}
_numbers = count()


def remember(secret: str) -> None:
    """Hide a key that came from the settings or from code, as those in the environment are."""
    if not key_shapes.is_placeholder(secret):
        remembered.add(secret)


def remember_named(values: Mapping[str, object]) -> None:
    """For variables and headers, of which only some are keys."""
    for name, value in values.items():
        remembered.update(_secrets_in(str(name), str(value)))


def keys_in(values: Mapping[str, object]) -> frozenset[str]:
    """Those among the headers and options of a server or an API."""
    pairs = [(name, str(value)) for name, value in values.items()]
    logins = [value for name, value in pairs if re.search(_LOGIN_HEADER, name)]
    pairs += [("TOKEN", part) for value in logins for part in _login_parts(value)]
    return frozenset(secret for pair in pairs for secret in _secrets_in(*pair))


def remember_while(owner: object, keys: frozenset[str]) -> Callable[[], object]:
    """For keys that come and go with users. They are forgotten with `owner`, or by calling the result."""
    number = next(_numbers)
    if keys:
        _passing[number] = keys
    return weakref.finalize(owner, _passing.pop, number, None)


def stamp() -> object:
    """A cheap value that changes when a key may have been added."""
    return len(os.environ), len(remembered), next(reversed(_passing.copy()), None), len(_passing)


def secrets(*more: str, passing: bool = True) -> list[str]:
    """These, the remembered ones, and those in the environment. The longest first."""
    known = {*more, *remembered, *(secret for pair in os.environ.items() for secret in _secrets_in(*pair))}
    known.update(chain.from_iterable(_passing.copy().values()) if passing else ())
    return sorted((secret for secret in known if len(secret) >= SHORTEST), key=len, reverse=True)


def redact(text: str, *more: str) -> str:
    return hide(text, [*places(text, secrets(*more)), *key_shapes.find(text)])


def without_known(text: str) -> str:
    """For what a model works on. It may need a token that a command has just made, or the sample key in a test."""
    return hide(text, places(text, secrets()))


def describe(error: BaseException) -> str:
    """Someone else's exception in a line, without keys."""
    return redact(f"{type(error).__name__}: {error}".removesuffix(": "))


def places(text: str, known: Iterable[str]) -> list[Span]:
    return [match.span() for secret in known if secret in text for match in re.finditer(re.escape(secret), text)]


def hide(text: str, spans: Iterable[Span]) -> str:
    """The very same text if none of the spans reaches into it. Those that overlap become one."""
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if end > done and start < len(text):
            parts += [text[done : max(start, 0)], HIDDEN] if start >= done or not parts else []
            done = end
    return "".join([*parts, text[done:]]) if parts else text


def holds_known(value: object) -> bool:
    """Whether a key is in any text of this JSON value, though it be percent-encoded, respaced or in another case."""
    texts = {spelling.casefold() for text in _texts(value) for spelling in _decodings(text)}
    bare = [_letters(text) for text in texts]
    for secret in map(str.casefold, secrets()):
        if any(secret in text for text in texts):
            return True
        if len(letters := _letters(secret)) >= _SHORTEST_UNMISTAKABLE and any(letters in text for text in bare):
            return True
    return False


def _clean_record(record: logging.LogRecord) -> bool:
    """A program's own handlers get ferrule's records too, with tracebacks that quote other people's errors."""
    if (clean := redact(text := record.getMessage())) != text:
        record.msg, record.args = clean, ()
    if record.exc_info and (clean := redact(text := logging.Formatter().formatException(record.exc_info))) != text:
        record.exc_info, record.exc_text = None, clean
    return True


logging.getLogger("ferrule").addFilter(_clean_record)


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.items())
    return [text for item in value for text in _texts(item)] if isinstance(value, list | tuple) else [str(value)]


def _decodings(text: str) -> list[str]:
    """A URL may be inside a URL, and so be encoded again."""
    found = [text, once := unquote(text), twice := unquote(once), unquote(twice), unquote(text.replace("+", " "))]
    return [*found, unicodedata.normalize("NFKC", twice)]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


@lru_cache(maxsize=2048)
def _secrets_in(name: str, value: str) -> tuple[str, ...]:
    value = value.strip()
    if passwords := [value[start:end] for start, end in key_shapes.url_passwords(value)]:
        return tuple(filter(_may_be_secret, {*passwords, *map(unquote, passwords)}))
    if re.search(_SECRET_NAME, name):
        scheme = r"[\w-]+" if name.upper().endswith("AUTHORIZATION") else "bearer|basic"
        value = re.sub(f"(?i)^(?:{scheme}) +", "", value)
        return (value,) if _may_be_secret(value) else ()
    if name.upper().endswith("KEY") and not re.search(_PUBLIC_NAME, name):
        return (value,) if _may_be_secret(value) and not _is_a_name(value) else ()
    return tuple(filter(_may_be_secret, (value[start:end] for start, end in key_shapes.find(value))))


def _login_parts(header: str) -> list[str]:
    """A cookie may as well hold a time zone or an address. To hide those would garble the sessions of all users."""
    if not (cookies := re.findall(r"([^;=]*)=([^;=][^;]*)", header)):
        return [header]
    return [value for name, value in cookies if re.search(_LOGIN_COOKIE, name) or looks_random(unquote(value))]


def looks_random(value: str) -> bool:
    parts = re.findall(r"[^\W_]+", value)
    is_plain = all(len(part) < 6 or key_shapes.is_words(part) for part in parts)
    return len(value) >= _SHORTEST_UNMISTAKABLE and not is_plain


def _may_be_secret(value: str) -> bool:
    """A password such as `postgres` is also a word, and to hide it would garble every text that uses the word."""
    if len(value) < SHORTEST or key_shapes.is_placeholder(value) or re.fullmatch(_ONE_WORD, value):
        return False
    return not (re.fullmatch(_PATH, value) and (key_shapes.is_words(value.lstrip("~")) or os.path.lexists(value)))


def _is_a_name(value: str) -> bool:
    """A column, a shortcut or a file is a key too. Words with digits are rather a password that someone made up."""
    return key_shapes.is_words(re.sub("[+,#]", " ", value)) and ("/" in value or not re.search(r"\d", value))
