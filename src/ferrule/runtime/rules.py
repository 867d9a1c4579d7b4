"""Decide whether a tool may run, must ask first, or may not run. Rules from several places are merged only here."""

from __future__ import annotations

import glob
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from ferrule.errors import ConfigError
from ferrule.events import ApprovalEvent
from ferrule.tools import Tool, Toolset
from ferrule.tools.toolset import has_namesake, matches

Mode = Literal["read_only", "auto", "full"]

ASK_RULE = "an ask rule covers this tool"
_TIGHTEST_FIRST: tuple[Mode, ...] = ("read_only", "auto", "full")
_SPELLINGS = {"readonly": "read_only", "full_access": "full"}


@dataclass(frozen=True, slots=True)
class Rules:
    """A mode, refined by patterns such as `git_*` and by names of toolsets. `deny` beats `ask`, which beats `allow`.

    `allow` only saves a question: it does not let a tool that writes run in `read_only` mode.
    """

    mode: Mode | None = None
    """None leaves it to the rules that these are merged with, and in the end means `auto`."""
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    @classmethod
    def read(
        cls, mode: str | None = None, allow: Iterable[str] = (), ask: Iterable[str] = (), deny: Iterable[str] = ()
    ) -> Rules:
        """From rules as a user writes them: in any letter case, and perhaps with commas between the patterns."""
        return cls(None if mode is None else read_mode(mode), _patterns(allow), _patterns(ask), _patterns(deny))

    @property
    def mode_in_force(self) -> Mode:
        return self.mode or "auto"

    def stated(self) -> dict[str, Any]:
        """The parts that are set, as JSON and as the keywords of `read`."""
        parts = {"mode": self.mode, "allow": list(self.allow), "ask": list(self.ask), "deny": list(self.deny)}
        return {name: value for name, value in parts.items() if value}

    def over(self, lower: Rules, *, replaces_allow: bool = False) -> Rules:
        """The user's own word, laid on lower rules. The mode replaces theirs, and the patterns add up."""
        allow = self.allow if replaces_allow else _joined(lower.allow, self.allow)
        return Rules(self.mode or lower.mode, allow, _joined(lower.ask, self.ask), _joined(lower.deny, self.deny))

    def restricted_by(self, other: Rules) -> Rules:
        """For rules from an agent file, a team member or a remote caller. They can tighten these, and lift nothing."""
        mode = min(self.mode_in_force, other.mode, key=_looseness) if other.mode else self.mode
        return Rules(mode, self.allow, _joined(self.ask, other.ask), _joined(self.deny, other.deny))

    def lost(self, earlier: Rules) -> Rules:
        """The restrictions that an earlier run had, and that a run under these rules may lack."""
        is_tighter = _looseness(earlier.mode or "full") < _looseness(self.mode or "full")
        ask = tuple(pattern for pattern in earlier.ask if pattern not in self.ask)
        deny = tuple(pattern for pattern in earlier.deny if pattern not in self.deny)
        return Rules(earlier.mode if is_tighter else None, (), ask, deny)

    def keeping(self, earlier: Rules) -> Rules:
        """These rules, with every restriction of an earlier run."""
        return self.lost(earlier).over(self)

    def kept_from(self, earlier: Rules, settings: Rules) -> Rules:
        """What a new prompt under these flags keeps of its session's. A mode that the user names anew holds."""
        kept = self.lost(earlier)
        is_needless = self.mode or (kept.mode == "auto" and settings.mode != "full")
        return replace(kept, mode=None) if is_needless else kept

    def for_workers(self, settings: Rules) -> Rules:
        """What a client with these flags sends with its job. The mode of its settings goes only if it is read_only."""
        return self.over(replace(settings, mode="read_only" if settings.mode == "read_only" else None))

    def is_looser_than(self, other: Rules) -> bool:
        """Whether these rules name a mode that lets more run than the other's."""
        return self.mode is not None and _looseness(self.mode) > _looseness(other.mode_in_force)

    def refusal(self, tool: Tool, toolset: Toolset) -> str | None:
        """Why the tool may not run at all."""
        if self.deny and restricts(self.deny, tool, toolset):
            return "a deny rule forbids it"
        if self.mode == "read_only" and not tool.read_only:
            return "only read-only tools may run in read_only mode"
        return None

    def question(self, tool: Tool, toolset: Toolset, doubt: str = "") -> str | None:
        """Why someone must approve each call. `doubt` is why the model that made it cannot be relied on."""
        if self.ask and restricts(self.ask, tool, toolset):
            return ASK_RULE
        reason = "this tool needs approval" if tool.needs_approval else not tool.read_only and doubt
        return reason if reason and self.mode != "full" and not self.allows(tool, toolset) else None

    def allows(self, tool: Tool, toolset: Toolset) -> bool:
        """A name that a toolset shares with one of its tools means that tool alone. An alias means nothing."""
        if _matches(self.allow, toolset.name, (tool.name,)):
            return True
        return toolset.name.lower() in self.allow and not has_namesake(toolset)


NO_RULES = Rules()


def restricts(patterns: tuple[str, ...], tool: Tool, toolset: Toolset) -> bool:
    """A restriction follows a tool that was renamed. Wildcards are for tools only, or `git*` would take in `github`."""
    return toolset.name.lower() in patterns or _matches(patterns, toolset.name, (tool.name, *tool.aliases))


def way_to_allow(question: ApprovalEvent) -> str:
    """What would let this call run where nobody can be asked."""
    flag = "--mode full" if question.every_time else f"--allow {shlex.quote(glob.escape(question.name))}"
    if question.reason.endswith(ASK_RULE):
        flag = "the ask rule removed" + ("" if question.reason == ASK_RULE else f", and {flag}")
    return f"It would run with {flag}."


def unasked(question: ApprovalEvent) -> str:
    """What the model is told then."""
    return f"it needs approval ({question.reason}), and nobody can be asked. {way_to_allow(question)} Tell the user."


def read_mode(written: str) -> Mode:
    name = str(written).strip().lower().replace("-", "_")
    for mode in _TIGHTEST_FIRST:
        if mode == _SPELLINGS.get(name, name):
            return mode
    raise ConfigError(f"There is no mode {written!r}. Use read_only, auto or full.")


def _looseness(mode: Mode) -> int:
    return _TIGHTEST_FIRST.index(mode)


def _patterns(given: Iterable[str]) -> tuple[str, ...]:
    entries = [given] if isinstance(given, str) else given
    return tuple(dict.fromkeys(pattern.strip().lower() for entry in entries for pattern in entry.split(",")))


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))


@lru_cache(maxsize=4096)
def _matches(patterns: tuple[str, ...], toolset: str, names: tuple[str, ...]) -> bool:
    return any(matches(pattern, toolset.lower(), name.lower()) for pattern in patterns for name in names)
