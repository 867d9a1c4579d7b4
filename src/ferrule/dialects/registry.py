"""The dialects that are known, and which one suits a model."""

from __future__ import annotations

import re
from functools import cache
from importlib import import_module

from ferrule.dialects.dialect import Dialect
from ferrule.dialects.syntax import Syntax
from ferrule.errors import ConfigError

_registered: dict[str, Dialect] = {}


def register(dialect: Dialect) -> None:
    """Add a dialect for this process, or replace the one of the same name. It is tried before the built-in ones."""
    try:
        for form in dialect.forms:
            _ = form.pattern, re.compile(form.start)
        Syntax([dialect])
        re.compile(dialect.models)
    except (re.error, KeyError, TypeError) as error:
        raise ConfigError(f"The dialect {dialect.name} is not valid: {error}.") from None
    _registered[dialect.name] = dialect
    dialects.cache_clear()
    syntax.cache_clear()


@cache
def dialects() -> dict[str, Dialect]:
    built_in: list[Dialect] = import_module("ferrule.dialects.families").ALL
    return _registered | {dialect.name: dialect for dialect in built_in if dialect.name not in _registered}


@cache
def syntax() -> Syntax:
    return Syntax(dialects().values())


def writable(name: str) -> Dialect:
    """The dialect of that name, which must be able to write prompts."""
    known = {key.lower(): dialect for key, dialect in dialects().items() if dialect.writing}
    if (dialect := known.get(name.strip().lower().replace("_", "-")) or known.get(name.lower())) is None:
        raise ConfigError(f"There is no dialect {name!r} to write prompts in. Use auto, or one of: {', '.join(known)}.")
    return dialect


def for_model(model: str) -> Dialect:
    """The dialect of a model's family. Hermes' is the one that most other models know."""
    fitting = (d for d in dialects().values() if d.writing and d.models and re.search(d.models, model, re.IGNORECASE))
    return next(fitting, dialects()["hermes"])
