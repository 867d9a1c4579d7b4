"""Pick what a name stands for out of the user's toolsets."""

from __future__ import annotations

import asyncio
import difflib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ferrule.threads as threads
from ferrule.toolbox import list_each
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import Group, Unavailable

log = logging.getLogger("ferrule")

GRACE_SECONDS = 2
"""How long a server that has the tool waits for those above it in the settings, which would win a clash."""

Listing = tuple[Toolset, Sequence[Tool], Sequence[Unavailable]]


def pick(name: str, listings: Sequence[Listing]) -> Listing | None:
    """A tool's own name beats a toolset's, which beats an alias."""
    related = [one for toolset, _, problems in listings for one in problems if name in (one.name, toolset.name)]
    exact = ((owner, [tool for tool in tools if tool.name == name]) for owner, tools, _ in listings)
    whole = ((owner, list(tools)) for owner, tools, _ in listings if owner.name == name)
    aliased = ((owner, [tool for tool in tools if name in tool.aliases]) for owner, tools, _ in listings)
    return next(((owner, tools, related) for way in (exact, whole, aliased) for owner, tools in way if tools), None)


def advice(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]}?" if close else "`ferrule tools` lists them all."


class LocalSelection(Toolset):
    """One tool or toolset among others, looked up at each step so that it follows edits."""

    def __init__(self, name: str, among: Sequence[Toolset]) -> None:
        self.name, self._among = name, among
        self._owners: dict[str, Toolset] = {}

    async def list_tools(self) -> Sequence[Tool]:
        listings = await list_each(self._among)
        if chosen := pick(self.name, listings):
            owner, tools, self.unavailable = chosen
            self.source = owner.source
            self._owners |= dict.fromkeys((tool.name for tool in tools), owner)
            return tools
        related = [one for _, _, problems in listings for one in problems if not one.expected]
        self.unavailable = [Unavailable(self.name, f"There is no such tool. {advice(self.name, ())}"), *related]
        return ()

    async def call_tool(self, name: str, arguments: Mapping[str, Any], context: Context) -> Any:
        return await threads.call(self._owners[name].call_tool, name, arguments, context)

    async def aclose(self) -> None:
        await Group(self._among).aclose()


class RemoteSelection(Toolset):
    """One tool of a server or an API. Only the one that a qualified name names is contacted.

    `known` are other names to suggest, and `remark` ends the message if there is no such tool.
    """

    renames_on_clash = True

    def __init__(self, name: str, servers: Sequence[Toolset], known: Sequence[str], remark: str) -> None:
        self.name = self._wanted = name
        self._known, self._remark = known, remark
        self._among = [one for one in servers if name.startswith(_qualifiers(one))] or servers
        self._owner: Toolset | None = None

    async def list_tools(self) -> Sequence[Tool]:
        listings = await list_each([self._owner]) if self._owner else await self._search()
        for owner, tools, _ in listings:
            if chosen := self._fitting(owner, tools):
                self._owner, self.name, self.source, self.unavailable = owner, owner.name, owner.source, ()
                return chosen
        known = [*self._known]
        for owner, tools, _ in listings:
            prefix = next((one for one in _qualifiers(owner) if self._wanted.startswith(one)), "")
            known += [prefix + tool.name for tool in tools]
        reason = f"There is no tool named {self._wanted!r}. {advice(self._wanted, known)}{self._remark}"
        related = [one for _, _, problems in listings for one in problems if not one.expected]
        self.unavailable = [Unavailable(self._wanted, reason), *related]
        return ()

    async def aclose(self) -> None:
        await Group(self._among).aclose()

    def _fitting(self, owner: Toolset, tools: Sequence[Tool]) -> list[Tool]:
        names = {self._wanted, *(self._wanted.removeprefix(prefix) for prefix in _qualifiers(owner))}
        exact = [tool for tool in tools if tool.name in names]
        return (exact or [tool for tool in tools if names.intersection(tool.aliases)])[:1]

    async def _search(self) -> list[Listing]:
        """The listings that came, in the settings' order. They are awaited only until one has the tool."""
        tasks = [asyncio.ensure_future(list_each([server])) for server in self._among]
        try:
            for arrival in asyncio.as_completed(tasks):
                [(owner, tools, _)] = await arrival
                if self._fitting(owner, tools):
                    if above := tasks[: self._among.index(owner)]:
                        await asyncio.wait(above, timeout=GRACE_SECONDS)
                    if slow := [one.name for one, task in zip(self._among, above, strict=False) if not task.done()]:
                        log.warning("%s is chosen without waiting for %s.", self._wanted, ", ".join(slow))
                    break
            return [task.result()[0] for task in tasks if task.done()]
        finally:
            for task in tasks:
                task.cancel()


def _qualifiers(server: Toolset) -> tuple[str, ...]:
    """What may stand before the name of one of its tools. The second is how a clash is settled."""
    name = server.name
    return f"{name}__", f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:20]}__", f"mcp__{name}__", f"{name}.tool_call."
