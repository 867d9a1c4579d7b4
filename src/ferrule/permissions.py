"""Decide whether a tool may run, must ask first, or may not run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from fnmatch import fnmatchcase
from typing import Literal

from ferrule.errors import ConfigError
from ferrule.events import ApprovalEvent
from ferrule.tools import Tool

Mode = Literal["read_only", "auto", "full"]
Approver = Callable[[ApprovalEvent], bool | str | Awaitable[bool | str]]
"""Answers True for yes. Anything else is no, and a string is the reason that the model is given."""

_MODES: dict[str, Mode] = {
    "read_only": "read_only",
    "readonly": "read_only",
    "auto": "auto",
    "full": "full",
    "full_access": "full",
}


class Permissions:
    """A mode, refined by name patterns such as `git_*`. `deny` beats `ask`, which beats `allow`.

    `allow` only saves a question: it does not let a tool that writes run in `read_only` mode.
    """

    def __init__(
        self, mode: str = "auto", allow: Iterable[str] = (), ask: Iterable[str] = (), deny: Iterable[str] = ()
    ) -> None:
        if (known := _MODES.get(str(mode).strip().lower().replace("-", "_"))) is None:
            raise ConfigError(f"There is no mode {mode!r}. Use read_only, auto or full.")
        self.mode = known
        self._allow, self._ask, self._deny = _patterns(allow), _patterns(ask), _patterns(deny)

    def refusal(self, tool: Tool) -> str | None:
        """Why the tool may not run at all."""
        if _matches(tool, self._deny):
            return "a deny rule forbids it"
        if self.mode == "read_only" and not tool.read_only:
            return "only read-only tools may run in read_only mode"
        return None

    def question(self, tool: Tool) -> str | None:
        """Why someone must approve each call."""
        if _matches(tool, self._ask):
            return "an ask rule covers this tool"
        if tool.needs_approval and self.mode != "full" and not _matches(tool, self._allow, by_alias=False):
            return "this tool needs approval"
        return None


def _patterns(given: Iterable[str]) -> tuple[str, ...]:
    entries = [given] if isinstance(given, str) else given
    return tuple(pattern.strip().lower() for entry in entries for pattern in entry.split(","))


def _matches(tool: Tool, patterns: tuple[str, ...], *, by_alias: bool = True) -> bool:
    """A restriction follows a tool that was renamed; a permission meant for its namesake does not."""
    names = (tool.name, *tool.aliases) if by_alias else (tool.name,)
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns for name in names)
