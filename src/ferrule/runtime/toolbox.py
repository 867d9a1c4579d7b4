"""All of an agent's toolsets as one list of tools, rebuilt only when a toolset's listing changes."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from itertools import count

from ferrule.errors import ConfigError
from ferrule.runtime.availability import withheld
from ferrule.runtime.rules import Rules
from ferrule.support.redaction import describe, redact
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.definition import Hints
from ferrule.tools.names import Names
from ferrule.tools.toolset import (
    BUILT_IN,
    Group,
    Replaced,
    Unavailable,
    flatten,
    forwards,
    listing,
    placeholder,
    qualifiers,
)

log = logging.getLogger("ferrule")

_MOST_NARROWER_OFFERS, _MOST_WARNINGS = 256, 1024
_closing: set[asyncio.Task[None]] = set()

Listing = tuple[Toolset, Sequence[Tool], Sequence[Unavailable]]
Check = Callable[[Sequence[Listing]], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Offer:
    """The tools of one step."""

    shown: tuple[Tool, ...]
    """What the model is told of."""
    names: Names
    """Forbidden tools too, so that a call to one learns the real reason."""
    owners: dict[str, Toolset]
    unavailable: list[tuple[Unavailable, Toolset]]
    instructions: str = ""
    """What the toolsets add to the system prompt."""
    caller: Tool | None = None
    """The tool through which the model calls those that it is not shown."""
    conditional: tuple[Tool, ...] = ()
    """The tools that are not available to every run."""

    def without(self, names: frozenset[str]) -> Offer:
        """As if there were no such tools, so that not even a call to one learns of it."""
        owners = {name: owner for name, owner in self.owners.items() if name not in names}
        shown = tuple(tool for tool in self.shown if tool.name in owners)
        known = Names([tool for name, tool in self.names.exact.items() if name in owners])
        return replace(self, shown=shown, names=known, owners=owners, instructions=_instructions(shown, owners))


class Toolbox:
    def __init__(
        self,
        toolsets: Sequence[Toolset],
        rules: Rules,
        use_when: Mapping[str, Hints],
        *,
        warned: set[Unavailable] | None = None,
        check: Check | None = None,
    ) -> None:
        """`warned` holds the problems that are in the log already. With None, nothing is logged.

        `check` sees each new set of listings.
        """
        self.toolsets, self.rules, self.check = tuple(toolsets), rules, check
        self._use_when, self._warned = use_when, warned
        self._is_fixed = all(type(toolset) is Toolset for toolset in self.toolsets)
        self.varies_by_run = not self._is_fixed and any(map(_varies_by_run, self.toolsets))
        self._listings: list[Listing] = []
        self._offer = Offer((), Names(()), {}, [])
        self._narrower: dict[frozenset[str], Offer] = {}

    def with_rules(self, rules: Rules) -> Toolbox:
        """The same tools under other rules."""
        return Toolbox(self.toolsets, rules, self._use_when, warned=self._warned, check=self.check)

    def with_toolsets(self, toolsets: Sequence[Toolset]) -> Toolbox:
        """Other toolsets under the same rules and hints."""
        return Toolbox(toolsets, self.rules, self._use_when, warned=self._warned, check=self.check)

    def joined(self, more: Sequence[Toolset], rules: Rules) -> Toolbox:
        """With one run's own toolsets. They come last, so that all runs' requests begin alike."""
        new = [toolset for toolset in more if all(toolset is not own for own in self.toolsets)]
        plain = [one.defined_tools for one in self.toolsets if type(one) is Toolset and one.source != BUILT_IN]
        for tool in (tool for one in new if type(one) is Toolset for tool in one.defined_tools.values()):
            if any(tools.get(tool.name, tool).function != tool.function for tools in plain):
                raise ConfigError(f"The agent has a tool named {tool.name} already. Rename one with @tool(name=...).")
        return Toolbox([*self.toolsets, *new], rules, self._use_when, warned=self._warned, check=self.check)

    def without_logging(self) -> Toolbox:
        return Toolbox(self.toolsets, self.rules, self._use_when, check=self.check)

    async def for_run(self, context: Context, closing: AsyncExitStack) -> Toolbox:
        """With the toolsets that serve this run alone, which `closing` closes."""
        if not self.varies_by_run:
            return self
        toolsets = tuple([await _for_run(toolset, context, closing) for toolset in self.toolsets])
        return self if toolsets == self.toolsets else self.with_toolsets(toolsets)

    async def aclose(self) -> None:
        await Group(self.toolsets).aclose()

    async def offer(self, *more: Toolset, context: Callable[[], Context] = Context) -> Offer:
        """The tools that are available in that context."""
        offer = await self.whole_offer(*more)
        if not (offer.conditional and (names := await withheld(offer.conditional, context()))):
            return offer
        if offer is not self._offer or len(self._narrower) >= _MOST_NARROWER_OFFERS:
            self._narrower = {}
            return offer.without(names)
        if names not in self._narrower:
            self._narrower[names] = offer.without(names)
        return self._narrower[names]

    async def whole_offer(self, *more: Toolset) -> Offer:
        if self._is_fixed and not more and len(self._listings) == len(self.toolsets):
            return self._offer
        listings = await list_each((*self.toolsets, *more))
        if listings == self._listings:
            return self._offer
        offer = self._combine(listings)
        self._listings, self._offer, self._narrower = listings, offer, {}
        for problem, _ in offer.unavailable:
            if self._warned is not None and not problem.expected and problem not in self._warned:
                if len(self._warned) >= _MOST_WARNINGS:  # each user's own toolset may fail in other words
                    self._warned.clear()
                self._warned.add(problem)
                log.warning("%s", outage_text(problem))
        if self.check:
            await self.check(listings)
        return offer  # by now, `self._offer` may be another run's

    def _combine(self, listings: list[Listing]) -> Offer:
        known: dict[str, tuple[Tool, Toolset]] = {}
        unavailable = [(problem, toolset) for toolset, _, problems in listings for problem in problems]
        # A server's tool can be renamed, so it takes a built-in's name only by coming first.
        rivals = (listed for one, listed, _ in listings if one.source != BUILT_IN and not one.renames_on_clash)
        taken = {tool.name for listed in rivals for tool in listed}
        for toolset, listed, _ in listings:
            for tool in listed:
                is_taken = tool.name in taken or known.get(tool.name, (tool,))[0].function != tool.function
                if is_taken and toolset.source == BUILT_IN:
                    unavailable.append((_replaced(tool), toolset))
                    continue
                first, owner = known.setdefault(tool.name, (tool, toolset))
                if first.function == tool.function:
                    if first.is_unvouched:  # its server may be there a second time, by name
                        known[tool.name] = tool, toolset
                    continue
                prefix = qualifiers(toolset.name)[1].removesuffix("__")
                options = (f"{prefix}{number if number > 1 else ''}__{tool.name}"[:64] for number in count(1))
                qualified = next(name for name in options if name not in known)
                reason = f"{owner.source or owner.name} has a tool of the same name, which comes first."
                if toolset.renames_on_clash and not forwards(toolset):
                    known[qualified] = tool.renamed(qualified), toolset
                    if self._warned is not None and owner.source != BUILT_IN:  # that is usual, and needs no remedy
                        log.warning("%s of %s is called %s, as %s", tool.name, toolset.name, qualified, reason)
                else:
                    name = f"{tool.name} of {toolset.source or toolset.name}"
                    unavailable.append((Unavailable(name, f"{reason} Rename one."), toolset))
        tools = [tool.with_hints(self._use_when.get(name, ())) for name, (tool, _) in known.items()]
        owners = {name: toolset for name, (_, toolset) in known.items()}
        shown = tuple(tool for tool in tools if not self.rules.refusal(tool, owners[tool.name]))
        conditional = tuple(tool for tool in tools if tool.available is not True)
        return Offer(shown, Names(tools), owners, unavailable, _instructions(shown, owners), None, conditional)


def _varies_by_run(toolset: Toolset) -> bool:
    return type(toolset).for_run is not Toolset.for_run


async def _for_run(toolset: Toolset, context: Context, closing: AsyncExitStack) -> Toolset:
    try:
        own = await toolset.for_run(context)
    except Exception as error:  # the user's code; the other toolsets go on working
        reason = str(error) if isinstance(error, ConfigError) else describe(error)
        return placeholder(Unavailable(toolset.name, reason, toolset.source))
    if own is not toolset:
        closing.push_async_callback(_close, own)
    return own


async def _close(toolset: Toolset) -> None:
    """In a task of its own, since anyio, and so FastAPI, cancels a cancelled run again at every await."""
    _closing.add(task := asyncio.ensure_future(toolset.aclose()))
    task.add_done_callback(_closing.discard)
    await asyncio.shield(task)


def _instructions(shown: Sequence[Tool], owners: Mapping[str, Toolset]) -> str:
    return "\n\n".join(filter(None, dict.fromkeys(owners[tool.name].instructions for tool in shown)))


def _replaced(built_in: Tool) -> Replaced:
    reason, is_guarded = "A tool of yours has the same name, and replaces it.", built_in.review or built_in.has_guard
    if is_guarded:
        reason += " Yours runs without the built-in one's checks and questions. Rename it to have both."
    return Replaced(f"the built-in {built_in.name}", reason, BUILT_IN, expected=not is_guarded)


def outage_text(problem: Unavailable) -> str:
    return redact(f"{problem.name} is unavailable: {problem.reason}")


async def list_each(toolsets: Sequence[Toolset]) -> list[Listing]:
    """Each toolset with its tools and its problems. Servers start side by side."""
    flat = await flatten(toolsets)
    slow = [one for one in flat if type(one).list_tools is not Toolset.list_tools]
    early = dict(zip(map(id, slow), await asyncio.gather(*map(_list, slow)), strict=True)) if len(slow) > 1 else {}
    return [early.get(id(toolset)) or await _list(toolset) for toolset in flat]


async def _list(toolset: Toolset) -> Listing:
    try:
        tools = tuple(await listing(toolset))
    except Exception as error:  # the user's code; the other toolsets go on working
        return toolset, (), (Unavailable(toolset.name, describe(error)),)
    if type(toolset) is not Toolset and not all(isinstance(tool, Tool) for tool in tools):
        return toolset, (), (Unavailable(toolset.name, "it listed something that is no Tool. Wrap that with tool()."),)
    return toolset, tools, tuple(toolset.unavailable)
