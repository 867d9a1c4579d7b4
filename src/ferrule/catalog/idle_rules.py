"""Find the rules that fit nothing. One for another run, a team member or a server that is down is fine."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.builtins import SHIPPED
from ferrule.errors import FerruleError
from ferrule.runtime.rules import Rules, restricts
from ferrule.runtime.team import AgentTool, Member, Team
from ferrule.runtime.toolbox import Listing, list_each
from ferrule.support.threads import in_thread
from ferrule.tools import Toolset
from ferrule.tools.toolset import BUILT_IN, Group, Unavailable, matches

if TYPE_CHECKING:
    from ferrule.catalog.library import Library

log = logging.getLogger("ferrule")

_AT_TIMES = ("team", "call_agent", "list_agents", "skill", "skill_resource", "search_tools", "call_tool", "read_result")
_LIKELY, _ALL_BUT_CERTAIN = 0.6, 0.85
_WITH_ARGUMENTS = re.compile(r"[^\s(]+[\s(]")


class IdleRules:
    """`groups` are those of the settings. With a `library`, all of the user's tools count, and not only the agent's.

    `of_agents` gives the tool files that agent files name. They are not loaded for this, so their tools are unknown.
    """

    def __init__(
        self,
        rules: Rules,
        groups: Iterable[str],
        library: Library | None = None,
        of_agents: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._library, self._groups, self._of_agents = library, [name.lower() for name in groups], of_agents
        self._open = [(kind, one) for kind in ("deny", "ask", "allow") for one in getattr(rules, kind) if one]

    async def warn(self, listings: Sequence[Listing]) -> None:
        for remark in await self.remarks(listings):
            log.warning("%s", remark)

    async def remarks(self, listings: Sequence[Listing]) -> list[str]:
        """Each is made once. No server is started for it."""
        waiting, self._open = self._open, []
        if not (idle := [rule for rule in waiting if not self._fits(*rule, listings)]):
            return []
        from ferrule.support.yaml_file import closest

        others, unstarted = await _without_starting(await self._other_toolsets(listings))
        running = {toolset.name for toolset, _, _ in listings}
        listings = [*listings, *others, *((one, (), ()) for one in unstarted if one.name not in running)]
        is_unsure = any(_may_have_more(*listing) for listing in listings) or await in_thread(
            lambda: _has_unloaded(self._of_agents(), listings)
        )
        known = self._spellings(listings)
        remarks = []
        for kind, pattern in (rule for rule in idle if not self._fits(*rule, listings)):
            if _WITH_ARGUMENTS.match(pattern):
                remarks.append(
                    f"The {kind} rule {pattern} has no effect, because a rule names whole tools and cannot match "
                    "their arguments. List each name by itself. `ferrule tools` shows the names."
                )
                continue
            rivals = {written: name for written, name in known.items() if name != pattern}
            near = closest(pattern, rivals, _ALL_BUT_CERTAIN if is_unsure else _LIKELY)
            if near or not is_unsure:
                advice = f"Did you mean {rivals[near]}?" if near else "`ferrule tools` lists the names."
                remarks.append(
                    f"The {kind} rule {pattern} fits no tool, toolset or server, so it has no effect. {advice}"
                )
        return remarks

    def _fits(self, kind: str, pattern: str, listings: Sequence[Listing]) -> bool:
        if pattern in (*self._groups, *SHIPPED, *_AT_TIMES):
            return True
        for toolset, tools, problems in listings:
            if kind == "allow" and any(Rules(allow=(pattern,)).allows(tool, toolset) for tool in tools):
                return True
            if kind != "allow" and any(restricts((pattern,), tool, toolset) for tool in tools):
                return True
            if pattern == toolset.name.lower() and _may_have_more(toolset, tools, problems):
                return True
            if any(matches(pattern, toolset.name.lower(), one.name.lower()) for one in problems if not one.expected):
                return True
        if any(pattern in tool.aliases for _, tools, _ in listings for tool in tools):
            return False  # an allow rule takes no alias
        return any(matches(pattern, group, name) for group, one in SHIPPED.items() for name in one.names)

    def _spellings(self, listings: Sequence[Listing]) -> dict[str, str]:
        """Every name and alias, with the name that a rule of any kind takes."""
        known = {name: name for group, one in SHIPPED.items() for name in (group, *one.names)}
        for toolset, tools, problems in listings:
            known |= {written: tool.name for tool in tools for written in (*tool.aliases, tool.name)}
            if tools or _may_have_more(toolset, tools, problems):
                known[toolset.name] = toolset.name
        return {written.lower(): name.lower() for written, name in known.items()} | {one: one for one in self._groups}

    async def _other_toolsets(self, listings: Sequence[Listing]) -> list[Toolset]:
        library = self._library
        found = await in_thread(lambda: [*library.own, *library.remote]) if library else []
        waiting, seen = [member for toolset, _, _ in listings for member in _members(toolset)], set()
        while waiting:
            member = waiting.pop()
            if (key := (member.name, member.description)) not in seen:  # teams may name each other
                seen.add(key)
                try:
                    toolsets = await member.toolsets()
                except FerruleError:  # its first task will say why
                    continue
                found += toolsets
                waiting += [one for toolset in toolsets for one in _members(toolset)]
        return found


def _has_unloaded(paths: Iterable[Path], listings: Sequence[Listing]) -> bool:
    loaded = [Path(toolset.source) for toolset, _, _ in listings]
    return any(not any(one.is_relative_to(path) for one in loaded) for path in paths)


def _members(toolset: Toolset) -> Iterable[Member]:
    if isinstance(toolset, Team):
        return toolset.members.values()
    return [toolset.member] if isinstance(toolset, AgentTool) else []


def _is_dynamic(toolset: Toolset) -> bool:
    return type(toolset).list_tools is not Toolset.list_tools


def _may_have_more(toolset: Toolset, tools: Sequence[object], problems: Sequence[Unavailable]) -> bool:
    """Whether it is not started, down or broken. A built-in's names are known all the same."""
    is_broken = any(not one.expected for one in problems)
    return not tools and toolset.source != BUILT_IN and (_is_dynamic(toolset) or is_broken)


async def _without_starting(toolsets: Iterable[Toolset]) -> tuple[list[Listing], list[Toolset]]:
    """The listings that cost nothing, and the toolsets that may have to contact a server for theirs."""
    waiting, plain, unstarted = list(toolsets), list[Toolset](), list[Toolset]()
    while waiting:
        if isinstance(one := waiting.pop(), Group):
            waiting += await one.drawn_from()
        else:
            (unstarted if _is_dynamic(one) else plain).append(one)
    return await list_each(plain), unstarted
