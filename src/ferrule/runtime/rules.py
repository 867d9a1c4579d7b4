"""Decide whether a tool may run, must ask first, or may not run."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from ferrule.errors import ConfigError
from ferrule.tools import Tool

Mode = Literal["read_only", "auto", "full"]

ASK_RULE = "an ask rule covers this tool"
_TIGHTEST_FIRST: tuple[Mode, ...] = ("read_only", "auto", "full")
_SPELLINGS = {"readonly": "read_only", "full_access": "full"}


def read_mode(written: str) -> Mode:
    name = str(written).strip().lower().replace("-", "_")
    for mode in _TIGHTEST_FIRST:
        if mode == _SPELLINGS.get(name, name):
            return mode
    raise ConfigError(f"There is no mode {written!r}. Use read_only, auto or full.")


def tighter(one: str, other: str) -> Mode:
    return min(read_mode(one), read_mode(other), key=_TIGHTEST_FIRST.index)


class Permissions:
    """A mode, refined by name patterns such as `git_*`. `deny` beats `ask`, which beats `allow`.

    `allow` only saves a question: it does not let a tool that writes run in `read_only` mode.
    """

    def __init__(
        self, mode: str | None = None, allow: Iterable[str] = (), ask: Iterable[str] = (), deny: Iterable[str] = ()
    ) -> None:
        self._stated = None if mode is None else read_mode(mode)
        self.mode: Mode = self._stated or "auto"
        self._allow, self._ask, self._deny = _patterns(allow), _patterns(ask), _patterns(deny)

    def under(self, lead: Permissions) -> Permissions:
        """A member's, in its lead's run. It can add restrictions, and lift none."""
        mode = tighter(self._stated or lead.mode, lead.mode)
        return Permissions(mode, lead._allow, self._ask + lead._ask, self._deny + lead._deny)

    def refusal(self, tool: Tool) -> str | None:
        """Why the tool may not run at all."""
        if self._deny and _matches(tool, self._deny):
            return "a deny rule forbids it"
        if self.mode == "read_only" and not tool.read_only:
            return "only read-only tools may run in read_only mode"
        return None

    def question(self, tool: Tool, doubt: str = "") -> str | None:
        """Why someone must approve each call. `doubt` is why the model that made it cannot be relied on."""
        if self._ask and _matches(tool, self._ask):
            return ASK_RULE
        reason = "this tool needs approval" if tool.needs_approval else not tool.read_only and doubt
        return reason if reason and self.mode != "full" and not self.allows(tool) else None

    def allows(self, tool: Tool) -> bool:
        return _matches(tool, self._allow, by_alias=False)


def _patterns(given: Iterable[str]) -> tuple[str, ...]:
    entries = [given] if isinstance(given, str) else given
    return tuple(pattern.strip().lower() for entry in entries for pattern in entry.split(","))


def _matches(tool: Tool, patterns: tuple[str, ...], *, by_alias: bool = True) -> bool:
    """A restriction follows a tool that was renamed; a permission meant for its namesake does not."""
    names = (tool.name, *tool.aliases) if by_alias else (tool.name,)
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns for name in names)
