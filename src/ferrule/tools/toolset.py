"""A named source of tools."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from ferrule.errors import ConfigError, ToolError
from ferrule.tools.context import Context
from ferrule.tools.definition import Tool

BUILT_IN = "built-in"
"""The `source` of the toolsets that ship with ferrule. Their tools give way to any other of the same name."""
_LISTED = "_last_listed"

Sections = Callable[[str], Mapping[str, Any]]
"""Gives the section of `tools` in the settings that has this name."""


class Unavailable(NamedTuple):
    """Something that would have been a tool. `reason` gives the cause and the remedy."""

    name: str
    reason: str
    source: str = ""
    expected: bool = False
    """Whether its author meant it to be off here, so that it is listed but raises no warning."""


class Replaced(Unavailable):
    """A built-in tool whose name another has taken. That is never a fault."""


class Toolset:
    """A named group of tools. Pass the tools in, or subclass it and decorate methods with `@tool`.

    A subclass can override `list_tools` if its tools change, `for_run` if they depend on the user, `call_tool` to
    forward calls elsewhere, and `aclose` if it holds something open.

    Args:
        name: The toolset's name. The default for a subclass is the name of the class.
        tools: Functions or `Tool`s.
    """

    name: str = ""
    """The name by which permission rules and listings refer to the toolset."""
    description: str = ""
    """One line for listings. The default for a subclass is the first line of its docstring."""
    instructions: str = ""
    """Text that is added to the system prompt. By default, tool search does not hide a toolset that has some."""
    is_searchable: bool = False
    """Whether tool search may hide its tools although it has instructions."""
    source: str = ""
    """The file, command or URL that the tools come from, without secrets."""
    unavailable: Sequence[Unavailable] = ()
    """What the last `list_tools` had to leave out."""
    renames_on_clash: bool = False
    """Whether a tool whose name is taken is offered as `TOOLSET__TOOL`. That suits names which the user cannot edit."""
    part_of: Toolset | None = None
    """The toolset that these tools were chosen from."""
    _given: tuple[Tool, ...] = ()

    def __init__(self, name: str = "", tools: Iterable[Tool | Callable[..., Any]] = ()) -> None:
        self.name = name or self.name
        self._given = tuple(entry if isinstance(entry, Tool) else Tool(function=entry) for entry in tools)
        if len(self.defined_tools) < len(self._given):
            names = [tool.name for tool in self._given]
            twice = next(name for name in names if names.count(name) > 1)
            raise ConfigError(f"Two tools are named {twice}. Rename one with @tool(name=...).")

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__
        cls.description = vars(cls).get("description") or (cls.__doc__ or "").strip().partition("\n")[0]

    async def list_tools(self) -> Sequence[Tool]:
        """Return the tools that it offers now. This is called before each step of a run."""
        return tuple(self.defined_tools.values())

    async def for_run(self, context: Context) -> Toolset:
        """Return the toolset to use for one run. If that is a new object, it is closed when the run ends."""
        return self

    async def call_tool(self, name: str, arguments: Mapping[str, Any], context: Context) -> Any:
        """Run one of its tools. The arguments have already been validated, and the call has been permitted."""
        found = next((tool for tool in await listing(self) if tool.name == name), None)
        if found is None:
            raise ToolError(f"{name} did not run: it is no longer offered.")
        return await found.run(arguments, context)

    async def aclose(self) -> None:
        """Close whatever the toolset holds open, such as a connection."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @cached_property
    def defined_tools(self) -> dict[str, Tool]:
        """Its `@tool` methods and the tools that it was given, whatever `list_tools` makes of them."""
        members = {key: value for cls in reversed(type(self).__mro__) for key, value in vars(cls).items()}
        methods = [getattr(self, key) for key, value in members.items() if isinstance(value, Tool)]
        return {tool.name: tool for tool in (*methods, *self._given)}


class Group(Toolset):
    """Toolsets that come and go together. Each keeps its own name, source and calls."""

    def __init__(self, members: Sequence[Toolset]) -> None:
        self._members = members

    async def members(self) -> Sequence[Toolset]:
        return self._members

    async def drawn_from(self) -> Sequence[Toolset]:
        """The toolsets behind it. Unlike `members`, this never contacts a server."""
        return await self.members()

    async def aclose(self) -> None:
        """Side by side, since each server may take a moment. One that fails does not keep the others open."""
        closing = (one.aclose() for one in self._members if type(one).aclose is not Toolset.aclose)
        for outcome in await asyncio.gather(*closing, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome


def placeholder(problem: Unavailable) -> Toolset:
    """A toolset that only says why it has no tools."""
    toolset = Toolset(problem.name)
    toolset.source, toolset.unavailable = problem.source, (problem,)
    return toolset


async def flatten(toolsets: Iterable[Toolset]) -> list[Toolset]:
    flat: list[Toolset] = []
    for toolset in toolsets:
        flat += await flatten(await toolset.members()) if isinstance(toolset, Group) else [toolset]
    return flat


def forwards(toolset: Toolset) -> bool:
    """Whether its calls go through a `call_tool` of its own, and not straight to its tools."""
    return type(toolset).call_tool is not Toolset.call_tool


async def listing(toolset: Toolset) -> Sequence[Tool]:
    """A toolset's tools, also when a subclass wrote `list_tools` without `async`."""
    found = toolset.list_tools()
    tools: Any = await found if hasattr(found, "__await__") else found
    listed = vars(toolset)[_LISTED] = tuple(tools)  # a subclass may be frozen
    return listed


def has_namesake(toolset: Toolset) -> bool:
    """Whether it had a tool of its own name when it was last listed, as `pay.py` may have `pay`."""
    if toolset.part_of:
        return has_namesake(toolset.part_of)
    return any(tool.name.lower() == toolset.name.lower() for tool in vars(toolset).get(_LISTED, ()))


@lru_cache(maxsize=256)
def qualifiers(name: str) -> tuple[str, ...]:
    """What may stand before the name of a tool of that toolset. The second is how a clash is settled."""
    return f"{name}__", f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:20]}__", f"mcp__{name}__", f"{name}.tool_call."


def matches(pattern: str, toolset: str, tool: str) -> bool:
    prefixes = ["", *(prefix for prefix in qualifiers(toolset) if pattern.startswith(prefix))]
    return any(fnmatchcase(prefix + tool, pattern) for prefix in prefixes)
