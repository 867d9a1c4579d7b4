"""Read a function as a tool: a schema for the model, and the way back from JSON to the declared types.

Parameters of plain types are handled here. pydantic takes the rest, and is imported only then.
"""

from __future__ import annotations

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter
from keyword import iskeyword
from types import FrameType, GenericAlias, NoneType, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any

from ferrule.errors import SchemaError
from ferrule.support.packages import how_to_install
from ferrule.tools.context import Context
from ferrule.tools.docstrings import read_docstring
from ferrule.tools.faults import ArgumentError, Fault
from ferrule.tools.schema import Schema

if TYPE_CHECKING:
    from ferrule.tools.typed import TypedParameters
    from ferrule.tools.typed_v1 import OldTypedParameters

_PLAIN: dict[type, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_NOT_GIVEN = object()  # as a default, it is neither shown to the model nor passed to the function


@dataclass(frozen=True, slots=True)
class Binding:
    """How checked JSON arguments become one function's arguments."""

    contexts: tuple[str, ...] = ()
    numbers: tuple[tuple[str, type], ...] = ()
    positional: tuple[Parameter, ...] = ()
    typed: TypedParameters | OldTypedParameters | None = None
    spread: str | None = None
    """The name of `*args`, which the model gives as an array."""
    signature: inspect.Signature | None = None
    """To check, where the schema was not made from it."""

    def bind(self, arguments: Mapping[str, Any], context: Context) -> tuple[list[Any], dict[str, Any]]:
        named = dict(arguments)
        for name, kind in self.numbers:  # JSON does not tell 3 from 3.0
            if name in named:
                named[name] = kind(named[name])
        if self.typed:
            named |= self.typed.convert(arguments)
        for name in self.contexts:
            named[name] = context
        args = [named.pop(parameter.name, parameter.default) for parameter in self.positional]
        if self.spread:
            args += named.pop(self.spread, ())
        if self.signature:
            try:
                self.signature.bind(**named)
            except TypeError as error:
                raise ArgumentError([Fault("", f"{error}.")]) from None
        return args, named


def read_function(function: Callable[..., Any]) -> tuple[str, Schema, Binding]:
    """The description, the schema and the binding of a typed function."""
    parameters = [one for parameter in _parameters(function) for one in _unpacked(parameter, function)]
    named = {p.name for p in parameters if p.kind is not p.VAR_KEYWORD} | _filled_in(function)
    description, notes = read_docstring(inspect.getdoc(_source(function)) or "", named)
    hints = {p.name: _resolve(p, function) for p in parameters if p.kind is not p.VAR_KEYWORD}
    contexts = tuple(name for name, hint in hints.items() if _is_context(hint))
    visible = [_as_named(p, hints[p.name]) for p in parameters if p.name in hints and p.name not in contexts]
    plain = {p.name: p for p in visible if _is_plain(p)}

    schema: Schema = {"type": "object", "properties": {}}
    typed = None
    if len(plain) < len(visible):
        typed = _typed([p for p in visible if p.name not in plain])
        schema |= typed.schema
    properties, required = {}, []
    for p in visible:
        one = properties[p.name] = _plain_schema(p) if p.name in plain else schema["properties"][p.name]
        if p.name in notes and not (typed and p.name in typed.described):
            one["description"] = notes[p.name]
        if p.default is p.empty if p.name in plain else p.name in schema.get("required", ()):
            required.append(p.name)
    more = next((_more_schema(p) for p in parameters if p.kind is p.VAR_KEYWORD), False)
    schema |= {"properties": properties, "required": required, "additionalProperties": more}

    numbers = tuple((p.name, p.annotation) for p in plain.values() if p.annotation in (int, float))
    spread = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
    last = Parameter.POSITIONAL_OR_KEYWORD if spread else Parameter.POSITIONAL_ONLY
    positional = tuple(p for p in parameters if p.kind <= last)
    return description, schema, Binding(contexts, numbers, positional, typed, spread)


def _unpacked(parameter: Parameter, function: Callable[..., Any]) -> list[Parameter]:
    """`**options: Unpack[Options]` stands for the keys of that `TypedDict`."""
    if parameter.kind is not parameter.VAR_KEYWORD or "Unpack[" not in str(parameter.annotation):
        return [parameter]
    options = typing.get_args(_resolve(parameter, function))[0]
    if not hasattr(options, "__required_keys__"):
        return [parameter]
    keys, fixed = [], _filled_in(function)
    for name, annotation in options.__annotations__.items():
        if not name.isidentifier() or iskeyword(name):
            raise SchemaError(
                f"{parameter.name}: the key {name!r} cannot be a parameter. Take the dict as one argument."
            )
        key = Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation)
        hint, marks = _without_marks(_resolve(key, function))
        # `__required_keys__` overlooks the marks in postponed annotations.
        needed = "Required" in marks or (name in options.__required_keys__ and "NotRequired" not in marks)
        keys.append(key.replace(annotation=hint, default=key.empty if needed else _NOT_GIVEN))
    return [key for key in keys if key.name not in fixed]


def _without_marks(hint: Any) -> tuple[Any, set[str]]:
    """By their names, since `typing_extensions` has marks of its own."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        inner, marks = _without_marks(arguments[0])
        return typing.Annotated[(inner, *arguments[1:])], marks
    if (mark := str(origin).rpartition(".")[2]) in ("Required", "NotRequired", "ReadOnly"):
        inner, marks = _without_marks(arguments[0])
        return inner, {mark, *marks}
    return hint, set()


def _filled_in(function: Callable[..., Any]) -> set[str]:
    """The parameters that a partial has given a value."""
    if not isinstance(function, functools.partial):
        return set()
    leading = [p.name for p in _parameters(function.func) if p.kind <= p.POSITIONAL_OR_KEYWORD] if function.args else []
    return {*leading[: len(function.args)], *function.keywords}


def _typed(parameters: list[Parameter]) -> TypedParameters | OldTypedParameters:
    try:
        from pydantic import VERSION, BaseModel  # noqa: F401 - this is what loads its own dependencies
    except ImportError as error:  # a script block may pin one of those, in a version that is too old
        raise SchemaError(f"its parameters need pydantic ({error}). {how_to_install('pydantic')}") from None
    if VERSION.startswith("1."):
        from ferrule.tools.typed_v1 import OldTypedParameters

        return OldTypedParameters(parameters)
    from ferrule.tools.typed import TypedParameters

    return TypedParameters(parameters)


def _as_named(parameter: Parameter, hint: Any) -> Parameter:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=[], annotation=GenericAlias(list, hint))
    return parameter.replace(annotation=hint)


def _more_schema(keywords: Parameter) -> Schema | bool:
    kind = {name: kind for plain, kind in _PLAIN.items() for name in (plain, plain.__name__)}.get(keywords.annotation)
    return {"type": kind} if kind else True


def bind_contexts(function: Callable[..., Any]) -> Binding:
    """The binding of a function that comes with its own schema: its arguments stay as they are."""
    try:
        parameters = _parameters(function)
    except SchemaError:
        return Binding()
    contexts = []
    for parameter in parameters:
        with suppress(SchemaError):  # the schema is given, so other annotations do not matter
            if _is_context(_resolve(parameter, function)):
                contexts.append(parameter.name)
    takes_anything = [p.kind for p in parameters if p.default is p.empty] == [Parameter.VAR_KEYWORD]
    return Binding(tuple(contexts), signature=None if takes_anything else inspect.Signature(parameters))


def returns_text(function: Callable[..., Any]) -> bool:
    """Whether it is annotated to return `str`, perhaps with None or a `File` as the alternative."""
    annotation = getattr(_source(function), "__annotations__", {}).get("return")
    written = "str" if annotation is str else str(annotation)
    return set(re.findall(r"(\w+)(?![\w.])", written)) - {"Optional", "Union", "None", "File"} == {"str"}


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise SchemaError("its signature cannot be read. Wrap it in a typed function.") from None
    fixed = function.keywords if isinstance(function, functools.partial) else {}  # often a key or a client
    return [parameter for parameter in parameters if parameter.name not in fixed]


def _source(function: Any) -> Any:
    """The function that holds the docstring and the annotations."""
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "__wrapped__"):
        return function
    return function.__call__ if function.__call__.__doc__ else function


def _resolve(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """A parameter's type, with postponed annotations evaluated."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return Any
    if isinstance(annotation, type):
        return annotation
    if re.match(r"['\"]?(?:ferrule[.\w]*\.)?Context\[", str(annotation)) and not _names_another_context(function):
        return Context  # the type of its deps may be imported for type checkers only
    source = inspect.unwrap(_source(function))
    module = sys.modules.get(getattr(source, "__module__", ""))
    names = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    nearby = {} if "Context" in names else {"Context": Context}  # it may be imported for type checkers only
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return typing.get_type_hints(holder, names, nearby | _enclosing_names(source), include_extras=True)["hint"]
    except Exception as error:  # an annotation is the user's code
        raise SchemaError(
            f"{parameter.name}: its type {annotation!r} cannot be read ({error}). "
            "Define or import the type above the function, outside `if TYPE_CHECKING`."
        ) from None


def _names_another_context(function: Callable[..., Any]) -> bool:
    return getattr(inspect.unwrap(_source(function)), "__globals__", {}).get("Context", Context) is not Context


def _enclosing_names(function: Any) -> dict[str, Any]:
    """The variables of the still running function or class body that defined this function."""
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    names = dict(vars(type(function.__self__))) if inspect.ismethod(function) else {}
    frame: FrameType | None = sys._getframe() if scope else None  # noqa: SLF001
    while frame:
        own = frame.f_globals is getattr(function, "__globals__", None)
        if own and f"{scope}.".startswith(f"{frame.f_code.co_qualname}."):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    # A method named `list` or `date` must not hide the type.
    return {name: value for name, value in names.items() if not inspect.isroutine(value)}


def _is_context(hint: Any) -> bool:
    if (origin := typing.get_origin(hint)) in (typing.Union, UnionType):
        return all(one is NoneType or _is_context(one) for one in typing.get_args(hint))
    return _is_context(hint.__origin__) if origin is typing.Annotated else (origin or hint) is Context


def _is_plain(parameter: Parameter) -> bool:
    hint, default = parameter.annotation, parameter.default
    if hint is Any:
        return default is parameter.empty or default is None or type(default) in _PLAIN
    return isinstance(hint, type) and hint in _PLAIN and (default is parameter.empty or type(default) in _PLAIN)


def _plain_schema(parameter: Parameter) -> Schema:
    schema: Schema = {} if parameter.annotation is Any else {"type": _PLAIN[parameter.annotation]}
    if parameter.default is not parameter.empty and parameter.default not in (float("inf"), float("-inf")):
        schema["default"] = parameter.default
    return schema
