"""What a run shares with the runs that it starts inside its calls."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ferrule.errors import LimitError, ToolError
from ferrule.events import Event
from ferrule.limits import Limits
from ferrule.models import ModelSettings
from ferrule.runtime.budget import Budget
from ferrule.runtime.calls.approvals import Approvals
from ferrule.runtime.hooks import Hooks
from ferrule.runtime.rules import Rules
from ferrule.support.redaction import describe
from ferrule.tools import Tool

log = logging.getLogger("ferrule")

E = TypeVar("E", bound=Event)

MOST_TOOLS_ABOVE = 8


@dataclass(frozen=True, slots=True)
class Scope:
    rules: Rules
    approvals: Approvals
    budget: Budget
    limits: Limits
    settings: ModelSettings
    hooks: tuple[Hooks, ...] = ()
    """Those that watch requests and calls. A member has its lead's too."""
    levels_left: int = 0
    agent: str = ""
    """The name of a member, or of a tool that calls tools. It is empty for the lead, as is `parent`."""
    parent: str = ""
    cannot_wait: str = ""
    """A tool above that must not be started twice, so that no approval below it can come later."""
    tools_above: int = 0
    in_library: bool = False
    """Whether the user started the run from Python, where a command's flags are no remedy."""

    def under(self, lead: Scope, name: str, call_id: str) -> Scope:
        """This scope, for a member that runs in one of the lead's calls. The lead's hooks have the last word."""
        if lead.levels_left == 0:
            raise LimitError("The team is nested too deeply to delegate again. Do this yourself.")
        return replace(
            self,
            rules=lead.rules.restricted_by(self.rules),
            approvals=lead.approvals,
            budget=Budget(self.limits, lead.budget, call_id),
            hooks=(*(one for one in self.hooks if one not in lead.hooks), *lead.hooks),
            levels_left=min(self.levels_left, lead.levels_left - 1),
            agent=name,
            parent=lead.full_id(call_id),
            cannot_wait=lead.cannot_wait,
            in_library=lead.in_library,
        )

    def inside(self, tool: Tool, call_id: str) -> Scope:
        """This scope, for the calls that a running tool makes."""
        if self.tools_above == MOST_TOOLS_ABOVE:
            raise ToolError(f"{tool.name} cannot call a tool: calls are nested {MOST_TOOLS_ABOVE} deep already.")
        return replace(
            self,
            budget=Budget(None, self.budget, call_id),
            agent=tool.name,
            parent=self.full_id(call_id),
            cannot_wait=self.cannot_wait or ("" if tool.read_only and not tool.may_write else tool.name),
            tools_above=self.tools_above + 1,
        )

    def full_id(self, call_id: str) -> str:
        return f"{self.parent}/{call_id}" if self.parent else call_id

    def labelled(self, event: E) -> E:
        """The event as the lead's stream shows it."""
        if not self.parent or event.parent:
            return event
        id: dict[str, Any] = {"id": self.full_id(event.id)} if hasattr(event, "id") else {}
        return replace(event, agent=self.agent, parent=self.parent, **id)


def hook_failure(hook: str, error: Exception) -> str:
    if isinstance(error, ToolError):
        return str(error)
    log.error("The %s hook failed with %s", hook, describe(error), exc_info=error)
    return f"the {hook} hook failed with {describe(error)}"
