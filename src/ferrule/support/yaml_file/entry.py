"""One value of a settings file, read as the type that its key calls for.

A scalar stays as it was typed until someone asks for it, so `1.10`, `007` and `no` survive where text is wanted.
No message from here quotes a value, since any value may be a key.
"""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ferrule.errors import ConfigError
from ferrule.support.home import expand_user
from ferrule.support.redaction import redact

MAX_EXPANDED_CHARS = 4 * 1024 * 1024
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SEPARATORS = str.maketrans("", "", "_- ")
_REFERENCE = r"(\$\$\{)|\$\{(?:(?:env:)?([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?"


class VariableError(ConfigError):
    """A `${VARIABLE}` has no value."""


@dataclass
class Source:
    """A file, or the environment."""

    name: str
    folder: Path
    """Where its relative paths start."""
    warnings: list[str] = field(default_factory=list)
    foreign: bool = False
    """In another program's file the last of two equal keys wins, as it does there."""
    variables: Mapping[str, str] | None = field(default=None, repr=False)
    """What `${VARIABLE}` sees. With None it is plain text."""
    expanded_chars: int = field(default=0, init=False, repr=False)

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        """Turn a mistake into a warning."""
        try:
            yield
        except ConfigError as error:
            self.warnings.append(str(error))


@dataclass(frozen=True, slots=True)
class Entry:
    source: Source
    value: str | list[Entry] | dict[str, Entry] | None = field(default=None, repr=False)
    line: int = 0
    key: str = ""
    quoted: bool = False

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.source.name, f"line {self.line}" if self.line else "", self.key]))

    def fault(self, problem: str, kind: type[ConfigError] = ConfigError) -> ConfigError:
        return kind(f"{self.place}: {redact(problem)}")

    def warn(self, problem: str) -> None:
        self.source.warnings.append(str(self.fault(problem)))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this entry's place to a mistake that other code finds in its value."""
        try:
            yield
        except ConfigError as error:
            raise self.fault(str(error)) from None

    def verbatim(self) -> str:
        """The text with its outer white space."""
        if isinstance(self.value, list | dict):
            found = "a list" if isinstance(self.value, list) else "a mapping"
            raise self.fault(f"Give one value, not {found}. Put it in quotes if it is meant as text.")
        text = self.value or ""
        if "\0" in text:
            raise self.fault("This holds a NUL character. Remove it.")
        if self.source.variables is None or "${" not in text:
            return text
        return re.sub(_REFERENCE, self._expand, text)

    def text(self) -> str:
        return self.verbatim().strip()

    def flag(self) -> bool:
        if (flag := (_FLAGS | {"1": True, "0": False}).get(self.text().lower())) is None:
            raise self.fault("Give true or false.")
        return flag

    def number(self) -> float:
        """An `int` if it is whole."""
        text = self.text()
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.fault("Give a number, such as 30 or 0.5, with no unit and no comma.")
        return int(number) if number.is_integer() else number

    def choice(self, choices: Collection[str], aliases: Mapping[str, str] | None = None) -> str:
        if (chosen := _by_fold(choices, aliases).get(fold(self.text()))) is None:
            raise self.fault(f"Use one of: {', '.join(choices)}. {suggestion(self.text(), choices)}".strip())
        return chosen

    def path(self) -> Path:
        return self.source.folder / expand_user(self.text())

    def words(self) -> list[str]:
        """A list, or a line that is split as a shell would split it."""
        if not isinstance(self.value, str):
            return [item.verbatim() for item in self.items()]
        text = self.text()
        try:
            return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
        except ValueError:
            raise self.fault("A quote is left open. Close it.") from None

    def texts(self) -> tuple[str, ...]:
        return tuple(text for item in self.split() if (text := item.text()))

    def items(self) -> list[Entry]:
        """A list's items. Any other value is a list of one."""
        if isinstance(self.value, list):
            return [replace(item, key=f"{self.key}[{index}]") for index, item in enumerate(self.value)]
        return [] if self.value is None else [self]

    def split(self) -> list[Entry]:
        """The items that are not empty, of a list or of a text with commas or line breaks."""
        if not isinstance(self.value, str):
            return [item for item in self.items() if item]
        return [self.literal(part.strip()) for part in re.split("[,，\n]", self.text()) if part.strip()]

    def literal(self, text: str) -> Entry:
        """Text in this entry's place, in which nothing is expanded again."""
        return replace(self, value=text, source=replace(self.source, variables=None))

    def mapping(self) -> dict[str, Entry]:
        """The entries under keys that the user chooses."""
        if not self.value:
            return {}
        if not isinstance(self.value, dict):
            raise self.fault("Give `key: value` lines here, with a space after each colon.")
        prefix = f"{self.key}." if self.key else ""
        return {name: replace(entry, key=prefix + shown(name)) for name, entry in self.value.items()}

    def text_mapping(self) -> dict[str, str]:
        """Variables or headers. Those without a value are left out."""
        entries = self.mapping()
        for name, entry in entries.items():
            if not re.fullmatch(r"[^\s:=\0]+", name):
                raise entry.fault("Write this as `NAME: value`, with a space after the colon.")
        return {name: entry.verbatim() for name, entry in entries.items() if entry.value is not None}

    def headers(self) -> dict[str, str]:
        entries = self.mapping()
        return {name: entries[name].header() for name in self.text_mapping()}

    def header(self) -> str:
        """Checked here, because an HTTP library would quote the value when it refuses it."""
        if not (text := self.text()).isprintable():
            raise self.fault("A header cannot hold a line break or an invisible character. Remove it.")
        return text

    def sort(
        self, known: Collection[str], aliases: Mapping[str, str] | None = None
    ) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """The known keys that have a value, and the unknown keys. Case, `_` and `-` make no difference."""
        names = _by_fold(known, aliases)
        found: dict[str, Entry] = {}
        unknown: dict[str, Entry] = {}
        for written, entry in self.mapping().items():
            if (name := names.get(fold(written))) is None:
                unknown[written] = entry
            elif entry.value is not None:
                if name in found:
                    entry.repeats(found[name])
                found[name] = entry
        return found, unknown

    def fields(self, known: Collection[str], aliases: Mapping[str, str] | None = None) -> dict[str, Entry]:
        """As `sort`, where an unknown key is a mistake."""
        found, unknown = self.sort(known, aliases)
        for name, entry in unknown.items():
            raise entry.unknown(closest(name, known), known)
        return found

    def unknown(self, meant: str | None, known: Iterable[str] = ()) -> ConfigError:
        remedy = f"Did you mean {meant}?" if meant else f"Use one of: {', '.join(known)}."
        return self.fault(f"There is no such key. {remedy}")

    def repeats(self, earlier: Entry) -> None:
        problem = f"{f'Line {earlier.line}' if earlier.line else earlier.key} sets this too. Keep one of the two."
        if not self.source.foreign:
            raise self.fault(problem)
        self.warn(f"{problem} The last is used.")

    def plain(self) -> Any:
        """Free-form settings, as fresh dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {name: entry.plain() for name, entry in self.mapping().items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.items()]
        if self.value is None:
            return None
        text = self.verbatim()
        typed = text if self.quoted else _typed(text)
        # A variable that holds `1.10` or `no` may be a password, which must come through unharmed.
        return typed if text == self.value or str(typed).lower() == text.lower() else text

    def _expand(self, reference: re.Match[str]) -> str:
        escape, name, default = reference.groups()
        if escape:
            return "${"
        if not name:
            raise self.fault("Write ${NAME} or ${NAME:-default} for a variable, and $${ for a plain ${.", VariableError)
        value: str | None = (self.source.variables or {}).get(name)
        if not value and default is not None:
            value = default
        if value is None:
            raise self.fault(f"The variable {name} is not set. Set it, or write ${{{name}:-default}}.", VariableError)
        self.source.expanded_chars += len(value)
        if self.source.expanded_chars > MAX_EXPANDED_CHARS:
            raise self.fault(f"The variables in this file come to over {MAX_EXPANDED_CHARS:,} characters. Use fewer.")
        return value


def fold(key: str) -> str:
    return key.translate(_SEPARATORS).casefold()


def _by_fold(names: Iterable[str], aliases: Mapping[str, str] | None = None) -> dict[str, str]:
    return {fold(name): name for name in names} | {fold(alias): name for alias, name in (aliases or {}).items()}


def shown(key: str) -> str:
    """A key for a message. Where a space is missing, as in `{token:abc}`, the value has become part of it."""
    return re.sub(r"(?s)([:=\n]).+", r"\1…", key)[:80].replace("\n", " ")


def suggestion(written: str, known: Iterable[str], likeness: float = 0.7) -> str:
    return f"Did you mean {meant}?" if (meant := closest(written, known, likeness)) else ""


def closest(written: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    from difflib import get_close_matches

    names = _by_fold(known)
    word = fold(re.split("[:=]", written[:80])[0])
    # difflib takes `modle` for `mode`, so swapped letters come first.
    swapped = [name for name in names if sorted(name) == sorted(word)]
    close = get_close_matches(word, swapped, 1, 0.6) or get_close_matches(word, names, 1, likeness)
    return names[close[0]] if close else None


def _typed(text: str) -> object:
    """As YAML reads it, except that dates, `12:30` and `007` stay text."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9_]{0,99})", text):
        return int(text.replace("_", ""))
    if re.fullmatch(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?[0-9]+[eE][-+][0-9]+", text):
        return float(text)
    return _FLAGS.get(text.lower(), text)
