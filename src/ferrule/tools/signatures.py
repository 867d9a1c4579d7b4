"""Read a function as a tool: a schema for the model, and the way back from JSON to the declared types.

Parameters of plain types are handled here. pydantic takes the rest, and is imported only then.
"""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from types import FrameType, NoneType, SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Any

from ferrule.errors import SchemaError
from ferrule.tools.context import Context
from ferrule.tools.schema import Schema

if TYPE_CHECKING:
    from ferrule.tools.typed import TypedParameters

_PLAIN: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True, slots=True)
class Binding:
    """How checked JSON arguments become one function's arguments."""

    contexts: tuple[str, ...] = ()
    numbers: tuple[tuple[str, type], ...] = ()
    positional: tuple[Parameter, ...] = ()
    typed: TypedParameters | None = None

    def bind(self, arguments: Mapping[str, Any], context: Context) -> tuple[list[Any], dict[str, Any]]:
        named = dict(arguments)
        for name, kind in self.numbers:  # JSON does not tell 3 from 3.0
            if name in named:
                named[name] = kind(named[name])
        if self.typed:
            named |= self.typed.convert(arguments)
        for name in self.contexts:
            named[name] = context
        return [named.pop(parameter.name, parameter.default) for parameter in self.positional], named


def read_function(function: Callable[..., Any]) -> tuple[str, Schema, Binding]:
    """The description, the schema and the binding of a typed function."""
    parameters = _parameters(function)
    description, notes = _read_docstring(inspect.getdoc(_source(function)) or "")
    hints = {p.name: _resolve(p, function) for p in parameters if p.kind not in _VARIADIC}
    contexts = tuple(name for name, hint in hints.items() if _is_context(hint))
    visible = [p.replace(annotation=hints[p.name]) for p in parameters if p.name in hints and p.name not in contexts]
    plain = {p.name: p for p in visible if _is_plain(p)}

    schema: Schema = {"type": "object", "properties": {}}
    typed = None
    if len(plain) < len(visible):
        from ferrule.tools.typed import TypedParameters

        typed = TypedParameters([p for p in visible if p.name not in plain])
        schema |= typed.schema
    properties, required = {}, []
    for p in visible:
        one = properties[p.name] = _plain_schema(p) if p.name in plain else schema["properties"][p.name]
        if p.name in notes and not (typed and p.name in typed.described):
            one["description"] = notes[p.name]
        if p.default is p.empty if p.name in plain else p.name in schema.get("required", ()):
            required.append(p.name)
    takes_more = any(p.kind is p.VAR_KEYWORD for p in parameters)
    schema |= {"properties": properties, "required": required, "additionalProperties": takes_more}

    numbers = tuple((p.name, p.annotation) for p in plain.values() if p.annotation in (int, float))
    positional = tuple(p for p in parameters if p.kind is p.POSITIONAL_ONLY)
    return description, schema, Binding(contexts, numbers, positional, typed)


def bind_contexts(function: Callable[..., Any]) -> Binding:
    """The binding of a function that comes with its own schema: its arguments stay as they are."""
    try:
        parameters = _parameters(function)
    except SchemaError:
        return Binding()
    contexts = []
    for parameter in parameters:
        try:
            if _is_context(_resolve(parameter, function)):
                contexts.append(parameter.name)
        except SchemaError:
            continue  # the schema is given, so other annotations do not matter
    return Binding(tuple(contexts))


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


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    if "\n" not in text:
        return text, {}
    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    notes = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    sections = [(parsed.description or "").strip()]
    for section in parsed.meta:
        if section.description and not isinstance(section, docstring_parser.DocstringParam):
            sections.append(f"{section.args[0].capitalize()}: {section.description}")
    return "\n\n".join(filter(None, sections)), notes


def _resolve(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """A parameter's type, with postponed annotations evaluated."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return Any
    if isinstance(annotation, type):
        return annotation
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


def _enclosing_names(function: Any) -> dict[str, Any]:
    """The variables of the still running function or class body that defined this function."""
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    names = dict(vars(type(function.__self__))) if inspect.ismethod(function) else {}
    frame: FrameType | None = sys._getframe() if scope else None
    while frame:
        own = frame.f_globals is getattr(function, "__globals__", None)
        if own and f"{scope}.".startswith(f"{frame.f_code.co_qualname}."):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    # A method named `list` or `date` must not hide the type.
    return {name: value for name, value in names.items() if not inspect.isroutine(value)}


def _is_context(hint: Any) -> bool:
    if typing.get_origin(hint) in (typing.Union, UnionType):
        return set(typing.get_args(hint)) == {Context, NoneType}
    return hint is Context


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
