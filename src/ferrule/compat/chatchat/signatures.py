"""Make a pydantic model of a function whose defaults may be `Field`s."""

from __future__ import annotations

import copy
import inspect
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ferrule.errors import SchemaError

FIELD_PREFIX = "argument__"
"""Keeps parameters such as `json` and `schema` from clashing with a model's own attributes."""


def model_of(function: Callable[..., Any]) -> Any:
    """The model is pydantic 1's, as in Chatchat, unless the function uses something of version 2."""
    fields: dict[str, Any] = {}
    config: dict[str, Any] = {"alias_generator": lambda name: name.removeprefix(FIELD_PREFIX)}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            default = ... if parameter.default is parameter.empty else parameter.default
            # pydantic writes the alias into a Field, which several parameters may share.
            default = copy.copy(default) if _is_field(default) else default
            fields[FIELD_PREFIX + parameter.name] = (_hint(parameter, function), default)
    if any(_is_of_v2(part) for field in fields.values() for part in field):
        import pydantic

        return pydantic.create_model("Arguments", __config__=typing.cast(Any, config), **fields)
    from pydantic import v1

    return v1.create_model("Arguments", __config__=type("Config", (), config), **fields)


def field_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The values behind `Field` defaults, for parameters that an `args_schema` leaves out."""
    fields = {name: p.default for name, p in inspect.signature(function).parameters.items() if _is_field(p.default)}
    return {name: field.default_factory() if field.default_factory else field.default for name, field in fields.items()}


def _hint(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, since the return annotation may not even be readable."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    names = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except Exception as error:  # an annotation is the user's code
        raise SchemaError(f"{parameter.name}: its type cannot be read ({error}). Import or define it.") from None


def _is_field(value: object) -> bool:
    return type(value).__name__ == "FieldInfo"


def _is_of_v2(value: Any) -> bool:
    if type(value).__module__ == "pydantic.fields" or (isinstance(value, type) and hasattr(value, "model_fields")):
        return True
    return any(map(_is_of_v2, typing.get_args(value)))
