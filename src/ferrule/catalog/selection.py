"""Pick what a name stands for out of the user's toolsets."""

from __future__ import annotations

import asyncio
import difflib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ferrule.support.threads as threads
from ferrule.runtime.toolbox import Listing, Offer, Toolbox, list_each
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.toolset import BUILT_IN, Group, Unavailable, forwards, matches, placeholder, qualifiers

log = logging.getLogger("ferrule")

GRACE_SECONDS = 2
"""How long a server that has the tool waits for those above it in the settings, which would win a clash."""


def pick(name: str, listings: Sequence[Listing]) -> Listing | None:
    """A tool's own name beats a toolset's, which beats an alias."""
    related = [one for toolset, _, problems in listings for one in problems if name in (one.name, toolset.name)]
    exact = ((owner, [tool for tool in tools if tool.name == name]) for owner, tools, _ in listings)
    whole = ((owner, list(tools)) for owner, tools, _ in listings if owner.name == name)
    aliased = ((owner, [tool for tool in tools if name in tool.aliases]) for owner, tools, _ in listings)
    return next(((owner, tools, related) for way in (exact, whole, aliased) for owner, tools in way if tools), None)


def advice(name: str, known: Iterable[str], otherwise: str = "`ferrule tools` lists them all.") -> str:
    known = list(known)
    longer = [one for one in known if one.startswith(f"{name}_")]  # FastAPI adds the path to a function's name
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8) or longer
    close = close or difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else otherwise


async def renew(toolsets: Iterable[Toolset], context: Context) -> None:
    """Tell the settings' servers among these that a run begins, which is when they replace an expired list."""
    for toolset in toolsets:
        may_be_server = toolset.renames_on_clash or isinstance(toolset, Drawn)
        if may_be_server and (own := await toolset.for_run(context)) is not toolset:
            await own.aclose()


class Drawn(Group):
    """Tools that may be drawn from servers."""

    async def for_run(self, context: Context) -> Toolset:
        await renew(await self.drawn_from(), context)
        return self


class Selection(Drawn):
    """Some of other toolsets' tools, looked up at each step so that it follows edits. Each keeps its toolset's name."""

    def __init__(self, name: str, among: Sequence[Toolset], place: str = "") -> None:
        self.name, self._among, self._place = name, among, f"{place}: " if place else ""
        self._listings: Sequence[Listing] | None = None

    async def members(self) -> Sequence[Toolset]:
        if (listings := await list_each(self._among)) != self._listings:
            parts = [part for chosen in self._choose(listings) for part in _parts(chosen, listings)]
            related = [one for _, _, problems in listings for one in problems if not one.expected]
            missing = Unavailable(self.name, f"{self._place}No tool matches. {advice(self.name, ())}")
            self._listings, self._members = listings, parts or [placeholder(one) for one in (missing, *related)]
        return self._members

    async def drawn_from(self) -> Sequence[Toolset]:
        return self._among

    async def aclose(self) -> None:
        await Group(self._among).aclose()

    def _choose(self, listings: Sequence[Listing]) -> list[Listing]:
        raise NotImplementedError


class LocalSelection(Selection):
    """One tool or toolset."""

    def _choose(self, listings: Sequence[Listing]) -> list[Listing]:
        return [chosen] if (chosen := pick(self.name, listings)) else []


class PatternSelection(Selection):
    """The tools whose names match a pattern, with or without their toolset's name before them."""

    def _choose(self, listings: Sequence[Listing]) -> list[Listing]:
        chosen: list[Listing] = []
        for owner, tools, problems in listings:
            fitting = [tool for tool in tools if matches(self.name, owner.name, tool.name)]
            related = [one for one in problems if matches(self.name, owner.name, one.name)]
            if fitting or related:
                chosen.append((owner, fitting, related))
        return chosen


class Altered(Drawn):
    """A toolset's tools, changed for one agent. Other agents may have the same toolset as it is."""

    def __init__(self, toolset: Toolset, change: Callable[[Tool], Tool]) -> None:
        self._toolset, self._change = toolset, change
        self._listings: Sequence[Listing] | None = None

    async def members(self) -> Sequence[Toolset]:
        if (listings := await list_each([self._toolset])) != self._listings:
            self._listings = listings
            self._members = [_part(owner, map(self._change, tools), problems) for owner, tools, problems in listings]
        return self._members

    async def drawn_from(self) -> Sequence[Toolset]:
        return [self._toolset]

    async def aclose(self) -> None:
        await self._toolset.aclose()


class OfferSelection(Group):
    """Some of another agent's tools, under the names that it gives them. That agent closes them."""

    def __init__(self, toolbox: Toolbox, names: Iterable[str]) -> None:
        self._toolbox, self._names = toolbox, set(names)
        self._offer: Offer | None = None

    async def members(self) -> Sequence[Toolset]:
        if (offer := await self._toolbox.whole_offer()) is not self._offer:
            chosen: dict[Toolset, list[Tool]] = {}
            for tool in (one for one in offer.shown if one.name in self._names):
                chosen.setdefault(offer.owners[tool.name], []).append(tool)
            self._offer, self._members = offer, [_part(owner, tools, ()) for owner, tools in chosen.items()]
        return self._members

    async def aclose(self) -> None:
        pass


def named_by(name: str, servers: Sequence[Toolset]) -> list[Toolset]:
    """The servers that a qualified name or pattern begins with."""
    return [one for one in servers if name.startswith(qualifiers(one.name))]


def _parts(chosen: Listing, listings: Sequence[Listing]) -> list[Toolset]:
    """A built-in tool and the user's own of the same name come together, and the toolbox settles it."""
    owner, tools, problems = chosen
    names, parts = {tool.name for tool in tools}, []
    for other, listed, _ in () if owner.renames_on_clash else listings:
        is_rival = (other.source == BUILT_IN) != (owner.source == BUILT_IN) and not other.renames_on_clash
        if is_rival and (namesakes := [tool for tool in listed if tool.name in names]):
            names -= {tool.name for tool in namesakes}
            parts.append(_part(other, namesakes, ()))
    return [*parts, _part(owner, tools, problems)]


def _part(owner: Toolset, tools: Iterable[Tool], problems: Sequence[Unavailable]) -> Toolset:
    part = _Forwarding(owner, tools) if forwards(owner) else Toolset(owner.name, tools)
    part.source, part.description, part.instructions = owner.source, owner.description, owner.instructions
    part.renames_on_clash, part.unavailable, part.part_of = owner.renames_on_clash, problems, owner
    part.is_searchable = owner.is_searchable
    return part


class _Forwarding(Toolset):
    def __init__(self, owner: Toolset, tools: Iterable[Tool]) -> None:
        super().__init__(owner.name, tools)
        self._owner = owner

    async def call_tool(self, name: str, arguments: Mapping[str, Any], context: Context) -> Any:
        return await threads.call(self._owner.call_tool, name, arguments, context)


class RemoteSelection(Toolset):
    """One tool of a server or an API. Only the one that a qualified name names is contacted.

    `known` are other names to suggest, and `remark` ends the message if there is no such tool.
    """

    renames_on_clash = is_searchable = True

    def __init__(
        self, name: str, servers: Sequence[Toolset], known: Sequence[str], remark: str, place: str = ""
    ) -> None:
        self.name = self._wanted = name
        self._known, self._remark, self._place = known, remark, f"{place}: " if place else ""
        self._among = named_by(name, servers) or servers
        self._owner: Toolset | None = None

    async def for_run(self, context: Context) -> Toolset:
        await renew([self._owner] if self._owner else self._among, context)
        return self

    async def list_tools(self) -> Sequence[Tool]:
        listings = await list_each([self._owner]) if self._owner else await self._search()
        for owner, tools, _ in listings:
            if chosen := self._fitting(owner, tools):
                self._owner, self.name, self.source, self.unavailable = owner, owner.name, owner.source, ()
                self.instructions = owner.instructions
                return chosen
        known = [*self._known]
        for owner, tools, _ in listings:
            prefix = next((one for one in qualifiers(owner.name) if self._wanted.startswith(one)), "")
            known += [prefix + tool.name for tool in tools]
        reason = f"{self._place}There is no tool named {self._wanted!r}. {advice(self._wanted, known)}{self._remark}"
        related = [one for _, _, problems in listings for one in problems if not one.expected]
        self.unavailable = [Unavailable(self._wanted, reason), *related]
        return ()

    async def aclose(self) -> None:
        await Group(self._among).aclose()

    def _fitting(self, owner: Toolset, tools: Sequence[Tool]) -> list[Tool]:
        names = {self._wanted, *(self._wanted.removeprefix(prefix) for prefix in qualifiers(owner.name))}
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
