"""LangChain's tools. Whoever has one has imported LangChain, so this module never needs to be the first."""

import base64
import os
import sys
from collections.abc import Mapping
from typing import Any

from ferrule.compat.argument_models import fields_of, is_required, schema_of
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.tools import Context, Tool


def is_langchain_class(cls: type) -> bool:
    return "langchain_core" in sys.modules and any(
        base.__name__ == "BaseTool" and base.__module__.startswith("langchain_core.") for base in cls.__mro__
    )


def is_langchain_tool(value: object) -> bool:
    return is_langchain_class(type(value))


def from_langchain(value: Any) -> Tool:
    """Calls go through the tool's own `invoke`, so its validation, callbacks and error handlers still work."""
    from langchain_core.tools import BaseTool, ToolException

    parameters, injected = _parameters(value)

    def as_call(arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        given = arguments | _from_deps(value.name, injected, context.deps)
        return {"type": "tool_call", "id": f"call_{os.urandom(6).hex()}", "name": value.name, "args": given}

    # The context has an odd name, since `context` is a common one for an argument.
    async def awaited(_context_: Context, **arguments: Any) -> Any:
        try:
            return _result(await value.ainvoke(as_call(arguments, _context_)))
        except ToolException as error:
            raise ToolError(str(error)) from error

    def blocking(_context_: Context, **arguments: Any) -> Any:
        try:
            return _result(value.invoke(as_call(arguments, _context_)))
        except ToolException as error:
            raise ToolError(str(error)) from error
        except NotImplementedError:
            # A subclass must define `_run`, so one that is only async makes it raise this.
            if hasattr(value, "coroutine") or type(value)._arun is BaseTool._arun:  # noqa: SLF001
                raise
            return awaited(_context_, **arguments)

    function = awaited if getattr(value, "coroutine", None) else blocking
    return Tool(value.name, value.description, parameters, function, return_direct=value.return_direct)


def _parameters(tool: Any) -> tuple[dict[str, Any], dict[str, bool]]:
    """The schema for the model, and for each argument that is hidden from it, whether the caller must give it."""
    from langchain_core import tools

    if isinstance(tool.args_schema, dict):
        return tool.args_schema, {}
    if isinstance(tool, tools.Tool) and tool.args_schema is None:  # it takes one string
        return {"properties": tool.args, "required": list(tool.args), "additionalProperties": False}, {}
    whole, is_injected = tool.get_input_schema(), tools.base._is_injected_arg_type  # noqa: SLF001
    hints = tools.base.get_all_basemodel_annotations(whole)
    hidden = {name: field for name, field in fields_of(whole).items() if is_injected(hints.get(name, object))}
    given = [name for name in hidden if not is_injected(hints[name], tools.InjectedToolCallId)]
    # LangChain's schema without the hidden arguments loses aliases and bounds, so it is used only where needed.
    return schema_of(tool.tool_call_schema if hidden else whole), {name: is_required(hidden[name]) for name in given}


def _from_deps(tool: str, injected: Mapping[str, bool], deps: Any) -> dict[str, Any]:
    found = {}
    for name, required in injected.items():
        try:
            found[name] = deps[name] if isinstance(deps, Mapping) else getattr(deps, name)
        except (KeyError, AttributeError):
            if required:
                remedy = f"Tell the user to pass deps={{{name!r}: ...}} to the run."
                raise ToolError(f"{tool} did not run: nobody gave its injected argument {name}. {remedy}") from None
    return found


def _result(message: Any) -> Any:
    """The content alone: in LangChain an artifact is not for the model."""
    content = getattr(message, "content", message)
    if isinstance(content, list) and content:
        content = [_block(block) for block in content]
        if all(isinstance(part, str) for part in content) and content != message.content:
            content = "\n".join(content)
    if getattr(message, "status", None) == "error":
        raise ToolError(str(content))
    return content


def _block(block: Any) -> Any:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case (
            {"base64": str(data), "mime_type": str(kind)}
            | {"source_type": "base64", "data": str(data), "mime_type": str(kind)}
            | {"source": {"type": "base64", "data": str(data), "media_type": str(kind)}}
        ):
            return File(base64.b64decode(data), kind)
        case {"image_url": {"url": str(url)}} if url.startswith("data:") and ";base64," in url:
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return File(base64.b64decode(data), kind)
    return block
