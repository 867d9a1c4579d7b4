"""Check the options of a server or an API that is given in code. No error quotes a value, since it may be a key."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from ferrule.errors import ConfigError
from ferrule.tools import Context

HeaderFunction = Callable[[Context], Mapping[str, str] | Awaitable[Mapping[str, str]]]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def checked_headers(headers: object) -> dict[str, str]:
    """An HTTP library would quote a value when it refuses it."""
    checked = text_mapping("headers", headers)
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError("A header's name holds a space, a colon, a line break or the like. Remove it.")
        if not value.isprintable():
            raise ConfigError(f"The header {name} holds a line break or an invisible character. Remove it.")
        if not value.isascii():
            raise ConfigError(f"The header {name} holds a character outside ASCII. Encode it, as with quote().")
    return checked


def text_mapping(option: str, given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ConfigError(f"{option} must be a dict of names and strings, not {type(given).__name__}.")
    return {str(name): _text(f"{name!r} in {option}", value) for name, value in given.items()}


def texts(option: str, given: object) -> tuple[str, ...]:
    if not isinstance(given, list | tuple):
        raise ConfigError(f"{option} must be a list of strings, not {type(given).__name__}.")
    return tuple(_text(f"Each item of {option}", value) for value in given)


def patterns(option: str, given: object) -> tuple[str, ...]:
    return texts(option, [given] if isinstance(given, str) else given)


def check_keys(option: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    if not isinstance(given, Mapping):
        raise ConfigError(f"{option} must be a dict, with some of these keys: {', '.join(known)}.")
    for key in given:
        if key not in known:
            raise ConfigError(f"{option} has no setting {key!r}. It takes {', '.join(known)}.")


def _text(what: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ConfigError(f"{what} must be a string, not {type(value).__name__}.")
    return str(value)
