"""All of an agent's toolsets as one list of tools, rebuilt only when a toolset's listing changes."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ferrule.permissions import Permissions
from ferrule.redaction import describe
from ferrule.tools import Tool, Toolset
from ferrule.tools.definition import Hints
from ferrule.tools.names import Names
from ferrule.tools.toolset import listing

log = logging.getLogger("ferrule")


@dataclass(frozen=True, slots=True)
class Offer:
    """The tools of one step."""

    shown: tuple[Tool, ...]
    """What the model is told of."""
    names: Names
    """Forbidden tools too, so that a call to one learns the real reason."""
    owners: dict[str, Toolset]


class Toolbox:
    def __init__(self, toolsets: Sequence[Toolset], permissions: Permissions, use_when: Mapping[str, Hints]) -> None:
        self._use_when = use_when
        self.toolsets = tuple(toolsets)
        self.permissions = permissions
        self._listings: list[tuple[Toolset, tuple[Tool, ...]]] = []
        self._offer = Offer((), Names(()), {})
        self._warned: set[str] = set()

    async def offer(self, *more: Toolset) -> Offer:
        listings = [(toolset, await self._list(toolset)) for toolset in (*self.toolsets, *more)]
        if listings != self._listings:
            self._listings, self._offer = listings, self._combine(listings)
        return self._offer

    async def _list(self, toolset: Toolset) -> tuple[Tool, ...]:
        try:
            return tuple(await listing(toolset))
        except Exception as error:  # the user's code; the other toolsets go on working
            self._warn(f"The toolset {toolset.name} is unavailable: {describe(error)}")
            return ()

    def _combine(self, listings: list[tuple[Toolset, tuple[Tool, ...]]]) -> Offer:
        known: dict[str, tuple[Tool, Toolset]] = {}
        for toolset, listed in listings:
            for tool in listed:
                if not isinstance(tool, Tool):
                    self._warn(f"The toolset {toolset.name} listed {tool!r}, which is no Tool. Wrap it with tool().")
                elif (first := known.setdefault(tool.name, (tool, toolset)))[0].function != tool.function:
                    self._warn(
                        f"Two tools are named {tool.name}; the one from {first[1].name} is used "
                        f"and the one from {toolset.name} is not. Rename one."
                    )
        for name in self._use_when.keys() - known.keys():
            self._warn(f"use_when has a hint for {name}, but there is no such tool.")
        tools = [tool.with_hints(self._use_when.get(name, ())) for name, (tool, _) in known.items()]
        shown = tuple(tool for tool in tools if not self.permissions.refusal(tool))
        return Offer(shown, Names(tools), {name: toolset for name, (_, toolset) in known.items()})

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)
