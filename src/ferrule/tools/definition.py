"""The one kind of tool. Every other form is converted to it."""

from __future__ import annotations

import asyncio
import copy
import inspect
import json
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import AsyncGeneratorType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict, Unpack, overload

from ferrule.errors import SchemaError
from ferrule.support.printing import redirected
from ferrule.support.threads import QUICK_SECONDS, in_thread
from ferrule.tools import faults
from ferrule.tools.concern import Preview, Review
from ferrule.tools.context import Context
from ferrule.tools.faults import ArgumentError, Fault
from ferrule.tools.schema import Schema, normalise
from ferrule.tools.signatures import bind_contexts, name_of, read_function, returns_text

if TYPE_CHECKING:
    from jsonschema_rs import Validator

EXAMPLES_SHOWN = 3

Hints = str | Iterable[str]
Availability = bool | Callable[[], object] | Callable[[Context[Any]], object]


class Example(NamedTuple):
    """An example of how to use a tool, which is shown to the model."""

    request: str
    """Something that a user might ask."""
    arguments: Mapping[str, Any]
    """The arguments of the tool call that answers it."""


class Tool:
    """A function that a model can call. The `tool` decorator is the usual way to make one.

    Args:
        name: The name that the model calls it by. The default is the function's name.
        description: What the tool does, for the model to read. The default comes from the function's docstring.
        parameters: A JSON Schema of the arguments. If you give one, the function gets the arguments as keywords, with
            no conversion. The default is made from the function's type annotations.
        function: The function to call, sync or async. A sync function runs in a thread.
        read_only: Whether the tool changes nothing. Only such tools run in `read_only` mode.
        needs_approval: Whether each call asks for approval in `auto` mode.
        timeout: How many seconds a call may take, in place of `Limits.tool_timeout`.
        return_direct: Whether a successful result ends the run and becomes its answer.
        exclusive: Whether a call must run alone, and not at the same time as the other calls of its step.
        examples: Pairs of a request and its arguments, such as `("Rain in Oslo?", {"city": "Oslo"})`. The first three
            are added to the description.
        use_when: One or more hints on when to use the tool, which are added to the description.
        title: A name to show to people.
        aliases: Other names by which the model may call the tool.
        parameter_aliases: Other names for its parameters. With `{"query": "command"}`, the model may write `query` for
            `command`.
        review: A function `(arguments, context)` that decides whether one call needs approval. It returns the reason,
            as text or a `Concern`, or None to let the call run.
        preview: A function `(arguments, context)` that returns the text to show with a request for approval, such as a
            command or a diff.
        available: Whether the tool is offered to the model. It may be a function, which takes the `Context` or nothing
            and is called before each step.
    """

    description: str
    """What the tool does, for the model to read."""
    parameters: Schema
    """The JSON Schema of its arguments."""

    def __init__(
        self,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        function: Callable[..., Any] | None = None,
        *,
        read_only: bool = False,
        needs_approval: bool = False,
        timeout: float | None = None,
        return_direct: bool = False,
        exclusive: bool = False,
        examples: Iterable[tuple[str, Mapping[str, Any]]] = (),
        use_when: Hints = (),
        title: str = "",
        aliases: Iterable[str] = (),
        parameter_aliases: Mapping[str, str] | None = None,
        review: Review | None = None,
        preview: Preview | None = None,
        available: Availability = True,
    ) -> None:
        if not callable(function):
            raise SchemaError(f"Tool {name!r} needs a function to call: pass function=.")
        self.name = name_of(function) if name is None else name
        """The name that the model calls it by."""
        if not isinstance(self.name, str) or not self.name.strip() or self.name == "<lambda>":
            raise SchemaError(f"{self.name!r} cannot be a tool's name. Pass name=.")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise SchemaError(f"Tool {self.name}: timeout must be a number of seconds above 0, not {timeout!r}.")
        self.function = function
        """The plain function. Calling the tool itself calls this."""
        self.read_only = read_only
        self.needs_approval = needs_approval
        self.timeout = timeout
        self.return_direct = return_direct
        self.exclusive = exclusive
        self.use_when = _as_tuple(use_when)
        self.title, self.aliases = title, _as_tuple(aliases)
        self.parameter_aliases = dict(parameter_aliases or {})
        self.review, self.preview = review, preview
        self.available = available
        self.prints_progress = False
        """Whether what it prints is progress. That holds for tools from files."""
        self.may_write = False
        """Whether it writes once approved although it is `read_only`, so that an interrupted call is not repeated."""
        self.delegates = False
        """Whether an agent does its work. That agent's calls may write, although this tool is `read_only`."""
        self.has_guard = False
        """Whether it refuses dangerous calls by itself. One with a `review` counts as guarded too."""
        self.is_unvouched = False
        """Whether it needs approval only because its server does not say what it does."""
        self.is_always_listed = False
        """Whether tool search must not hide it: ferrule points the model to it, or nearly any task may need it."""
        self.is_strict = False
        """Whether a gateway's client asked that its calls be held to the schema."""
        self.bare_parameter: str | None = None
        """Where a bare string goes, if the schema alone does not settle that."""
        self.returns_text = parameters is None and returns_text(function)
        """Whether its result is text even where that looks like JSON, so that a script does not get it as data."""
        self._was_quick = False
        try:
            self._availability_takes_context = callable(available) and _takes_context(available)
            if parameters is None:
                documented, self.parameters, self.binding = read_function(function)
            else:
                documented, self.parameters, self.binding = "", normalise(parameters), bind_contexts(function)
                self._validator = compile_schema(self.parameters)
            self.description = documented if description is None else description
            self.examples = tuple(self._checked(example) for example in examples)
        except SchemaError as error:
            raise SchemaError(f"Tool {self.name}: {error}") from None

    def __repr__(self) -> str:
        return f"<Tool {self.signature()}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, so that a decorated function is still usable as one."""
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Bind a decorated method to its object."""
        if instance is None or next(iter(self.parameters["properties"]), None) != "self":
            return self
        bound = copy.copy(self)
        bound.__dict__.pop("_validator", None)
        bound.function = MethodType(self.function, instance)
        _, bound.parameters, bound.binding = read_function(bound.function)
        return bound

    def spec(self) -> dict[str, Any]:
        """Return the tool as a model sees it: a dict with `name`, `description` and `parameters`."""
        shown = [f"Example: {self._example_text(example)}" for example in self.examples[:EXAMPLES_SHOWN]]
        hints = [f"Use when: {hint}" for hint in self.use_when]
        description = "\n".join([self.description, *hints, *shown]).strip()
        return {"name": self.name, "description": description, "parameters": self.parameters}

    def signature(self) -> str:
        """Return the tool's name and parameters on one line, such as `add(a: int, b: int)`."""
        return faults.signature(self.name, self.parameters)

    def renamed(self, name: str) -> Self:
        other = copy.copy(self)
        other.name, other.aliases = name, (self.name, *self.aliases)
        return other

    def vouched(self) -> Self:
        """As it is for a user who has named its server."""
        if not self.is_unvouched:
            return self
        other = copy.copy(self)
        other.needs_approval = other.is_unvouched = False
        return other

    def with_hints(self, use_when: Hints) -> Self:
        if not use_when:
            return self
        hinted = copy.copy(self)
        hinted.use_when = (*self.use_when, *_as_tuple(use_when))
        return hinted

    def ask_availability(self, context: Context) -> object:
        """What `available` says, which may have to be awaited."""
        ask: Any = self.available
        return ask(context) if self._availability_takes_context else ask() if callable(ask) else ask

    @property
    def availability_blocks(self) -> bool:
        return callable(self.available) and not inspect.iscoroutinefunction(self.available)

    def accepts(self, arguments: Mapping[str, Any]) -> bool:
        try:
            return self._validator.is_valid(arguments)
        except ValueError:
            return False

    def check(self, arguments: Mapping[str, Any]) -> None:
        """Raise a `ToolError` that lists every way in which the arguments miss the schema."""
        if self.accepts(arguments):
            return
        try:
            found = faults.explain(self._validator.iter_errors(arguments), self.parameters)
        except ValueError as error:  # such as half of a surrogate pair
            raise ArgumentError([Fault("", f"they hold something that is not valid JSON text ({error}).")]) from None
        if typed := self.binding.typed:  # formats and the types' own rules are not in the schema
            try:
                typed.convert(arguments)
            except ArgumentError as error:
                named = {_argument(fault) for fault in found}
                found += [fault for fault in error.faults if _argument(fault) not in named][: faults.MAX_FAULTS]
        raise ArgumentError(found)

    def refusal(self, error: ArgumentError) -> str:
        """What the model is told about arguments that were refused."""
        lines = [f"{self.name} did not run. Fix these arguments and call it again:", str(error)]
        lines.append(f"Signature: {self.signature()}")
        return "\n".join(lines + [f"Example: {self._example_text(example)}" for example in self.examples[:1]])

    async def run(self, arguments: Mapping[str, Any], context: Context) -> Any:
        """Run the function on checked arguments: async code on the event loop, and anything else off it."""
        if not self.prints_progress:
            return await self._run(arguments, context)
        with redirected(context.progress):
            return await self._run(arguments, context)

    async def _run(self, arguments: Mapping[str, Any], context: Context) -> Any:
        args, named = self.binding.bind(arguments, context)
        if self.is_async:
            value = self.function(*args, **named)
        else:
            value = await in_thread(lambda: self._run_blocking(args, named), quick=self._was_quick)
            if not (hasattr(value, "__await__") or isinstance(value, AsyncGeneratorType)):
                return value
            await asyncio.sleep(0)  # a plain wrapper around async code, which must start in the call's own task
        if inspect.isasyncgen(value):
            return [item async for item in value]
        return await value

    def _run_blocking(self, args: list[Any], named: dict[str, Any]) -> Any:
        self._was_quick, started = False, time.perf_counter()
        value = self.function(*args, **named)
        if hasattr(value, "__next__"):  # a generator or a cursor does its work when it is read
            value = list(value)
        self._was_quick = time.perf_counter() - started < QUICK_SECONDS / 2
        return value

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function) or inspect.isasyncgenfunction(self.function)

    @property
    def takes_context(self) -> bool:
        return bool(self.binding.contexts or self.prints_progress or type(self).run is not Tool.run)

    @cached_property
    def _validator(self) -> Validator:
        return compile_schema(self.parameters)

    def _checked(self, example: tuple[str, Mapping[str, Any]]) -> Example:
        if not (isinstance(example, tuple | list) and len(example) == 2 and isinstance(example[1], Mapping)):
            raise SchemaError(
                f'examples: give pairs such as ("Weather in Oslo?", {{"city": "Oslo"}}), not {example!r}.'
            )
        request, arguments = example
        unbound = {"self": None} if "self" in self.parameters["properties"] else {}
        try:
            self.check(unbound | dict(arguments))
        except ArgumentError as error:
            raise SchemaError(f"the example {request!r} does not fit the parameters:\n{error}") from None
        return Example(request, dict(arguments))

    def _example_text(self, example: Example) -> str:
        return f"{example.request} -> {json.dumps(example.arguments, ensure_ascii=False)}"


def _as_tuple(hints: Hints) -> tuple[str, ...]:
    return (hints,) if isinstance(hints, str) else tuple(hints)


def _takes_context(available: Callable[..., object]) -> bool:
    parameters = inspect.signature(available).parameters.values()
    needed = [one for one in parameters if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD]
    if len(needed) > 1:
        raise SchemaError("available must take the context, or nothing.")
    return bool(needed)


def _argument(fault: Fault) -> str:
    return fault.path.partition(".")[0].partition("[")[0]


def compile_schema(schema: Schema, *, checks_formats: bool = False) -> Validator:
    import jsonschema_rs

    try:
        json.dumps(schema, allow_nan=False)
        return jsonschema_rs.Draft202012Validator(schema, offline=True, validate_formats=checks_formats)
    except jsonschema_rs.ValidationError as error:
        place = ".".join(map(str, ["parameters", *error.instance_path]))
        raise SchemaError(f"{place}: {error.message}.") from None
    except (jsonschema_rs.ReferencingError, TypeError, ValueError) as error:
        raise SchemaError(f"parameters: {error}. A schema holds only JSON, and refers only to itself.") from None


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: Mapping[str, Any]
    read_only: bool
    needs_approval: bool
    timeout: float
    return_direct: bool
    exclusive: bool
    examples: Iterable[tuple[str, Mapping[str, Any]]]
    use_when: Hints
    title: str
    aliases: Iterable[str]
    parameter_aliases: Mapping[str, str]
    review: Review
    preview: Preview
    available: Availability


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Turn a typed function or method into a `Tool`. Write `@tool`, or `@tool(read_only=True)` to set options.

    The model reads the function's name, docstring and type annotations. The options are the keywords of `Tool`. You can
    still call the decorated function as usual.
    """
    if function is None:
        return lambda function: Tool(function=function, **options)
    if isinstance(function, str):
        raise SchemaError(f"Write @tool(name={function!r}).")
    return Tool(function=function, **options)
