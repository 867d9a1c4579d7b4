"""Take the keys out of a settings entry, and leave a `${VARIABLE}` in the place of each."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ferrule.catalog.settings.servers import FILTERS
from ferrule.support import key_shapes
from ferrule.support.redaction import looks_random, remember
from ferrule.support.yaml_file import Entry, Source, fold

_SECRET_NAME = re.compile(
    r"(?i)(?:key|token|secret|pass(?:word|wd|phrase)|(?<![a-z])(?:pass|pwd|pat|sig|jwt)|auth|authorization|bearer"
    r"|cookie|credentials?|signature|api_?keys)(?:[_-]?(?:\d+|base|value|prod|production|staging|dev|test))?$"
)
_CHOICES = ("", "true", "false", "none", "0", "1", "auto", "oauth", "basic", "bearer")
_GENERIC_NAME = re.compile(
    r"(?:(?:API|ACCESS|AUTH|BEARER|CLIENT|SECRET|PRIVATE|DB|DATABASE|MCP)_)*[A-Z]*"
    r"|(?:FERRULE|OPENAI|ANTHROPIC|GEMINI)_.*"  # these would change which model ferrule itself uses
)
_OPTION = re.compile(r"-(?!-?(?:no|use|disable|enable|skip)-)[\w-]+")
_BLANK = re.compile(r"(?i)<.*>|[\[{]+[\w -]+[\]}]+|.*(?<![a-z])your[ _-].*|.*[ _-]here|.*(?:x{4}|\.{3}|\*{3}|…)")
_ODBC_LOGIN, _MYSQL_LOGIN = r"(?i)(; *(?:pwd|password) *= *)([^;]+)", r"^([\w.-]+:)(.+)(?=@(?:tcp|unix)\()"
_REFERENCE = re.compile(r"(?<!\$)\$\{(?:env:)?(\w+)(?::-)?\}")


def variables_in(value: object) -> list[str]:
    """Those that have no default, or an empty one."""
    return list(dict.fromkeys(_REFERENCE.findall(str(value))))


def is_same_entry(one: object, other: object) -> bool:
    """Whatever their variables are called, since that depends on what was set when each was added."""
    first, second = (_REFERENCE.sub("", json.dumps(entry, sort_keys=True)) for entry in (one, other))
    return first == second


class Keys:
    def __init__(self, environment: Mapping[str, str], taken: Iterable[str]) -> None:
        """`taken` are the variables that other entries use."""
        self.values: dict[str, str] = {}
        """What was taken out, by its variable. It serves for the trial, and is never saved."""
        self._environment, self._taken, self._owner = environment, set(taken), ""

    def take_from(self, owner: str, entry: dict[str, Any], *, is_folder: bool = False) -> dict[str, Any]:
        self._owner = owner
        if is_folder:  # unlike a server, one whose variable is unset would stop every command
            return entry | ({"url": _REFERENCE.sub(r"${\1:-}", self._in_url(entry["url"]))} if "url" in entry else {})
        filters = set(map(fold, FILTERS))  # a tool's name may look like a key
        return {name: value if fold(name) in filters else self._value(name, value) for name, value in entry.items()}

    def _value(self, name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._value(key, one) for key, one in value.items()}
        if isinstance(value, list):
            return [self._word(str(before), word) for before, word in zip(["", *value], value, strict=False)]
        if name in ("command", "args") and isinstance(value, str):  # a whole command line
            words = Entry(Source(self._owner, Path()), value, key=name).words()
            return value if (cleaned := self._value(name, words)) == words else cleaned
        if isinstance(value, str) or (type(value) is int and _SECRET_NAME.search(name)):
            return self._text(name, str(value))
        return value

    def _word(self, before: str, word: Any) -> Any:
        """An argument: `--token KEY`, `--token=KEY`, `TOKEN=KEY`, `Authorization: Bearer KEY`, or a bare key."""
        if not isinstance(word, str):
            return self._value(before, word)
        option = before.lstrip("-") if _OPTION.fullmatch(before) else ""
        if _SECRET_NAME.search(option) and not re.fullmatch(r"--[\w-]+(=.*)?|-\w", word):
            return self._text(option, word)
        if not re.match(_MYSQL_LOGIN, word) and (named := re.fullmatch(r"([\w-]+)(=(?!=)|: *(?![/\\]))(.+)", word)):
            return named[1] + named[2] + self._word(f"-{named[1].lstrip('-')}", named[3])
        word = word if word.startswith("-") else self._text(option, word)
        return " ".join(self._value("", word.split(" "))) if " " in word else word  # such as a line for `sh -c`

    def _text(self, name: str, text: str) -> str:
        if text.startswith(("~/", "./")) or (os.sep in text and os.path.lexists(text)):
            return text
        if re.match(r"[\w+:]+://\S+$", text) and not _SECRET_NAME.search(name):
            return self._in_url(text)
        parts = re.fullmatch(r"(?is)((?:bearer|basic|token|apikey) +|)(.*)", text)
        scheme, value = parts.groups() if parts else ("", text)
        is_secret = scheme or _SECRET_NAME.search(name) or _is_random(value)
        if is_secret and value.lower() not in _CHOICES and "${" not in value:
            return scheme + self._variable("token" if scheme and name.lower() == "authorization" else name, value)
        text = re.sub(r'("([\w-]+)": ?")([^"]+)', lambda found: found[1] + self._text(found[2], found[3]), text)
        for login in (_ODBC_LOGIN, _MYSQL_LOGIN):
            text = re.sub(login, lambda found: found[1] + self._text("password", found[2]), text)
        return self._by_shape(name, text)

    def _in_url(self, url: str) -> str:
        url = re.sub(r"(://[^/:@]*:)((?:(?!\$\{)[^/])+)(?=@)", lambda m: m[1] + self._variable("password", m[2]), url)
        if "githubusercontent.com/" not in url:  # whose paths hold commits
            url = re.sub(r"(?<=/)[\w-]+(?=[/?@]|$)", lambda part: self._text("", part[0]), url)
        url = re.sub(r"(?<=[?&;])([\w.-]+)=([^&;#]+)", lambda found: f"{found[1]}={self._text(*found.groups())}", url)
        return self._by_shape("", url)

    def _by_shape(self, name: str, text: str) -> str:
        """Keys within a longer text, such as JSON or a connection string."""
        limit = len(text)
        for start, end in sorted(key_shapes.find(text), key=lambda span: (-span[1], span[0])):
            if end <= limit and "${" not in text[start:end]:
                text, limit = text[:start] + self._variable(name, text[start:end]) + text[end:], start
        return text

    def _variable(self, name: str, value: str) -> str:
        """One that holds this key already, or else one that means nothing else. A README's blank gets no value."""
        own, owner = (re.sub(r"[\W_]+", "_", one, flags=re.ASCII).strip("_").upper() for one in (name, self._owner))
        qualified = re.sub(r"^(?=\d)|^_", "MCP_", f"{owner}_{own.removeprefix('X_') or 'KEY'}")
        choices = [own] if name == own and own.isidentifier() and not _GENERIC_NAME.fullmatch(own) else []
        choices += [qualified, *(f"{qualified}_{number}" for number in range(2, len(self._taken) + 9))]
        if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value):
            return f"${{{value[1:]}}}"
        if _BLANK.fullmatch(value):
            return f"${{{choices[0]}}}"
        remember(value)
        known = {**self._environment, **self.values}
        alike = [one for one in known if one.isidentifier() and len(value) >= key_shapes.SHORTEST]
        holders = (one for one in (*choices, *alike) if known.get(one) == value)
        variable = next(holders, None) or next(one for one in choices if one not in known and one not in self._taken)
        self.values[variable] = value
        self._taken.add(variable)
        return f"${{{variable}}}"


def _is_random(text: str) -> bool:
    """Unlike in a log, a false alarm costs little here. A package, a host or a version is spared."""
    return bool(re.fullmatch(r"(?=.*\d)(?!.*[a-z]{2}-[a-z]{3,}-)[\w+-]{20,}=*", text)) and looks_random(text)
