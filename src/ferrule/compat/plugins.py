"""Find other systems' tools in a loaded file. A system's code is imported only for a file that uses it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ferrule.compat.langchain import from_langchain, is_langchain_class, is_langchain_tool
from ferrule.sources.python_file import classes_in, failure_in, was_imported
from ferrule.tools import Tool
from ferrule.tools.toolset import Unavailable

_Candidate = tuple[str, Callable[[], Tool | Unavailable]]


def foreign_tools(module: ModuleType, path: Path) -> list[Tool | Unavailable]:
    """The Jarvis, Langchain-Chatchat and LangChain tools that the file defines. A broken one costs only itself."""
    found: list[Tool | Unavailable] = []
    for name, build in _candidates(module, path):
        try:
            found.append(build())
        except (Exception, SystemExit) as error:  # checks, constructors and annotations are the user's code
            found.append(Unavailable(name, str(failure_in(path, error)), str(path)))
    return found


def _candidates(module: ModuleType, path: Path) -> Iterator[_Candidate]:
    objects = _tool_objects(module)
    for value in objects:
        yield value.name, partial(from_langchain, value) if is_langchain_tool(value) else value.as_tool
    classes = classes_in(module)
    used = {type(value) for value in objects} | {base for cls in classes for base in cls.__mro__[1:]}
    for cls in filter(is_langchain_class, classes):
        if not (cls in used or cls.__name__.startswith("_")):
            yield cls.__name__, partial(_build_langchain, cls)
    if any(hasattr(cls, "execute") or hasattr(cls, "parameters") for cls in classes):
        from ferrule.compat.jarvis.tools import from_class, name_of, tool_classes

        for cls in tool_classes(classes, path):
            yield name_of(cls, path), partial(from_class, cls, path)


def _tool_objects(module: ModuleType) -> list[Any]:
    found = {}
    for value in list(vars(module).values()):
        # A LangChain toolkit gives its tools as a list.
        is_group = type(value) in (list, tuple) and value and is_langchain_tool(value[0])
        for one in value if is_group else (value,):
            is_registered = type(one).__module__ == "ferrule.compat.chatchat.registry" and hasattr(one, "as_tool")
            if (is_registered or is_langchain_tool(one)) and not any(was_imported(v, module) for v in (one, value)):
                found[id(one)] = one
    return list(found.values())


def _build_langchain(cls: type) -> Tool:
    return from_langchain(cls())
