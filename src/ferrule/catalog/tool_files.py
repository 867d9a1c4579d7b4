"""Find the tools in a user's Python file, whichever system they were written for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.catalog.converting import mark_as_found
from ferrule.catalog.toolset_settings import make_toolset
from ferrule.compat.agent_brain import BaseTool, from_base_tool
from ferrule.compat.imports import import_plugin
from ferrule.compat.plugins import foreign_tools
from ferrule.errors import ConfigError, SchemaError
from ferrule.sources.python_file import failure_in, was_imported
from ferrule.support.packages import block_remedy
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import Sections, Unavailable

Found = Tool | Toolset | Unavailable


def load_file(path: Path, sections: Sections = lambda name: {}) -> list[Toolset]:
    """A toolset named after the file, and those that the file defines. Raises only if it cannot be imported."""
    try:
        module = import_plugin(path)
    except ConfigError as error:
        if error.__cause__ and (advice := block_remedy(error.__cause__)):
            raise ConfigError(f"{error}\n{advice}") from error.__cause__
        raise
    marked = list(_marked_in(module, path, sections))
    found = [*marked, *foreign_tools(module, path)] or list(_documented_in(module, path))
    if marked:
        found += _unmarked_in(module, path, found)
    if not found:
        reason = f"{path} defines no tool. Give a public function a docstring, or mark it with @tool."
        found = [Unavailable(path.stem, reason, expected=True)]
    tools: dict[str, Tool] = {}
    unavailable = [one for one in found if isinstance(one, Unavailable)]
    for tool in (one for one in found if isinstance(one, Tool)):
        if tools.setdefault(tool.name, tool) is not tool:
            unavailable.append(Unavailable(tool.name, f"{path} has two tools of this name. Rename one."))
    own = Toolset(path.stem, tools.values())
    own.unavailable = unavailable
    toolsets = [own, *(one for one in found if isinstance(one, Toolset))]
    for toolset in toolsets:
        mark_as_found(toolset, str(path))
        for tool in toolset.defined_tools.values():
            tool.prints_progress = True
    return toolsets


def _marked_in(module: ModuleType, path: Path, sections: Sections) -> Iterator[Found]:
    values = {id(value): (name, value) for name, value in vars(module).items() if not name.startswith("__")}
    instantiated = {type(value) for _, value in values.values()}
    for name, value in values.values():
        try:
            if isinstance(value, type) and issubclass(value, BaseTool | Toolset):
                if value.__module__ != module.__name__ or name.startswith("_") or value in instantiated:
                    continue
                if inspect.isabstract(value) and value.__subclasses__():
                    continue  # a base for the others
                build: Callable[[], Toolset | BaseTool] = value
                value = make_toolset(value, sections, path.stem) if issubclass(value, Toolset) else build()
            elif not isinstance(value, Tool | Toolset | BaseTool) or was_imported(value, module):
                continue
            yield from_base_tool(value) if isinstance(value, BaseTool) else value
        except (Exception, SystemExit) as error:  # constructors are the user's code
            yield Unavailable(name, str(failure_in(path, error)))


def _public_functions(module: ModuleType, path: Path) -> Iterator[tuple[str, Any, Any, str]]:
    """Each one's name, its value, the function under any decorators, and its place."""
    for name, value in list(vars(module).items()):
        function: Any = inspect.unwrap(value) if callable(value) and name[0] != "_" and name != "main" else None
        if inspect.isfunction(function) and function.__module__ == module.__name__ and function.__name__ == name:
            yield name, value, function, f"{path}, line {function.__code__.co_firstlineno}"


def unmarked(name: str) -> str:
    """What a function that is no tool is listed as, so that it hides no tool of that name from elsewhere."""
    return f"{name}()"


def _unmarked_in(module: ModuleType, path: Path, found: list[Found]) -> list[Unavailable]:
    """The functions that would be tools if nothing in the file were marked, and that no tool is made of."""
    tools = [one for one in found if isinstance(one, Tool)]
    tools += [tool for one in found if isinstance(one, Toolset) for tool in one.defined_tools.values()]
    parts = [part for tool in tools for part in (tool, tool.function, tool.review, tool.preview, tool.available)]
    used = {id(one) for part in parts for one in (part, getattr(part, "func", None))}
    names = {one.name for one in found} | {tool.name for tool in tools}
    remedy = "In a file that marks its tools, only those count. Add @tool, or start its name with _."
    return [
        Unavailable(unmarked(name), f"{place}: {name} has no @tool. {remedy}", expected=True)
        for name, value, function, place in _public_functions(module, path)
        if function.__doc__ and inspect.isfunction(value) and id(value) not in used and name not in names
    ]


def _documented_in(module: ModuleType, path: Path) -> Iterator[Found]:
    for name, value, function, place in _public_functions(module, path):
        if not function.__doc__:
            yield Unavailable(name, f"{place}: {name} has no docstring. Add one to make it a tool.", expected=True)
            continue
        try:
            yield Tool(function=value)
        except SchemaError as error:
            yield Unavailable(name, f"{place}: {error} If it is no tool, start its name with _.")
