"""Turn a group from the `toolsets` setting into a toolset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ferrule.catalog.selection import Drawn
from ferrule.errors import ConfigError
from ferrule.runtime.rules import Rules
from ferrule.tools import Toolset
from ferrule.tools.toolset import Group, Unavailable, placeholder

if TYPE_CHECKING:
    from ferrule.catalog.settings.groups import GroupSpec, Member


def assemble(name: str, specs: Mapping[str, GroupSpec], find: Callable[[str, str], Toolset]) -> Group:
    """`find` takes a member that is no such group, and its place. One that fails is reported and left out.

    In a group's own list its name means the tool or toolset that it hides, so `web: [web, news]` extends `web`.
    """
    members: list[Toolset] = []
    seen: set[str] = set()

    def fault(member: Member, problem: str) -> None:
        members.append(placeholder(Unavailable(member.name, f"{member.place}: {problem}", member.place)))

    # Not recursive, and each member once, so that neither depth nor diamonds cost more than the file's length.
    path = {name: iter(specs[name].members)}
    done: set[str] = set()
    while path:
        current = next(reversed(path))
        if (member := next(path[current], None)) is None:
            done.add(path.popitem()[0])
        elif member.name == current or member.name not in specs:
            if member.name not in seen:
                seen.add(member.name)
                try:
                    members.append(find(member.name, member.place))
                except ConfigError as error:
                    fault(member, str(error))
        elif member.name in path:
            ring = [*path][[*path].index(member.name) :]
            fault(member, f"These toolsets hold each other: {' → '.join([*ring, member.name])}. Remove one link.")
        elif member.name not in done:
            path[member.name] = iter(specs[member.name].members)
    if not specs[name].members:
        reason = f"{specs[name].place}: This toolset is empty. List its tools, as in [read_file, web]."
        members.append(placeholder(Unavailable(name, reason, specs[name].place)))
    group = Drawn(members)
    group.name, group.description, group.source = name, specs[name].description, specs[name].place
    return group


def with_groups(rules: Rules, specs: Mapping[str, GroupSpec]) -> Rules:
    """A rule that names a group covers its members, wherever a run has them from."""
    groups = {name.lower(): spec for name, spec in specs.items()}

    def spread(patterns: tuple[str, ...]) -> list[str]:
        found = list(patterns)
        for name in found:  # it grows meanwhile
            members = groups[name].members if name in groups else ()
            found += [one.name.lower() for one in members if one.name.lower() not in found]
        return found

    return Rules.read(rules.mode, spread(rules.allow), spread(rules.ask), spread(rules.deny))
