"""Langchain-Chatchat's `tools_registry`: the decorator that makes a tool, and the wrapper for its result."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

import ferrule.support.threads as threads
from ferrule.compat.argument_models import schema_of, validate
from ferrule.compat.chatchat.signatures import FIELD_PREFIX, field_defaults, model_of
from ferrule.errors import SchemaError
from ferrule.tools import Tool
from ferrule.tools.schema import Schema


class BaseToolOutput:
    """A result whose `str` is what the model reads."""

    def __init__(
        self, data: Any, format: str | Callable[[Any], Any] | None = None, data_alias: str = "", **extras: Any
    ) -> None:
        self.data, self.format, self.extras = data, format, extras
        if data_alias:
            setattr(self, data_alias, data)

    def __str__(self) -> str:
        if self.format == "json":
            return json.dumps(self.data, ensure_ascii=False, indent=2, default=str)
        return str(self.format(self) if callable(self.format) else self.data)


def format_context(output: BaseToolOutput) -> str:
    documents = output.data["docs"] or ()
    texts = [one["page_content"] if isinstance(one, Mapping) else one.page_content for one in documents]
    return "".join(f"{text}\n\n" for text in texts) or "No relevant documents were found. Try other keywords."


class RegisteredTool:
    """What `regist_tool` returns. Its signature is read late, so that a bad one does not fail the whole file."""

    def __init__(
        self, func: Callable[..., Any], name: str, title: str, description: str, return_direct: bool, args_schema: Any
    ) -> None:
        self.func, self.return_direct, self._given_schema = func, return_direct, args_schema
        self.name = name or func.__name__
        self.title = title or "".join(word.capitalize() for word in self.name.split("_"))
        self.description = " ".join(filter(None, map(str.strip, (description or func.__doc__ or "").splitlines())))

    @cached_property
    def args_schema(self) -> Any:
        return self._given_schema or model_of(self.func)

    @property
    def args(self) -> Schema:
        return dict(self._parameters.get("properties", {}))

    @cached_property
    def _parameters(self) -> Schema:
        return schema_of(self.args_schema)

    def invoke(self, input: str | Mapping[str, Any], config: object = None) -> Any:
        value = self._call(input)
        return threads.wait_for(value) if inspect.iscoroutine(value) else value

    __call__ = run = invoke

    async def ainvoke(self, input: str | Mapping[str, Any], config: object = None) -> Any:
        if inspect.iscoroutinefunction(self.func):
            return await self._call(input)
        return await threads.call(self._call, input)

    def as_tool(self) -> Tool:
        async def awaited(**arguments: Any) -> str:
            return await _text(self._call(arguments))

        def blocking(**arguments: Any) -> str | Awaitable[str]:
            value = self._call(arguments)
            return _text(value) if inspect.isawaitable(value) else str(value)

        function = awaited if inspect.iscoroutinefunction(self.func) else blocking
        tool = Tool(
            self.name, self.description, self._parameters, function, return_direct=self.return_direct, title=self.title
        )
        tool.bare_parameter = next(iter(tool.parameters["properties"]), None)
        return tool

    def _call(self, input: str | Mapping[str, Any]) -> Any:
        arguments = dict.fromkeys(list(self.args)[:1], input) if isinstance(input, str) else input
        values = validate(self.args_schema, arguments)
        if self._given_schema:
            return self.func(**(field_defaults(self.func) | values))
        return self.func(**{name.removeprefix(FIELD_PREFIX): value for name, value in values.items()})


async def _text(result: Awaitable[Any]) -> str:
    return str(await result)


def regist_tool(
    *args: Any,
    title: str = "",
    description: str = "",
    return_direct: bool = False,
    args_schema: Any = None,
    infer_schema: bool = True,
) -> Any:
    """Use it bare, with options, or with a name first. Models need a schema, so `infer_schema` changes nothing."""
    name, functions = (args[0], args[1:]) if args and isinstance(args[0], str) else ("", args)
    if len(functions) > 1 or not all(map(callable, functions)):
        raise SchemaError('regist_tool takes its options by keyword, as in @regist_tool(title="...").')

    def register(function: Callable[..., Any]) -> RegisteredTool:
        return RegisteredTool(function, name, title, description, return_direct, args_schema)

    return register(functions[0]) if functions else register
