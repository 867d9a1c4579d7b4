"""Read a toolset's section of `tools` into a frozen dataclass.

Fields may be `str`, `Url`, `bool`, `int`, `float`, `Path`, a `Literal` of texts, `tuple[str, ...]` or
`Mapping[str, str]`, each also with `| None`, and each needs a default. An empty value counts as not given.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, fields
from inspect import Parameter
from pathlib import Path
from types import NoneType, SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints
from urllib.parse import urlsplit

from ferrule.errors import ConfigError
from ferrule.support import redaction
from ferrule.support.yaml_file import Entry, Source, fold

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")
Options = TypeVar("Options", bound="DataclassInstance")

Url = Annotated[str, "url"]
"""An http(s) URL, without a slash at its end."""


def option(default: T, *, variable: str = "", least: float | None = None, most: float | None = None) -> T:
    """A field that falls back on an environment variable, or a number with bounds."""
    return field(default=default, metadata={"variable": variable, "least": least, "most": most})


def secret(variable: str = "") -> str:
    """A key or password: empty unless given, and hidden in errors, logs and `repr`."""
    return field(default="", repr=False, metadata={"variable": variable, "secret": True})


def read_options(kind: type[Options], toolset: str, settings: Mapping[str, Any]) -> Options:
    """A mistake raises a `ConfigError` that names `tools.TOOLSET.key` and never quotes the value."""
    # Layers may spell one key in two ways. As in a foreign file, the last wins.
    source = Source("", Path.cwd(), foreign=True)
    given = _entry(settings, source, f"tools.{toolset}").fields([one.name for one in fields(kind)])
    types, values = get_type_hints(kind, include_extras=True), {}
    for one in fields(kind):
        entry = given.get(one.name)
        if not entry and (name := one.metadata.get("variable")):
            entry = Entry(source, os.environ.get(name, "").strip(), key=f"{name} (for tools.{toolset}.{one.name})")
        if not entry:
            continue
        if one.metadata.get("secret"):
            redaction.remember(entry.header())
        values[one.name] = _bounded(_read(entry, types[one.name]), entry, one.metadata)
    return kind(**values)


def read_arguments(
    function: Callable[..., Any], parameters: Sequence[Parameter], toolset: str, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The same for a user's constructor. A value of another type than those above is passed as the YAML has it."""
    if not settings:
        return {}
    source = Source("", Path.cwd(), foreign=True)
    given = _entry(settings, source, f"tools.{toolset}").fields([one.name for one in parameters])
    written, values = {fold(key): value for key, value in settings.items()}, {}
    for one in (one for one in parameters if given.get(one.name)):
        redaction.remember_named({one.name: written[fold(one.name)]})
        try:
            holder = SimpleNamespace(__annotations__={"hint": one.annotation})
            kind = get_type_hints(holder, getattr(function, "__globals__", {}))["hint"]
            kind = type(one.default) if one.annotation is one.empty else kind
            values[one.name] = _read(given[one.name], kind) if _is_readable(kind) else written[fold(one.name)]
        except NameError:  # a type that is imported only for type checkers
            values[one.name] = written[fold(one.name)]
    return values


def _is_readable(kind: Any) -> bool:
    if NoneType in get_args(kind) and len(others := set(get_args(kind)) - {NoneType}) == 1:
        (kind,) = others
    is_choice = get_origin(kind) is Literal and all(isinstance(one, str) for one in get_args(kind))
    return is_choice or kind in (str, bool, int, float, Path, list[str], tuple[str, ...], Mapping[str, str])


def refuse_settings(toolset: str, settings: Mapping[str, Any]) -> None:
    """For a toolset that has nothing to set."""
    if keys := ", ".join(map(str, settings)):
        raise ConfigError(f"tools.{toolset} takes no settings. Remove {keys}.")


def _entry(value: Any, source: Source, key: str = "") -> Entry:
    """Everything goes back to text, so that `5` and a `${VARIABLE}` that holds 5 are read alike."""
    if isinstance(value, Mapping):
        return Entry(source, {str(name): _entry(item, source) for name, item in value.items()}, key=key)
    if isinstance(value, list | tuple):
        return Entry(source, [_entry(item, source) for item in value], key=key)
    return Entry(source, None if value is None or not str(value).strip() else str(value), key=key)


def _read(entry: Entry, kind: Any) -> Any:
    if NoneType in get_args(kind):
        (kind,) = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is Literal:
        return entry.choice(get_args(kind))
    return _READERS[kind if kind == Url else get_origin(kind) or kind](entry)


def _bounded(value: T, entry: Entry, rules: Mapping[str, Any]) -> T:
    least, most = rules.get("least"), rules.get("most")
    if (least is not None and value < least) or (most is not None and value > most):
        bounds = [f"at {word} {bound:,}" for word, bound in (("least", least), ("most", most)) if bound is not None]
        raise entry.fault(f"Give {' and '.join(bounds)}.")
    return value


def _whole(entry: Entry) -> int:
    if not isinstance(number := entry.number(), int):
        raise entry.fault("Give a whole number.")
    return number


def _url(entry: Entry) -> str:
    with suppress(ValueError):
        parts = urlsplit(entry.text())
        if parts.password:
            redaction.remember(parts.password)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return entry.text().rstrip("/")
    raise entry.fault("Give a URL that starts with http:// or https://.")


_READERS: dict[Any, Callable[[Entry], Any]] = {
    str: Entry.text,
    Url: _url,
    bool: Entry.flag,
    int: _whole,
    float: Entry.number,
    Path: Entry.path,
    tuple: Entry.texts,
    list: lambda entry: list(entry.texts()),
    Mapping: lambda entry: {name: item.text() for name, item in entry.mapping().items()},
}
